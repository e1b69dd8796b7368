#include "stats/snapshot/snapshot.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <random>

#include <nlohmann/json.hpp>

#include "report/reports.hpp"
#include "stats/snapshot/merge.hpp"
#include "store/journal.hpp"
#include "support.hpp"

namespace profrun::stats {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Paths = std::vector<fs::path>;
using store::Directory;

/// The journals of a made-up job, in which each launcher has two ranks.
struct MadeUpJob {
  int launchers = 3;
  int steps = 40;
  /// The last rank captures from this step, for three steps.
  std::optional<int> window;
  /// Rank 0 evaluates alone before this step, and the others wait for it.
  std::optional<int> evaluation;
  /// After how many steps the other launchers hear of those two. They never do without it.
  std::optional<int> news_delay;
  std::optional<int> failing_rank;
  bool is_on_gpu = false;
  unsigned seed = 0;
};

class JournalOfJob {
 public:
  JournalOfJob(const MadeUpJob& job, int index, const fs::path& path)
      : job_(job),
        index_(index),
        file_(sys::open_fd(path, O_WRONLY | O_CREAT | O_TRUNC)),
        random_(job.seed + static_cast<unsigned>(index)) {
    entry(store::Header{.run_id = "job",
                        .command = {"train"},
                        .host = fmt::format("host{}", index),
                        .pipe_ranks = {2 * index, 2 * index + 1},
                        .spawned_ranks = true,
                        .launchers = job.launchers,
                        .launcher = index});
    for (const int rank : ranks()) event(rank, {{"event", "agent.hello"}});
    for (int step = 0; step < job.steps; ++step) {
      time_ += std::chrono::milliseconds(100);
      hear_news(step);
      for (const int rank : ranks()) add_step(rank, step);
      if (step % 16 == 15) add_readings(step);
    }
    store::Ending ending;
    if (job.failing_rank && *job.failing_rank / 2 == index)
      ending = {1, store::Failure{.rank = *job.failing_rank, .conclusion = "it failed"}};
    entry(ending);
    writer_.finish();
  }

 private:
  [[nodiscard]] std::array<int, 2> ranks() const { return {2 * index_, 2 * index_ + 1}; }

  void add(store::SourceId source, const std::string& bytes) {
    writer_.add({source, offsets_[source], time_, bytes});
    offsets_[source] += bytes.size();
  }
  void entry(const store::Entry& entry) { add(store::launcher_source, store::to_line(entry)); }
  void event(int rank, const Json& json) {
    add(static_cast<store::SourceId>(1 + rank % 2), json.dump() + "\n");
  }

  void hear_news(int step) {
    if (!job_.news_delay) return;
    if (job_.window && step == *job_.window + 3 + *job_.news_delay)
      entry(store::PeerWindow{0, 0, *job_.window, *job_.window + 3});
    if (job_.evaluation && step == *job_.evaluation + *job_.news_delay)
      entry(store::PeerEvaluation{static_cast<uint64_t>(*job_.evaluation), Seconds(8)});
  }

  void add_window_edge(int rank, int step) {
    if (!job_.window || rank != 2 * job_.launchers - 1) return;
    const int start = *job_.window;
    // Announced a step early, so that no order of equal times changes what other ranks know.
    if (step != start - 1 && step != start + 3) return;
    event(rank, {{"event", "agent.window"},
                 {"id", "1"},
                 {"backend", "torch"},
                 {"reason", ""},
                 {"state", step < start ? "open" : "closed"},
                 {"start", start},
                 {"end", start + 3}});
  }

  void add_step(int rank, int step) {
    add_window_edge(rank, step);
    // In 1,024ths, whose sums are exact in any order.
    const double work = static_cast<double>(64 + random_() % 8 + (rank == 3 ? 32 : 0)) / 1024;
    const bool is_evaluation = step == job_.evaluation;
    const double duration = 0.125 + (is_evaluation && rank != 0 ? 8 : 0);
    const Json phases = {{"forward", {1, std::llround(work * 1e9)}},
                         {"wait", {1, std::llround((duration - work) * 1e9)}}};
    const double evaluation = is_evaluation && rank == 0 ? 8 : 0;
    Json agent = {{"phases", phases}, {"samples", 8}, {"evaluation", evaluation}};
    if (job_.is_on_gpu) agent.update({{"ticket", step}, {"on_device", true}});
    event(rank, {{"event", "step"},
                 {"step", step},
                 {"duration", duration},
                 {"metrics", {{"loss", static_cast<double>(random_() % 64)}, {"tag", "x"}}},
                 {"agent", agent}});
    if (job_.is_on_gpu) {
      event(rank, {{"event", "agent.device_time"},
                   {"ticket", step},
                   {"duration", duration},
                   {"evaluation", evaluation},
                   {"phases", phases}});
    }
    if (step == 5) event(rank, {{"event", "agent.note"}, {"text", "a note"}});
    if (step == 6) event(rank, {{"event", "strange"}});
  }

  void add_readings(int step) {
    // Each launcher has met the stacks in another order.
    const auto frame = [&](int at) {
      return sampler::Frame{"train.py", "f", 1 + (at + index_) % 2};
    };
    store::Samples samples{.frames = {frame(0), frame(1)}, .nodes = {{0, 1}, {0, 2}}};
    store::Memory memory;
    for (const int rank : ranks()) {
      for (const int at : {0, 1}) {
        samples.samples.push_back({.rank = rank,
                                   .gil = Gil::released,
                                   .stack = static_cast<NodeId>(at + 1),
                                   .activity = {step},
                                   .count = 8,
                                   .time = Seconds(frame(at).line)});
      }
      memory.ranks.push_back({rank, 1 << 20, (1 << 20) + step});
    }
    entry(samples);
    entry(memory);
  }

  const MadeUpJob& job_;
  int index_;
  sys::Fd file_;
  store::JournalWriter writer_{file_.get()};
  std::mt19937 random_;
  std::map<store::SourceId, uint64_t> offsets_;
  store::Time time_{1};
};

class Snapshots : public testing::Test {
 protected:
  Paths write(const MadeUpJob& job) {
    fs::remove_all(directory.events());
    fs::create_directories(directory.events());
    for (int index = 0; index < job.launchers; ++index) {
      const JournalOfJob journal(
          job, index, directory.events() / fmt::format("{0}-host{0}-1.journal.gz", index));
    }
    return directory.journals();
  }

  static Json summary_of(const stats::Run& run) {
    const report::Traces traces;
    return Json::parse(report::summary_json({run, traces}));
  }

  static std::string page_of(const stats::Run& run) {
    const report::Traces traces;
    return report::summary_report({run, traces}, report::Format::html);
  }

  test::TemporaryDirectory folder;
  Directory directory{folder.path};
};

void spoil(const fs::path& file, std::mt19937& random) {
  std::string bytes = sys::read_file(file).value_or("");
  const size_t at = random() % bytes.size();
  switch (random() % 4) {
    case 0: fs::remove(file); return;
    case 1: bytes.resize(at); break;
    case 2: bytes[at] = static_cast<char>(~bytes[at]); break;
    default: return;
  }
  sys::replace_file(file, bytes);
}

TEST_F(Snapshots, MergingThemEqualsReplayingTheJournalsInAnyOrderWhicheverAreSpoilt) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto sometimes = [&](int least, int most) {
      const int value = std::uniform_int_distribution(least, most)(random);
      return random() % 3 > 0 ? std::optional(value) : std::nullopt;
    };
    const bool is_long = seed % 5 == 0;
    Paths journals = write({.launchers = is_long ? 2 : sometimes(2, 5).value_or(3),
                            .steps = is_long ? 1100 : 60,
                            .window = sometimes(2, 30),
                            .evaluation = sometimes(35, 50),
                            .news_delay = sometimes(0, 9),
                            .failing_rank = sometimes(0, 3),
                            .is_on_gpu = seed % 2 == 1,
                            .seed = seed});
    const stats::Run replayed = replay(journals);
    // The first merge has no snapshots, and leaves them.
    for (int round = 0; round < 3; ++round) {
      std::ranges::shuffle(journals, random);
      const stats::Run merged = merge_snapshots(journals);
      EXPECT_EQ(Json::diff(summary_of(replayed), summary_of(merged)), Json::array());
      for (const fs::path& journal : journals) {
        ASSERT_TRUE(fs::exists(Directory::final_snapshot(journal)));
        if (round > 0) spoil(Directory::final_snapshot(journal), random);
      }
    }
  }
}

TEST_F(Snapshots, ThePageIsTheSameWithAndWithoutThem) {
  const Paths journals = write({.window = 4, .evaluation = 20});
  const std::string without = page_of(merge_snapshots(journals));
  EXPECT_EQ(page_of(merge_snapshots(journals)), without);
}

TEST_F(Snapshots, ALongRunsJournalIsFoldedAgainOnlyIfItsLauncherMissedNews) {
  for (const std::optional<int> delay :
       {std::optional(5), std::optional(1050), std::optional<int>()}) {
    const Paths journals =
        write({.launchers = 2, .steps = 1100, .window = 4, .evaluation = 20, .news_delay = delay});
    const MergeOptions options{.check = MergeOptions::Check::size, .short_run_bytes = 0};
    const Json expected = summary_of(replay(journals))["ranks"];
    EXPECT_EQ(summary_of(merge_snapshots(journals, options))["ranks"], expected);
    EXPECT_EQ(expected[0]["stages"]["fit"]["capturing_steps"]["steps"], 4);
    EXPECT_EQ(expected[2]["stages"]["fit"]["step_time_ms"]["max"], 125);

    sys::replace_file(journals[0], std::string(fs::file_size(journals[0]), 'x'));
    EXPECT_EQ(merge_snapshots(journals, options).damaged_journals.empty(), delay == 5);
  }
}

TEST_F(Snapshots, OneOfAJournalThatHasChangedIsNotBelieved) {
  const Paths journals = write({});
  EXPECT_TRUE(merge_snapshots(journals).is_complete());
  std::string bytes = sys::read_file(journals[1]).value_or("");
  bytes[bytes.size() / 2] ^= 1;
  sys::replace_file(journals[1], bytes);
  EXPECT_FALSE(merge_snapshots(journals).is_complete());
  sys::replace_file(journals[1], bytes.substr(0, bytes.size() / 2));
  EXPECT_EQ(summary_of(merge_snapshots(journals)), summary_of(replay(journals)));
}

TEST_F(Snapshots, ARankThatTwoLaunchersHadKeepsTheStepsOfBoth) {
  Paths journals = write({});
  journals.push_back(directory.events() / "0-other-2.journal.gz");
  fs::copy_file(journals[0], journals.back());
  EXPECT_EQ(merge_snapshots(journals).ranks.at(0).stage(Stage::fit)->steps, 80);
}

TEST_F(Snapshots, LessDetailKeepsEveryCountAndPercentileAndTheFinding) {
  const Paths journals = write({.launchers = 2, .steps = 500});
  const Detail least = Detail::for_reports(1 << 20);
  stats::Run job = replay(journals);
  const Json whole = summary_of(job);
  for (const fs::path& journal : journals) {
    stats::Run part = thinned(replay_one(journal).run, least);
    freeze(part, {}, least);
    for (auto& [number, rank] : part.ranks) {
      EXPECT_EQ(rank.stage(Stage::fit)->times.steady_steps({})->sample.size(), 64);
      job.ranks.at(number) = std::move(rank);
    }
  }
  const Json thin = summary_of(job);
  EXPECT_EQ(thin["ranks"], whole["ranks"]);
  const auto straggler_in = [](const Json& summary) {
    return *std::ranges::find(summary["findings"], "straggler",
                              [](const Json& finding) { return finding["cause"]; });
  };
  EXPECT_EQ(straggler_in(thin)["ranks"], Json::array({3}));
  EXPECT_EQ(straggler_in(thin)["hosts"], Json::array({"host1"}));
  EXPECT_NEAR(straggler_in(thin)["cost_percent"], straggler_in(whole)["cost_percent"], 1);
}

TEST(SampleTable, ThinningKeepsTheTotalsAndDoesNotBiasTheShares) {
  double of_even_stacks = 0;
  constexpr unsigned ranks = 50;
  for (unsigned rank = 0; rank < ranks; ++rank) {
    SampleTable table;
    table.add({.stack = 1}, {100, 1000});
    for (NodeId stack = 2; stack < 1002; ++stack)
      table.add({.stack = stack}, {1, stack % 2 == 0 ? 3.0 : 1.0});
    table.thin(32, rank);
    double total = 0;
    for (const auto& [key, weight] : table) {
      total += weight.seconds;
      of_even_stacks += key.stack % 2 == 0 ? weight.seconds / ranks : 0;
    }
    EXPECT_EQ(total, 3000);
    EXPECT_EQ(table.begin()->second.seconds, 1000);
    EXPECT_LE(std::distance(table.begin(), table.end()), 32);
  }
  EXPECT_NEAR(of_even_stacks, 1500, 100);
}

}  // namespace
}  // namespace profrun::stats
