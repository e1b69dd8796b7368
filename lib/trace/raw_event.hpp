#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "trace/model.hpp"

/// What the members of one Chrome trace event mean, in every dialect that torch.profiler has had.
namespace profrun::trace {

/// A JSON value: an integer, or the text of a string or of a fraction.
struct Scalar {
  std::optional<int64_t> whole;
  std::string_view text;

  [[nodiscard]] std::optional<int64_t> integer() const;
};

/// Decimal microseconds as exact nanoseconds; none if malformed or out of range.
std::optional<Nanos> parse_microseconds(std::string_view text);

enum class Field {
  none,
  phase,
  category,
  name,
  process,
  thread,
  start,
  duration,
  args,
  correlation,
  device,
  stream,
  bytes,
  device_type,
  shapes,
  scalars,
  origin,
};

Field event_field(std::string_view key);
Field argument_field(std::string_view key);

/// Collects an event's members, which come in any order.
class RawEvent {
 public:
  void clear();
  void set(Field field, const Scalar& value);
  void open_list(Field field);
  void add_to_list(Field field, const Scalar& value);
  void close_list(Field field);

  [[nodiscard]] bool has_phase() const { return members_.phase != 0; }
  /// Adds the event if the model has a place for it. Gives what is wrong with it, or null.
  [[nodiscard]] const char* add_to(Trace& trace) const;

 private:
  /// All but the strings, which keep their storage from one event to the next.
  struct Members {
    char phase = 0;  ///< Chrome's type of event, such as X for a span.
    std::optional<Kind> kind;
    std::optional<Kind> origin;  ///< Whether profrun wrote the span as a range or as a phase.
    std::optional<Nanos> start;
    std::optional<Nanos> duration;
    std::optional<int64_t> process;
    std::optional<int64_t> device;
    std::optional<int64_t> stream;
    std::optional<int64_t> bytes;
    int64_t thread = 0;
    int64_t correlation = 0;
    bool device_memory = false;
  };

  std::string& list(Field field) { return field == Field::shapes ? shapes_ : scalars_; }

  Members members_;
  std::string name_;
  std::string shapes_;
  std::string scalars_;
};

}  // namespace profrun::trace
