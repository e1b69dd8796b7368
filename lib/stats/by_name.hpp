#pragma once

#include <algorithm>
#include <string>
#include <unordered_map>
#include <vector>

namespace profrun::stats {

/// Values by name, in the order in which the names first appeared.
template <typename Value>
class ByName {
 public:
  /// A name's index never changes. Returns size() for an unknown name.
  [[nodiscard]] size_t index_of(const std::string& name) const {
    // A short search beats hashing: with a thousand ranks, the hash nodes are never in the cache.
    if (size() <= 8) {
      return static_cast<size_t>(std::ranges::find(items_, name, &Item::first) - items_.begin());
    }
    const auto known = index_.find(name);
    return known != index_.end() ? known->second : size();
  }
  [[nodiscard]] const std::string& name_at(size_t index) const { return items_[index].first; }

  Value* find(const std::string& name) {
    const size_t index = index_of(name);
    return index < size() ? &items_[index].second : nullptr;
  }
  [[nodiscard]] const Value* find(const std::string& name) const {
    const size_t index = index_of(name);
    return index < size() ? &items_[index].second : nullptr;
  }
  /// As index_of(), but an unknown name is added.
  size_t intern(const std::string& name) {
    const size_t index = index_of(name);
    if (index < size()) return index;
    index_.emplace(name, index);
    items_.emplace_back(name, Value{});
    return index;
  }
  Value& operator[](const std::string& name) { return items_[intern(name)].second; }

  [[nodiscard]] auto begin() const { return items_.begin(); }
  [[nodiscard]] auto end() const { return items_.end(); }
  [[nodiscard]] bool empty() const { return items_.empty(); }
  [[nodiscard]] size_t size() const { return items_.size(); }

 private:
  using Item = std::pair<std::string, Value>;

  std::vector<Item> items_;
  std::unordered_map<std::string, size_t> index_;
};

}  // namespace profrun::stats
