#include "sampler/frames.hpp"

#include "sys/text.hpp"

namespace profrun::sampler {

Frames::Frames() { intern({"", "(other)", 0}); }

FrameId Frames::intern(const Frame& frame) {
  Frame cut{sys::shortened(frame.file, longest_file),
            sys::shortened(frame.function, longest_function), frame.line};
  if (const auto known = ids_.find(cut); known != ids_.end()) return known->second;
  if (size() == capacity) return other;
  const auto added = ids_.emplace(std::move(cut), static_cast<FrameId>(size())).first;
  by_id_.push_back(&added->first);
  return added->second;
}

}  // namespace profrun::sampler
