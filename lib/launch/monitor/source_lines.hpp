#pragma once

#include "analysis/failure/stack.hpp"
#include "store/secrets.hpp"
#include "sys/worker.hpp"

namespace profrun::launch {

/// With a relative path, if its file is below the working directory.
sampler::Frame with_relative_path(sampler::Frame frame);

/// Quotes the job's source code. A stalled file system is a common cause of hangs, so the files are
/// read on another thread, and all that does not come at once is left out.
class SourceLines {
 public:
  explicit SourceLines(const store::Secrets& secrets) : secrets_(secrets) {}

  /// The masked text of a frame's line, without its indentation. Empty if it cannot be read.
  std::string text_at(const sampler::Frame& frame);
  /// Gives each place its line's text, and makes the paths below the working directory relative.
  void add_to(store::Cause& cause);

 private:
  const store::Secrets& secrets_;
  sys::Worker reader_;
  bool is_stalled_ = false;
};

}  // namespace profrun::launch
