#include "libraries/nccl_communicator.hpp"

#include <thread>
#include <utility>

#include "device/diagnostics.hpp"
#include "device/scheduler.hpp"

namespace sim {
namespace {

constexpr std::chrono::microseconds polling_interval{200};

Nanos transfer_time() {
  static const std::chrono::microseconds time(number_setting("SIM_COLL_US", 200));
  return time;
}

}  // namespace

/// Starts when this rank is ready, as NCCL's kernels do, and ends a transfer after the last peer
/// is.
class Communicator::Meeting : public Rendezvous {
 public:
  explicit Meeting(Communicator& communicator)
      : owner(communicator), turn_(communicator.launched_++) {}

  std::optional<Times> meet(Nanos ready) final {
    if (owner.is_closed_) return Times{ready, std::max(ready, now())};
    if (turn_ != owner.scheduled_) return std::nullopt;
    const Nanos start = std::max(ready, owner.busy_until_);
    if (!std::exchange(has_posted_, true)) {
      post(start);
      owner.mailboxes_.announce(owner.rank_);
    }
    auto last_ready = read_letters();
    if (!last_ready) {
      owner.mailboxes_.expect_letters(owner.rank_);
      last_ready = read_letters();
    }
    if (!last_ready) return std::nullopt;
    deliver();
    ++owner.scheduled_;
    owner.busy_until_ = std::max(start, *last_ready) + transfer_time();
    return Times{start, owner.busy_until_};
  }

 protected:
  struct AwaitedLetter {
    Mailbox mailbox;
    uint64_t number;
    Letter::Signature signature;
  };

  /// Posts this rank's letters, and fills `awaited`.
  virtual void post(Nanos start) = 0;
  /// Writes the output, once all of `awaited` have come.
  virtual void deliver() = 0;

  [[nodiscard]] const std::byte* data_of(size_t index) const {
    return awaited[index].mailbox.find(awaited[index].number)->data.data();
  }

  Communicator& owner;
  std::vector<AwaitedLetter> awaited;

 private:
  /// When the last peer is ready. Mismatched calls never meet, and hang as they can in NCCL.
  std::optional<Nanos> read_letters() {
    Nanos last_ready{};
    for (const AwaitedLetter& each : awaited) {
      const Letter* letter = each.mailbox.find(each.number);
      if (letter == nullptr) return std::nullopt;
      if (letter->signature != each.signature) {
        if (!std::exchange(is_mismatched_, true)) notice("the ranks' NCCL calls do not match");
        return std::nullopt;
      }
      last_ready = std::max(last_ready, letter->ready);
    }
    return last_ready;
  }

  uint64_t turn_;
  bool has_posted_ = false;
  bool is_mismatched_ = false;
};

class Communicator::CollectiveMeeting : public Meeting {
 public:
  CollectiveMeeting(Communicator& communicator, const Collective& call)
      : Meeting(communicator), call_(call) {}

 private:
  void post(Nanos start) override {
    const uint64_t number = ++owner.collectives_;
    const Letter::Signature signature{static_cast<int>(call_.kind), call_.root, call_.bytes()};
    owner.mailboxes_.collectives(owner.rank_)
        .post(number, start, signature, call_.contribution(owner.rank_, owner.ranks_));
    for (int rank = 0; rank < owner.ranks_; ++rank) {
      awaited.push_back({owner.mailboxes_.collectives(rank), number, signature});
    }
  }

  void deliver() override {
    std::vector<const std::byte*> contributions(awaited.size());
    for (size_t rank = 0; rank < awaited.size(); ++rank) contributions[rank] = data_of(rank);
    call_.finish(owner.rank_, contributions);
  }

  Collective call_;
};

class Communicator::TransferMeeting : public Meeting {
 public:
  TransferMeeting(Communicator& communicator, std::vector<Transfer> transfers)
      : Meeting(communicator), transfers_(std::move(transfers)) {}

 private:
  static std::span<std::byte> moved_part(const Transfer& transfer) {
    return {static_cast<std::byte*>(transfer.buffer),
            transfer.bytes <= max_moved_bytes ? transfer.bytes : 0};
  }

  void post(Nanos start) override {
    const Mailboxes& mailboxes = owner.mailboxes_;
    const int rank = owner.rank_;
    for (const Transfer& transfer : transfers_) {
      const int peer = transfer.peer;
      const Letter::Signature signature{.bytes = transfer.bytes};
      if (transfer.is_send) {
        const uint64_t number = ++owner.sends_.at(peer);
        mailboxes.sends(rank, peer).post(number, start, signature, moved_part(transfer));
        awaited.push_back({mailboxes.receives(rank, peer), number, signature});
      } else {
        const uint64_t number = ++owner.receives_.at(peer);
        mailboxes.receives(peer, rank).post(number, start, signature, {});
        awaited.push_back({mailboxes.sends(peer, rank), number, signature});
      }
    }
  }

  void deliver() override {
    for (size_t index = 0; index < transfers_.size(); ++index) {
      if (transfers_[index].is_send) continue;
      const std::span<std::byte> target = moved_part(transfers_[index]);
      std::copy_n(data_of(index), target.size(), target.begin());
    }
  }

  std::vector<Transfer> transfers_;
};

Communicator::Communicator(std::string name, int ranks, int rank)
    : name_(std::move(name)),
      ranks_(ranks),
      rank_(rank),
      mailboxes_(name_, ranks),
      sends_(ranks),
      receives_(ranks) {
  std::thread([this] { follow_peers(); }).detach();
}

void Communicator::follow_peers() {
  for (;;) {
    const uint32_t seen = mailboxes_.wakings(rank_);
    if (is_closed_) return;
    Scheduler().advance();
    mailboxes_.sleep(rank_, seen);
  }
}

Communicator* Communicator::split(int color, int key) {
  struct Choice {
    int color;
    int key;
  };
  const uint64_t number = ++splits_;
  const Choice own{color, key};
  mailboxes_.splits(rank_).post(number, {}, {}, std::as_bytes(std::span(&own, 1)));
  int members = 0;
  int members_before = 0;
  for (int rank = 0; rank < ranks_; ++rank) {
    const Mailbox mailbox = mailboxes_.splits(rank);
    while (mailbox.find(number) == nullptr) std::this_thread::sleep_for(polling_interval);
    const auto& choice = *reinterpret_cast<const Choice*>(mailbox.find(number)->data.data());
    if (choice.color != color) continue;
    ++members;
    if (std::pair(choice.key, rank) < std::pair(key, rank_)) ++members_before;
  }
  if (color < 0) return nullptr;
  return new Communicator(name_ + "." + std::to_string(number) + "-" + std::to_string(color),
                          members, members_before);
}

Work Communicator::kernel_for(const Collective& collective) {
  return {.kind = Work::Kind::kernel,
          .name = collective.kernel_name(),
          .rendezvous = [this, collective] {
            return std::make_unique<CollectiveMeeting>(*this, collective);
          }};
}

Work Communicator::kernel_for(std::vector<Transfer> transfers) {
  std::vector<std::array<size_t, 2>> counts(ranks_);
  for (const Transfer& transfer : transfers) {
    if (++counts.at(transfer.peer).at(transfer.is_send ? 1 : 0) >
        Mailboxes::max_grouped_transfers) {
      unmodelled("a group with more than 16 transfers from one rank to another");
    }
  }
  return {.kind = Work::Kind::kernel,
          .name = "ncclDevKernel_SendRecv",
          .rendezvous = [this, grouped = std::move(transfers)] {
            return std::make_unique<TransferMeeting>(*this, grouped);
          }};
}

void Communicator::wait_until_idle() {
  const auto is_idle = [this] {
    const Scheduler scheduler;
    return is_closed_ || (scheduled_ == launched_ && busy_until_ <= now());
  };
  while (!is_idle()) std::this_thread::sleep_for(polling_interval);
}

void Communicator::close() {
  is_closed_ = true;
  mailboxes_.wake(rank_);
  Scheduler().advance();
}

}  // namespace sim
