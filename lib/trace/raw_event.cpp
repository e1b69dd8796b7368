#include "trace/raw_event.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace profrun::trace {
namespace {

/// The year 2096, counted from the Unix epoch. Sums and differences of such times cannot overflow.
constexpr int64_t max_nanoseconds = 4'000'000'000'000'000'000;

template <typename Value, size_t Size>
std::optional<Value> look_up(const std::array<std::pair<std::string_view, Value>, Size>& table,
                             std::string_view key) {
  for (const auto& [name, value] : table) {
    if (name == key) return value;
  }
  return std::nullopt;
}

/// Other categories on device rows, such as gpu_user_annotation and cuda_sync, are not work.
std::optional<Kind> kind_of(std::string_view category) {
  static constexpr std::array<std::pair<std::string_view, Kind>, 15> kinds = {{
      {"cpu_op", Kind::op},
      {"kernel", Kind::kernel},
      {"cuda_runtime", Kind::runtime_call},
      {"python_function", Kind::python},
      {"user_annotation", Kind::annotation},
      {"cuda_driver", Kind::driver_call},
      {"gpu_memcpy", Kind::memcpy},
      {"gpu_memset", Kind::memset},
      {"overhead", Kind::overhead},
      {"operator", Kind::op},
      {"runtime", Kind::runtime_call},
      {"xpu_runtime", Kind::runtime_call},
      {"xpu_driver", Kind::driver_call},
      {"memcpy", Kind::memcpy},
      {"memset", Kind::memset},
  }};
  std::array<char, 24> lower{};
  if (category.size() > lower.size()) return std::nullopt;
  std::ranges::transform(category, lower.begin(), [](char c) {
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  });
  return look_up(kinds, {lower.data(), category.size()});
}

std::optional<Nanos> time_of(const Scalar& value) {
  if (!value.whole) return parse_microseconds(value.text);
  if (*value.whole > max_nanoseconds / 1000 || *value.whole < -max_nanoseconds / 1000) {
    return std::nullopt;
  }
  return Nanos(*value.whole * 1000);
}

/// Older traces have thread ids such as "25738" and "stream 7".
int64_t track_of(const Scalar& value) {
  Scalar number = value;
  if (number.text.starts_with("stream ")) number.text.remove_prefix(7);
  return number.integer().value_or(
      -static_cast<int64_t>(std::hash<std::string_view>()(value.text) >> 1U));
}

/// Cuts the exponent off a number. Gives 0 if it has none, and nothing if it is unusable.
std::optional<int64_t> take_exponent(std::string_view& number) {
  const size_t e = number.find_first_of("eE");
  if (e == std::string_view::npos) return 0;
  std::string_view written = number.substr(e + 1);
  if (written.starts_with('+')) written.remove_prefix(1);
  number = number.substr(0, e);
  const auto exponent = Scalar{.text = written}.integer();
  return exponent && *exponent >= -400 && *exponent <= 400 ? exponent : std::nullopt;
}

void add_separator(std::string& list) {
  if (!list.empty() && list.back() != '[') list += ", ";
}

}  // namespace

std::optional<int64_t> Scalar::integer() const {
  if (whole) return whole;
  int64_t number = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  // A trace that another tool has rewritten may have 35.0 for 35.
  const std::string_view rest(stop, text.end());
  const bool is_whole =
      rest.empty() || (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos);
  return error == std::errc() && is_whole ? std::optional(number) : std::nullopt;
}

std::optional<Nanos> parse_microseconds(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  const std::optional<int64_t> exponent = take_exponent(text);
  const size_t point = std::min(text.find('.'), text.size());
  if (point == 0 || !exponent) return std::nullopt;

  // How many of the digits stand for whole nanoseconds.
  int64_t wanted = static_cast<int64_t>(point) + *exponent + 3;
  int64_t total = 0;
  for (size_t at = 0; at < text.size() || wanted > 0; ++at) {
    if (at == point) continue;
    const int digit = at < text.size() ? text[at] - '0' : 0;
    if (digit < 0 || digit > 9) return std::nullopt;
    if (wanted > 0 && total > max_nanoseconds / 10) return std::nullopt;
    if (wanted > 0) total = total * 10 + digit;
    if (wanted == 0 && digit >= 5) ++total;
    --wanted;
  }
  return Nanos(negative ? -total : total);
}

Field event_field(std::string_view key) {
  static constexpr std::array<std::pair<std::string_view, Field>, 8> fields = {{
      {"ph", Field::phase},
      {"cat", Field::category},
      {"name", Field::name},
      {"pid", Field::process},
      {"tid", Field::thread},
      {"ts", Field::start},
      {"dur", Field::duration},
      {"args", Field::args},
  }};
  return look_up(fields, key).value_or(Field::none);
}

Field argument_field(std::string_view key) {
  static constexpr std::array<std::pair<std::string_view, Field>, 10> fields = {{
      {"correlation", Field::correlation},
      {"device", Field::device},
      {"stream", Field::stream},
      {"bytes", Field::bytes},
      {"Bytes", Field::bytes},
      {"Device Type", Field::device_type},
      {"Input Dims", Field::shapes},
      {"Input dims", Field::shapes},
      {"Concrete Inputs", Field::scalars},
      {"profrun", Field::origin},
  }};
  return look_up(fields, key).value_or(Field::none);
}

void RawEvent::clear() {
  members_ = {};
  name_.clear();
  shapes_.clear();
  scalars_.clear();
}

void RawEvent::set(Field field, const Scalar& value) {
  switch (field) {
    case Field::phase: members_.phase = value.text.size() == 1 ? value.text[0] : '?'; break;
    case Field::category: members_.kind = kind_of(value.text); break;
    case Field::name: name_ = value.text; break;
    case Field::process: members_.process = value.integer(); break;
    case Field::thread: members_.thread = track_of(value); break;
    case Field::start: members_.start = time_of(value); break;
    case Field::duration: members_.duration = time_of(value); break;
    case Field::correlation: members_.correlation = value.integer().value_or(0); break;
    case Field::device: members_.device = value.integer(); break;
    case Field::stream: members_.stream = value.integer(); break;
    case Field::bytes: members_.bytes = value.integer(); break;
    case Field::device_type: members_.device_memory = value.integer().value_or(0) != 0; break;
    case Field::origin: members_.origin = value.text == "phase" ? Kind::phase : Kind::range; break;
    default: break;
  }
}

void RawEvent::open_list(Field field) {
  add_separator(list(field));
  list(field) += '[';
}

void RawEvent::add_to_list(Field field, const Scalar& value) {
  add_separator(list(field));
  // A scalar input is itself the text of a number or a list, such as "[1, 1]", or is empty.
  list(field) += value.whole          ? std::to_string(*value.whole)
                 : value.text.empty() ? std::string("null")
                                      : std::string(value.text);
}

void RawEvent::close_list(Field field) { list(field) += ']'; }

const char* RawEvent::add_to(Trace& trace) const {
  const Members& event = members_;
  if (event.phase == 'i' && name_ == "[memory]" && event.start && event.bytes) {
    trace.allocations.push_back({*event.start, event.thread, *event.bytes, event.device_memory});
  }
  if (event.phase != 'X' || !event.kind) return nullptr;
  // torch gives an operator that was still running when it stopped a negative or wrapped duration.
  if (!on_device(*event.kind) && (!event.duration || *event.duration < Nanos{})) return nullptr;
  if (!event.start || !event.duration) return "an event has no usable ts or dur";

  Span span{.start = *event.start,
            .duration = std::max(*event.duration, Nanos{}),
            .track = event.thread,
            .correlation = event.correlation,
            .bytes = event.bytes.value_or(-1),
            .name = trace.names.intern(name_),
            .kind = event.origin.value_or(*event.kind)};
  if (std::abs(span.end().count()) > max_nanoseconds) return "an event ends out of range";
  if (on_device(*event.kind)) {
    span.kind = *event.kind;
    span.device = static_cast<int16_t>(event.device.value_or(event.process.value_or(0)));
    span.track = event.stream.value_or(event.thread);
  } else if (trace.pid == 0) {
    trace.pid = event.process.value_or(0);
  }
  if ((span.kind == Kind::annotation || span.kind == Kind::op) && name_.starts_with(step_prefix)) {
    span.kind = Kind::step;
  }
  if (!shapes_.empty()) span.shapes = trace.names.intern(shapes_);
  if (!scalars_.empty() && name_ == "aten::conv2d") span.scalars = trace.names.intern(scalars_);
  trace.spans.push_back(span);
  return nullptr;
}

}  // namespace profrun::trace
