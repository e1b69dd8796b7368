#pragma once

#include <map>
#include <optional>
#include <utility>

#include "stats/step_record.hpp"

namespace profrun::stats {

/// The steps of one rank's current attempt whose metrics or time are still on the GPU.
class Promises {
 public:
  struct Promise {
    StepId id;
    int64_t pass = 0;
    int64_t position = 0;
    int64_t metrics = 0;                    ///< How many are yet to come.
    std::optional<StepRecord> host_sample;  ///< Until the GPU's time has come.
  };

  /// Gives a promise that this one displaces, and that will never be kept.
  std::optional<Promise> add(int64_t ticket, const Promise& promise);
  /// Each gives the promise as it was, if there is one of that kind.
  std::optional<Promise> take_metric(int64_t ticket);
  std::optional<Promise> take_time(int64_t ticket);
  std::map<int64_t, Promise> take_all() { return std::exchange(by_ticket_, {}); }
  void forget(protocol::Stage stage);

 private:
  std::map<int64_t, Promise> by_ticket_;
};

}  // namespace profrun::stats
