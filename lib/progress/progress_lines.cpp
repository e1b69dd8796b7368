#include "progress/progress_lines.hpp"

#include "progress/line_format.hpp"

namespace profrun::progress {

ProgressLines::ProgressLines(Options options, const store::Header& header, Clock now)
    : intervals_(std::move(options)),
      now_(std::move(now)),
      launchers_(header.launchers),
      spawned_ranks_(header.spawned_ranks),
      prints_(header.launchers == 1 || header.launcher == header.launchers - 1) {
  intervals_.expect_ranks(header.pipe_ranks.size());
}

void ProgressLines::on_hello(int rank, const protocol::Hello& hello) {
  if (spawned_ranks_) return;
  if (launchers_ == 1) {
    intervals_.expect_ranks(
        static_cast<size_t>(hello.local_ranks.value_or(hello.world_size.value_or(1))));
    return;
  }
  if (!hello.world_size || *hello.world_size < launchers_) return;
  // The command has placed its own ranks, and not always in the order of the launchers.
  has_last_rank_ = has_last_rank_ || rank == *hello.world_size - 1;
  prints_ = has_last_rank_;
  if (*hello.world_size > launchers_)
    intervals_.expect_ranks(static_cast<size_t>(hello.local_ranks.value_or(1)));
}

void ProgressLines::on_exit(int rank, const protocol::Exit& exit) {
  if (exit.error.empty()) intervals_.end_rank(rank, now_());
}

std::string ProgressLines::take(bool at_end) {
  const auto ready = at_end ? intervals_.finish() : intervals_.take_ready(now_());
  std::string text;
  if (!prints_) return text;
  for (const IntervalSummary& interval : ready)
    text += interval_text(interval, intervals_.options(), std::chrono::system_clock::now());
  return text;
}

}  // namespace profrun::progress
