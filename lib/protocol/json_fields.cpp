#include "protocol/json_fields.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace profrun::protocol {
namespace {

using Type = JsonNode::Type;

/// About 30 years: sums of such durations stay finite, and each fits in nanoseconds.
constexpr double max_seconds = 1e9;

}  // namespace

std::optional<double> as_number(const JsonNode& node) {
  if (node.type == Type::number) return node.number;
  double number = 0;
  const auto [stop, error] = std::from_chars(node.text.begin(), node.text.end(), number);
  return error == std::errc() && stop == node.text.end() ? std::optional(number) : std::nullopt;
}

std::optional<Seconds> as_seconds(const JsonNode& node) {
  const double number = as_number(node).value_or(-1);
  return number >= 0 && number <= max_seconds ? std::optional(Seconds(number)) : std::nullopt;
}

bool equals_ignoring_case(std::string_view text, std::string_view lower_case) {
  return std::ranges::equal(text, lower_case, {}, [](unsigned char c) { return std::tolower(c); });
}

int64_t read_whole(const JsonNode& node, int64_t least, int64_t limit) {
  constexpr double exact = 0x1p53;
  const double number = as_number(node).value_or(NAN);
  // Trainers give the epoch with its fraction.
  const bool is_whole = number == std::floor(number) || (node.key == "epoch" && number > 0);
  const int64_t whole = is_whole && std::abs(number) < exact
                            ? static_cast<int64_t>(number)
                            : parse_whole(node.text).value_or(limit);
  if (whole >= least && whole < limit) return whole;
  throw BadField(node.key, "a whole number, from " + std::to_string(least) + " and below " +
                               std::to_string(limit));
}

bool read_flag(const JsonNode& node) {
  if (node.type == Type::boolean) return node.number != 0;
  if (as_number(node) == 1 || equals_ignoring_case(node.text, "true")) return true;
  if (as_number(node) == 0 || equals_ignoring_case(node.text, "false")) return false;
  throw BadField(node.key, "true or false");
}

size_t read_choice(const JsonNode& node, std::span<const std::string_view> names) {
  for (size_t index = 0; index < names.size(); ++index) {
    if (equals_ignoring_case(node.text, names[index])) return index;
  }
  std::string all;
  for (const std::string_view each : names) all.append(", ").append(each);
  throw BadField(node.key, "one of" + all.substr(1));
}

void expect_type(const JsonNode& node, Type type) {
  // Lua and PHP write an empty table as a list.
  if (node.type == type || (type == Type::object && node.type == Type::array && node.extent == 1))
    return;
  constexpr std::array names = {"null",     "true or false", "a number",
                                "a string", "a list",        "an object"};
  throw BadField(node.key, names.at(static_cast<size_t>(type)));
}

void write_value(LineBuilder& line, const std::vector<Metric>& metrics) {
  line.begin("{");
  for (const Metric& metric : metrics) {
    line.name(metric.name);
    std::visit([&](const auto& value) { write_value(line, value); }, metric.value);
  }
  line.put("}");
}

void read_value(const JsonNode& node, std::vector<Metric>& metrics) {
  expect_type(node, Type::object);
  metrics.reserve(node.extent - 1);
  node.for_each([&](const JsonNode& member) {
    if (member.type == Type::string) {
      metrics.push_back({std::string(member.key), std::string(member.text)});
    } else if (member.type == Type::number || member.type == Type::boolean) {
      metrics.push_back({std::string(member.key), member.number});
    }
  });
}

void write_value(LineBuilder& line, const std::vector<Timer>& timers, TimerKind kind) {
  line.begin("{");
  for (const Timer& timer : timers) {
    if (timer.kind == kind)
      write_value(line.name(timer.name),
                  std::array<int64_t, 2>{timer.calls, std::llround(timer.total.count() * 1e9)});
  }
  line.put("}");
}

void read_value(const JsonNode& node, std::vector<Timer>& timers, TimerKind kind) {
  const auto is_up_to = [](const JsonNode& item, double most) {
    return item.type == Type::number && item.number >= 0 && item.number <= most;
  };
  expect_type(node, Type::object);
  node.for_each([&](const JsonNode& member) {
    const JsonNode* pair = &member + 1;
    if (member.type != Type::array || member.extent != 3 || !is_up_to(pair[0], 1e9) ||
        !is_up_to(pair[1], max_seconds * 1e9))
      throw BadField(node.key, "pairs of calls and nanoseconds");
    timers.push_back({std::string(member.key), Seconds(pair[1].number / 1e9),
                      static_cast<int64_t>(pair[0].number), kind});
  });
}

}  // namespace profrun::protocol
