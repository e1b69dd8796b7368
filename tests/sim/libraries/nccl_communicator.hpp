#pragma once

#include <vector>

#include "libraries/nccl_data.hpp"
#include "libraries/nccl_mailboxes.hpp"

namespace sim {

struct Transfer {
  bool is_send = false;
  int peer = 0;
  void* buffer = nullptr;
  size_t bytes = 0;
};

/// One rank's end of a communicator. Its operations run one at a time, in the order of their
/// launches. It is never freed, since graphs and stalled streams may still refer to it.
class Communicator {
 public:
  /// Blocks until every rank has come with the same name.
  Communicator(std::string name, int ranks, int rank);

  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] int rank() const { return rank_; }

  /// Every rank calls it. Null for a negative color.
  Communicator* split(int color, int key);
  Work kernel_for(const Collective& collective);
  /// One kernel, which ends when each transfer has met its other end.
  Work kernel_for(std::vector<Transfer> transfers);

  void wait_until_idle();
  /// Ends whatever waits for a peer. The peers are not told.
  void close();

 private:
  class Meeting;
  class CollectiveMeeting;
  class TransferMeeting;

  /// Moves streams on when a peer arrives, whatever this rank's own threads are doing.
  void follow_peers();

  std::string name_;
  int ranks_;
  int rank_;
  Mailboxes mailboxes_;
  uint64_t splits_ = 0;
  std::atomic<bool> is_closed_ = false;

  // The scheduler's lock guards the rest.
  uint64_t launched_ = 0;
  uint64_t scheduled_ = 0;
  Nanos busy_until_{};
  uint64_t collectives_ = 0;
  std::vector<uint64_t> sends_;  ///< By peer.
  std::vector<uint64_t> receives_;
};

}  // namespace sim
