#include "protocol/parser.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>

namespace profrun::protocol {
namespace {

using Type = JsonNode::Type;

/// About 30 years: sums of such durations stay finite, and each fits in nanoseconds.
constexpr double max_seconds = 1e9;
/// The bound on timestamps, which are microseconds since the Unix epoch.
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
  const auto [stop, error] = std::from_chars(std::to_address(node.text.begin()), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<Seconds> as_seconds(const JsonNode& node) {
  const double number = as_number(node).value_or(-1);
  return number >= 0 && number <= max_seconds ? std::optional(Seconds(number)) : std::nullopt;
}

bool equals_ignoring_case(std::string_view text, std::string_view lower_case) {
  return std::ranges::equal(text, lower_case, {}, [](unsigned char c) { return std::tolower(c); });
}

bool is_up_to(const JsonNode& node, double most) {
  return node.type == Type::number && node.number >= 0 && node.number <= most;
}

bool is_nanoseconds(const JsonNode& node) { return is_up_to(node, max_seconds * 1e9); }

std::optional<Value> as_value(const JsonNode& node) {
  if (node.type == Type::number || node.type == Type::boolean) return node.number;
  if (node.type == Type::string) return std::string(node.text);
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
      return as_number(*node) == bit ||
             (node->type == Type::string && equals_ignoring_case(node->text, word));
    };
    if (!says("true", 1) && !says("false", 0)) refuse(name, "true or false");
    return says("true", 1);
  }

  [[nodiscard]] std::string text(std::string_view name) const {
    const JsonNode* node = object_.find(name);
    if (node == nullptr || node->type != Type::string) refuse(name, "a string");
    return std::string(node->text);
  }

  template <typename Enum>
  [[nodiscard]] Enum choice(std::string_view name, Enum absent) const {
    const JsonNode* node = object_.find(name);
    if (node == nullptr) return absent;
    for (size_t i = 0; node->type == Type::string && i < names_of<Enum>.size(); ++i) {
      if (equals_ignoring_case(node->text, names_of<Enum>[i])) return static_cast<Enum>(i);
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

  /// True also for a member that is null, unlike raw().
  [[nodiscard]] bool has(std::string_view name) const {
    bool found = false;
    object_.for_each([&](const JsonNode& member) { found = found || member.key == name; });
    return found;
  }

  /// Notes an unusable metric or timer for a warning, without rejecting its event. Null gets none.
  void leave_out(const JsonNode& member) const {
    if (member.type != Type::null) left_out_.emplace_back(member.key);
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
    if (!value) return fields.leave_out(node);
    metrics.push_back({std::string(node.key), std::move(*value)});
  });
  return metrics;
}

/// The agent's ranges are `name: [calls, nanoseconds]`, in an object for each kind.
void read_agent_timers(const Fields& fields, std::vector<Timer>& timers) {
  for (const auto& group : timer_groups) {
    fields.each(group.first, Type::object, [&](const JsonNode& node) {
      const JsonNode* pair = &node + 1;
      if (node.type != Type::array || node.extent != 3 || !is_up_to(pair[0], 1e9) ||
          !is_nanoseconds(pair[1])) {
        refuse(group.first, "pairs of calls and nanoseconds");
      }
      timers.push_back({std::string(node.key), Seconds(pair[1].number / 1e9),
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

Payload read_step(const Fields& fields) {
  Step step{.step = fields.whole("step"),
            .stage = fields.choice("stage", Stage::fit),
            .epoch = fields.whole("epoch"),
            .total = fields.whole("total"),
            .skipped = fields.flag("skipped"),
            .metrics = read_metrics(fields),
            .duration = fields.seconds("duration")};
  fields.each("timers", Type::object, [&](const JsonNode& node) {
    const std::optional<Seconds> time = as_seconds(node);
    if (!time) return fields.leave_out(node);
    step.timers.push_back({std::string(node.key), *time});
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
                             .tokens = agent.whole("tokens"),
                             .evaluation = agent.seconds("evaluation").value_or(Seconds{}),
                             .cpu = read_cpu(agent),
                             .lap = agent.whole("lap").value_or(0),
                             .ticket = agent.whole("ticket"),
                             .on_device = agent.flag("on_device"),
                             .ago = agent.seconds("ago").value_or(Seconds{})};
    read_agent_timers(agent, step.timers);
  }
  return step;
}

Payload read_metric(const Fields& fields) {
  const JsonNode* node = fields.raw("value");
  if (node == nullptr && fields.has("value")) return Part{};
  auto value = node != nullptr ? as_value(*node) : std::nullopt;
  if (!value) refuse("value", "a number or a string");
  return Part{.metrics = {{fields.text("name"), std::move(*value)}}};
}

Payload read_profile(const Fields& fields) {
  const std::string action = fields.text("action");
  if (!equals_ignoring_case(action, "start") && !equals_ignoring_case(action, "stop"))
    refuse("action", "start or stop");
  return Profile{equals_ignoring_case(action, "start")};
}

Payload read_part(const Fields& fields) {
  Part part{.metrics = read_metrics(fields), .dropped = fields.whole("dropped").value_or(0)};
  if (fields.raw("stage") != nullptr) part.stage = fields.choice("stage", Stage::fit);
  read_agent_timers(fields, part.timers);
  return part;
}

Payload read_late(const Fields& fields) {
  return Late{fields.choice("stage", Stage::fit), fields.whole("step").value_or(0),
              read_metrics(fields), fields.whole("ticket")};
}

Payload read_device_time(const Fields& fields) {
  DeviceTime time{.ticket = fields.whole("ticket").value_or(0),
                  .duration = fields.seconds("duration"),
                  .evaluation = fields.seconds("evaluation").value_or(Seconds{}),
                  .host_bound = fields.seconds("host_bound").value_or(Seconds{}),
                  .ago = fields.seconds("ago").value_or(Seconds{}),
                  .has_untimed_waits = fields.flag("untimed_waits")};
  read_agent_timers(fields, time.phases);
  return time;
}

Payload read_hello(const Fields& fields) {
  return Hello{fields.whole("pid").value_or(0),
               fields.whole("local_ranks"),
               fields.whole("world_size", rank_limit + 1),
               fields.whole("restarts").value_or(0),
               fields.whole("since", time_limit),
               fields.whole("pid_namespace").value_or(0),
               fields.flag("separate"),
               fields.whole("activity", int64_t{1} << 53U)};
}

Payload read_window(const Fields& fields) {
  WindowUpdate window{.state = fields.choice("state", WindowState::open),
                      .id = fields.text("id"),
                      .backend = fields.choice("backend", Backend::host),
                      .reason = fields.text("reason"),
                      .start = fields.whole("start").value_or(0),
                      .end = fields.whole("end", 4 * step_limit),
                      .partial = fields.flag("partial"),
                      .overhead = fields.seconds("overhead").value_or(Seconds{}),
                      .dropped = fields.whole("dropped").value_or(0),
                      .duration = fields.seconds("duration"),
                      .is_cupti_taken = fields.flag("cupti_taken"),
                      .was_device_blocked = fields.flag("device_blocked")};
  // The id becomes part of a file name.
  if (window.id.find_first_not_of("0123456789-") != std::string::npos) {
    refuse("id", "digits and dashes");
  }
  fields.each("notes", Type::array, [&](const JsonNode& node) {
    if (node.type != Type::string) refuse("notes", "strings");
    window.notes.emplace_back(node.text);
  });
  return window;
}

Payload read_device(const Fields& fields) {
  return Device{fields.whole("memory_used"),
                fields.whole("memory_total"),
                fields.whole("milliwatts"),
                fields.whole("clock_events"),
                fields.whole("megahertz"),
                fields.whole("max_megahertz"),
                fields.text("problem"),
                fields.whole("limit_milliwatts"),
                fields.whole("default_limit_milliwatts"),
                fields.whole("ecc_errors"),
                fields.whole("xid")};
}

Payload read_exit(const Fields& fields) {
  return Exit{fields.whole("pid").value_or(0),
              fields.whole("at", time_limit).value_or(0),
              fields.text("error"),
              fields.text("traceback"),
              fields.whole("pid_namespace").value_or(0),
              fields.whole("local_ranks")};
}

Payload read_stall(const Fields& fields) {
  return Stall{fields.flag("on"), fields.whole("at", time_limit).value_or(0)};
}

Payload read_compilation(const Fields& fields) {
  return Compilation{fields.seconds("duration").value_or(Seconds{}), fields.text("function"),
                     fields.text("file"), fields.whole("line", INT32_MAX).value_or(0),
                     fields.text("reason")};
}

Payload read_facts(const Fields& fields) { return Facts{read_metrics(fields)}; }

Payload read_note(const Fields& fields) { return Note{fields.text("text"), fields.flag("idle")}; }

using Reader = Payload (*)(const Fields&);

Reader reader_for(std::string_view event) {
  static constexpr std::array<std::pair<std::string_view, Reader>, 14> readers = {{
      {"step", read_step},
      {"metric", read_metric},
      {"profile", read_profile},
      {"agent.part", read_part},
      {"agent.late", read_late},
      {"agent.window", read_window},
      {"agent.device", read_device},
      {"agent.exit", read_exit},
      {"agent.device_time", read_device_time},
      {"agent.hello", read_hello},
      {"agent.stall", read_stall},
      {"agent.note", read_note},
      {"agent.compilation", read_compilation},
      {"agent.facts", read_facts},
  }};
  for (const auto& [name, reader] : readers) {
    if (equals_ignoring_case(event, name)) return reader;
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
