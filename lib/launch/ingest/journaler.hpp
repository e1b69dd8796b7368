#pragma once

#include <memory>
#include <string>
#include <vector>

#include "launch/output/console.hpp"
#include "protocol/scratch.hpp"
#include "store/claim.hpp"
#include "sys/clock.hpp"
#include "sys/worker.hpp"

namespace profrun::launch {

/// Copies records from the spools to the journal on a thread of its own. While the output disk
/// stalls, or once it has failed, they wait in the spools and not in memory.
class Journaler {
 public:
  Journaler(const store::Claim& claim, Console& console);

  void add(const store::Record& record, int spool);
  /// Commits, at most every 100 ms, and has the file system store it every 5 s. Warns once if the
  /// journal cannot be written.
  void tick();
  /// Hands all that was added to the thread.
  void commit();
  /// Commits, and waits until the journal has it all. Gives false if the disk stalls.
  bool wait();
  /// Ends the journal. Gives false if it lacks records, which the spools then still have.
  bool finish();

 private:
  struct Piece {
    store::SourceId source;
    uint64_t offset;
    store::Time time;
    size_t size;
    int spool;
    std::string bytes;  ///< Empty unless the spool lacks them.
  };
  struct State;

  Console& console_;
  const store::Claim& claim_;
  std::shared_ptr<State> state_;
  std::vector<Piece> waiting_;
  std::chrono::nanoseconds committed_at_{};
  std::chrono::nanoseconds flush_due_ = sys::monotonic_now() + std::chrono::seconds(1);
  bool has_warned_ = false;
  sys::Worker flusher_;
  sys::Worker worker_;
};

/// Writes all that the spools hold as the .recovered.gz beside the journal. If the output disk
/// refuses it, keeps the scratch directory and throws.
void write_recovered_journal(const store::Claim& claim, const protocol::Scratch& scratch,
                             const store::Secrets& secrets);

/// If the run directory was deleted under us, puts the journal back from its open descriptor.
void restore_journal(const store::Claim& claim);

}  // namespace profrun::launch
