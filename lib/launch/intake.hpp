#pragma once

#include <functional>
#include <vector>

#include "protocol/scratch.hpp"
#include "run/entries.hpp"
#include "sys/fd.hpp"

namespace profrun::launch {

/// Takes in what the job sends. Bytes move from a pipe to its spool without passing through this
/// process, so none is lost if it is killed at any moment.
class Intake {
 public:
  /// `spooled` is false if the scratch disk refused the bytes, and only memory has them.
  using Sink = std::function<void(const run::Record& record, bool spooled)>;

  /// Creates the pipes.
  Intake(protocol::Scratch scratch, size_t pipes);

  /// Passes on what is waiting now, or a large part of it. Gives whether there was anything.
  bool drain(const Sink& sink);
  void add(const run::Entry& entry, const Sink& sink);

  /// Takes over from a copy of this object in a process that has died.
  void resume();

  [[nodiscard]] std::vector<int> pipes() const;

 private:
  struct Source {
    sys::Fd pipe;  ///< None for the launcher, and for a spill file, which is its own spool.
    sys::Fd spool;
    off_t end = 0;
  };

  void add_source(sys::Fd pipe);
  void adopt_spills();
  bool drain_pipe(run::SourceId id, const Sink& sink);
  bool follow_spill(run::SourceId id, off_t size, const Sink& sink);
  void pass_on(run::SourceId id, std::string_view bytes, bool spooled, const Sink& sink);

  protocol::Scratch scratch_;
  size_t pipes_;
  std::vector<Source> sources_;
};

}  // namespace profrun::launch
