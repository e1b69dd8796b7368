#include "protocol/json_line.hpp"

#include <rapidjson/reader.h>

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "protocol/event.hpp"
#include "sys/strict_utf8.hpp"

namespace profrun::protocol {
namespace {

using sys::StrictUtf8;
using Type = JsonNode::Type;

constexpr const char* not_json = "it is not valid JSON";
constexpr const char* too_large = "a number is too large";
constexpr const char* too_deep = "it is nested more than 32 levels deep";

// Numbers come as text, because RapidJSON's own conversion does not always round correctly.
constexpr unsigned parse_flags = rapidjson::kParseInsituFlag | rapidjson::kParseNanAndInfFlag |
                                 rapidjson::kParseValidateEncodingFlag |
                                 rapidjson::kParseNumbersAsStringsFlag;

/// Appends a node for each of RapidJSON's SAX calls.
class NodeBuilder : public rapidjson::BaseReaderHandler<StrictUtf8, NodeBuilder> {
 public:
  explicit NodeBuilder(std::vector<JsonNode>& nodes) : nodes_(nodes) { nodes_.clear(); }

  const char* problem = not_json;  ///< Why a call returned false.

  bool Null() { return add(Type::null); }
  bool Bool(bool value) { return add(Type::boolean, value ? 1 : 0); }
  bool String(const char* text, unsigned size, bool) { return add(Type::string, 0, {text, size}); }
  bool Key(const char* text, unsigned size, bool) {
    key_ = {text, size};
    return true;
  }
  bool StartObject() { return enter(Type::object); }
  bool StartArray() { return enter(Type::array); }
  bool EndObject(unsigned) { return leave(); }
  bool EndArray(unsigned) { return leave(); }

  bool RawNumber(const char* text, unsigned size, bool) {
    const char* const end = text + size;
    int64_t whole = 0;
    if (const auto [stop, error] = std::from_chars(text, end, whole);
        stop == end && error == std::errc()) {
      return add(Type::number, static_cast<double>(whole), {text, size});
    }
    double number = 0;
    const auto [stop, error] = std::from_chars(text, end, number);
    // RapidJSON also lets Inf, -NaN and NaN.5 through.
    const std::string_view word(text, size);
    if (stop != end || word.ends_with("Inf") || word == "-NaN") return false;
    if (error == std::errc()) return add(Type::number, number);
    // Out of range. Only strtod says in which direction: a number that is too small is zero.
    number = std::strtod(text, nullptr);
    if (std::isfinite(number)) return add(Type::number, number);
    problem = too_large;
    return false;
  }

 private:
  bool add(Type type, double number = 0, std::string_view text = {}) {
    nodes_.push_back({.type = type, .key = key_, .number = number, .text = text});
    return true;
  }

  /// The limit also bounds RapidJSON's recursion.
  bool enter(Type type) {
    if (depth_ == max_nesting) {
      problem = too_deep;
      return false;
    }
    open_[depth_++] = nodes_.size();
    return add(type);
  }

  bool leave() {
    const size_t container = open_[--depth_];
    nodes_[container].extent = nodes_.size() - container;
    return true;
  }

  std::vector<JsonNode>& nodes_;
  std::string_view key_;
  std::array<size_t, max_nesting> open_;  ///< The nodes of the containers that are not yet closed.
  size_t depth_ = 0;
};

}  // namespace

std::optional<Rejection> JsonLine::parse(std::string_view line) try {
  // RapidJSON would take a NUL for the end of the line.
  if (const size_t at = line.find('\0'); at != std::string_view::npos) {
    return Rejection{not_json, "a NUL at byte " + std::to_string(at + 1)};
  }
  // Padded, because RapidJSON reads all four bytes of a character, even past the line's end.
  text_.assign(line).append(3, '\0');
  rapidjson::InsituStringStream stream(text_.data());
  NodeBuilder builder(nodes_);
  const rapidjson::ParseResult result =
      rapidjson::GenericReader<StrictUtf8, StrictUtf8>().Parse<parse_flags>(stream, builder);
  if (!result.IsError()) return std::nullopt;

  const char* kind = builder.problem;
  if (kind == too_deep) return Rejection{kind, ""};
  if (result.Code() == rapidjson::kParseErrorNumberTooBig) kind = too_large;
  // Versions after 1.1.0 give this code for a control character too.
  if (result.Code() == rapidjson::kParseErrorStringInvalidEncoding &&
      static_cast<unsigned char>(line[result.Offset()]) >= 0x80) {
    kind = "it is not UTF-8";
  }
  return Rejection{kind, "at byte " + std::to_string(result.Offset() + 1)};
} catch (const StrictUtf8::LoneSurrogate&) {
  return Rejection{not_json, "half of a surrogate pair"};
}

}  // namespace profrun::protocol
