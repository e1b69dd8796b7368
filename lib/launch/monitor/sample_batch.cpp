#include "launch/monitor/sample_batch.hpp"

#include <utility>

#include "launch/monitor/source_lines.hpp"

namespace profrun::launch {

void SampleSums::add(const store::Sample& sample) {
  const protocol::Activity state{0, sample.activity.phase, sample.activity.is_evaluating};
  // All real steps share a key.
  const Key key{sample.rank,  sample.role,  sample.gil,
                sample.stack, state.pack(), std::min<int64_t>(sample.activity.step, 0)};
  time_ += sample.time;
  const auto [sum, is_new] = sums_.try_emplace(key, sample);
  if (is_new) return;
  sum->second.activity.step = sample.activity.step;
  sum->second.count += sample.count;
  sum->second.time += sample.time;
}

std::vector<store::Sample> SampleSums::all() const {
  std::vector<store::Sample> samples;
  samples.reserve(sums_.size());
  for (const auto& [key, sum] : sums_) samples.push_back(sum);
  return samples;
}

sampler::NodeId SampleBatch::stack_of(std::span<const sampler::FrameId> frames,
                                      bool is_of_start_up) {
  while (is_hidden_.size() < tree_.frames.size()) {
    // The patches have this name in their file's too, so that Python's warnings skip them.
    const sampler::Frame& frame = tree_.frames[static_cast<sampler::FrameId>(is_hidden_.size())];
    is_hidden_.push_back(frame.file.find("importlib._bootstrap") != std::string::npos &&
                         frame.function != "_find_and_load");
  }
  const size_t room = sampler::CallTree::capacity / (is_of_start_up ? 2 : 1);
  sampler::CallTree::Position stack;
  for (const sampler::FrameId frame : frames) {
    if (!is_hidden_[frame]) stack = tree_.child(stack, frame, room);
  }
  if (stack.is_cut && !is_of_start_up)
    add_problem("the table of stacks is full, so the inner frames of new stacks are left out");
  return stack.node;
}

void SampleBatch::add_problem(const std::string& problem) {
  constexpr size_t max_problems = 8;
  if (problems_.size() < max_problems && problems_.insert(problem).second)
    next_.problems.push_back(problem);
}

std::optional<store::Samples> SampleBatch::take() {
  next_.samples = std::exchange(sums_, {}).all();
  if (next_.samples.empty() && next_.problems.empty()) return std::nullopt;
  for (size_t id = next_.first_frame; id < tree_.frames.size(); ++id)
    next_.frames.push_back(with_relative_path(tree_.frames[static_cast<sampler::FrameId>(id)]));
  for (size_t id = next_.first_node; id < tree_.size(); ++id)
    next_.nodes.push_back(tree_[static_cast<sampler::NodeId>(id)]);
  return std::exchange(next_, {.first_frame = tree_.frames.size(), .first_node = tree_.size()});
}

}  // namespace profrun::launch
