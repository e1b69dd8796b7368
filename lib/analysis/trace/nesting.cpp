#include "analysis/trace/nesting.hpp"

#include <algorithm>
#include <tuple>

#include "analysis/to_vector.hpp"

namespace profrun::analysis {

Nesting::Nesting(const trace::Trace& trace, std::initializer_list<trace::Kind> kinds) {
  for (const trace::Span& span : trace.spans) {
    if (std::ranges::find(kinds, span.kind) != kinds.end()) nodes_.push_back({&span, nullptr});
  }
  std::ranges::sort(nodes_, {}, [](const Node& node) {
    return std::tuple(node.span->track, node.span->start, -node.span->duration, node.span->kind,
                      node.span);
  });
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const trace::Span& span = *nodes_[i].span;
    const auto [thread, is_first] = threads_.try_emplace(span.track, i, i);
    thread->second.second = i + 1;
    const Node* parent = is_first ? nullptr : &nodes_[i - 1];
    while (parent != nullptr && parent->span->end() < span.end()) parent = parent->parent;
    nodes_[i].parent = parent;
  }
}

const Nesting::Node* Nesting::at(int64_t thread, trace::Nanos time) const {
  const auto found = threads_.find(thread);
  if (found == threads_.end()) return nullptr;
  const Node* first = nodes_.data() + found->second.first;
  const Node* after =
      std::ranges::upper_bound(first, nodes_.data() + found->second.second, time, {},
                               [](const Node& node) { return node.span->start; });
  const Node* node = after != first ? after - 1 : nullptr;
  while (node != nullptr && node->span->end() <= time) node = node->parent;
  return node;
}

const Nesting::Node* Nesting::at_any_thread(int64_t thread, trace::Nanos time) const {
  const Node* found = at(thread, time);
  // The highest id comes first, because in profrun's traces that track holds the phases.
  for (auto other = threads_.rbegin(); found == nullptr && other != threads_.rend(); ++other) {
    found = at(other->first, time);
  }
  return found;
}

std::vector<int64_t> Nesting::threads() const {
  return to_vector(threads_, [](const auto& each) { return each.first; });
}

Launches::Launches(const trace::Trace& trace) {
  for (const trace::Span& span : trace.spans) {
    if (trace::is_call(span.kind) && span.correlation != 0) calls_.emplace(span.correlation, &span);
  }
}

const trace::Span* Launches::of(const trace::Span& work) const {
  const auto found = calls_.find(work.correlation);
  return found != calls_.end() ? found->second : nullptr;
}

}  // namespace profrun::analysis
