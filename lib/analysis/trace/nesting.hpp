#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "trace/model.hpp"

namespace profrun::analysis {

/// The call tree of each host thread, made of the spans of some kinds.
class Nesting {
 public:
  struct Node {
    const trace::Span* span;
    const Node* parent;
  };

  Nesting(const trace::Trace& trace, std::initializer_list<trace::Kind> kinds);
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

  /// Parents come before their children.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] size_t index(const Node& node) const {
    return static_cast<size_t>(&node - nodes_.data());
  }

  /// The innermost span at that time on that thread, or null.
  [[nodiscard]] const Node* at(int64_t thread, trace::Nanos time) const;
  /// Like at(), but falls back on the other threads, since autograd runs on a thread of its own.
  [[nodiscard]] const Node* at_any_thread(int64_t thread, trace::Nanos time) const;
  [[nodiscard]] std::vector<int64_t> threads() const;

 private:
  std::vector<Node> nodes_;
  std::map<int64_t, std::pair<size_t, size_t>> threads_;  ///< Each thread's part of `nodes_`.
};

/// Finds the host call that launched a piece of device work.
class Launches {
 public:
  explicit Launches(const trace::Trace& trace);
  /// Null if the trace lacks the call.
  [[nodiscard]] const trace::Span* of(const trace::Span& work) const;

 private:
  std::unordered_map<int64_t, const trace::Span*> calls_;
};

}  // namespace profrun::analysis
