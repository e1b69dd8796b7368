#include "protocol/parser.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace profrun::protocol {
namespace {

using Type = JsonNode::Type;

/// About 30 years: sums of such durations stay finite, and each fits in nanoseconds.
constexpr double max_seconds = 1e9;
/// Of microseconds since the Unix epoch.
constexpr int64_t time_limit = 64 * step_limit;

struct BadField : std::exception {
  explicit BadField(Rejection rejection) : why(std::move(rejection)) {}
  Rejection why;
};

[[noreturn]] void refuse(std::string_view field, std::string_view expected) {
  throw BadField({"\"" + std::string(field) + "\" must be " + std::string(expected), ""});
}

/// A shell script writes its numbers in quotes.
std::optional<double> as_number(const JsonNode& node) {
  if (node.type == Type::number) return node.number;
  if (node.type != Type::string) return std::nullopt;
  double number = 0;
  const char* const end = node.text.data() + node.text.size();
  const auto [stop, error] = std::from_chars(node.text.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<Seconds> as_seconds(const JsonNode& node) {
  const double number = as_number(node).value_or(-1);
  return number >= 0 && number <= max_seconds ? std::optional(Seconds(number)) : std::nullopt;
}

bool is_word(std::string_view text, std::string_view lower_case) {
  return std::ranges::equal(text, lower_case, {}, [](unsigned char c) { return std::tolower(c); });
}

bool is_count(const JsonNode& node) {
  return node.type == Type::number && node.number >= 0 && node.number <= 1e9;
}

bool is_nanoseconds(const JsonNode& node) {
  return node.type == Type::number && node.number >= 0 && node.number <= max_seconds * 1e9;
}

std::optional<Value> as_value(const JsonNode& node) {
  if (node.type == Type::number || node.type == Type::boolean) return node.number;
  if (node.type == Type::string) return node.text;
  return std::nullopt;
}

/// Typed access to the members of an object. A member of the wrong type throws BadField.
class Fields {
 public:
  explicit Fields(const JsonNode& object) : object_(object) {}

  [[nodiscard]] std::optional<int64_t> whole(std::string_view name,
                                             int64_t limit = step_limit) const {
    const JsonNode* node = object_.find(name);
    if (node == nullptr) return std::nullopt;
    const double number = as_number(*node).value_or(-1);
    // Trainers give the epoch with its fraction.
    const bool is_whole = number == std::floor(number) || (name == "epoch" && number > 0);
    if (!is_whole || number < 0 || number >= static_cast<double>(limit)) {
      refuse(name, "a whole number, from 0 and below " + std::to_string(limit));
    }
    return static_cast<int64_t>(number);
  }

  [[nodiscard]] std::optional<Seconds> seconds(std::string_view name) const {
    const JsonNode* node = object_.find(name);
    if (node == nullptr) return std::nullopt;
    const std::optional<Seconds> time = as_seconds(*node);
    if (!time) refuse(name, "a number of seconds, from 0 to 1e9");
    return time;
  }

  [[nodiscard]] bool flag(std::string_view name) const {
    const JsonNode* node = object_.find(name);
    if (node == nullptr) return false;
    if (node->type == Type::boolean) return node->number != 0;
    const auto says = [&](std::string_view word, double bit) {
      return as_number(*node) == bit || (node->type == Type::string && is_word(node->text, word));
    };
    if (!says("true", 1) && !says("false", 0)) refuse(name, "true or false");
    return says("true", 1);
  }

  [[nodiscard]] const std::string& text(std::string_view name) const {
    const JsonNode* node = object_.find(name);
    if (node == nullptr || node->type != Type::string) refuse(name, "a string");
    return node->text;
  }

  template <typename Enum>
  [[nodiscard]] Enum choice(std::string_view name, Enum absent) const {
    const JsonNode* node = object_.find(name);
    if (node == nullptr) return absent;
    for (size_t i = 0; node->type == Type::string && i < names_of<Enum>.size(); ++i) {
      if (is_word(node->text, names_of<Enum>[i])) return static_cast<Enum>(i);
    }
    std::string all;
    for (const std::string_view each : names_of<Enum>) all.append(", ").append(each);
    refuse(name, "one of" + all.substr(1));
  }

  template <typename Visit>
  void each(std::string_view name, Type container, const Visit& visit) const {
    const JsonNode* node = object_.find(name);
    // Lua and PHP write an empty table as a list.
    if (node == nullptr || (node->type == Type::array && node->extent == 1)) return;
    if (node->type != container) refuse(name, container == Type::object ? "an object" : "a list");
    node->for_each(visit);
  }

  [[nodiscard]] const JsonNode* raw(std::string_view name) const { return object_.find(name); }

  /// Also if it is null.
  [[nodiscard]] bool has(std::string_view name) const {
    bool found = false;
    object_.for_each([&](const JsonNode& member) { found = found || member.key == name; });
    return found;
  }

  /// For a value that is of no use, and must not cost the rest of its event. Null needs no remark.
  void leave_out(const std::string& name, const JsonNode& value) const {
    if (value.type != Type::null) left_out_.push_back(name);
  }
  std::vector<std::string> take_left_out() { return std::move(left_out_); }

 private:
  const JsonNode& object_;
  mutable std::vector<std::string> left_out_;
};

std::vector<Metric> read_metrics(const Fields& fields) {
  std::vector<Metric> metrics;
  fields.each("metrics", Type::object, [&](const JsonNode& node) {
    auto value = as_value(node);
    if (!value) return fields.leave_out(node.key, node);
    metrics.push_back({node.key, std::move(*value)});
  });
  return metrics;
}

/// The agent's ranges are `name: [calls, nanoseconds]`, in an object for each kind.
void read_agent_timers(const Fields& fields, std::vector<Timer>& timers) {
  for (const auto& group : timer_groups) {
    fields.each(group.first, Type::object, [&](const JsonNode& node) {
      const JsonNode* pair = &node + 1;
      if (node.type != Type::array || node.extent != 3 || !is_count(pair[0]) ||
          !is_nanoseconds(pair[1])) {
        refuse(group.first, "pairs of calls and nanoseconds");
      }
      timers.push_back({node.key, Seconds(pair[1].number / 1e9),
                        static_cast<int64_t>(pair[0].number), group.second});
    });
  }
}

std::optional<Cpu> read_cpu(const Fields& fields) {
  const JsonNode* node = fields.raw("cpu");
  if (node == nullptr) return std::nullopt;
  if (node->type != Type::array || node->extent < 4 ||
      !std::all_of(node + 1, node + 4, is_nanoseconds)) {
    refuse("cpu", "three numbers of nanoseconds");
  }
  const auto time = [&](int index) {
    return std::chrono::nanoseconds(static_cast<int64_t>(node[index].number));
  };
  return Cpu{time(1), time(2), time(3)};
}

Step read_step(const Fields& fields) {
  Step step{.step = fields.whole("step"),
            .stage = fields.choice("stage", Stage::fit),
            .epoch = fields.whole("epoch"),
            .total = fields.whole("total"),
            .skipped = fields.flag("skipped"),
            .metrics = read_metrics(fields),
            .duration = fields.seconds("duration")};
  fields.each("timers", Type::object, [&](const JsonNode& node) {
    const std::optional<Seconds> time = as_seconds(node);
    if (!time) return fields.leave_out(node.key, node);
    step.timers.push_back({node.key, *time});
  });
  if (const auto wait = fields.seconds("wait")) {
    step.timers.push_back({std::string(name_of(Phase::wait)), *wait, 1, TimerKind::phase});
  }
  if (const JsonNode* node = fields.raw("agent"); node != nullptr && node->type == Type::object) {
    const Fields agent(*node);
    step.agent = AgentFields{.automatic = agent.flag("auto"),
                             .late = agent.whole("late").value_or(0),
                             .dropped = agent.whole("dropped").value_or(0),
                             .samples = agent.whole("samples"),
                             .evaluation = agent.seconds("evaluation").value_or(Seconds{}),
                             .cpu = read_cpu(agent),
                             .lap = agent.whole("lap").value_or(0),
                             .ticket = agent.whole("ticket"),
                             .on_device = agent.flag("on_device")};
    read_agent_timers(agent, step.timers);
  }
  return step;
}

Part read_metric(const Fields& fields) {
  const JsonNode* node = fields.raw("value");
  if (node == nullptr && fields.has("value")) return {};
  auto value = node != nullptr ? as_value(*node) : std::nullopt;
  if (!value) refuse("value", "a number or a string");
  return {.metrics = {{fields.text("name"), std::move(*value)}}};
}

Profile read_profile(const Fields& fields) {
  const std::string& action = fields.text("action");
  if (!is_word(action, "start") && !is_word(action, "stop")) refuse("action", "start or stop");
  return {is_word(action, "start")};
}

Part read_part(const Fields& fields) {
  Part part{.metrics = read_metrics(fields), .dropped = fields.whole("dropped").value_or(0)};
  if (fields.raw("stage") != nullptr) part.stage = fields.choice("stage", Stage::fit);
  read_agent_timers(fields, part.timers);
  return part;
}

Late read_late(const Fields& fields) {
  return {fields.choice("stage", Stage::fit), fields.whole("step").value_or(0),
          read_metrics(fields), fields.whole("ticket")};
}

DeviceTime read_device_time(const Fields& fields) {
  DeviceTime time{.ticket = fields.whole("ticket").value_or(0),
                  .duration = fields.seconds("duration"),
                  .evaluation = fields.seconds("evaluation").value_or(Seconds{}),
                  .host_bound = fields.seconds("host_bound").value_or(Seconds{}),
                  .ago = fields.seconds("ago").value_or(Seconds{}),
                  .has_untimed_waits = fields.flag("untimed_waits")};
  read_agent_timers(fields, time.phases);
  return time;
}

Hello read_hello(const Fields& fields) {
  return {fields.whole("pid").value_or(0),
          fields.whole("local_ranks"),
          fields.whole("world_size", rank_limit + 1),
          fields.whole("restarts").value_or(0),
          fields.whole("since", time_limit),
          fields.whole("pid_namespace").value_or(0),
          fields.flag("separate")};
}

WindowUpdate read_window(const Fields& fields) {
  WindowUpdate window{.state = fields.choice("state", WindowState::open),
                      .id = fields.text("id"),
                      .backend = fields.choice("backend", Backend::host),
                      .reason = fields.text("reason"),
                      .start = fields.whole("start").value_or(0),
                      .end = fields.whole("end", 4 * step_limit),
                      .partial = fields.flag("partial"),
                      .overhead = fields.seconds("overhead").value_or(Seconds{}),
                      .dropped = fields.whole("dropped").value_or(0)};
  // The id becomes part of a file name.
  if (window.id.find_first_not_of("0123456789-") != std::string::npos) {
    refuse("id", "digits and dashes");
  }
  fields.each("notes", Type::array, [&](const JsonNode& node) {
    if (node.type != Type::string) refuse("notes", "strings");
    window.notes.push_back(node.text);
  });
  return window;
}

Device read_device(const Fields& fields) {
  return {fields.whole("memory_used"),
          fields.whole("memory_total"),
          fields.whole("milliwatts"),
          fields.whole("clock_events"),
          fields.whole("megahertz"),
          fields.whole("max_megahertz"),
          fields.text("problem"),
          fields.whole("limit_milliwatts"),
          fields.whole("default_limit_milliwatts")};
}

Exit read_exit(const Fields& fields) {
  return {fields.whole("pid").value_or(0),
          fields.whole("at", time_limit).value_or(0),
          fields.text("error"),
          fields.text("traceback"),
          fields.whole("pid_namespace").value_or(0),
          fields.whole("local_ranks")};
}

Stall read_stall(const Fields& fields) {
  return {fields.flag("on"), fields.whole("at", time_limit).value_or(0)};
}

using Reader = Payload (*)(const Fields&);

Reader reader_for(std::string_view event) {
  static constexpr std::array<std::pair<std::string_view, Reader>, 12> readers = {{
      {"step", [](const Fields& f) -> Payload { return read_step(f); }},
      {"metric", [](const Fields& f) -> Payload { return read_metric(f); }},
      {"profile", [](const Fields& f) -> Payload { return read_profile(f); }},
      {"agent.part", [](const Fields& f) -> Payload { return read_part(f); }},
      {"agent.late", [](const Fields& f) -> Payload { return read_late(f); }},
      {"agent.window", [](const Fields& f) -> Payload { return read_window(f); }},
      {"agent.device", [](const Fields& f) -> Payload { return read_device(f); }},
      {"agent.exit", [](const Fields& f) -> Payload { return read_exit(f); }},
      {"agent.device_time", [](const Fields& f) -> Payload { return read_device_time(f); }},
      {"agent.hello", [](const Fields& f) -> Payload { return read_hello(f); }},
      {"agent.stall", [](const Fields& f) -> Payload { return read_stall(f); }},
      {"agent.note",
       [](const Fields& f) -> Payload { return Note{f.text("text"), f.flag("idle")}; }},
  }};
  for (const auto& [name, reader] : readers) {
    if (is_word(event, name)) return reader;
  }
  return nullptr;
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

  Fields fields(json_.root());
  std::optional<int> rank;
  try {
    const Reader reader = reader_for(fields.text("event"));
    if (reader == nullptr) return Ignored{fields.text("event")};
    if (const auto number = fields.whole("rank", rank_limit)) rank = static_cast<int>(*number);
    return Event{rank, reader(fields), fields.take_left_out()};
  } catch (const BadField& bad) {
    return Rejected{bad.why, rank};
  }
}

}  // namespace profrun::protocol
