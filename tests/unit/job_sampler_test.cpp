#include "launch/monitor/job_sampler.hpp"

#include <gtest/gtest.h>

#include "child_process.hpp"
#include "launch/monitor/process_census.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using test::Child;

constexpr auto waits = "import os; os.write(1, b'ready\\n'); os.read(0, 1)";
/// The fork ends with its parent, which holds the pipe's only other end.
constexpr auto forks_and_waits = R"(
import os
reader, writer = os.pipe()
if os.fork() == 0:
    os.close(writer)
    os.write(1, b"ready\n")
os.read(reader, 1)
)";

class JobSamplerTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!test::is_python3_supported()) GTEST_SKIP() << "python3 is unsupported";
  }

  bool sample_until_pythons_are(size_t count) {
    return test::eventually([&] {
      const auto now = sys::monotonic_now();
      table.set_parents(census.update());
      sampler.follow(table, now);
      sampler.sample(now, 10ms);
      return sampler.starting_stacks().size() == count;
    });
  }

  ProcessCensus census;
  ProcessTable table;
  JobSampler sampler;
};

TEST_F(JobSamplerTest, EachPythonProgramMayBeARankButNeitherItsForkNorAShell) {
  Child plain("python3", waits);
  Child forking("python3", forks_and_waits);
  Child shell("sh", "echo ready; read line");
  for (Child* child : {&plain, &forking, &shell}) ASSERT_EQ(child->line(), "ready");

  ASSERT_TRUE(sample_until_pythons_are(3));
  EXPECT_EQ(sampler.count_possible_ranks(), 2);
}

TEST_F(JobSamplerTest, OnceThereIsARankOtherProgramsDoNotCount) {
  Child rank("python3", waits);
  Child other("python3", waits);
  for (Child* child : {&rank, &other}) ASSERT_EQ(child->line(), "ready");
  ASSERT_TRUE(sample_until_pythons_are(2));

  table.set_rank(rank.pid, 0);
  sampler.follow(table, {});
  EXPECT_EQ(sampler.count_possible_ranks(), 1);
}

}  // namespace
}  // namespace profrun::launch
