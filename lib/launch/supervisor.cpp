#include "launch/supervisor.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch/control/board_link.hpp"
#include "launch/control/responder.hpp"
#include "launch/control/socket.hpp"
#include "launch/early_exit.hpp"
#include "launch/failure_inquiry.hpp"
#include "launch/job_signals.hpp"
#include "launch/journal_clock.hpp"
#include "launch/journaler.hpp"
#include "launch/orders.hpp"
#include "launch/process_tree.hpp"
#include "launch/publisher.hpp"
#include "launch/rank_tracker.hpp"
#include "launch/recovery.hpp"
#include "launch/sinks.hpp"
#include "launch/snapshot_keeper.hpp"
#include "launch/spawn.hpp"
#include "launch/timed_windows.hpp"
#include "stats/fold.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using protocol::ControlPage;

/// The event loop. It hands signals, exits, events and requests to the parts that deal with them.
class Supervisor {
 public:
  explicit Supervisor(SupervisorContext& context) : context_(context) {}

  int run() {
    context_.intake.set_handler([this](const store::Record& record, int spool) {
      bytes_this_tick_ += record.bytes.size();
      journaler_.add(record, spool);
      guard_.run("counting events", [&] { fold_.add(record); });
    });
    page_.set_clock_offset(journal_clock_offset());
    context_.intake.add(context_.job.header);
    // `profrun ctl` finds the job through the journal's first entry.
    journaler_.wait();
    store::unlock_directory(context_.claim);
    server_.emplace(loop_, context_.scratch, std::bind_front(&Supervisor::serve, this));
    const Loop::Watch signals(loop_, signal_fd_.get(), [this] { take_signals(); });
    const Loop::Watch notices(loop_, context_.signal_notices.read.get(),
                              [this] { take_signals(); });
    guardian_watch_ = {loop_, context_.guardian_pipe.read.get(), [this] { on_guardian_killed(); }};
    start();
    if (!children_.all_exited()) loop_.run([this] { return tick(); });
    server_.reset();
    return finish();
  }

 private:
  void start() {
    // A signal that was sent to every process before now has not reached the job.
    while (const auto notice = context_.signal_notices.take<SignalNotice>()) {
      if (notice->receiver != SignalNotice::Receiver::sentinel) on_notice(*notice);
    }
    std::vector<std::pair<pid_t, int>> started;
    own_ending_ = start_children(context_, relay_, [&](pid_t pid, int rank, bool has_terminal) {
      started.emplace_back(pid, rank);
      SupervisorLog::add(context_.log_pipe, {pid, rank});
      context_.sentinel.guard(pid);
      children_.add(pid, rank);
      blame_.on_child(pid, rank);
      hang_guard_.on_child(pid, rank);
      if (!has_terminal) return;
      context_.terminal.share_with(pid);
      terminal_watch_ = {loop_, context_.terminal.signals(), [this] { take_terminal_signals(); }};
    });
    if (own_ending_) return children_.stop();
    guard_.run("relaying output", [&] { relay_.start_spare(); });
    guard_.run("sampling stacks", [&] { monitor_.start(started); });
  }

  /// Gives the time until the next tick.
  std::chrono::milliseconds tick() {
    bytes_this_tick_ = 0;
    guard_.run("keeping its files in $TMPDIR", [&] { keep_scratch(); });
    drain();
    take_readings();
    guard_.run("ordering a window", [&] { follow_orders(); });
    guard_.run("reading the board", [&] { board_.tick(); });
    guard_.run("relaying output", [&] { relay_.tick(); });
    guard_.run("looking into a failure", [&] { inquiry_.tick(); });
    guard_.run("passing signals on", [&] {
      pass_signals_on();
      job_signals_.tick();
    });
    guard_.run("ending the job", [&] { end_job_if_due(); });
    guard_.run("watching for hangs", [&] { watch_for_hangs(); });
    guard_.run("writing reports", [&] { publisher_.tick(); });
    guard_.run("writing a snapshot", [&] { snapshots_.tick(); });
    guard_.run("writing the journal", [&] { journaler_.tick(); });
    guard_.run("reading events", [&] { watch_pipes(fold_.times_arrivals()); });
    // While events pour in, a pause would let the pipes fill.
    return bytes_this_tick_ >= 32768 ? 0ms : 10ms;
  }

  void keep_scratch() {
    if (!context_.scratch_keeper.is_due()) return;
    try {
      if (server_) server_->listen_again_if_deleted();
      std::vector<OpenFile> files = context_.intake.open_files();
      files.insert(files.begin(), {context_.scratch.control_page(), page_memory_.descriptor()});
      if (context_.scratch_keeper.check(files)) page_.count_repair();
    } catch (const std::system_error& error) {
      // The cleaner is still deleting, and the next tick tries again.
      if (error.code().value() != ENOENT) throw;
    }
  }

  void take_readings() {
    guard_.run("sampling stacks", [&] {
      for (const store::Entry& entry : monitor_.take_entries()) context_.intake.add(entry);
    });
  }

  void end_job_if_due() {
    children_.hold(inquiry_.is_taking_stacks());
    if (children_.tick())
      console_.say("the job did not end within --shutdown-timeout, and is killed");
    if (!children_.is_stopping() && early_exit_.is_due(sys::monotonic_now())) {
      console_.say("the window is over, so --exit-after-window stops the job");
      own_ending_ = {.stopped_after_window = true};
      children_.stop();
    }
  }

  void watch_for_hangs() {
    if (job_signals_.is_suspended()) hang_guard_.on_suspension();
    if (auto hang = hang_guard_.tick(children_.is_stopping() || signal_tally_.has_stop_signal(),
                                     monitor_.standstill())) {
      own_ending_ = std::move(hang);
      children_.stop();
    }
  }

  void follow_orders() {
    orders_.watch_rate(sys::monotonic_now());
    for (const Orders::Outcome& outcome : orders_.follow_job()) {
      if (outcome.order) context_.intake.add(*outcome.order);
      if (!outcome.message.empty()) console_.say(outcome.message);
    }
    for (const Orders::Outcome& outcome : timed_windows_.tick(sys::monotonic_now())) {
      if (outcome.order) context_.intake.add(*outcome.order);
    }
  }

  /// Gives whether any event was waiting.
  bool drain() {
    bool any = false;
    guard_.run("reading events", [&] { any = context_.intake.drain(); });
    print_progress(false);
    return any;
  }

  void print_progress(bool at_end) {
    guard_.run("printing progress", [&] {
      std::string lines = context_.reporter.take_progress(at_end);
      if (!lines.empty()) console_.write(STDOUT_FILENO, std::move(lines));
    });
  }

  /// Waking the launcher costs a writer ten times what its write does. So the pipes wake the loop
  /// only while steps are timed by their arrival.
  void watch_pipes(bool wanted) {
    if (!wanted) return pipe_watches_.clear();
    if (!pipe_watches_.empty()) return;
    for (const int pipe : context_.intake.pipes())
      pipe_watches_.emplace_back(loop_, pipe, [this] { drain(); });
  }

  void take_signals() {
    for (signalfd_siginfo info{}; ::read(signal_fd_.get(), &info, sizeof info) > 0;) {
      const auto signal = static_cast<int>(info.ssi_signo);
      if (signal == SIGCHLD) {
        has_children_to_reap_ = true;
      } else {
        on_notice({signal, SignalNotice::Receiver::supervisor});
      }
    }
    while (const auto notice = context_.signal_notices.take<SignalNotice>()) on_notice(*notice);
    pass_signals_on();
  }

  void on_notice(const SignalNotice& notice) {
    signal_tally_.add(notice, journal_time());
    if (notice.receiver == SignalNotice::Receiver::sentinel) return;
    if (notice.signal == SIGWINCH) relay_.resize_terminals();
    drain();
    // The launcher may have been stopped along with the job, which is then no hang.
    if (notice.signal == SIGCONT) hang_guard_.on_suspension();
    if (notice.signal == SIGTERM && !children_.is_stopping() && signal_tally_.has_stop_signal())
      on_stop_request();
  }

  void on_stop_request() {
    // A scheduler sends SIGTERM to the ranks too, which must then not look as if they had failed.
    blame_.on_stop(journal_time(), SIGTERM);
    if (context_.job.publishes_on_stop) publisher_.request();
    guard_.run("looking into a failure", [&] { inquiry_.on_stop_request(); });
  }

  /// A SIGTERM waits for the stacks, and later signals keep their order behind it.
  void pass_signals_on() {
    while (const std::optional<OutsideSignal> next = signal_tally_.next(journal_time())) {
      if (next->signal == SIGTERM && inquiry_.is_taking_stacks()) break;
      signal_tally_.pop();
      job_signals_.on_signal(*next);
    }
    // A child that has died of a stop signal must not look like a failure that stops the others.
    if (!signal_tally_.has_stop_signal() && std::exchange(has_children_to_reap_, false)) reap();
  }

  void take_terminal_signals() {
    while (const std::optional<int> signal = context_.terminal.take_signal()) {
      if (signal == SIGWINCH) relay_.resize_terminals();
      job_signals_.on_terminal_signal(*signal);
    }
    if (context_.terminal.signals() < 0) terminal_watch_ = {};
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      publisher_.on_reaped(pid);
      // The ranks' exit reports decide which of them Children::on_exit() spares.
      drain();
      if (terminal_watch_) take_terminal_signals();
      guard_.run("following the ranks", [&] { ranks_.on_reaped(pid, status); });
      if (children_.has(pid)) job_signals_.on_child_exit();
      children_.hold(inquiry_.is_taking_stacks());
      if (children_.on_exit(pid, status)) blame_.on_stop(journal_time(), std::nullopt);
    }
    if (children_.all_exited()) loop_.stop();
  }

  void on_guardian_killed() {
    guardian_watch_ = {};
    guardian_killed_ = true;
    had_journal_when_killed_ = has_journal();
    drain();
    journaler_.commit();
    children_.stop(grace_when_killed);
  }

  [[nodiscard]] bool has_journal() const {
    std::error_code ignored;
    return std::filesystem::exists(context_.claim.journal_path, ignored);
  }

  void serve(const Request& request, const Reply& reply) {
    drain();
    responder_.serve(request, reply);
  }

  int finish() {
    pipe_watches_.clear();
    context_.terminal.finish();
    guard_.run("looking into a failure", [&] { inquiry_.finish(); });
    children_.end_leftovers();
    context_.sentinel.dismiss();
    // A process left behind may never stop writing.
    const auto limit = sys::monotonic_now() + (process_tree::members().empty() ? 24h : 1s);
    while (drain() && sys::monotonic_now() < limit) {
    }
    guard_.run("reading events", [&] { context_.intake.finish(); });
    relay_.tick();
    relay_.finish();
    console_.forget_live_bar();
    hang_guard_.finish();
    monitor_.stop();
    take_readings();

    const store::Ending ending = decide_ending();
    context_.intake.add(ending);
    print_progress(true);
    console_.end_line();
    context_.signals.unblock_stop_signals();
    SupervisorLog::add_job_over(context_.log_pipe);
    const bool journal_is_whole = journaler_.finish();
    guard_.run("reading the board", [&] { board_.finish(); });
    guard_.run("writing a snapshot", [&] { snapshots_.finish(journal_is_whole); });
    console_.drain(1s);
    // Whoever killed profrun has seen it end, and may have cleared up after it since.
    const bool is_discarded = had_journal_when_killed_ && !has_journal();
    const int gate = is_discarded ? 0 : publisher_.finish(journal_is_whole);

    remove_scratch(context_.scratch);
    SupervisorLog::add_finished(context_.log_pipe);
    console_.drain(guardian_killed_ ? 1s : 24h);
    return ending.exit_code != 0 ? ending.exit_code : gate;
  }

  [[nodiscard]] store::Ending decide_ending() {
    if (guardian_killed_) return {.exit_code = 128 + SIGKILL, .complete = false};
    store::Ending ending = own_ending_.value_or(blame_.verdict(run_));
    if (ending.failure)
      guard_.run("looking into a failure", [&] { ending = inquiry_.ending(own_ending_); });
    const bool stopped_by_another_node = ending.failure && ending.failure->is_consequence &&
                                         !job_signals_.user_has_stopped() &&
                                         early_exit_.others_may_have_stopped();
    if (stopped_by_another_node) return {.stopped_after_window = true};
    return ending;
  }

  SupervisorContext& context_;
  sys::SharedMemory page_memory_{context_.scratch.control_page(), sizeof(ControlPage),
                                 sys::SharedMemory::Mode::create};
  ControlPage& page_ = *static_cast<ControlPage*>(page_memory_.data());
  sys::Fd signal_fd_{::signalfd(-1, &context_.signals.handled(), SFD_CLOEXEC | SFD_NONBLOCK)};

  FaultGuard guard_{[this](const std::string& text) { console_.say(text); }};
  Loop loop_{[this](const std::exception& error) { guard_.report("following the job", error); }};
  Console console_{!context_.job.placement, context_.job.secrets, context_.scratch.live_bar()};
  Relay relay_{loop_, console_, context_.job.secrets, [this] { drain(); }};
  Children children_{context_.job.shutdown_timeout};
  Journaler journaler_{context_.claim, console_};
  stats::Run run_;
  Publisher publisher_{context_, run_, console_};
  Orders orders_{run_, page_, [this](const std::string& text) { console_.say(text); },
                 [this](const auto& spell) { return context_.reporter.describe(spell); }};
  TimedWindows timed_windows_{run_, orders_, context_.scratch, sys::monotonic_now()};
  EarlyExit early_exit_{run_};
  analysis::Blame blame_;
  JobSignals job_signals_{children_, blame_, context_.terminal, console_};
  SourceLines source_lines_{context_.job.secrets};
  HangGuard hang_guard_{context_.job, context_.claim.directory, run_, blame_, console_,
                        source_lines_};
  FailureInquiry inquiry_{context_.job, context_.claim.directory, run_, blame_, hang_guard_,
                          source_lines_};
  Monitor monitor_{context_.job.sample_rate};
  RankTracker ranks_{loop_,
                     children_,
                     context_.sentinel,
                     blame_,
                     orders_,
                     hang_guard_,
                     inquiry_,
                     monitor_,
                     context_.scratch.stacks(),
                     [this] { drain(); }};
  Responder responder_{context_, run_, page_, orders_, timed_windows_, hang_guard_, monitor_};
  BoardLink board_{context_.claim,
                   context_.job.header,
                   {std::bind_front(&Supervisor::serve, this),
                    [this](const store::Entry& news) { context_.intake.add(news); },
                    [this](const std::string& problem) { console_.say(problem); }}};

  SinkList sinks_{guard_,
                  {{"ordering a window", orders_},
                   {"watching for hangs", hang_guard_},
                   {"following the ranks", ranks_},
                   {"looking into a failure", inquiry_},
                   {"passing signals on", job_signals_},
                   {"ending the job", early_exit_},
                   {"writing reports", publisher_},
                   {"reading the board", board_},
                   {"printing progress", context_.reporter.progress_lines()},
                   {"printing warnings", console_}}};
  stats::Fold fold_{run_, sinks_};
  SnapshotKeeper snapshots_{context_.claim, run_, fold_};

  std::optional<ControlServer> server_;
  Loop::Watch guardian_watch_;
  Loop::Watch terminal_watch_;
  std::vector<Loop::Watch> pipe_watches_;
  SignalTally signal_tally_;
  std::optional<store::Ending> own_ending_;  ///< If profrun itself ended the job.
  size_t bytes_this_tick_ = 0;
  bool has_children_to_reap_ = false;
  bool guardian_killed_ = false;
  bool had_journal_when_killed_ = false;
};

}  // namespace

int supervise(SupervisorContext& context) {
  context.sentinel.start(context.signals, context.signal_notices, context.job.command);
  // Leave the terminal's foreground group, so that its signals come only through the guardian.
  context.terminal.exists() ? ::setpgid(0, 0) : ::setsid();
  process_tree::adopt_orphans();
  return Supervisor(context).run();
}

}  // namespace profrun::launch
