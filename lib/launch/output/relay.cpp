#include "launch/output/relay.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "sys/clock.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

constexpr size_t longest_line = size_t{1} << 20U;
constexpr size_t max_log_backlog = size_t{16} << 20U;

/// A pseudo-terminal. Empty if the system has none to spare.
sys::Pipe make_terminal() {
  sys::Fd master(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  std::array<char, 64> name{};
  if (!master || ::unlockpt(master.get()) != 0 ||
      ::ptsname_r(master.get(), name.data(), name.size()) != 0) {
    return {};
  }
  sys::Fd slave = sys::try_open_fd(name.data(), O_RDWR | O_NOCTTY);
  termios mode{};
  if (!slave || ::tcgetattr(slave.get(), &mode) != 0) return {};
  // The real terminal turns newlines into CRLF.
  mode.c_oflag &= ~static_cast<tcflag_t>(OPOST);
  ::tcsetattr(slave.get(), TCSANOW, &mode);
  return {std::move(master), std::move(slave)};
}

}  // namespace

/// A copy of a rank's output. If its disk fails or stalls, the console still gets everything.
struct Relay::Log {
  BoundedLog file;
  std::atomic<size_t> backlog = 0;
  size_t skipped = 0;  ///< Used only on the loop's thread.
};

std::array<sys::Fd, 2> Relay::add_rank(BoundedLog log) {
  const std::shared_ptr<Log> shared(new Log{std::move(log)});
  std::array ends = {add_channel(STDOUT_FILENO, shared), add_channel(STDERR_FILENO, shared)};
  resize_terminals();
  tick();
  return ends;
}

sys::Fd Relay::add_channel(int stream, const std::shared_ptr<Log>& log) {
  sys::Pipe ends = ::isatty(stream) != 0 ? make_terminal() : sys::Pipe{};
  const bool is_terminal = static_cast<bool>(ends.read);
  if (!is_terminal) ends = sys::make_pipe();
  ::fcntl(ends.read.get(), F_SETFL, O_NONBLOCK);
  const auto writer = static_cast<Console::Writer>(channels_.size() / 2);
  channels_.push_back(
      {std::move(ends.read), stream, writer, is_terminal, log, store::MaskedStream(secrets_)});
  return std::move(ends.write);
}

void Relay::start_spare() {
  std::vector<SpareRelay::Channel> channels;
  channels.reserve(channels_.size());
  for (Channel& channel : channels_) {
    channels.push_back({channel.fd.get(), channel.stream, [&channel](std::string_view text) {
                          store::MaskedStream& masked = channel.masked;
                          channel.log->file.append(text.empty() ? masked.finish()
                                                                : masked.add(text));
                        }});
  }
  if (!channels.empty()) spare_.emplace(std::move(channels));
}

void Relay::resize_terminals() {
  for (const Channel& channel : channels_) {
    winsize size{};
    if (channel.is_terminal && ::ioctl(channel.stream, TIOCGWINSZ, &size) == 0) {
      ::ioctl(channel.fd.get(), TIOCSWINSZ, &size);
    }
  }
}

bool Relay::read(Channel& channel) {
  std::array<char, 65536> block;
  const ssize_t got = channel.fd ? ::read(channel.fd.get(), block.data(), block.size()) : 0;
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (got <= 0) {
    show(channel, channel.partial.size());
    channel.watch = {};
    channel.fd = {};
    return false;
  }
  const std::string_view fresh(block.data(), static_cast<size_t>(got));
  const size_t before = channel.partial.size();
  channel.partial += fresh;
  channel.last_read = sys::monotonic_now();
  // A progress bar ends its line with a carriage return.
  if (const size_t last = fresh.find_last_of("\n\r"); last != std::string_view::npos) {
    show(channel, before + last + 1);
  } else if (channel.partial.size() > longest_line) {
    show(channel, channel.partial.size());
  }
  if (console_.is_congested()) channel.watch = {};
  return true;
}

void Relay::show(Channel& channel, size_t size) {
  if (size == 0) return;
  const std::string text = channel.partial.substr(0, size);
  channel.partial.erase(0, size);
  before_output_();
  console_.write(channel.stream, text, channel.writer);
  add_to_log(channel.log, channel.masked.add(text));
}

void Relay::add_to_log(const std::shared_ptr<Log>& log, std::string text) {
  if (log->backlog > max_log_backlog) {
    log->skipped += text.size();
    return;
  }
  if (const size_t skipped = std::exchange(log->skipped, 0); skipped > 0) {
    text.insert(0, publish::message_line(std::to_string(skipped) +
                                         " bytes are missing here: the disk stalled"));
  }
  log->backlog += text.size();
  log_writer_.post([log, text = std::move(text)] {
    log->file.append(text);
    log->backlog -= text.size();
  });
}

void Relay::tick() {
  console_.tick([this] { show_all(); });
  const auto now = sys::monotonic_now();
  for (Channel& channel : channels_) {
    // The rank then gets the SIGPIPE that it would have got without us.
    if (channel.fd && console_.is_closed(channel.stream)) {
      if (spare_) spare_->close(channel.stream);
      channel.watch = {};
      channel.fd = {};
    }
    if (!channel.fd || console_.is_congested()) continue;
    if (!channel.watch)
      channel.watch = {loop_, channel.fd.get(), [this, &channel] { read(channel); }};
    // Someone may be waiting at a terminal for a prompt; elsewhere, whole lines matter more.
    const auto wait = channel.is_terminal ? 30ms : 500ms;
    if (!channel.partial.empty() && now - channel.last_read > wait && !read(channel)) {
      show(channel, channel.partial.size());
    }
  }
}

void Relay::show_all() {
  for (Channel& channel : channels_) {
    constexpr int reads_to_empty_a_pipe = 32;
    for (int reads = 0; reads < reads_to_empty_a_pipe && read(channel);) ++reads;
    show(channel, channel.partial.size());
  }
}

void Relay::finish() {
  show_all();
  for (Channel& channel : channels_) add_to_log(channel.log, channel.masked.finish());
  spare_.reset();
  log_writer_.drain(5s);
}

}  // namespace profrun::launch
