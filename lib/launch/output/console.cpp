#include "launch/output/console.hpp"

#include <sys/stat.h>

#include <cerrno>

#include "launch/output/live_bar.hpp"
#include "sys/clock.hpp"
#include "sys/fd.hpp"

namespace profrun::launch {
namespace {

bool streams_share_a_file() {
  struct stat out{};
  struct stat err{};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

}  // namespace

Console::Console(bool job_shares_streams, const store::Secrets& secrets,
                 std::filesystem::path live_bar)
    : secrets_(secrets),
      live_bar_(std::move(live_bar)),
      job_shares_streams_(job_shares_streams),
      same_file_(streams_share_a_file()) {}

void Console::write(int stream, std::string text, Writer writer) {
  if (writer == launcher) {
    // Progress lines must not fill memory behind a reader that never returns.
    if (shared_->backlog > 8 * max_backlog) return;
    secrets_.mask(text);
    if (LiveBar::may_be_on(stream, live_bar_)) {
      if (waiting_for_bar_.empty()) waiting_since_ = sys::monotonic_now();
      waiting_for_bar_.emplace_back(stream, std::move(text));
      return;
    }
  }
  write_in_turn(stream, std::move(text), writer);
}

void Console::tick(const std::function<void()>& show_job_output) {
  // The job may have been stopped in the middle of drawing.
  constexpr std::chrono::milliseconds longest_wait{500};
  if (waiting_for_bar_.empty()) return;
  const auto bar = std::make_shared<LiveBar>(live_bar_);
  if (!bar->is_at_rest() && sys::monotonic_now() - waiting_since_ < longest_wait) return;
  show_job_output();
  for (auto& [stream, text] : std::exchange(waiting_for_bar_, {})) {
    std::optional<std::string> insertion = bar->insertion_of(text, stream);
    insertion ? post(stream, std::move(*insertion), false)
              : write_in_turn(stream, std::move(text), launcher);
  }
  // The bar is held until the text is on the screen.
  worker_.post([bar] {});
}

void Console::forget_live_bar() {
  live_bar_.clear();
  tick([] {});
}

void Console::write_in_turn(int stream, std::string text, Writer writer) {
  Writer& unfinished = mid_line_.at(same_file_ ? STDOUT_FILENO : stream);
  if (unfinished != launcher && unfinished != writer) text.insert(0, "\n");
  if (text.empty()) return;
  unfinished = text.back() == '\n' ? launcher : writer;
  post(stream, std::move(text), writer == launcher && job_shares_streams_);
}

void Console::post(int stream, std::string text, bool needs_fresh_line) {
  shared_->backlog += text.size();
  worker_.post([shared = shared_, stream, needs_fresh_line, text = std::move(text)] {
    const std::string bytes = needs_fresh_line ? publish::fresh_line(stream) + text : text;
    if (!sys::write_all(stream, bytes) && errno == EPIPE) shared->closed.at(stream) = true;
    shared->backlog -= text.size();
  });
}

}  // namespace profrun::launch
