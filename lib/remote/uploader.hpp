#pragma once

#include "remote/destination.hpp"
#include "sys/fd.hpp"

namespace profrun::remote {

/// Copies a run directory to its bucket while the job runs: soon after a trace or a report has
/// appeared, and every half minute for the logs. It is a process outside the job's tree, so no one
/// waits for it or stops it, and it makes a last copy if the launcher is killed. A child of it
/// copies the journal's new bytes, which no large trace may hold up.
class Uploader {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// Make it before this process adopts orphans. `warn` is called in the other process, once.
  Uploader(const Destination& destination, const store::Claim& claim, const Warn& warn);

  /// Ends the process, and any copy that it is making.
  void stop();

 private:
  sys::Fd socket_;
};

}  // namespace profrun::remote
