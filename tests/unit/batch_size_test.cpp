#include <gtest/gtest.h>

#include <vector>

#include "steps/input_size.hpp"
#include "steps/loader_passes.hpp"

namespace profrun::steps {
namespace {

/// The size of the last of some backward passes over inputs of 10 elements.
int64_t last_size(const std::vector<int64_t>& graphs, bool has_fetched) {
  InputSize input;
  int64_t size = 0;
  for (int64_t nodes = 0; const int64_t graph : graphs) {
    input.set_elements(10);
    size = input.take(nodes += graph, has_fetched);
  }
  return size;
}

TEST(InputSize, CountsTheGraphOnlyWhereThatKeepsChangingInALoopWithoutALoader) {
  const std::vector<int64_t> episodes = {9, 4, 7, 5, 8, 6, 3, 30};
  EXPECT_EQ(last_size(episodes, false), 300);
  EXPECT_EQ(last_size(episodes, true), 10);
  EXPECT_EQ(last_size({9, 4, 4, 4, 4, 4, 30, 30}, false), 10);
}

TEST(InputSize, IsOneForEachPassIfTheInputIsUnknown) { EXPECT_EQ(InputSize().take(0, false), 1); }

TEST(Pass, HasNoSizeForASingleItemWithManyRows) {
  Pass pass{.batch_size = 1};
  EXPECT_EQ(pass.add_batch(1), 1);
  EXPECT_EQ(pass.add_batch(256), 0);
}

}  // namespace
}  // namespace profrun::steps
