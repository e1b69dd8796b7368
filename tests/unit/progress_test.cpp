#include <algorithm>
#include <cmath>

#include "analysis/metric_text.hpp"
#include "progress/progress_lines.hpp"
#include "support.hpp"
#include "sys/text.hpp"

namespace profrun::progress {
namespace {

using namespace std::chrono_literals;

/// Feeds lines through the fold into the progress lines.
struct Printer {
  explicit Printer(Options options, const store::Header& header = {})
      : lines(std::move(options), header, [this] { return now; }) {}

  void step(const std::string& fields = "") { fed.line(test::step_line(fields)); }
  std::string ready() { return lines.take(false); }
  std::string all() { return lines.take(true); }

  ProgressLines::Time now{};
  ProgressLines lines;
  test::FedRun fed{{}, &lines};
};

Options every(int64_t interval) {
  return {.interval = interval, .exclude = {"train_step_timing in s"}};
}

TEST(Numbers, MatchPythonsFormatOfFourDigits) {
  const std::vector<std::pair<double, const char*>> cases = {{512, "512"},
                                                             {-0.0, "0"},
                                                             {1e20, "100000000000000000000"},
                                                             {9.99999, "10.0"},
                                                             {100.01, "100.0"},
                                                             {999.96, "1e+03"},
                                                             {9851.2, "9.851e+03"},
                                                             {0.0003, "0.0003"},
                                                             {3e-05, "3e-05"},
                                                             {0.000099999, "0.0001"},
                                                             {-0.57219, "-0.5722"},
                                                             {-NAN, "nan"}};
  for (const auto& [value, text] : cases) EXPECT_EQ(analysis::metric_text(value), text);
}

TEST(Progress, AMetricSentEveryOtherStepKeepsItsSize) {
  Printer printer(every(4));
  printer.step(R"("metrics":{"half":8,"phase":"warm-up","global_step":0})");
  printer.step();
  printer.step(R"("metrics":{"half":8,"phase":"cool\ndown","global_step":2})");
  printer.step(R"("epoch":1,"total":30)");
  EXPECT_EQ(printer.ready(),
            "Training epoch 1, iteration 3/29 | half: 8 | phase: cool\\ndown | global_step: 2\n");
}

TEST(Progress, AfterAResumeEachMeanIsOfItsOwnSteps) {
  Printer printer(every(10));
  for (int step = 55; step < 73; ++step) {
    printer.step("\"step\":" + std::to_string(step) + R"(,"metrics":{"loss":)" +
                 std::to_string(step) + "}");
  }
  EXPECT_EQ(
      printer.all(),
      "Training epoch 0, iteration 59 | loss: 57\nTraining epoch 0, iteration 69 | loss: 64.5\n"
      "Training epoch 0, iteration 72 | loss: 71\n");
}

TEST(Progress, WaitsForEveryRankButNotForASecond) {
  Printer printer(every(1), {.pipe_ranks = {0, 1}});
  printer.step(R"("rank":0,"metrics":{"loss":1})");
  printer.now += 500ms;
  EXPECT_EQ(printer.ready(), "");
  printer.step(R"("rank":1,"metrics":{"loss":2})");
  printer.step(R"("rank":0,"metrics":{"loss":5})");
  printer.now += 450ms;
  EXPECT_EQ(printer.ready(), "Training epoch 0, iteration 0 | loss: 1.5\n");
  printer.now += 500ms;
  EXPECT_EQ(printer.ready(), "Training epoch 0, iteration 1 | loss: 5\n");
  printer.step(R"("rank":1,"metrics":{"loss":9})");
  EXPECT_EQ(printer.all(), "");
}

TEST(Progress, OnlyTheLauncherWithTheLastRankPrints) {
  for (const int launcher : {0, 1}) {
    Printer printer(every(1), {.launchers = 2, .launcher = launcher});
    printer.step();
    EXPECT_EQ(printer.all(), launcher == 1 ? "Training epoch 0, iteration 0\n" : "");
  }
}

TEST(Progress, ARankThatNeedNotGoBackAfterARestartStaysInTheLines) {
  Printer printer(every(2));
  const auto step = [&](int rank, int number) {
    printer.step("\"rank\":" + std::to_string(rank) + ",\"step\":" + std::to_string(number) +
                 R"(,"metrics":{"l":)" + std::to_string(rank) + "}");
    printer.now += 300ms;
    return printer.ready();
  };
  step(0, 0);
  std::string last;
  for (int number = 0; number < 12; ++number) {
    step(0, number);
    last = step(1, number);
  }
  EXPECT_EQ(last, "Training epoch 0, iteration 11 | l: 0.5\n");
}

TEST(Progress, ALineWaitsForTheGpusTimesAlsoOnceTheNextFitHasBegun) {
  Printer printer({.interval = 1});
  printer.step(R"("step":0,"duration":9,"agent":{"on_device":true,"ticket":0})");
  printer.step(R"("step":0,"duration":9,"agent":{"on_device":true,"ticket":5,"lap":1})");
  printer.now += 5s;
  EXPECT_EQ(printer.ready(), "");
  printer.fed.line(R"({"event":"agent.device_time","ticket":0,"duration":0.25})");
  EXPECT_TRUE(printer.ready().ends_with("iteration 0 | train_step_timing in s: 0.25\n"));
  // After a restart, the second step's time will never come.
  printer.fed.line(R"({"event":"agent.hello"})");
  printer.fed.line(R"({"event":"agent.hello"})");
  EXPECT_TRUE(printer.ready().ends_with("iteration 0\n"));
}

TEST(Progress, WaitsForALossThatIsStillOnTheDevice) {
  Printer printer(every(1));
  printer.step(R"("agent":{"late":1})");
  printer.now += 5s;
  EXPECT_EQ(printer.ready(), "");
  printer.fed.line(R"({"event":"agent.late","step":0,"metrics":{"loss":3}})");
  EXPECT_EQ(printer.ready(), "Training epoch 0, iteration 0 | loss: 3\n");
}

TEST(Progress, ShowsAStepOnceWhenTheProgramRepeatsAnAutomaticOne) {
  Printer printer(every(1));
  printer.step(R"("agent":{"auto":true},"metrics":{"loss":1})");
  EXPECT_EQ(printer.ready(), "");
  printer.step(R"("metrics":{"loss":2})");
  EXPECT_EQ(printer.all(), "Training epoch 0, iteration 0 | loss: 2\n");
}

TEST(Progress, OtherStagesCountFromOneInEachPass) {
  Printer printer(every(2));
  printer.step(R"("stage":"sanity","total":1)");
  printer.step();
  for (int i = 0; i < 3; ++i) printer.step(R"("stage":"validate")");
  printer.step();
  printer.step(R"("stage":"validate")");
  for (int i = 0; i < 2; ++i) printer.step(R"("stage":"test","total":1)");
  printer.step(R"("stage":"predict")");
  EXPECT_EQ(printer.all(),
            "Sanity checking Validation: iteration 1/1\nValidation: iteration 2\nValidation: "
            "iteration 3\n"
            "Training epoch 0, iteration 1\nValidation: iteration 1\nTesting: iteration 1/1\n"
            "Testing: iteration 1/1\nPredicting: iteration 1\n");
}

TEST(Progress, TimersAreMeansPerStepInMegatronsLayouts) {
  const std::string dots = "    forward ........................................: ";
  const std::vector<std::pair<TimersStyle, std::string>> styles = {
      {TimersStyle::minmax, "(min, max) time across ranks (ms):\n" + dots + "(5.12, 5.80)\n"},
      {TimersStyle::max, "max time across ranks (ms):\n" + dots + "5.80\n"},
      {TimersStyle::all,
       "times across ranks (ms):\n  forward:\n     rank  0: 5.12\n     rank  1: 5.80\n"},
      {TimersStyle::off, ""}};
  for (const auto& [style, block] : styles) {
    Printer printer({.interval = 2, .timers = style});
    printer.step(R"("duration":0.25,"wait":0.1,"timers":{"forward":0.01024})");
    printer.step(R"("duration":0.75)");
    printer.step(R"("rank":1,"step":1,"duration":0.5,"timers":{"forward":0.0058})");
    EXPECT_EQ(printer.all(),
              "Training epoch 0, iteration 1 | train_step_timing in s: 0.5\n" + block);
  }
}

TEST(Progress, MegatronsLineHasItsFieldsInItsOrder) {
  Printer printer({.interval = 2, .format = LineFormat::megatron});
  printer.step(R"("duration":0.1,"skipped":true,"metrics":{"aux":NaN})");
  printer.step(
      R"("total":100,"duration":0.2,"metrics":{"grad_norm":1.5,"loss_scale":1024,"lm loss":2.5,)"
      R"("global_batch_size":32,"lr":0.0003,"tflops":150.25,"consumed_samples":64})");
  const std::string line = printer.all();
  std::string time = line.substr(0, 28);
  std::ranges::replace_if(time, [](char c) { return c >= '0' && c <= '9'; }, '0');
  EXPECT_EQ(time, " [0000-00-00 00:00:00.000000");
  EXPECT_EQ(
      line.substr(28),
      "] iteration        2/     100 | consumed samples:           64 |"
      " elapsed time per iteration (ms): 150.0 | throughput per GPU (TFLOP/s/GPU): 150.2 |"
      " learning rate: 3.000000E-04 | global batch size:    32 | aux: NAN | lm loss: 2.500000E+00 |"
      " loss scale: 1024.0 | grad norm: 1.500 | number of skipped iterations:   1 |"
      " number of nan iterations:   1 |\n");
}

TEST(Text, ControlBytesAndBadUtf8BecomeEscapes) {
  EXPECT_EQ(sys::printable("é\x1b[0m\xC2\x9B\xFF\xED\xA0\x80\xE8\xAE"),
            R"(é\x1b[0m\xc2\x9b\xff\xed\xa0\x80\xe8\xae)");
  EXPECT_EQ(sys::shortened("训练训练训练", 5), "训练...");
}

}  // namespace
}  // namespace profrun::progress
