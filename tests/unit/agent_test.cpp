#include "agent/agent.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

#include "protocol/json_fields.hpp"
#include "protocol/parser.hpp"
#include "support.hpp"

namespace profrun::agent {
namespace {

using Kind = steps::Action::Kind;
using protocol::Metric;
using protocol::Stage;

/// A real agent, and the launcher's end of its pipe.
class AgentTest : public testing::Test {
 protected:
  void start(const protocol::Settings& settings = {}) {
    ASSERT_EQ(::mkfifo(scratch_.pipe(0).c_str(), 0600), 0);
    std::filesystem::create_directory(scratch_.spills());
    sys::replace_file(scratch_.settings(), protocol::to_json(settings));
    pipe_ = sys::open_fd(scratch_.pipe(0), O_RDWR | O_NONBLOCK);
    agent_ = std::make_unique<Agent>(scratch_.pipe(0));
  }

  Agent& agent() { return *agent_; }
  void apply(Kind kind, int64_t first = 0, int64_t second = 0) {
    agent().apply({kind, first, second});
  }
  void detected_step(double loss = 0) {
    apply(Kind::begin_step);
    agent().accumulator().log({"loss", loss}, true);
    apply(Kind::end_step);
  }

  /// Shuts the agent down, and gives the events of this type that it has sent.
  template <typename Payload>
  std::vector<Payload> sent() {
    if (text_.empty()) read_all();
    std::vector<Payload> payloads;
    std::istringstream lines(text_);
    for (std::string line; std::getline(lines, line);) {
      const protocol::Parsed parsed = parser_.parse(line);
      EXPECT_FALSE(std::holds_alternative<protocol::Rejected>(parsed)) << line;
      const auto* event = std::get_if<protocol::Event>(&parsed);
      if (const auto* payload = event != nullptr ? std::get_if<Payload>(&event->payload) : nullptr)
        payloads.push_back(*payload);
    }
    return payloads;
  }
  std::vector<int64_t> step_numbers() {
    std::vector<int64_t> numbers;
    for (const protocol::Step& step : sent<protocol::Step>())
      numbers.push_back(step.step.value_or(-1));
    return numbers;
  }
  [[nodiscard]] bool has_spilled() const { return !std::filesystem::is_empty(scratch_.spills()); }

 private:
  void read_all() {
    agent().shutdown();
    std::array<char, 4096> block{};
    for (ssize_t size = 0; (size = ::read(pipe_.get(), block.data(), block.size())) > 0;)
      text_.append(block.data(), static_cast<size_t>(size));
    for (const auto& spill : std::filesystem::directory_iterator(scratch_.spills()))
      text_ += sys::read_file(spill.path()).value_or("");
  }

  test::TemporaryDirectory folder_;
  protocol::Scratch scratch_{folder_.path};
  sys::Fd pipe_;
  std::unique_ptr<Agent> agent_;
  protocol::Parser parser_;
  std::string text_;
};

bool is_detected(const protocol::Step& step) { return step.agent && step.agent->automatic; }

TEST_F(AgentTest, AProcessWithoutAStepNeverBecomesARank) {
  start();
  agent().accumulator().log({"lr", 0.1}, true);
  EXPECT_TRUE(sent<protocol::Hello>().empty());
  EXPECT_TRUE(sent<protocol::Part>().empty());
}

TEST_F(AgentTest, ANewFitStartsALapAtItsOwnStep) {
  start();
  detected_step();
  apply(Kind::begin_lap, 50);
  detected_step();
  EXPECT_EQ(step_numbers(), (std::vector<int64_t>{0, 50}));
  EXPECT_EQ(sent<protocol::Step>().at(1).agent.value_or(protocol::AgentFields{}).lap, 1);
}

TEST_F(AgentTest, AnOwnStepJustAfterTheFirstDetectedOneIsTheSameStep) {
  start();
  detected_step(1.5);
  agent().accumulator().log({"tokens", 7.0}, false);
  agent().end_own_step();
  const auto steps = sent<protocol::Step>();
  ASSERT_EQ(step_numbers(), (std::vector<int64_t>{0, 0}));
  EXPECT_FALSE(is_detected(steps[1]));
  EXPECT_EQ(steps[1].metrics, (std::vector<Metric>{{"loss", 1.5}, {"tokens", 7.0}}));
  EXPECT_GE(steps[1].duration, steps[0].duration);
}

TEST_F(AgentTest, OwnStepsStartOverAfterSeveralDetectedOnesAndShutOutLaterOnes) {
  start();
  for (int own = 0; own < 2; ++own) {
    for (int i = 0; i < 3; ++i) detected_step();
    agent().end_own_step();
  }
  ASSERT_EQ(step_numbers(), (std::vector<int64_t>{0, 1, 2, 0, 1}));
  EXPECT_FALSE(sent<protocol::Step>()[3].duration) << "its start is unknown";
  EXPECT_TRUE(sent<protocol::Step>()[4].duration);
}

TEST_F(AgentTest, AnotherStageCountsItsOwnStepsAndLeavesTheTrainingStepItsValues) {
  start();
  detected_step();
  agent().accumulator().log({"tokens", 7.0}, false);
  apply(Kind::enter_stage, static_cast<int64_t>(Stage::validate), 2);
  for (int i = 0; i < 2; ++i) apply(Kind::end_step);
  apply(Kind::leave_stage);
  apply(Kind::end_step);
  const auto steps = sent<protocol::Step>();
  ASSERT_EQ(step_numbers(), (std::vector<int64_t>{0, 0, 1, 1}));
  EXPECT_TRUE(steps[2].stage == Stage::validate && steps[2].total == 2 && steps[2].metrics.empty());
  EXPECT_EQ(steps[3].metrics, (std::vector<Metric>{{"tokens", 7.0}}));
}

TEST_F(AgentTest, TheProgramsMetricReplacesAnAutomaticOneOfItsName) {
  start();
  agent().accumulator().log({"loss", 9.0}, false);
  detected_step(1.5);
  EXPECT_EQ(sent<protocol::Step>().at(0).metrics, (std::vector<Metric>{{"loss", 9.0}}));
}

TEST_F(AgentTest, ALateValueFollowsUnderTheTicketOfItsStep) {
  start();
  const auto ticket = agent().accumulator().defer("norm", false);
  for (int i = 0; i < 3; ++i) detected_step();
  agent().accumulator().deliver(ticket, Metric{"norm", 2.0}, false);
  const auto fields = sent<protocol::Step>().at(0).agent.value_or(protocol::AgentFields{});
  EXPECT_EQ(fields.late, 1);
  const protocol::Late late = sent<protocol::Late>().at(0);
  EXPECT_TRUE(late.ticket && late.ticket == fields.ticket);
  EXPECT_EQ(late.metrics, (std::vector<Metric>{{"norm", 2.0}}));
}

TEST_F(AgentTest, TheProgramsLateValueReplacesAnAutomaticOneThatArrivesBeforeIt) {
  start();
  const auto ticket = agent().accumulator().defer("loss", true);
  agent().accumulator().defer("loss", false);
  detected_step();
  agent().accumulator().deliver(ticket, Metric{"loss", 1.0}, true);
  agent().accumulator().deliver(ticket, Metric{"loss", 100.0}, false);
  const auto late = sent<protocol::Late>();
  EXPECT_EQ(late.at(0).metrics, std::vector<Metric>{});
  EXPECT_EQ(late.at(1).metrics, (std::vector<Metric>{{"loss", 100.0}}));
}

TEST_F(AgentTest, APipeThatNobodyReadsLosesNoStepAndKeepsTheirOrder) {
  start();
  std::vector<int64_t> expected;
  while (!has_spilled() || expected.size() % 100 != 0) {
    ASSERT_LT(expected.size(), 100'000);
    expected.push_back(std::ssize(expected));
    detected_step();
  }
  EXPECT_EQ(step_numbers(), expected);
}

TEST_F(AgentTest, AWindowHoldsExactlyItsSteps) {
  start({.start = 2, .end = 4, .backend = protocol::Backend::host});
  for (int step = 0; step < 6; ++step) {
    apply(Kind::begin_step);
    EXPECT_EQ(agent().is_capturing(), step == 2 || step == 3);
    apply(Kind::end_step);
  }
  const protocol::WindowUpdate last = sent<protocol::WindowUpdate>().back();
  EXPECT_TRUE(last.state == protocol::WindowState::saved && last.start == 2 && last.end == 4);
}

TEST_F(AgentTest, AWindowThatOpensForAStepThatNeverComesIsDiscarded) {
  start({.start = 1, .backend = protocol::Backend::host});
  detected_step();
  apply(Kind::begin_step);
  EXPECT_EQ(sent<protocol::WindowUpdate>().back().state, protocol::WindowState::discarded);
}

}  // namespace
}  // namespace profrun::agent
