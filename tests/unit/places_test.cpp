#include "analysis/places/places.hpp"

#include "planted_run.hpp"
#include "support.hpp"

namespace profrun::analysis::rules {
namespace {

Places hot_spots_of(const stats::Run& run) {
  return hot_spots(StackTraits(run.samples.tree), run.samples);
}

TEST(Places, AreTheUsersInnermostFrameWithTheUsersCallers) {
  stats::Run run;
  const sampler::Frame json{"/usr/lib/python3.12/json/encoder.py", "encode", 200};
  plant(run, 0, {own("<module>", 90), own("train", 20), call_of_module(), own("log", 5), json}, 3);
  plant(run, 0, {own("<module>", 90), own("train", 21)}, 1);
  const Places places = hot_spots_of(run);
  ASSERT_EQ(places.size(), 2U);
  EXPECT_EQ(std::tuple(places[0].frame, places[0].share), std::tuple(own("log", 5), 0.75));
  EXPECT_EQ(places[0].callers, (Stack{own("train", 20), own("<module>", 90)}));
}

TEST(Places, AreNotInsideAFunctionThatOnlyPassesACallOn) {
  stats::Run run;
  const sampler::Frame block = installed("transformers/gpt2.py", "Block.forward");
  for (int layer = 0; layer < 10; ++layer) {
    plant(run, 0,
          {own("<module>", 9), block, call_of_module(),
           installed("torch/nn/" + std::to_string(layer) + ".py", "forward")},
          1);
  }
  EXPECT_EQ(hot_spots_of(run).at(0).inside, block);
}

TEST(Places, AreAPackagesInnermostFrameWhereNoneIsTheUsers) {
  stats::Run run;
  const sampler::Frame inner = installed("trainer/loop.py", "run");
  plant(run, 0,
        {{"/env/bin/trainer", "<module>", 8},
         installed("trainer/cli.py", "main"),
         inner,
         {"/usr/lib/python3.12/threading.py", "wait", 3}},
        1);
  EXPECT_EQ(hot_spots_of(run).at(0).frame, inner);
}

TEST(Places, GeneratedCodeAndProfrunsOwnAreChargedToTheirCaller) {
  for (const sampler::Frame& callee :
       Stack{{"<string>", "__init__", 2},
             {"/tmp/torchinductor_me/ab/cab.py", "call", 40},
             {"/opt/lib/profrun/python/profrun/_core/losses.py", "add", 7}}) {
    stats::Run run;
    plant(run, 0, {own("train", 20), callee}, 1);
    EXPECT_EQ(hot_spots_of(run).at(0).frame, own("train", 20));
  }
}

TEST(Places, AForkedWorkerHasNoCallersFromItsParent) {
  stats::Run run;
  plant(run, 0,
        {own("train", 20),
         {"/usr/lib/python3.12/multiprocessing/process.py", "BaseProcess._bootstrap", 314},
         own("augment", 4)},
        1);
  EXPECT_TRUE(hot_spots_of(run).at(0).callers.empty());
}

TEST(Places, ImportingTheCompilerIsNotCompiling) {
  const auto is_compiling = [](const char* function) {
    return (traits_of(installed("torch/_dynamo/convert_frame.py", function)).traits & compiling) !=
           0;
  };
  EXPECT_TRUE(is_compiling("_compile"));
  EXPECT_FALSE(is_compiling("<module>"));
}

TEST(SampleTable, KeepsItsTotalAndItsHeavyStacksInBoundedMemory) {
  stats::SampleTable table;
  for (NodeId stack = 2; stack < 20'002; ++stack) {
    table.add({.stack = stack}, {1, 1});
    table.add({.stack = 1}, {1, 1});
  }
  double total = 0;
  std::map<NodeId, double> seconds;
  for (const auto& [key, weight] : table) total += seconds[key.stack] = weight.seconds;
  EXPECT_EQ(std::tuple(total, seconds.at(1)), std::tuple(40'000, 20'000));
  EXPECT_LT(seconds.size(), 3000U);
}

TEST(SampleFold, GivesEachSampleItsPartOfTheRun) {
  test::FedRun fed;
  for (int step = 0; step < 3; ++step)
    fed.line(test::step_line(R"("duration":1,"agent":{},"step":)" + std::to_string(step)));
  const auto sample = [](int64_t step, bool is_evaluating, double seconds) {
    return store::Sample{.stack = 1,
                         .activity = {.step = step, .is_evaluating = is_evaluating},
                         .count = 1,
                         .time = Seconds(seconds)};
  };
  fed.entry(
      store::Samples{.frames = {own("train", 1)},
                     .nodes = {{0, 1}},
                     .samples = {sample(store::Sample::start_up, false, 1), sample(2, false, 2),
                                 sample(2, true, 3), sample(3, false, 4)}});
  fed.end();
  using stats::RunPart;
  std::map<RunPart, double> seconds;
  for (const auto& [key, weight] : fed.run.samples.ranks.at(0)) {
    EXPECT_EQ(fed.run.samples.tree.frame_of(key.stack), own("train", 1));
    seconds[key.part] += weight.seconds;
  }
  EXPECT_EQ(seconds, (std::map<RunPart, double>{{RunPart::startup, 1},
                                                {RunPart::steady, 2},
                                                {RunPart::evaluation, 3},
                                                {RunPart::shutdown, 4}}));
}

TEST(SampleFold, AStackWhoseEntryWasLostIsUnknown) {
  test::FedRun fed;
  fed.entry(store::Samples{.first_frame = 5,
                           .frames = {own("inner", 1)},
                           .first_node = 5,
                           .nodes = {{4, 5}},
                           .samples = {{.stack = 5, .count = 1, .time = Seconds(1)}}});
  EXPECT_EQ(fed.run.samples.ranks.at(0).begin()->first.stack, 0U);
}

}  // namespace
}  // namespace profrun::analysis::rules
