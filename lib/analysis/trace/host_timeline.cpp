#include "analysis/trace/host_timeline.hpp"

#include <cstdlib>

#include "analysis/places/frame_traits.hpp"

namespace profrun::analysis {
namespace {

using trace::Kind;
using trace::NameId;
using trace::Span;
using Node = Nesting::Node;

/// From "train.py(12): loss", before which profrun's own spans have "Line ".
sampler::Frame frame_of(std::string_view name) {
  if (name.starts_with("Line ")) name.remove_prefix(5);
  const size_t end = name.rfind("): ");
  const size_t begin = end == std::string_view::npos ? end : name.rfind('(', end);
  if (begin == std::string_view::npos) return {};
  return {std::string(name.substr(0, begin)), std::string(name.substr(end + 3)),
          static_cast<int>(std::strtol(&name[begin + 1], nullptr, 10))};
}

/// A span that fills half of `time` covers its middle.
const Node* filling_half(const Nesting& nesting, Interval time, const Span* launch) {
  std::vector<int64_t> threads = nesting.threads();
  if (launch != nullptr) threads.insert(threads.begin(), launch->track);
  const auto overlap = [&](const Span& span) {
    return std::min(span.end(), time.end) - std::max(span.start, time.start);
  };
  for (const int64_t thread : threads) {
    const Node* node = nesting.at(thread, time.start + time.length() / 2);
    while (node != nullptr && overlap(*node->span) < time.length() / 2) node = node->parent;
    if (node != nullptr) return node;
  }
  return nullptr;
}

NameId name_of(const Node* node) { return node != nullptr ? node->span->name : 0; }

}  // namespace

HostTimeline::HostTimeline(const trace::Trace& of, const Launches& its_launches)
    : trace(of),
      launches(its_launches),
      steps(of, {Kind::step}),
      ranges(of, {Kind::range, Kind::phase, Kind::annotation}),
      calls(of, {Kind::op, Kind::runtime_call, Kind::driver_call}),
      frames(of, {Kind::python}),
      is_users_(of.names.size()) {
  std::vector<bool> is_known(of.names.size());
  for (const Node& node : frames.nodes()) {
    const NameId name = node.span->name;
    if (is_known[name]) continue;
    is_known[name] = true;
    is_users_[name] = is_users(with_library_folder(frame_of(trace.names[name])));
  }
}

NameId HostTimeline::users_frame(const Node* innermost) const {
  while (innermost != nullptr && !is_users_[innermost->span->name]) innermost = innermost->parent;
  return name_of(innermost);
}

HostActivity HostTimeline::around(const Span& span) const {
  HostActivity activity{.call = span.name,
                        .range = name_of(ranges.at_any_thread(span.track, span.start)),
                        .frames = users_frame(frames.at_any_thread(span.track, span.start))};
  for (const Node* node = calls.at(span.track, span.start); node != nullptr; node = node->parent) {
    if (node->span != &span && trace.names[node->span->name].starts_with("aten::"))
      activity.parent = node->span->name;
    const auto stack = trace.call_stacks.find(trace.index_of(*node->span));
    if (activity.frames == 0 && stack != trace.call_stacks.end()) activity.frames = stack->second;
  }
  return activity;
}

HostActivity HostTimeline::during(Interval time, const Span* launch) const {
  const Node* call = filling_half(calls, time, launch);
  const Node* frame = filling_half(frames, time, launch);
  // The launching thread's own Python says more than an operator on another thread.
  const bool is_in_frame =
      frame != nullptr && (call == nullptr || (frame->span->duration < call->span->duration) ||
                           (launch != nullptr && frame->span->track == launch->track &&
                            call->span->track != launch->track));
  return {.call = name_of(is_in_frame ? frame : call),
          .range = name_of(filling_half(ranges, time, launch)),
          .frames = users_frame(frame)};
}

NameId HostTimeline::name_around_launch(const Nesting& nesting, const Span& work) const {
  const Span* launch = launches.of(work);
  return launch != nullptr ? name_of(nesting.at_any_thread(launch->track, launch->start)) : 0;
}

std::string HostTimeline::text_of(const HostActivity& activity) const {
  std::string text = trace.names[activity.call];
  for (const NameId outer : {activity.parent, activity.range}) {
    if (outer != 0 && outer != activity.call)
      text += (text.empty() ? "in " : " in ") + trace.names[outer];
  }
  return text;
}

sampler::Frame HostTimeline::place_of(const HostActivity& activity) const {
  for (std::string_view rest = trace.names[activity.frames]; !rest.empty();) {
    const size_t end = std::min(rest.find(';'), rest.size());
    if (sampler::Frame frame = frame_of(rest.substr(0, end)); is_users(with_library_folder(frame)))
      return frame;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return {};
}

}  // namespace profrun::analysis
