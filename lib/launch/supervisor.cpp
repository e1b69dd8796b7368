#include "launch/supervisor.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch/control/board_link.hpp"
#include "launch/control/socket.hpp"
#include "launch/failure/failure_inquiry.hpp"
#include "launch/ingest/journal_clock.hpp"
#include "launch/ingest/journaler.hpp"
#include "launch/ingest/snapshot_keeper.hpp"
#include "launch/process/job_signals.hpp"
#include "launch/process/process_tree.hpp"
#include "launch/process/rank_tracker.hpp"
#include "launch/process/spawn.hpp"
#include "launch/publisher.hpp"
#include "launch/recovery.hpp"
#include "launch/sinks.hpp"
#include "launch/windows/early_exit.hpp"
#include "launch/windows/listeners.hpp"
#include "launch/windows/scheduler.hpp"
#include "progress/progress_lines.hpp"
#include "report/status.hpp"
#include "stats/fold.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using protocol::ControlPage;

/// The event loop. It hands signals, exits, events and requests to the parts that deal with them.
class Supervisor {
 public:
  Supervisor(SupervisorContext& context, ReportProcess& reports)
      : context_(context), reports_(reports) {}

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
    own_ending_ = start_children(context_, relay_, [&](pid_t pid, int rank, bool has_terminal) {
      context_.log_pipe.send(SupervisorLog::Child{pid, rank});
      context_.sentinel.guard(pid);
      table_->add_child(pid, rank);
      blame_.on_child(pid, rank);
      if (!has_terminal) return;
      context_.terminal.share_with(pid);
      terminal_watch_ = {loop_, context_.terminal.signals(), [this] { take_terminal_signals(); }};
    });
    if (own_ending_) return children_.stop();
    guard_.run("relaying output", [&] { relay_.start_spare(); });
    guard_.run("sampling stacks", [&] { monitor_.start(); });
  }

  /// Gives the time until the next tick.
  std::chrono::milliseconds tick() {
    bytes_this_tick_ = 0;
    guard_.run("keeping its files in $TMPDIR", [&] { keep_scratch(); });
    drain();
    take_readings();
    guard_.run("ordering a window", [&] { scheduler_.tick(); });
    guard_.run("reading the board", [&] { board_.tick(); });
    journal_orders();
    guard_.run("relaying output", [&] { relay_.tick(); });
    guard_.run("looking into a failure", [&] { inquiry_.tick(); });
    guard_.run("following the ranks", [&] { ranks_.tick(); });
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
    collector_.tick();
  }

  void journal_orders() {
    guard_.run("ordering a window", [&] {
      for (const protocol::Order& order : scheduler_.take_orders()) context_.intake.add(order);
    });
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
      std::string lines = progress_.take(at_end);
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
    if (context_.job.is_uploaded) publisher_.request();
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
      reports_.on_reaped(pid);
      // The ranks' exit reports decide which of them Children::on_exit() spares.
      drain();
      if (terminal_watch_) take_terminal_signals();
      guard_.run("following the ranks", [&] { ranks_.on_reaped(pid, status); });
      if (table_->has_child(pid)) job_signals_.on_child_exit();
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

  void serve(const Request& request, const Reply& reply) try {
    using Action = Request::Action;
    drain();
    if (request.action == Action::status) return reply({.state = state(request.window)});
    if (request.action == Action::stacks) {
      return hang_guard_.diagnose([reply](const analysis::HangDiagnosis& diagnosis) {
        reply({.groups = diagnosis.groups, .waits = diagnosis.waits});
      });
    }
    const WindowRequest window = request.window.value_or(WindowRequest{});
    const WindowOutcome outcome =
        request.action == Action::start ? scheduler_.start(window) : scheduler_.stop(window);
    journal_orders();
    reply({.outcome = outcome});
  } catch (const std::exception& error) {
    reply({.refusal = error.what()});
  }

  [[nodiscard]] LauncherState state(const std::optional<WindowRequest>& window) const {
    LauncherState state{.node = run_.header.node.empty() ? run_.header.host : run_.header.node,
                        .ranks = report::rank_statuses(run_),
                        .pending = scheduler_.pending(),
                        .is_busy = window && scheduler_.is_busy(window->ranks),
                        .has_steps = run_.has_training_steps(),
                        .next_step = page_.next_step(),
                        .peak_rate = scheduler_.rate().peak(),
                        .usual_rate = scheduler_.rate().usual()};
    for (const auto& [pid, activity] : monitor_.start_up_activities())
      state.start_up.push_back(activity);
    return state;
  }

  void on_attempt_end(const ProcessTable::Process& ended) {
    // The control page has the pid by which the process knows itself.
    if (ended.hello) scheduler_.on_attempt_end(ended.rank, static_cast<pid_t>(ended.hello->pid));
    hang_guard_.on_attempt_end(ended.rank, !table_->has_attempts());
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

    journal_orders();
    const store::Ending ending = decide_ending();
    context_.intake.add(ending);
    print_progress(true);
    console_.end_line();
    context_.signals.unblock_stop_signals();
    context_.log_pipe.send(SupervisorLog::job_over);
    const bool journal_is_whole = journaler_.finish();
    guard_.run("reading the board", [&] { board_.finish(); });
    guard_.run("writing a snapshot", [&] { snapshots_.finish(journal_is_whole); });
    console_.drain(1s);
    // Whoever killed profrun has seen it end, and may have cleared up after it since.
    const bool is_discarded = had_journal_when_killed_ && !has_journal();
    const bool has_moved = store::has_lost_directory(context_.claim);
    if (has_moved)
      console_.say("a later run has moved this one to previous/, where profrun report reads it");
    const int gate = is_discarded || has_moved ? 0 : publisher_.finish(journal_is_whole);

    remove_scratch(context_.scratch);
    context_.log_pipe.send(SupervisorLog::finished);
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
  ReportProcess& reports_;
  sys::SharedMemory page_memory_{context_.scratch.control_page(), sizeof(ControlPage),
                                 sys::SharedMemory::Mode::create};
  ControlPage& page_ = *static_cast<ControlPage*>(page_memory_.data());
  sys::Fd signal_fd_{::signalfd(-1, &context_.signals.handled(), SFD_CLOEXEC | SFD_NONBLOCK)};

  std::function<void(const std::string&)> say_ = [this](const std::string& text) {
    console_.say(text);
  };
  FaultGuard guard_{say_};
  Loop loop_{[this](const std::exception& error) { guard_.report("following the job", error); }};
  Console console_{!context_.job.placement, context_.job.secrets, context_.scratch.live_bar()};
  Relay relay_{loop_, console_, context_.job.secrets, [this] { drain(); }};
  System system_;
  std::shared_ptr<SharedProcessTable> shared_table_ = std::make_shared<SharedProcessTable>();
  SharedProcessTable& table_ = *shared_table_;
  Children children_{system_, table_, context_.job.shutdown_timeout};
  store::Heartbeat heartbeat_{context_.claim.journal_path};
  Journaler journaler_{context_.claim, console_};
  stats::Run run_;
  progress::ProgressLines progress_{context_.job.progress, context_.job.header};
  Publisher publisher_{context_, reports_, run_, console_};
  Scheduler scheduler_{system_,
                       run_,
                       page_,
                       {.say = say_,
                        .propose = [this](const JobOrder& order) { board_.propose(order); },
                        .wake_listeners = [this] { return wake_listeners(context_.scratch); }}};
  EarlyExit early_exit_{run_};
  analysis::Blame blame_;
  JobSignals job_signals_{children_, blame_, context_.terminal, console_};
  SourceLines source_lines_{context_.job.secrets};
  Monitor monitor_{shared_table_, context_.job};
  StackCollector collector_{context_.scratch.stacks(), monitor_, blame_, source_lines_};
  HangGuard hang_guard_{
      system_,
      context_.job,
      context_.claim.directory,
      run_,
      blame_,
      {.collect = std::bind_front(&StackCollector::request, &collector_),
       .print = [this](std::string text) { console_.write(STDERR_FILENO, std::move(text)); }}};
  FailureInquiry inquiry_{context_.job,  context_.claim.directory,
                          run_,          blame_,
                          hang_guard_,   collector_,
                          source_lines_, [this] { board_.tell_of_timeout(); }};
  RankTracker ranks_{system_,
                     table_,
                     loop_,
                     blame_,
                     context_.scratch.stacks(),
                     {.drain = [this] { drain(); },
                      .on_rank = [this](pid_t pid) { context_.sentinel.guard(pid); },
                      .on_child_raised = [this](int rank) { children_.spare(rank); },
                      .on_attempt_end = std::bind_front(&Supervisor::on_attempt_end, this),
                      .on_watchdog_abort = [this] { inquiry_.on_watchdog_abort(); }}};
  BoardLink board_{context_.claim,
                   context_.job.header,
                   {.on_request = std::bind_front(&Supervisor::serve, this),
                    .on_order = [this](const JobOrder& order) { scheduler_.on_job_order(order); },
                    .on_timeout = [this] { inquiry_.on_peers_timeout(); },
                    .on_news = [this](const store::Entry& news) { context_.intake.add(news); },
                    .on_problem = say_}};

  SinkList sinks_{guard_,
                  {{"ordering a window", scheduler_},
                   {"watching for hangs", hang_guard_},
                   {"following the ranks", ranks_},
                   {"sampling stacks", monitor_},
                   {"looking into a failure", inquiry_},
                   {"passing signals on", job_signals_},
                   {"ending the job", early_exit_},
                   {"writing reports", publisher_},
                   {"reading the board", board_},
                   {"printing progress", progress_},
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
  store::presence::sign(context.claim.journal_path);
  context.sentinel.start(context.signals, context.signal_notices, context.job.command);
  // Leave the terminal's foreground group, so that its signals come only through the guardian.
  context.terminal.exists() ? ::setpgid(0, 0) : ::setsid();
  process_tree::adopt_orphans();
  ReportProcess reports(context.job, context.claim);
  return Supervisor(context, reports).run();
}

}  // namespace profrun::launch
