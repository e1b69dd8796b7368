#pragma once

#include <functional>
#include <vector>

namespace profrun::analysis {

/// `project(item)` for each of the items, in order.
template <typename Items, typename Project>
auto to_vector(Items&& items, const Project& project) {
  std::vector<std::decay_t<decltype(std::invoke(project, *std::begin(items)))>> values;
  values.reserve(std::size(items));
  for (auto& item : items) values.push_back(std::invoke(project, item));
  return values;
}

}  // namespace profrun::analysis
