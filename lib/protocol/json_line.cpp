#include "protocol/json_line.hpp"

#include <array>
#include <limits>

#include <nlohmann/json.hpp>

#include "protocol/event.hpp"
#include "protocol/plain_json.hpp"

namespace profrun::protocol {
namespace {

using Json = nlohmann::json;
using Type = JsonNode::Type;

/// The parser refuses these words, so each is swapped for an unusual spelling of zero, which the
/// parser hands back as it was written. Equal lengths keep the columns in its errors right.
struct NonFinite {
  std::string_view word;
  std::string_view stand_in;
  double value;
};
constexpr std::array<NonFinite, 3> non_finite = {{
    {"NaN", "0E7", std::numeric_limits<double>::quiet_NaN()},
    {"Infinity", "0.0E-007", std::numeric_limits<double>::infinity()},
    {"-Infinity", "-0.0E-007", -std::numeric_limits<double>::infinity()},
}};

/// The line with the stand-ins, if it has any of the words as a value.
std::optional<std::string> with_stand_ins(std::string_view line) {
  if (line.find("NaN") == std::string_view::npos &&
      line.find("Infinity") == std::string_view::npos) {
    return std::nullopt;
  }
  const auto is_boundary = [&](size_t at) {
    return at >= line.size() || std::string_view(":,[]} \t").find(line[at]) != std::string::npos;
  };
  std::string result(line);
  bool in_string = false;
  for (size_t at = 1; at < line.size(); ++at) {
    if (line[at] == '"') in_string = !in_string;
    if (in_string && line[at] == '\\') ++at;
    if (in_string || !is_boundary(at - 1)) continue;
    for (const NonFinite& number : non_finite) {
      if (line.substr(at).starts_with(number.word) && is_boundary(at + number.word.size())) {
        result.replace(at, number.word.size(), number.stand_in);
      }
    }
  }
  if (result == line) return std::nullopt;
  return result;
}

/// Receives nlohmann's SAX calls.
class Builder {
 public:
  Builder(std::vector<JsonNode>& nodes, bool has_stand_ins)
      : nodes_(nodes), has_stand_ins_(has_stand_ins) {}

  std::optional<Rejection> rejection;

  bool null() { return add(Type::null); }
  bool boolean(bool value) { return add(Type::boolean, value ? 1 : 0); }
  bool number_integer(int64_t value) { return add(Type::number, static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) { return add(Type::number, static_cast<double>(value)); }
  bool number_float(double value, const std::string& written) {
    for (const NonFinite& number : non_finite) {
      if (has_stand_ins_ && written == number.stand_in) value = number.value;
    }
    return add(Type::number, value);
  }
  bool string(const std::string& value) {
    next().text = value;
    return add(Type::string);
  }
  static bool binary(const Json::binary_t&) { return false; }
  bool key(const std::string& name) {
    next().key = name;
    return true;
  }
  bool start_object(size_t) { return enter(Type::object); }
  bool start_array(size_t) { return enter(Type::array); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }

  bool parse_error(size_t column, const std::string&, const Json::exception& error) {
    const bool encoding = std::string_view(error.what()).find("UTF-8") != std::string_view::npos;
    constexpr int number_overflow = 406;
    const char* kind = encoding                      ? "it is not UTF-8"
                       : error.id == number_overflow ? "a number is too large"
                                                     : "it is not valid JSON";
    rejection = Rejection{kind, "at byte " + std::to_string(column)};
    return false;
  }

 private:
  JsonNode& next() { return used_ < nodes_.size() ? nodes_[used_] : nodes_.emplace_back(); }

  bool add(Type type, double number = 0) {
    JsonNode& node = next();
    node.type = type;
    node.number = number;
    node.extent = 1;
    ++used_;
    return true;
  }

  bool enter(Type type) {
    if (depth_ == max_nesting) {
      rejection = Rejection{"it is nested more than 32 levels deep", ""};
      return false;
    }
    open_[depth_++] = used_;
    return add(type);
  }

  bool leave() {
    const size_t first = open_[--depth_];
    nodes_[first].extent = used_ - first;
    return true;
  }

  std::vector<JsonNode>& nodes_;
  bool has_stand_ins_;
  size_t used_ = 0;
  std::array<size_t, max_nesting> open_{};
  size_t depth_ = 0;
};

}  // namespace

const JsonNode* JsonNode::find(std::string_view name) const {
  const JsonNode* found = nullptr;
  for_each([&](const JsonNode& member) {
    if (member.key == name) found = member.type == Type::null ? nullptr : &member;
  });
  return found;
}

std::optional<Rejection> JsonLine::parse(std::string_view line) {
  if (read_plain_json(line, nodes_)) return std::nullopt;
  // The parser would take a NUL for the end of the line.
  if (const size_t at = line.find('\0'); at != std::string_view::npos) {
    return Rejection{"it is not valid JSON", "a NUL at byte " + std::to_string(at + 1)};
  }
  const std::optional<std::string> rewritten = with_stand_ins(line);
  if (rewritten) line = *rewritten;
  Builder builder(nodes_, rewritten.has_value());
  Json::sax_parse(line.data(), line.data() + line.size(), &builder);
  return builder.rejection;
}

}  // namespace profrun::protocol
