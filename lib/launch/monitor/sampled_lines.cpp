#include "launch/monitor/sampled_lines.hpp"

namespace profrun::launch {
namespace {

bool is_cell(const sampler::Frame& frame) {
  return frame.is_in("ipykernel_") || frame.is_in("<ipython-input-");
}

}  // namespace

std::optional<store::SourceLine> SampledLines::line_of(const sampler::Frame& frame) {
  if (!is_cell(frame)) return store::SourceLine{.text = source_.text_at(frame)};
  const std::string file = scratch_.cell(frame.file);
  const std::string number = source_.text_at({.file = file, .line = 1});
  if (number.empty()) return std::nullopt;
  return store::SourceLine{.text = source_.text_at({.file = file, .line = frame.line + 1}),
                           .cell = std::strtoll(number.c_str(), nullptr, 10)};
}

void SampledLines::add_to(store::Samples& entry, const SampleBatch& batch,
                          const analysis::StackTraits& stacks) {
  for (const store::Sample& sample : entry.samples) {
    const sampler::NodeId place = stacks[sample.stack].user;
    const sampler::FrameId frame = batch.tree()[place].frame;
    if (place != 0 && seen_.insert(frame).second) pending_.push_back(frame);
  }
  std::erase_if(pending_, [&](sampler::FrameId id) {
    const sampler::Frame& frame = batch.tree().frames[id];
    std::optional<store::SourceLine> line = line_of(frame);
    if (!line) return false;
    line->file = with_relative_path(frame).file;
    line->line = frame.line;
    if (!line->text.empty()) entry.lines.push_back(std::move(*line));
    return true;
  });
}

}  // namespace profrun::launch
