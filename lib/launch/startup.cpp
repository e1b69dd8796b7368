#include "launch/startup.hpp"

#include <fcntl.h>

#include "launch/spawn.hpp"

namespace profrun::launch {
namespace {

store::Ending failure_to_start(const Job& job, int rank, std::error_code error) {
  const int cause = error.value();
  const bool ours = cause == EAGAIN || cause == EMFILE || cause == ENFILE || cause == ENOMEM;
  // The program itself was found a moment ago, so ENOENT is about its #! line.
  const std::string why = cause == ENOENT ? "its interpreter was not found" : error.message();
  return {ours              ? exit_cannot_set_up
          : cause == ENOENT ? exit_not_found
                            : exit_cannot_run,
          store::Failure{rank, "exit", "cannot run " + job.header.command.front() + ": " + why}};
}

}  // namespace

std::optional<store::Ending> start_children(const SupervisorContext& context, Relay& relay,
                                            const OnChildStarted& on_started) {
  const Job& job = context.job;
  const Environment base = own_environment();
  const sys::Fd no_input = sys::try_open_fd("/dev/null", O_RDONLY);
  for (size_t index = 0; index < job.header.pipe_ranks.size(); ++index) {
    const int rank = job.header.pipe_ranks[index];
    try {
      // A lone command keeps our streams; of several ranks, the first keeps our stdin.
      std::array<sys::Fd, 2> output;
      if (job.placement) output = relay.add_rank(context.claim.directory.log(rank));
      const Streams streams = {index == 0 ? -1 : no_input.get(), output[0].get(), output[1].get()};
      const bool has_terminal = index == 0 && context.terminal.exists();
      const pid_t pid = spawn(job.program, job.command, job_environment(base, job, index), streams,
                              context.signals, has_terminal ? Session::ours : Session::own);
      on_started(pid, rank, has_terminal);
    } catch (const std::system_error& error) {
      return failure_to_start(job, rank, error.code());
    }
  }
  return std::nullopt;
}

}  // namespace profrun::launch
