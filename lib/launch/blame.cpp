#include "launch/blame.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include "sys/process.hpp"

namespace profrun::launch {

run::Ending blame(const run::Run& run, const std::vector<Children::Exit>& failures) {
  if (failures.empty()) return {};
  const Children::Exit& first = failures.front();
  const bool wraps_ranks = !run.header.spawned_ranks && run.ranks.size() > 1;
  const std::string who = wraps_ranks ? "the command" : fmt::format("rank {}", first.rank);
  const int status = sys::shell_status(first.wait_status);
  if (WIFSIGNALED(first.wait_status)) {
    return {status, run::Failure{first.rank, "signal",
                                 fmt::format("{} was killed by {}", who,
                                             sys::signal_name(WTERMSIG(first.wait_status)))}};
  }
  return {status,
          run::Failure{first.rank, "exit", fmt::format("{} exited with status {}", who, status)}};
}

run::Ending failure_to_start(const Job& job, int rank, std::error_code error) {
  const int cause = error.value();
  const bool ours = cause == EAGAIN || cause == EMFILE || cause == ENFILE || cause == ENOMEM;
  // The program itself was there a moment ago.
  const std::string why = cause == ENOENT ? "its interpreter was not found" : error.message();
  return {ours              ? exit_cannot_set_up
          : cause == ENOENT ? exit_not_found
                            : exit_cannot_run,
          run::Failure{rank, "exit",
                       fmt::format("cannot run {}: {}", job.header.command.front(), why)}};
}

}  // namespace profrun::launch
