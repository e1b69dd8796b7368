#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/rejection.hpp"

namespace profrun::protocol {

/// One JSON value. A container's members follow it directly in memory.
struct JsonNode {
  enum class Type { null, boolean, number, string, array, object };

  Type type = Type::null;
  std::string key;
  double number = 0;
  std::string text;
  size_t extent = 1;  ///< This node and all below it.

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const JsonNode* member = this + 1; member < this + extent; member += member->extent) {
      visit(*member);
    }
  }
  /// The last member of that name; one that is `null` counts as absent.
  [[nodiscard]] const JsonNode* find(std::string_view name) const;
};

/// Reads lines of JSON, with Python's NaN and Infinity, into storage that it reuses. Unlike a JSON
/// document, it keeps the order of keys and their repeats, and allocates little.
class JsonLine {
 public:
  /// On success, root() is valid until the next call.
  [[nodiscard]] std::optional<Rejection> parse(std::string_view line);
  [[nodiscard]] const JsonNode& root() const { return nodes_.front(); }

 private:
  std::vector<JsonNode> nodes_;
};

}  // namespace profrun::protocol
