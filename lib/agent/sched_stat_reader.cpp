#include "agent/sched_stat_reader.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "sys/clock.hpp"

namespace profrun::agent {
namespace {

using Nanos = SchedStatReader::Nanos;

constexpr std::chrono::milliseconds between_readings{2};
/// A step with tensor parallelism has hundreds of short waits.
constexpr int max_waits_read = 8;

/// Times a fixed piece of work. It is wide enough to fill a core, so it slows down when the clock
/// drops, and also when another machine's thread shares the core, which no kernel counter shows.
/// Runs are compared by it: a change here needs a new name in the protocol.
Nanos probe() {
  Nanos least = Nanos::max();
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Nanos began = sys::monotonic_now();
    uint64_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;
    for (uint64_t i = 0; i < 1000; ++i) {
      a += i, b ^= i, c += i, d ^= i, e += i, f ^= i;
      asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
    }
    least = std::min(least, sys::monotonic_now() - began);
  }
  return least;
}

}  // namespace

std::optional<SchedStatReader::Totals> SchedStatReader::read() {
  std::array<char, 80> text;
  const ssize_t size = file_ ? ::pread(file_.get(), text.data(), text.size(), 0) : 0;
  const char* const end = text.data() + std::max<ssize_t>(size, 0);
  int64_t running = 0;
  int64_t queued = 0;
  const char* const space = std::from_chars(text.data(), end, running).ptr;
  if (space == end || std::from_chars(space + 1, end, queued).ec != std::errc()) return {};
  return Totals{Nanos(running), Nanos(queued)};
}

void SchedStatReader::begin_wait() {
  if (!before_wait_ && waits_++ < max_waits_read) before_wait_ = read();
}

void SchedStatReader::end_wait() {
  const std::optional<Totals> before = std::exchange(before_wait_, std::nullopt);
  if (!before) return;
  const Totals after = read().value_or(*before);
  if (!counted_) return;
  counted_->running += after.running - before->running;
  counted_->queued += after.queued - before->queued;
}

std::optional<protocol::Cpu> SchedStatReader::take(Nanos now, bool is_on_gpu) {
  if (now - taken_at_ < between_readings) return std::nullopt;
  taken_at_ = now;
  waits_ = 0;
  before_wait_.reset();
  // A new thread may get the id of one that has ended, whose file no longer reads.
  if (const auto thread = std::this_thread::get_id(); thread != thread_ || (file_ && !counted_)) {
    thread_ = thread;
    file_ = sys::GuestFd("/proc/thread-self/schedstat", O_RDONLY);
    counted_.reset();
  }
  const std::optional<Totals> before = std::exchange(counted_, read());
  if (!before || !counted_) return std::nullopt;
  return protocol::Cpu{std::max(counted_->running - before->running, Nanos{}),
                       std::max(counted_->queued - before->queued, Nanos{}),
                       is_on_gpu ? Nanos{} : probe()};
}

}  // namespace profrun::agent
