#include "analysis/failure/hang.hpp"

#include <gtest/gtest.h>

#include "planted_dump.hpp"

namespace profrun::analysis {
namespace {

TEST(Stacks, OnlyTheTrainingThreadCountsAndOurFramesDoNot) {
  const std::string dump =
      "Current thread 0x00000000000000aa (most recent call first):\n  File \"other.py\", line 1 in "
      "f\n\n"
      "Thread 0x00000000000000bb [python] (most recent call first):\n"
      "  File \"/x/profrun/_adapter.py\", line 2 in hooked\n  File \"a in b.py\", line 7 in "
      "<module>\nend\n";
  EXPECT_EQ(parse_stack(dump, 0xbb), (Stack{{"a in b.py", "<module>", 7}}));
}

TEST(Stacks, OfTwoRanksTheOddOneIsThatWhichWaitsForNoOne) {
  const std::map<int, Stack> stacks = {
      {0, {{"/site-packages/torch/distributed/c10d.py", "all_reduce", 9}, {"t.py", "f", 5}}},
      {1, {{"/lib/python3/queue.py", "get", 2}, {"t.py", "f", 4}}}};
  const HangDiagnosis diagnosis = diagnose_hang({stacks}, {});
  EXPECT_EQ(diagnosis.odd_rank, 1);
  EXPECT_EQ(diagnosis.conclusion, "rank 1 is the odd one out, at t.py:4 in f");
  EXPECT_FALSE(diagnose_hang({.stacks = {{0, stacks.at(0)}, {1, stacks.at(0)}}}, {}).odd_rank);
}

TEST(Stacks, TheRanksOfAllLaunchersAreGroupedAndTheListStaysShort) {
  const Stack waiting = {{"/site-packages/torch/distributed/c10d.py", "all_reduce", 9}};
  std::vector<HangDiagnosis> launchers;
  for (int rank = 0; rank < 200; rank += 2) {
    const Stack other = rank == 78 ? Stack{{"t.py", "f", 4}} : waiting;
    launchers.push_back(diagnose_hang({.stacks = {{rank, waiting}, {rank + 1, other}}}, {}));
  }
  const HangDiagnosis joined = join_diagnoses(launchers, true);
  EXPECT_EQ(joined.conclusion, "rank 79 is the odd one out, at t.py:4 in f");
  EXPECT_EQ(joined.lines.front(), "ranks 0-78,80-199, at step 0 (most recent call last):");

  for (int rank = 200; rank < 300; ++rank)
    launchers.push_back(diagnose_hang({.stacks = {{rank, {{"t.py", "g", rank}}}}}, {}));
  const std::vector<std::string> lines = join_diagnoses(launchers, true).lines;
  EXPECT_EQ(lines.size(), 1 + 12 * 2);
  EXPECT_EQ(lines[0], "90 other stacks are left out here, and are in logs/");
  EXPECT_EQ(lines[1], joined.lines.front());
}

TEST(Stacks, ARankThatHasExitedIsTheOddOneIfTheOthersWaitForIt) {
  stats::Run run;
  run.ranks[1];
  const std::map<int, Stack> stacks = {
      {0, {{"/site-packages/torch/distributed/c10d.py", "all_reduce", 9}}}};
  EXPECT_EQ(diagnose_hang({stacks, {{1, {Condition::Kind::exited}}}}, run).conclusion,
            "rank 1 is the odd one out, as it has exited");
}

TEST(Stacks, ThePlaceIsTheUsersInnermostFrameWithItsSource) {
  const Stack stack = {{"/env/site-packages/x.py", "g", 1}, {"t.py", "f", 4}, {"t.py", "main", 9}};
  const auto source = [](const Frame& frame) { return "line " + std::to_string(frame.line); };
  EXPECT_EQ(diagnose_hang({.stacks = {{0, stack}}, .source_line = source}, {}).conclusion,
            "rank 0 is at t.py:4 in f: line 4");
}

WaitGraph graph_of(const std::map<int, std::vector<DumpEntry>>& ranks) {
  FlightRecords records;
  for (const auto& [rank, entries] : ranks) records[rank] = record_of(entries);
  return wait_graph(records);
}

constexpr DumpEntry finished{"nccl:all_reduce", 1, true};
constexpr DumpEntry next{"nccl:all_reduce", 2};

TEST(WaitGraph, AChainOfGroupsLeadsToItsRoot) {
  const WaitGraph graph = graph_of({{0, {finished, next}},
                                    {1, {finished, {"nccl:all_gather", 1, false, "pair"}}},
                                    {2, {finished}}});
  EXPECT_EQ(graph.roots, std::set{2});
  EXPECT_TRUE(graph.state_of(0).is_blocked() && graph.state_of(1).is_blocked());
}

TEST(WaitGraph, HowFarTheHostsRanAheadIsNoEvidence) {
  EXPECT_TRUE(
      graph_of({{0, {next, {"nccl:all_reduce", 3}}}, {1, {next}}, {2, {next}}}).roots.empty());
}

TEST(WaitGraph, AReceiveWaitsForItsPeerWithinTheGroup) {
  const WaitGraph graph =
      graph_of({{0, {finished}}, {1, {{"nccl:recv 0<-1", 0, false, "pair"}}}, {2, {finished}}});
  EXPECT_EQ(graph.roots, std::set{2});
}

TEST(WaitGraph, ThePartsOfAFinishedBatchAreNotPending) {
  const WaitGraph graph =
      graph_of({{0, {finished, next}},
                {1, {finished, {"nccl:send 1->0", 1}, {"nccl:coalesced", 1, true}}},
                {2, {finished, next}}});
  EXPECT_EQ(graph.pending, (std::set{0, 2}));
  EXPECT_EQ(graph.roots, std::set{1});
}

TEST(WaitGraph, SendsThatGlooHasCountedDoNotHideAnAbsentRank) {
  const DumpEntry waiting{"gloo:all_reduce", 2};
  const WaitGraph graph = graph_of(
      {{0, {waiting}}, {1, {{"gloo:all_reduce", 9}}}, {2, {{"gloo:all_reduce", 8, true}}}});
  EXPECT_EQ(graph.roots, std::set{2});
}

TEST(WaitGraph, InADeadlockOfTwoTheUnusualCallStandsOut) {
  const DumpEntry usual{"nccl:all_reduce", 1, true, "pair"};
  const DumpEntry again{"nccl:all_reduce", 2, false, "pair"};
  const DumpEntry barrier{"nccl:all_reduce_barrier", 2, false, "pair"};
  EXPECT_EQ(graph_of({{1, {usual, again}}, {2, {usual, barrier}}}).roots, std::set{2});
  EXPECT_TRUE(graph_of({{1, {again}}, {2, {barrier}}}).roots.empty());
}

TEST(WaitGraph, ARankWithoutARecordIsARootOnlyIfNoOtherIs) {
  EXPECT_EQ(graph_of({{0, {finished, next}}, {1, {finished}}}).roots, std::set{1});
  const WaitGraph graph = graph_of({{0, {finished, next}}, {1, {finished, next}}});
  EXPECT_EQ(graph.roots, std::set{2});
  EXPECT_TRUE(graph.waits.empty());
}

TEST(RankAnswer, OneThatIsEmptyOrDamagedHasNoRecord) {
  DumpReader reader;
  for (const char* text :
       {"", "{}", R"({"dumps": ["{\"entries\": [{}]}"]})", R"({"dumps": ["{\"entr"]})"})
    EXPECT_FALSE(parse_rank_answer(text, reader).record) << text;
}

TEST(Stacks, TheFlightRecorderTellsRanksOnTheSameLineApart) {
  const Stack item = {{"t.py", "f", 5}};
  const HangDiagnosis diagnosis = diagnose_hang(
      {.stacks = {{0, item}, {1, item}, {2, item}},
       .graph = graph_of({{0, {finished, next}}, {1, {finished}}, {2, {finished, next}}})},
      {});
  EXPECT_EQ(diagnosis.odd_rank, 1);
  EXPECT_FALSE(diagnosis.waits_for_others);
  EXPECT_EQ(diagnosis.waits,
            std::vector<std::string>{
                "ranks 0,2 wait for rank 1 in nccl:all_reduce of process group all"});
}

TEST(Stacks, OfTwoAwaitedRanksInDifferentPlacesBothAreNamed) {
  const HangDiagnosis diagnosis = diagnose_hang(
      {.stacks = {{0, {{"t.py", "f", 5}}}, {1, {{"t.py", "f", 6}}}, {2, {{"t.py", "f", 7}}}},
       .graph = graph_of({{0, {finished, next}}, {1, {finished}}, {2, {finished}}})},
      {});
  EXPECT_EQ(diagnosis.conclusion, "the others wait for ranks 1,2; rank 1 is at t.py:6 in f");
}

}  // namespace
}  // namespace profrun::analysis
