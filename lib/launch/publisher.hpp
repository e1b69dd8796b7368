#pragma once

#include "launch/output/console.hpp"
#include "launch/report_process.hpp"
#include "launch/supervisor.hpp"

namespace profrun::launch {

/// Decides when the reports are written: after each window, and at the end.
class Publisher : public stats::Observer {
 public:
  Publisher(SupervisorContext& context, ReportProcess& process, const stats::Run& run,
            Console& console)
      : context_(context), process_(process), run_(run), console_(console) {}

  void request() { requested_ = true; }
  void on_window_done() override { request(); }
  /// Has the reports written if they are due, and journals whether that is going on. Warns once if
  /// it takes so long that the disk may have stalled.
  void tick();

  /// Repairs the journal if need be, writes the last reports, and waits for them. Gives the exit
  /// status of a failed gate, or 0.
  int finish(bool journal_is_whole);

 private:
  [[nodiscard]] std::string delay_message(std::chrono::seconds waited) const;

  SupervisorContext& context_;
  ReportProcess& process_;
  const stats::Run& run_;
  Console& console_;
  bool requested_ = false;
  bool was_busy_ = false;
  std::chrono::nanoseconds began_at_{};
  bool has_reported_delay_ = false;
};

}  // namespace profrun::launch
