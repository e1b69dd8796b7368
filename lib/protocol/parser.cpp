#include "protocol/parser.hpp"

#include "protocol/json_fields.hpp"

namespace profrun::protocol {
namespace {

using Type = JsonNode::Type;

std::optional<int64_t> whole_below(int64_t limit, const JsonNode& object, std::string_view key) {
  const JsonNode* node = object.find(key);
  return node != nullptr ? std::optional(read_whole(*node, 0, limit)) : std::nullopt;
}

std::string required_text(const JsonNode& object, std::string_view key) {
  const JsonNode* node = object.find(key);
  if (node == nullptr || node->type != Type::string) throw BadField(key, "a string");
  return std::string(node->text);
}

void read_agent_timers(const JsonNode& object, std::vector<Timer>& timers) {
  for (const auto& [group, kind] : timer_groups) {
    if (const JsonNode* node = object.find(group)) read_value(*node, timers, kind);
  }
}

/// Reads the members of one event.
struct EventReader {
  const JsonNode& object;
  std::vector<std::string>& left_out;

  [[gnu::flatten]] void operator()(Step& step) const {
    step.step = whole_below(step_limit, object, "step");
    read_member(object, "stage", step.stage);
    step.epoch = whole_below(step_limit, object, "epoch");
    step.total = whole_below(step_limit, object, "total");
    read_member(object, "skipped", step.skipped);
    read_metrics(step.metrics);
    read_member(object, "duration", step.duration);
    if (const JsonNode* timers = object.find("timers")) {
      expect_type(*timers, Type::object);
      timers->for_each([&](const JsonNode& timer) {
        if (const std::optional<Seconds> time = as_seconds(timer)) {
          step.timers.push_back({std::string(timer.key), *time});
        } else if (timer.type != Type::null) {
          left_out.emplace_back(timer.key);
        }
      });
    }
    if (const JsonNode* wait = object.find("wait")) {
      step.timers.push_back({std::string(name_of(Phase::wait)), {}, 1, TimerKind::phase});
      read_value(*wait, step.timers.back().total);
    }
    if (const JsonNode* agent = object.find("agent");
        agent != nullptr && agent->type == Type::object) {
      read_value(*agent, step.agent);
      read_agent_timers(*agent, step.timers);
    }
  }

  void operator()(Part& part) const {
    read_metrics(part.metrics);
    read_member(object, "dropped", part.dropped);
    read_member(object, "stage", part.stage);
    read_agent_timers(object, part.timers);
  }

  void operator()(Profile& profile) const {
    const std::string action = required_text(object, "action");
    if (!equals_ignoring_case(action, "start") && !equals_ignoring_case(action, "stop"))
      throw BadField("action", "start or stop");
    read_members(object, profile);
  }

  void operator()(Hello& hello) const {
    read_members(object, hello);
    hello.world_size = whole_below(rank_limit + 1, object, "world_size");
  }

  void operator()(WindowUpdate& window) const {
    read_members(object, window);
    // The id becomes part of a file name.
    if (required_text(object, "id").find_first_not_of("0123456789-") != std::string::npos)
      throw BadField("id", "digits and dashes");
  }

  void operator()(auto& event) const { read_members(object, event); }

  void read_metrics(std::vector<Metric>& metrics) const {
    const JsonNode* node = object.find("metrics");
    if (node == nullptr) return;
    read_value(*node, metrics);
    node->for_each([&](const JsonNode& metric) {
      if (metric.type == Type::array || metric.type == Type::object)
        left_out.emplace_back(metric.key);
    });
  }
};

/// A `metric` event whose value is null has none to add.
Part read_metric(const JsonNode& object) {
  const JsonNode* value = nullptr;
  object.for_each([&](const JsonNode& member) { value = member.key == "value" ? &member : value; });
  if (value == nullptr || value->type == Type::array || value->type == Type::object)
    throw BadField("value", "a number or a string");
  if (value->type == Type::null) return {};
  return {.metrics = {{required_text(object, "name"), value->type == Type::string
                                                          ? Value(std::string(value->text))
                                                          : Value(value->number)}}};
}

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  return line.substr(0, line.find_last_not_of(" \t\r") + 1);
}

}  // namespace

Parsed Parser::parse(std::string_view line) {
  line = trimmed(line);
  if (line.empty()) return Ignored{};
  if (auto rejection = json_.parse(line)) return Rejected{std::move(*rejection)};
  if (json_.root().type != Type::object) return Rejected{{"it is not a JSON object", ""}};

  const JsonNode& object = json_.root();
  Event event;
  try {
    const std::string name = required_text(object, "event");
    const auto read_rank = [&] { event.rank = whole_below(rank_limit, object, "rank"); };
    const auto read = [&](auto& payload) {
      read_rank();
      EventReader{object, event.left_out}(payload);
    };
    if (read_tagged(name, event.payload, read)) return event;
    if (!equals_ignoring_case(name, "metric")) return Ignored{name};
    read_rank();
    event.payload = read_metric(object);
    return event;
  } catch (const BadField& bad) {
    return Rejected{{bad.what(), ""}, event.rank};
  }
}

}  // namespace profrun::protocol
