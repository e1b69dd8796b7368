#include <gtest/gtest.h>

#include <vector>

#include "steps/input_size.hpp"
#include "steps/loader_passes.hpp"

namespace profrun::steps {
namespace {

/// The size of the last of some backward passes over inputs of 10 elements.
int64_t last_size(const std::vector<int64_t>& graphs) {
  InputSize input;
  int64_t size = 0;
  for (int64_t nodes = 0; const int64_t graph : graphs) {
    input.set_elements(10);
    size = input.take(nodes += graph);
  }
  return size;
}

TEST(InputSize, CountsTheGraphOnlyWhereThatKeepsChanging) {
  const std::vector<int64_t> episodes = {9, 4, 7, 5, 8, 6, 3, 30};
  EXPECT_EQ(last_size(episodes), 300);
  EXPECT_EQ(last_size({9, 4, 4, 4, 4, 4, 30, 30}), 10);
}

TEST(InputSize, IsZeroIfTheInputIsUnknown) { EXPECT_EQ(InputSize().take(5), 0); }

TEST(LoaderPasses, GiveABackwardPassTheSizeOfItsOwnBatchWhereTheLoaderFetchesAhead) {
  LoaderPasses passes;
  const auto pass = std::make_shared<Pass>();
  for (const int64_t elements : {100, 300}) passes.after_fetch(pass, 0, elements);
  for (const int64_t elements : {100, 300}) {
    Decision decision;
    passes.use_batches(decision);
    ASSERT_EQ(decision.actions().size(), 1U);
    EXPECT_EQ(decision.actions()[0].first, elements);
  }
}

TEST(Pass, HasNoSizeForASingleItemWithManyRows) {
  Pass pass{.batch_size = 1};
  EXPECT_EQ(pass.add_batch(1), 1);
  EXPECT_EQ(pass.add_batch(256), 0);
}

}  // namespace
}  // namespace profrun::steps
