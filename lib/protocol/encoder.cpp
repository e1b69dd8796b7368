#include "protocol/encoder.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "protocol/json_fields.hpp"

namespace profrun::protocol {
namespace {

void add_timers(LineBuilder& line, const std::vector<Timer>& timers) {
  for (const auto& [group, kind] : timer_groups) {
    if (std::ranges::find(timers, kind, &Timer::kind) != timers.end())
      write_value(line.key(group), timers, kind);
  }
}

/// Removes the second half of `items`, and gives it.
template <typename Item>
std::vector<Item> split_off(std::vector<Item>& items) {
  std::vector<Item> rest(items.begin() + static_cast<ptrdiff_t>(items.size() / 2), items.end());
  items.resize(items.size() / 2);
  return rest;
}

struct Encoder {
  int rank;
  const std::function<void(std::string_view)>& write;

  /// Gives false if the line is too long for one atomic write.
  bool send(std::string_view event, size_t longest_string, const auto& add_members) const {
    LineBuilder line;
    line.omits_zeros = true;
    line.longest_string = longest_string;
    line.put(R"("event":")");
    line.put(event);
    line.put("\"");
    line.key("rank").whole(rank);
    add_members(line);
    const std::string_view text = line.finish();
    if (text.size() <= atomic_line_bytes) write(text);
    return text.size() <= atomic_line_bytes;
  }

  [[gnu::flatten]] void operator()(const Step& step) const {
    const auto add_members = [&](LineBuilder& line) {
      write_member(line, "step", step.step);
      if (step.stage != Stage::fit) write_member(line, "stage", step.stage);
      write_member(line, "epoch", step.epoch);
      write_member(line, "total", step.total);
      write_member(line, "skipped", step.skipped);
      write_member(line, "duration", step.duration);
      write_member(line, "metrics", step.metrics);
      line.key("agent").begin("{");
      if (step.agent) write_members(line, *step.agent);
      add_timers(line, step.timers);
      line.put("}");
    };
    if (send(Step::tag, max_string_bytes, add_members)) return;
    // Too long: the metrics and timers go ahead of the step.
    Step bare = step;
    (*this)(Part{std::exchange(bare.metrics, {}), std::exchange(bare.timers, {})});
    (*this)(bare);
  }

  void operator()(const Part& part) const {
    const auto add_members = [&](LineBuilder& line) {
      write_member(line, "stage", part.stage);
      write_member(line, "dropped", part.dropped);
      write_member(line, "metrics", part.metrics);
      add_timers(line, part.timers);
    };
    if (send(Part::tag, max_string_bytes, add_members)) return;
    // Too long: send it as two parts. A single item always fits, so the recursion ends.
    Part first = part;
    Part second{.stage = part.stage};
    if (!first.metrics.empty() && !first.timers.empty()) {
      second.timers = std::exchange(first.timers, {});
    } else {
      second.metrics = split_off(first.metrics);
      second.timers = split_off(first.timers);
    }
    (*this)(first);
    (*this)(second);
  }

  /// The longest strings are cut until the event fits.
  template <typename Struct>
  void operator()(const Struct& event) const {
    for (size_t longest = atomic_line_bytes; longest >= 16; longest -= longest / 8) {
      if (send(Struct::tag, longest, [&](LineBuilder& line) { write_members(line, event); }))
        return;
    }
    throw std::length_error("an event is too long for the pipe");
  }
};

}  // namespace

void encode(int rank, const Payload& payload, const std::function<void(std::string_view)>& write) {
  std::visit(Encoder{rank, write}, payload);
}

}  // namespace profrun::protocol
