#include "launch/pid_map.hpp"

#include "sys/pid_namespace.hpp"

namespace profrun::launch {

pid_t PidMap::ours(int64_t pid_namespace, int64_t theirs) {
  const auto inner = static_cast<pid_t>(theirs);
  const std::optional<pid_t> outer = sys::outer_pid(pid_namespace, inner);
  if (outer == inner) return inner;
  pid_t& known = known_[{pid_namespace, inner}];
  return known = outer ? *outer : known != 0 ? known : next_placeholder_++;
}

pid_t PidMap::theirs(pid_t ours) const {
  for (const auto& [inner, outer] : known_) {
    if (outer == ours) return inner.second;
  }
  return ours;
}

}  // namespace profrun::launch
