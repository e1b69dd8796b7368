#include "store/entries.hpp"

#include <gtest/gtest.h>

#include "report/failure_text.hpp"

namespace profrun::store {
namespace {

Failure failure_in(const std::string& line) {
  const Entry entry = entry_from_line(line).value_or(Ending{});
  return std::get<Ending>(entry).failure.value_or(Failure{});
}

TEST(Entries, AFailureOfAnEarlierReleaseKeepsItsWordsAndItsFrames) {
  const Failure stored = failure_in(
      R"({"complete":true,"entry":"ending","exit_code":1,"failure":{"cause":{"explanation":[],)"
      R"("kind":"code","ranks":[1],"where":[{"callers":[["t.py","<module>",9]],)"
      R"("frame":["t.py","train",4],"source":"x"}]},"details":["a","b","c"],"is_consequence":false,)"
      R"("message":"rank 1 failed","place":"","rank":1,"reason":"exception"}})");
  for (const Failure& failure : {stored, failure_in(to_line(Ending{1, stored}))}) {
    EXPECT_EQ(report::message_of(failure), "rank 1 failed");
    EXPECT_EQ(report::details_of(failure), (std::vector<std::string>{"a", "b", "c"}));
    ASSERT_EQ(failure.cause.where.size(), 1);
    EXPECT_EQ(failure.cause.where[0].frame, (sampler::Frame{"t.py", "train", 4}));
    EXPECT_EQ(failure.cause.where[0].callers,
              (std::vector<sampler::Frame>{{"t.py", "<module>", 9}}));
  }
}

TEST(Entries, AFailureWithoutACauseIsOfItsOwnRank) {
  EXPECT_EQ(failure_in(R"({"entry":"ending","failure":{"rank":3,"reason":"exit"}})").cause.ranks,
            std::vector{3});
}

TEST(Entries, AKeyOfALateLapIsExact) {
  constexpr uint64_t key = (uint64_t{1} << 60U) + 1;
  const Entry entry = entry_from_line(to_line(PeerEvaluation{key})).value_or(PeerEvaluation{});
  EXPECT_EQ(std::get<PeerEvaluation>(entry).key, key);
}

}  // namespace
}  // namespace profrun::store
