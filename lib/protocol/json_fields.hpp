#pragma once

#include <limits>
#include <stdexcept>

#include "protocol/json_line.hpp"
#include "protocol/line_builder.hpp"
#include "protocol/rank_set.hpp"

/// Writes and reads as JSON any struct that lists its fields: the agent's events, the journal's
/// entries, the settings, and what `profrun ctl` and the launchers say to each other.
///
/// A struct is an object with its members' names as keys, unless it has a `key_of(name)`. One with
/// `is_row` is a list. A member that is absent keeps its default, and an unknown one is ignored.
/// A struct with a `tag` can be an alternative of a variant.
namespace profrun::protocol {

/// Says what a member must be, as in: "step" must be a whole number.
struct BadField : std::invalid_argument {
  BadField(std::string_view key, const std::string& expected)
      : std::invalid_argument("\"" + std::string(key) + "\" must be " + expected) {}
};

/// These accept what a shell script writes too, such as numbers in quotes. They throw BadField.
int64_t read_whole(const JsonNode& node, int64_t least, int64_t limit);
bool read_flag(const JsonNode& node);
size_t read_choice(const JsonNode& node, std::span<const std::string_view> names);
void expect_type(const JsonNode& node, JsonNode::Type type);
std::optional<double> as_number(const JsonNode& node);
std::optional<Seconds> as_seconds(const JsonNode& node);
bool equals_ignoring_case(std::string_view text, std::string_view lower_case);

template <typename Type>
concept Optional = std::is_same_v<Type, std::optional<typename Type::value_type>>;
template <typename Type>
concept Row = Type::is_row;

template <typename Struct>
auto key_of(std::string_view name) {
  if constexpr (requires { Struct::key_of(name); }) {
    return Struct::key_of(name);
  } else {
    return name;
  }
}

/// These two lists are objects: of values, and of [calls, nanoseconds].
void write_value(LineBuilder& line, const std::vector<Metric>& metrics);
void write_value(LineBuilder& line, const std::vector<Timer>& timers,
                 TimerKind kind = TimerKind::phase);
void read_value(const JsonNode& node, std::vector<Timer>& timers,
                TimerKind kind = TimerKind::phase);
/// Skips the members that have no usable value.
void read_value(const JsonNode& node, std::vector<Metric>& metrics);

template <typename Struct>
void write_members(LineBuilder& line, const Struct& value);
template <typename Struct>
void read_members(const JsonNode& node, Struct& value);

template <typename Value>
void write_value(LineBuilder& line, const Value& value) {
  if constexpr (std::is_same_v<Value, bool>) {
    line.begin(value ? "true" : "false");
  } else if constexpr (!names_of<Value>.empty()) {
    line.string(name_of(value));
  } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
    line.whole(static_cast<int64_t>(value));
  } else if constexpr (std::is_same_v<Value, double>) {
    line.number(value);
  } else if constexpr (std::is_same_v<Value, Seconds>) {
    line.seconds(value);
  } else if constexpr (requires { value.count(); }) {
    line.whole(value.count());
  } else if constexpr (std::is_same_v<Value, std::string>) {
    line.string(value);
  } else if constexpr (std::is_same_v<Value, RankSet>) {
    line.string(value.text());
  } else if constexpr (sys::HasFields<Value>) {
    line.begin(Row<Value> ? "[" : "{");
    write_members(line, value);
    line.put(Row<Value> ? "]" : "}");
  } else {
    line.begin("[");
    for (const auto& item : value) write_value(line, item);
    line.put("]");
  }
}

template <typename Value>
bool is_zero(const Value& value) {
  if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else if constexpr (std::is_arithmetic_v<Value> || requires { value.count(); }) {
    return value == Value{};
  } else {
    return false;
  }
}

template <typename Value>
void write_member(LineBuilder& line, std::string_view key, const Value& value) {
  if constexpr (Optional<Value>) {
    if (value) write_value(line.key(key), *value);
  } else if (!line.omits_zeros || !is_zero(value)) {
    write_value(line.key(key), value);
  }
}

template <typename Struct>
void write_members(LineBuilder& line, const Struct& value) {
  sys::for_each_field(value, [&](std::string_view name, const auto& member) {
    if constexpr (Row<Struct>) {
      write_value(line, member);
    } else {
      write_member(line, key_of<Struct>(name), member);
    }
  });
}

/// The limits keep sums of the numbers from overflowing.
template <typename Value>
void read_value(const JsonNode& node, Value& value) {
  using Limits = std::numeric_limits<Value>;
  if constexpr (Optional<Value>) {
    read_value(node, value.emplace());
  } else if constexpr (std::is_same_v<Value, bool>) {
    value = read_flag(node);
  } else if constexpr (!names_of<Value>.empty()) {
    value = static_cast<Value>(read_choice(node, names_of<Value>));
  } else if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(read_whole(node, 0, UINT8_MAX));
  } else if constexpr (std::is_same_v<Value, int64_t>) {
    value = read_whole(node, 0, 4 * step_limit);
  } else if constexpr (std::is_integral_v<Value>) {
    const auto most = static_cast<int64_t>(std::min<uint64_t>(Limits::max(), INT64_MAX - 1));
    value = static_cast<Value>(read_whole(node, Limits::min(), most + 1));
  } else if constexpr (std::is_same_v<Value, double>) {
    expect_type(node, JsonNode::Type::number);
    value = node.number;
  } else if constexpr (std::is_same_v<Value, Seconds>) {
    const std::optional<Seconds> time = as_seconds(node);
    value = time ? *time : throw BadField(node.key, "a number of seconds, from 0 to 1e9");
  } else if constexpr (requires { value.count(); }) {
    value = Value(read_whole(node, 0, Value(std::chrono::years(140)).count()));
  } else if constexpr (std::is_same_v<Value, std::string>) {
    expect_type(node, JsonNode::Type::string);
    value = node.text;
  } else if constexpr (std::is_same_v<Value, RankSet>) {
    value = node.text.empty() ? RankSet() : RankSet::parse(node.text);
  } else if constexpr (sys::HasFields<Value>) {
    expect_type(node, Row<Value> ? JsonNode::Type::array : JsonNode::Type::object);
    read_members(node, value);
  } else {
    expect_type(node, JsonNode::Type::array);
    value.clear();
    node.for_each([&](const JsonNode& item) { read_value(item, value.emplace_back()); });
  }
}

template <typename Value>
void read_member(const JsonNode& object, std::string_view key, Value& value) {
  if (const JsonNode* node = object.find(key)) read_value(*node, value);
}

template <typename Struct>
void read_members(const JsonNode& node, Struct& value) {
  const JsonNode* item = &node + 1;
  sys::for_each_field(value, [&](std::string_view name, auto& member) {
    if constexpr (Row<Struct>) {
      if (item == &node + node.extent) throw BadField(node.key, "a longer list");
      read_value(*std::exchange(item, item + item->extent), member);
    } else {
      read_member(node, key_of<Struct>(name), member);
    }
  });
}

/// Makes `variant` the alternative with this tag, and has `read` fill it. Gives false without one.
template <typename... Structs>
bool read_tagged(std::string_view tag, std::variant<Structs...>& variant, const auto& read) {
  return ((equals_ignoring_case(tag, Structs::tag) &&
           (read(variant.template emplace<Structs>()), true)) ||
          ...);
}

/// One line, with a newline before it and after it. The key "entry" has the struct's tag, if any.
template <sys::HasFields Struct>
std::string to_json(const Struct& value) {
  LineBuilder line;
  if constexpr (requires { Struct::tag; }) line.key("entry").string(Struct::tag);
  write_members(line, value);
  return std::string(line.finish());
}

/// Reads a struct, or a variant of tagged ones. Throws std::invalid_argument.
template <typename Value>
Value from_json(const JsonNode& root) {
  Value value;
  if constexpr (sys::HasFields<Value>) {
    read_value(root, value);
  } else {
    std::string tag;
    read_member(root, "entry", tag);
    if (!read_tagged(tag, value, [&](auto& each) { read_value(root, each); }))
      throw BadField("entry", "of a known kind");
  }
  return value;
}

template <typename Value>
Value from_json(std::string_view text) {
  JsonLine json;
  if (const auto rejection = json.parse(text)) throw std::invalid_argument(rejection->kind);
  return from_json<Value>(json.root());
}

}  // namespace profrun::protocol
