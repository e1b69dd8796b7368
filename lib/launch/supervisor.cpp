#include "launch/supervisor.hpp"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch/archive.hpp"
#include "launch/attempts.hpp"
#include "launch/blame.hpp"
#include "launch/children.hpp"
#include "launch/deaths.hpp"
#include "launch/early_exit.hpp"
#include "launch/family.hpp"
#include "launch/hang_guard.hpp"
#include "launch/job_signals.hpp"
#include "launch/orders.hpp"
#include "launch/process_ids.hpp"
#include "launch/publisher.hpp"
#include "launch/relay.hpp"
#include "launch/spawn.hpp"
#include "launch/stand_in.hpp"
#include "stats/fold.hpp"
#include "stats/leftovers.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using protocol::ControlPage;
using protocol::RankSet;

store::Time wall_time() { return std::chrono::floor<store::Time>(sys::wall_now()); }

class Supervisor : stats::Observer {
 public:
  explicit Supervisor(const SupervisorContext& mandate)
      : given_(mandate),
        scratch_{mandate.job.header.scratch},
        page_(scratch_.control_page(), sizeof(ControlPage), sys::SharedMemory::Mode::create),
        signal_fd_(::signalfd(-1, &mandate.signals.handled(), SFD_CLOEXEC | SFD_NONBLOCK)) {}

  int run() {
    given_.intake.add(given_.job.header, sink_);
    // `profrun ctl` finds the job through the journal's first entry.
    archive_.wait();
    store::unlock_directory(given_.claim);
    server_.emplace(loop_, scratch_, [this](const Request& request, const auto& reply) {
      drain();
      request.action == "stacks" ? hang_guard_.describe(reply) : reply(answer(request));
    });
    const Loop::Watch signals(loop_, signal_fd_.get(), [this] { take_signals(); });
    lifeline_ = {loop_, given_.lifeline, [this] { on_guardian_killed(); }};
    start_children();
    if (!children_.all_exited()) loop_.run([this] { return tick(); });
    server_.reset();
    return finish();
  }

 private:
  /// No failure of ours may end the job, or keep the other duties from being done.
  template <typename Duty>
  void guarded(const char* name, const Duty& duty) {
    try {
      duty();
    } catch (const std::exception& error) {
      warn_of(name, error);
    }
  }

  void warn_of(const std::string& duty, const std::exception& error) {
    if (failed_duties_.insert(duty).second)
      console_.say("profrun failed at " + duty + ": " + error.what() + "; the job goes on");
  }

  void start_children() {
    const Job& job = given_.job;
    const Environment base = own_environment();
    const sys::Fd nothing = sys::try_open_fd("/dev/null", O_RDONLY);
    for (size_t index = 0; index < job.header.pipe_ranks.size(); ++index) {
      const int rank = job.header.pipe_ranks[index];
      try {
        // A lone command keeps our streams; of several ranks, the first keeps the keyboard.
        std::array<sys::Fd, 2> output;
        if (job.placement) output = relay_.add_rank(given_.claim.directory.log(rank));
        const Streams streams = {index == 0 ? -1 : nothing.get(), output[0].get(), output[1].get()};
        const bool has_terminal = index == 0 && given_.terminal.exists();
        const pid_t pid =
            spawn(job.program, job.command, job_environment(base, job, index), streams,
                  given_.signals, has_terminal ? Session::ours : Session::own);
        Roster::add(given_.roster, {pid, rank});
        children_.add(pid, rank);
        blame_.on_child(pid, rank);
        if (has_terminal) share_terminal(pid);
      } catch (const std::system_error& error) {
        own_ending_ = failure_to_start(job, rank, error.code());
        return children_.stop(SIGTERM);
      }
    }
    guarded("relaying output", [&] { relay_.start_spare(); });
  }

  void share_terminal(pid_t child) {
    given_.terminal.share_with(child);
    terminal_watch_ = {loop_, given_.terminal.signals(), [this] { take_terminal_signals(); }};
  }

  std::chrono::milliseconds tick() {
    taken_ = 0;
    guarded("keeping its files in $TMPDIR", [&] { keep_scratch(); });
    drain();
    guarded("ordering a window", [&] { follow_orders(); });
    guarded("relaying output", [&] { relay_.tick(); });
    guarded("ending the job", [&] { end_job_if_due(); });
    guarded("watching for hangs", [&] { watch_for_hangs(); });
    guarded("writing reports", [&] { publish(); });
    guarded("writing the journal", [&] { commit_journal(); });
    guarded("reading events", [&] { watch_pipes(fold_.times_arrivals()); });
    // In a flood, a pause would let the pipes fill.
    return taken_ >= 32768 ? 0ms : 10ms;
  }

  void keep_scratch() {
    const bool repaired = given_.scratch.tick([&] {
      if (server_ && std::filesystem::exists(scratch_.settings()))
        server_->listen_again_if_deleted();
      std::vector<OpenFile> files = given_.intake.open_files();
      files.insert(files.begin(), {scratch_.control_page(), page_.descriptor()});
      return files;
    });
    if (repaired) static_cast<ControlPage*>(page_.data())->count_repair();
  }

  void end_job_if_due() {
    if (children_.tick())
      console_.say("the job did not end within --shutdown-timeout, and is killed");
    if (!children_.is_stopping() && early_exit_.is_due(sys::monotonic_now())) {
      console_.say("the window is over, so --exit-after-window stops the job");
      own_ending_ = {.stopped_after_window = true};
      children_.stop(SIGTERM);
    }
  }

  void watch_for_hangs() {
    // Time in which the job is suspended is no silence of its own.
    if (job_signals_.is_suspended()) on_activity();
    if (auto hang = hang_guard_.tick(children_.is_stopping())) {
      own_ending_ = std::move(hang);
      children_.stop(SIGTERM);
    }
  }

  void publish() {
    publisher_.tick(run_);
    if (const bool busy = publisher_.is_busy(); std::exchange(is_reporting_, busy) != busy) {
      given_.intake.add(store::Reporting{busy}, sink_);
    }
    if (const auto delay = publisher_.take_delay()) console_.say(*delay);
  }

  void commit_journal() {
    if (const auto now = sys::monotonic_now(); now - committed_ >= 100ms) {
      archive_.commit();
      committed_ = now;
    }
    if (const auto failure = archive_.take_failure()) console_.say(*failure + "; the job goes on");
  }

  void follow_orders() {
    for (const Orders::Outcome& outcome : orders_.follow_job()) {
      if (outcome.order) given_.intake.add(*outcome.order, sink_);
      if (!outcome.message.empty()) console_.say(outcome.message);
    }
  }

  bool drain() {
    bool any = false;
    guarded("reading events", [&] { any = given_.intake.drain(sink_); });
    print_progress(false);
    return any;
  }

  void print_progress(bool at_end) {
    guarded("printing progress", [&] {
      std::string lines = given_.reporter.take_progress(at_end);
      if (!lines.empty()) console_.write(Console::Stream::out, std::move(lines));
    });
  }

  /// Waking us costs a writer ten times what its write does. So we only have it do that where the
  /// time of arrival is all that says how long a step took.
  void watch_pipes(bool wanted) {
    if (!wanted) return pipe_watches_.clear();
    if (!pipe_watches_.empty()) return;
    for (const int pipe : given_.intake.pipes())
      pipe_watches_.emplace_back(loop_, pipe, [this] { drain(); });
  }

  void take_signals() {
    for (signalfd_siginfo info{}; ::read(signal_fd_.get(), &info, sizeof info) > 0;) {
      const auto signal = static_cast<int>(info.ssi_signo);
      if (signal == SIGCHLD) {
        reap();
        continue;
      }
      if (signal == SIGWINCH) relay_.resize_terminals();
      drain();
      // The whole launcher may have been stopped with the job.
      if (signal == SIGCONT) on_activity();
      job_signals_.on_signal(signal, static_cast<pid_t>(info.ssi_pid),
                             info.ssi_code == SI_QUEUE && info.ssi_int == 1);
    }
  }

  void take_terminal_signals() {
    while (const std::optional<int> signal = given_.terminal.take_signal()) {
      if (signal == SIGWINCH) relay_.resize_terminals();
      job_signals_.on_terminal_signal(*signal);
    }
    if (given_.terminal.signals() < 0) terminal_watch_ = {};
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      publisher_.on_exit(pid);
      // What the ranks have said of their own failures decides whom to spare.
      drain();
      if (terminal_watch_) take_terminal_signals();
      guarded("following the ranks", [&] {
        deaths_.poll();
        on_death(pid, status);
      });
      if (children_.has(pid)) job_signals_.on_child_exit();
      if (children_.on_exit(pid, status)) blame_.on_stop(wall_time(), std::nullopt);
    }
    if (children_.all_exited()) loop_.stop();
  }

  void on_death(pid_t pid, std::optional<int> wait_status) {
    blame_.on_death(pid, wait_status, wall_time());
    // Its last steps must not start the watchdog's clock again.
    drain();
    end_attempt(attempts_.on_death(pid), pid);
  }

  void end_attempt(std::optional<int> rank, pid_t pid) {
    if (!rank) return;
    orders_.on_attempt_end(*rank, process_ids_.theirs(pid));
    on_stall(*rank, false);
    // A launcher below us needs time to stop the other ranks.
    on_activity();
    // What follows is no hang: a restart, the command's next program, or an upload.
    if (!attempts_.any_runs()) hang_guard_.watchdog().start_over();
  }

  void on_guardian_killed() {
    lifeline_ = {};
    guardian_killed_ = true;
    drain();
    archive_.commit();
    children_.stop(SIGTERM, grace_when_killed);
  }

  std::string answer(const Request& request) {
    if (request.action == "status") return given_.reporter.status(run_) + orders_.pending_text();
    if (request.action != "start" && request.action != "stop") {
      throw std::invalid_argument("this launcher does not know the request " + request.action);
    }
    const Orders::Outcome outcome =
        request.action == "start" ? orders_.start(request) : orders_.stop(RankSet::parse("all"));
    if (outcome.order) given_.intake.add(*outcome.order, sink_);
    return outcome.message + "\n";
  }

  int finish() {
    pipe_watches_.clear();
    given_.terminal.finish();
    // After a clean end, what the job left running is the job's business, as at a shell.
    if (children_.is_stopping()) family::sweep(children_.grace_left());
    // A process left behind may never stop writing.
    const auto limit = sys::monotonic_now() + (family::members().empty() ? 24h : 1s);
    while (drain() && sys::monotonic_now() < limit) {
    }
    relay_.finish();
    hang_guard_.finish();

    store::Ending ending = own_ending_.value_or(blame_.verdict(run_));
    if (ending.failure && ending.failure->is_consequence && !job_signals_.user_has_stopped() &&
        early_exit_.others_may_have_stopped()) {
      ending = {.stopped_after_window = true};
    }
    if (guardian_killed_) ending = {128 + SIGKILL, std::nullopt, false};
    given_.intake.add(ending, sink_);
    print_progress(true);
    console_.end_line();
    given_.signals.let_stops_through();
    const bool journal_is_whole = archive_.finish();
    console_.drain(1s);
    const int gate = publisher_.finish(run_, journal_is_whole);

    std::error_code ignored;
    if (!stats::is_kept(scratch_)) std::filesystem::remove_all(scratch_.root, ignored);
    Roster::close(given_.roster);
    console_.drain(guardian_killed_ ? 1s : 24h);
    return ending.exit_code != 0 ? ending.exit_code : gate;
  }

  void on_hello(int rank, const protocol::Hello& hello) override {
    has_agents_ = true;
    const pid_t pid = process_ids_.ours(hello.pid_namespace, hello.pid);
    children_.add_agent(pid);
    blame_.on_hello(pid, rank);
    attempts_.begin(rank, pid, children_.has(pid) || deaths_.watch(pid));
    given_.reporter.on_hello(rank, hello);
  }

  void on_step(const stats::FoldedStep& step) override {
    if (step.event.stage == protocol::Stage::fit) orders_.on_step(step, has_agents_);
    hang_guard_.watchdog().on_step(sys::monotonic_now(), step.event.duration.value_or(0s),
                                   step.is_first);
    blame_.on_step(step.rank);
    job_signals_.on_step(step.rank);
    given_.reporter.on_step(step);
  }

  void on_device_time(const stats::DeviceTimedStep& step) override {
    if (const auto& duration = step.time.duration) {
      hang_guard_.watchdog().on_device_step(sys::monotonic_now() - step.time.ago, *duration);
    }
    given_.reporter.on_device_time(step);
  }

  void on_stall(int rank, bool on) override {
    hang_guard_.watchdog().on_own_stall(rank,
                                        on ? std::optional(sys::monotonic_now()) : std::nullopt);
  }

  void on_activity() override { hang_guard_.watchdog().on_activity(sys::monotonic_now()); }

  void on_exit(int rank, const protocol::Exit& exit) override {
    const pid_t pid = process_ids_.ours(exit.pid_namespace, exit.pid);
    blame_.on_report(pid, rank, exit);
    if (run_.ranks.contains(rank) && !run_.ranks.at(rank).windows.empty()) early_exit_.on_exit();
    given_.reporter.on_exit(rank, exit);
    if (!exit.error.empty() && children_.has(pid)) {
      children_.spare(rank);
    } else if (!exit.error.empty() && !deaths_.watch(pid) && !family::includes(pid)) {
      blame_.on_death(pid, std::nullopt, store::Time(exit.at));
    }
    on_activity();
    end_attempt(attempts_.on_exit_report(pid), pid);
  }

  void on_late(const stats::LateMetrics& late) override { given_.reporter.on_late(late); }

  void on_replaced(int rank, protocol::Stage stage) override {
    given_.reporter.on_replaced(rank, stage);
  }

  /// The fold deals with ranks that have no agent; one may yet appear if no step has come.
  void on_profile(std::optional<int> rank, bool start) override {
    if (!has_agents_ && run_.has_steps()) return;
    const RankSet ranks = rank ? RankSet::of({*rank}) : run_.header.settings.ranks;
    const Orders::Outcome outcome =
        start ? orders_.start({.ranks = ranks.text()}) : orders_.stop(ranks);
    if (!outcome.order && has_agents_) console_.say("a profile " + outcome.message);
  }

  /// The fold deals with ranks that have no agent.
  void on_slow(const stats::SlowSpell& spell) override {
    const std::string outcome =
        has_agents_
            ? orders_.start({.delay_iterations = 0, .max_iterations = spell.window_steps}).message
            : "capturing the next " + sys::counted(spell.window_steps, "step");
    console_.say(given_.reporter.describe(spell) + "; " + outcome);
  }

  void on_window_done() override { publisher_.request(); }
  void on_warning(const std::string& text) override { console_.say(text); }

  const SupervisorContext& given_;
  protocol::Scratch scratch_;
  sys::SharedMemory page_;
  sys::Fd signal_fd_;

  Loop loop_{[this](const std::exception& error) { warn_of("following the job", error); }};
  Console console_{!given_.job.placement};
  Relay relay_{loop_, console_, given_.job.secrets};
  Children children_{given_.job.shutdown_timeout};
  Archive archive_{given_.claim};
  Publisher publisher_{given_.claim, scratch_, given_.reporter};
  stats::Run run_;
  stats::Fold fold_{run_, *this};
  Orders orders_{run_, *static_cast<ControlPage*>(page_.data())};
  EarlyExit early_exit_{run_};
  Attempts attempts_;
  ProcessIds process_ids_;
  Blame blame_;
  JobSignals job_signals_{children_, blame_, given_.terminal, console_};
  Deaths deaths_{loop_, [this](pid_t pid, std::optional<int> status) { on_death(pid, status); }};
  HangGuard hang_guard_{given_.job, given_.claim.directory, run_, blame_, console_};
  const Intake::Sink sink_ = [this](const store::Record& record, int spool) {
    taken_ += record.bytes.size();
    archive_.add(record, spool);
    guarded("counting events", [&] { fold_.add(record); });
  };

  std::optional<ControlServer> server_;
  Loop::Watch lifeline_;
  Loop::Watch terminal_watch_;
  std::vector<Loop::Watch> pipe_watches_;
  std::set<std::string> failed_duties_;
  std::optional<store::Ending> own_ending_;  ///< If profrun itself ended the job.
  std::chrono::nanoseconds committed_{};
  size_t taken_ = 0;
  bool has_agents_ = false;
  bool is_reporting_ = false;
  bool guardian_killed_ = false;
};

}  // namespace

int supervise(const SupervisorContext& mandate) {
  // Out of the terminal's reach: its signals come through the guardian.
  mandate.terminal.exists() ? ::setpgid(0, 0) : ::setsid();
  family::adopt_orphans();
  return Supervisor(mandate).run();
}

}  // namespace profrun::launch
