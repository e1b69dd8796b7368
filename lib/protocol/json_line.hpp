#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace profrun::protocol {

/// Why a line was refused.
struct Rejection {
  std::string kind;    ///< From a small, fixed set: each kind is reported once.
  std::string detail;  ///< What is wrong with this very line, if there is more to say.
};

/// One JSON value. A container's members follow it directly in memory.
struct JsonNode {
  enum class Type { null, boolean, number, string, array, object };

  Type type = Type::null;
  std::string_view key;  ///< Meaningful only in a member of an object.
  double number = 0;
  std::string_view text;  ///< Of a string; or the digits of a whole number, which are exact.
  size_t extent = 1;      ///< The number of nodes that this value takes, with all its members.

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const JsonNode* member = this + 1; member < this + extent; member += member->extent) {
      visit(*member);
    }
  }
  /// The last member of that name; one that is `null` counts as absent.
  /// Inlined, so that a literal name is compared without a call.
  [[nodiscard, gnu::always_inline]] const JsonNode* find(std::string_view name) const {
    const JsonNode* found = nullptr;
    for (const JsonNode* member = this + 1; member < this + extent; member += member->extent) {
      if (member->key == name) found = member;
    }
    return found != nullptr && found->type != Type::null ? found : nullptr;
  }
};

/// Reads lines of JSON, with Python's NaN and Infinity, into storage that it reuses. Unlike a JSON
/// document, it keeps the order of keys and their repeats, and allocates little.
class JsonLine {
 public:
  /// On success, root() is valid until the next call.
  [[nodiscard]] std::optional<Rejection> parse(std::string_view line);
  [[nodiscard]] const JsonNode& root() const { return nodes_.front(); }

 private:
  std::string text_;  ///< A copy of the line, in which strings are unescaped. The nodes view it.
  std::vector<JsonNode> nodes_;
};

}  // namespace profrun::protocol
