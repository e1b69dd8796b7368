#pragma once

#include <functional>
#include <vector>

#include "launch/ingest/scratch_keeper.hpp"
#include "protocol/scratch.hpp"
#include "store/entries.hpp"
#include "store/secrets.hpp"
#include "sys/fd.hpp"

namespace profrun::launch {

/// Takes in what the job sends. Bytes move from a pipe to its spool without passing through this
/// process, so none is lost if it is killed at any moment.
class Intake {
 public:
  /// `spool` is a descriptor that has the bytes for as long as this object lives, or -1 if the
  /// scratch disk refused them.
  using Handler = std::function<void(const store::Record& record, int spool)>;

  /// Creates the pipes.
  Intake(protocol::Scratch scratch, size_t pipes, const store::Secrets& secrets);

  /// Until this is called, records only go into the spools.
  void set_handler(Handler handler) { handler_ = std::move(handler); }
  /// Passes on what is waiting now, or a large part of it. Gives whether there was anything.
  bool drain();
  /// Adds one of the launcher's own entries.
  void add(const store::Entry& entry);
  /// Passes on the last lines that have no newline.
  void finish();

  /// Takes over from a copy of this object in a process that has died.
  void resume();

  [[nodiscard]] std::vector<int> pipes() const;
  [[nodiscard]] std::vector<OpenFile> open_files() const;

 private:
  struct Source {
    sys::Fd pipe;  ///< None for the launcher, and for a spill file, which is its own spool.
    sys::Fd spool;
    store::MaskedStream masked;
    off_t end = 0;
    bool is_held_spooled = true;  ///< Whether the spool has the bytes that `masked` holds back.
  };

  void add_source(sys::Fd pipe);
  void adopt_spills();
  bool drain_pipe(store::SourceId id);
  bool follow_spill(store::SourceId id, off_t size);
  /// `bytes` have just arrived.
  void take(store::SourceId id, std::string_view bytes, bool spooled);
  /// `bytes` have just been released by the source's MaskedStream.
  void pass_on(store::SourceId id, std::string_view bytes);

  protocol::Scratch scratch_;
  size_t pipes_;
  const store::Secrets& secrets_;
  std::vector<Source> sources_;
  Handler handler_;
};

}  // namespace profrun::launch
