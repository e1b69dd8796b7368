#include "stats/sample_fold.hpp"

#include <utility>

namespace profrun::stats {

void SampleFold::add(const store::Samples& entry) {
  constexpr size_t max_ids = 1'000'000;
  constexpr sampler::CallTree::Position unknown{0, true};
  StackSamples& all = run_.samples;
  for (const std::string& problem : entry.problems) {
    if (all.problems.size() < StackSamples::max_problems) all.problems.insert(problem);
  }
  for (const store::SourceLine& line : entry.lines) all.add(line);
  // The entry in which the monitor reports its own failure continues no tree.
  const bool has_tree = !entry.samples.empty() || !entry.frames.empty() || !entry.nodes.empty();
  if (!has_tree || entry.first_frame > max_ids || entry.first_node > max_ids) return;
  // The ids of an entry that was lost stand for an unknown stack.
  frames_.resize(std::max<size_t>(entry.first_frame, 1));
  nodes_.resize(std::max<size_t>(entry.first_node, 1), unknown);
  for (const sampler::Frame& frame : entry.frames) frames_.push_back(all.tree.frames.intern(frame));
  for (const auto& [parent, frame] : entry.nodes) {
    const bool is_known = parent < nodes_.size() && frame < frames_.size();
    nodes_.push_back(is_known ? all.tree.child(nodes_[parent], frames_[frame]) : unknown);
  }
  for (const store::Sample& sample : entry.samples) add(sample);
}

void SampleFold::add(const store::Sample& sample) {
  Progress& progress = ranks_[sample.rank];
  SampleKey key{sample.stack < nodes_.size() ? nodes_[sample.stack].node : 0, sample.role,
                sample.activity.is_evaluating ? RunPart::evaluation : RunPart::steady, sample.gil,
                sample.activity.phase};
  const SampleWeight weight{static_cast<double>(sample.count), sample.time.count()};
  const int64_t step =
      sample.activity.step + (sample.activity.step == progress.overrun_step ? 1 : 0);
  if (step < 0 || !progress.last_step || !progress.has_agents_numbers) {
    const bool is_evaluation = step >= 0 && sample.activity.is_evaluating;
    if (!is_evaluation)
      key.part = step == store::Sample::start_up ? RunPart::startup : RunPart::unknown;
    run_.samples.ranks[sample.rank].add(key, weight);
  } else if (step > progress.last_step->step) {
    progress.unfinished.add(key, weight);
    progress.unfinished_step = step;
  } else {
    count(sample.rank, key, weight, progress.last_step->with_step(step));
  }
}

void SampleFold::count(int rank, SampleKey key, const SampleWeight& weight, const StepId& step) {
  if (key.part == RunPart::steady && run_.disturbances.cover(step)) key.part = RunPart::capture;
  run_.samples.ranks[rank].add(key, weight);
  if (key.part == RunPart::steady && key.role == Role::main)
    run_.samples.by_step.add(key.phase == Phase::wait ? 0 : key.stack, step.step, weight.seconds);
}

void SampleFold::on_step(const FoldedStep& step) {
  if (step.event.stage != Stage::fit) return;
  Progress& progress = ranks_[step.rank];
  const std::optional<protocol::AgentFields>& agent = step.event.agent;
  const bool has_overrun =
      agent && agent->ago > std::max(step.event.duration.value_or(Seconds{}), Seconds(0.02));
  const bool is_new_lap =
      progress.last_step && progress.last_step->with_step(step.number) != step.id;
  progress.last_step = step.id;
  progress.has_agents_numbers = agent.has_value();
  if (has_overrun || is_new_lap)
    progress.overrun_step = has_overrun ? std::optional(step.number) : std::nullopt;
  if (is_new_lap) return count_as_shutdown(step.rank, progress);
  if (has_overrun || progress.unfinished_step > step.number) return;
  for (const auto& [key, weight] : std::exchange(progress.unfinished, {}))
    count(step.rank, key, weight, step.id);
}

void SampleFold::count_as_shutdown(int rank, Progress& progress) {
  for (const auto& [unfinished, weight] : std::exchange(progress.unfinished, {})) {
    SampleKey key = unfinished;
    if (key.part == RunPart::steady) key.part = RunPart::shutdown;
    run_.samples.ranks[rank].add(key, weight);
  }
}

void SampleFold::finish() {
  for (auto& [number, progress] : ranks_) {
    for (const auto& [key, weight] : progress.unfinished) {
      Rank& rank = run_.ranks.at(number);
      if (key.role != Role::main) continue;
      if (key.phase == Phase::checkpoint) {
        rank.clock.final_checkpoint += Seconds(weight.seconds);
      } else if (key.part == RunPart::evaluation && rank.stages.size() == 1) {
        // A framework's evaluation has steps of its own, which time it.
        rank.clock.final_evaluation += Seconds(weight.seconds);
      }
    }
    count_as_shutdown(number, progress);
  }
}

}  // namespace profrun::stats
