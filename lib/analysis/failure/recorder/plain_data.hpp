#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace profrun::analysis {

/// Numbers, texts, lists and dictionaries, as JSON and pickles hold them. A pickle may use one
/// value in many places, even within itself, so values refer to each other by index.
class PlainData {
 public:
  static constexpr size_t max_bytes = size_t{256} << 20U;
  static constexpr size_t max_values = 4'000'000;
  static constexpr size_t max_depth = 64;

  using Index = uint32_t;
  enum class Type : uint8_t { other, whole, text, list, dictionary };
  struct Node {
    Type type = Type::other;
    int64_t whole = 0;  ///< True is 1.
    std::string_view text;
    std::vector<Index> items;  ///< Of a dictionary: each key, and then its value.
  };

  /// Asking for what a value does not have gives an empty answer.
  class Value {
   public:
    Value(const PlainData& data, Index index) : data_(&data), index_(index) {}

    /// Looks at a dictionary's first 64 keys only, which bounds the work for any input.
    Value operator[](std::string_view key) const;
    /// Of a list.
    [[nodiscard]] Value at(size_t position) const;
    [[nodiscard]] auto items() const {
      return std::views::iota(size_t{0}, is(Type::list) ? node().items.size() : 0) |
             std::views::transform([list = *this](size_t i) { return list.item(i); });
    }
    [[nodiscard]] auto pairs() const {
      return std::views::iota(size_t{0}, is(Type::dictionary) ? node().items.size() / 2 : 0) |
             std::views::transform([all = *this](size_t i) {
               return std::pair(all.item(2 * i).text(), all.item(2 * i + 1));
             });
    }
    [[nodiscard]] bool is(Type type) const { return node().type == type; }
    [[nodiscard]] std::string_view text() const { return node().text; }
    /// Also of a text that is a number, as torch's JSON has them.
    [[nodiscard]] std::optional<int64_t> whole() const;
    [[nodiscard]] bool is_true() const { return node().whole != 0; }

   private:
    [[nodiscard]] const Node& node() const { return data_->nodes_[index_]; }
    [[nodiscard]] Value item(size_t i) const { return {*data_, node().items[i]}; }

    const PlainData* data_;
    Index index_;
  };

  /// JSON or a pickle. Throws std::runtime_error with the cause. `bytes` must outlive the result.
  static PlainData read(std::string_view bytes);
  static bool is_pickle(std::string_view bytes) { return bytes.starts_with('\x80'); }

  [[nodiscard]] Value root() const { return {*this, root_}; }

 private:
  friend class JsonReader;
  friend class PickleReader;

  static PlainData read_json(std::string_view text);
  static PlainData read_pickle(std::string_view bytes);
  Index add(Node node);

  std::vector<Node> nodes_{1};  ///< The first stands for all that is absent.
  std::deque<std::string> unescaped_texts_;
  Index root_ = 0;
};

}  // namespace profrun::analysis
