#pragma once

#include <deque>
#include <optional>
#include <set>

#include "store/record.hpp"

namespace profrun::launch {

/// That one of profrun's processes has got a signal.
struct SignalNotice {
  enum class Receiver { guardian, supervisor, sentinel };

  int signal = 0;
  Receiver receiver = Receiver::guardian;
  bool is_key = false;  ///< A Ctrl-C or a Ctrl-backslash at the terminal.
};

/// Whom the sender of a signal has aimed at.
enum class Reach {
  process,  ///< profrun alone, as `kill`, Kubernetes and Slurm with cgroups do.
  group,    ///< Its process group, as a terminal, a shell's `kill %1`, `timeout` and mpirun do.
  all,      ///< Every process below it, as systemd does. The job has then got the signal itself.
};

struct OutsideSignal {
  int signal = 0;
  Reach reach = Reach::process;
  bool is_key = false;
  store::Time when{};
};

/// Tells a signal's reach from which of profrun's processes get it. The sentinel is in the
/// guardian's process group, and the supervisor is not:
///
///     the guardian, the supervisor or both (`pkill profrun`)  ->  process
///     the guardian and the sentinel                           ->  group
///     all three                                               ->  all
///
/// Time is an argument.
class SignalTally {
 public:
  /// How long a sender gets to signal the other processes.
  static constexpr std::chrono::milliseconds settling_time{100};

  void add(const SignalNotice& notice, store::Time now);
  /// The oldest signal that has not been taken, once its reach is settled.
  [[nodiscard]] std::optional<OutsideSignal> next(store::Time now) const;
  /// Takes the signal that next() has given.
  void pop();
  /// Whether a signal that asks the job to end has yet to be taken.
  [[nodiscard]] bool has_stop_signal() const;

 private:
  struct Entry {
    OutsideSignal signal;
    std::set<SignalNotice::Receiver> receivers;
    bool is_taken = false;

    /// A signal to the sentinel alone is not meant for profrun.
    [[nodiscard]] bool is_waiting() const;
  };

  std::deque<Entry> entries_;
};

}  // namespace profrun::launch
