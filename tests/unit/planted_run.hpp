#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "analysis/findings/diagnosis.hpp"
#include "analysis/findings/messages.hpp"
#include "analysis/findings/table/sources.hpp"

/// Runs whose steps and stack samples are made up, so that their causes are known.
namespace profrun::analysis::rules {

using protocol::Stage;
using Fault = std::function<void(StepRecord& record, int rank)>;

/// 100 steps of 1 s without `change`. Each rank waits for the slowest.
inline stats::Run run_of(int ranks, const Fault& change) {
  stats::Run run;
  for (int64_t step = 0; step < 100; ++step) {
    std::vector<StepRecord> records(static_cast<size_t>(ranks), {.step = step});
    for (int rank = 0; StepRecord & record : records) {
      record.phases[Phase::forward] = 0.25;
      record.phases[Phase::backward] = 0.5;
      record.phases[Phase::optimizer] = 0.25;
      change(record, rank++);
      record.time =
          Seconds(record.phases.sum<PhaseKind::compute>() + record.phases.sum<PhaseKind::stall>());
    }
    const Seconds time = std::ranges::max(records, {}, &StepRecord::time).time;
    for (int rank = 0; StepRecord & record : records) {
      record.phases[Phase::wait] = static_cast<float>((time - record.time).count());
      record.time = time;
      run.ranks[rank++].stages[Stage::fit].times.add(record, {});
    }
  }
  return run;
}

inline Matches matches_in(const Input& input) {
  TimeTable table = table_of(input);
  Matches matches = rank_cures(input, table);
  for (Check* check : checks) std::ranges::move(check(input), std::back_inserter(matches));
  return matches;
}

inline Matches matches_in(const stats::Run& run) { return matches_in(Input{run, JobProfile(run)}); }

template <typename Evidence>
std::pair<Match, Evidence> only_match(const stats::Run& run) {
  const Matches matches = matches_in(run);
  EXPECT_EQ(matches.size(), 1U);
  return {matches.at(0), std::get<Evidence>(matches.at(0).evidence)};
}

inline bool has(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

using Stack = std::vector<sampler::Frame>;

inline sampler::Frame own(const char* function, int line) { return {"train.py", function, line}; }
inline sampler::Frame installed(const std::string& file, const char* function) {
  return {"/env/lib/python3.12/site-packages/" + file, function, 1};
}
inline sampler::Frame standard(const std::string& file, const char* function) {
  return {"/usr/lib/python3.12/" + file, function, 1};
}
inline sampler::Frame call_of_module() {
  return installed("torch/nn/modules/module.py", "Module._call_impl");
}

inline NodeId node_of(stats::Run& run, const Stack& stack) {
  NodeId node = 0;
  for (const sampler::Frame& frame : stack)
    node = run.samples.tree.child({node}, run.samples.tree.frames.intern(frame)).node;
  return node;
}

/// Ten samples a second.
inline void plant(stats::Run& run, int rank, const Stack& stack, double seconds,
                  stats::SampleKey key = {}) {
  key.stack = node_of(run, stack);
  run.samples.ranks[rank].add(key, {10 * seconds, seconds});
}

/// The samples of the 100 s that a healthy rank of run_of() takes.
inline void plant_model(stats::Run& run, int rank) {
  constexpr auto released = stats::Gil::released;
  plant(run, rank, {own("train", 10), call_of_module(), own("Net.forward", 3)}, 25,
        {.gil = released});
  plant(run, rank, {own("train", 11), installed("torch/_tensor.py", "Tensor.backward")}, 50,
        {.gil = released, .phase = Phase::backward});
  plant(run, rank, {own("train", 12), installed("torch/optim/sgd.py", "SGD.step")}, 25,
        {.gil = released, .phase = Phase::optimizer});
}

}  // namespace profrun::analysis::rules
