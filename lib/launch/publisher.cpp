#include "launch/publisher.hpp"

#include <atomic>
#include <thread>

#include "launch/ingest/journaler.hpp"
#include "sys/clock.hpp"

namespace profrun::launch {
namespace {

constexpr std::chrono::seconds warn_after_during_job{120};
constexpr std::chrono::seconds warn_after_at_end{10};

}  // namespace

void Publisher::tick() {
  if (!process_.is_busy() && std::exchange(requested_, false)) {
    process_.publish(run_);
    began_at_ = sys::monotonic_now();
  }
  const bool is_busy = process_.is_busy();
  if (std::exchange(was_busy_, is_busy) != is_busy) context_.intake.add(store::Reporting{is_busy});
  const bool is_late = is_busy && sys::monotonic_now() - began_at_ > warn_after_during_job;
  if (is_late && !std::exchange(has_reported_delay_, true))
    console_.say(delay_message(warn_after_during_job));
}

std::string Publisher::delay_message(std::chrono::seconds waited) const {
  return "traces and reports are still being written to " + context_.claim.directory.root.string() +
         " after " + std::to_string(waited.count()) +
         " s; if that disk has stalled, they wait in " + context_.scratch.root.string();
}

int Publisher::finish(bool journal_is_whole) {
  const auto is_done = std::make_shared<std::atomic<bool>>(false);
  sys::Worker().post([is_done, message = delay_message(warn_after_at_end)] {
    std::this_thread::sleep_for(warn_after_at_end);
    if (!*is_done) publish::print_message(message);
  });
  try {
    restore_journal(context_.claim);
    if (!journal_is_whole)
      write_recovered_journal(context_.claim, context_.scratch, context_.job.secrets);
    journal_is_whole = true;
  } catch (const std::exception& error) {
    journal_is_whole = false;
    publish::print_message(std::string("the journal is incomplete: ") + error.what());
  }
  const int gate = process_.finish(run_, journal_is_whole);
  *is_done = true;
  return gate;
}

}  // namespace profrun::launch
