#include "stats/sample_fold.hpp"

#include <gtest/gtest.h>

namespace profrun::stats {
namespace {

using sampler::CallTree;

store::Sample sample_of(NodeId stack) {
  return {.stack = stack, .activity = {store::Sample::start_up}, .count = 1, .time = Seconds(1)};
}

std::vector<std::string> sampled_functions(const Run& run) {
  std::vector<std::string> functions;
  for (const auto& [key, weight] : run.samples.ranks.at(0))
    functions.push_back(run.samples.tree.frame_of(key.stack).function);
  return functions;
}

TEST(SampleFold, AnEntryWithOnlyAProblemKeepsItsNodesForLaterSamples) {
  stats::Run run;
  SampleFold fold(run);
  fold.add({.frames = {{"t.py", "main", 1}}, .nodes = {{0, 1}}, .problems = {"an old Python"}});
  fold.add({.problems = {"the monitor failed"}});
  fold.add({.first_frame = 2,
            .frames = {{"t.py", "train", 5}},
            .first_node = 2,
            .nodes = {{1, 2}},
            .samples = {sample_of(2)}});
  EXPECT_EQ(sampled_functions(run), std::vector<std::string>{"train"});
}

TEST(SampleFold, InAFullTreeAStackKeepsItsNearestKnownAncestor) {
  stats::Run run;
  CallTree& tree = run.samples.tree;
  const CallTree::Position main = tree.child({}, tree.frames.intern({"t.py", "main", 1}));
  CallTree::Position deep = main;
  while (tree.size() < CallTree::capacity)
    deep = tree.child(deep, tree.frames.intern({"t.py", "recurse", 2}));

  // main calls train, which is new, and that calls recurse.
  SampleFold(run).add(
      {.frames = {{"t.py", "main", 1}, {"t.py", "train", 5}, {"t.py", "recurse", 2}},
       .nodes = {{0, 1}, {1, 2}, {2, 3}},
       .samples = {sample_of(3)}});
  EXPECT_EQ(sampled_functions(run), std::vector<std::string>{"main"});
}

}  // namespace
}  // namespace profrun::stats
