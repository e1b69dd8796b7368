// The only user of Boost.Process. Version 1, because Boost 1.74 has no other.

#include "launch/process/spawn.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <stdexcept>
#include <utility>

#include <boost/version.hpp>
#if BOOST_VERSION >= 108600
#define BOOST_PROCESS_VERSION 1
#include <boost/process/v1/child.hpp>
#include <boost/process/v1/exe.hpp>
#include <boost/process/v1/extend.hpp>

namespace bp = boost::process::v1;
#else
#include <boost/process/child.hpp>
#include <boost/process/exe.hpp>
#include <boost/process/extend.hpp>

namespace bp = boost::process;
#endif

#include "launch/process/environment.hpp"

namespace profrun::launch {
namespace {

std::optional<rlimit> given_descriptor_limit;

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Hands exec the arguments and the environment untouched: Boost's own handling would quote some
/// arguments, and replace the first.
struct Setup : bp::extend::handler {
  std::array<int, 3> streams;  ///< Become the child's stdin, stdout and stderr; -1 leaves it ours.
  const Signals& signals;
  bool has_terminal;
  std::vector<char*> variables;
  std::vector<char*> arguments;

  template <typename Executor>
  void on_exec_setup(Executor& executor) {
    executor.cmd_line = arguments.data();
    executor.env = variables.data();
    // Either way it leads a process group, so that a Ctrl-C reaches it once, through the launcher.
    has_terminal ? ::setpgid(0, 0) : ::setsid();
    if (given_descriptor_limit) ::setrlimit(RLIMIT_NOFILE, &*given_descriptor_limit);
    for (size_t target = 0; target < streams.size(); ++target) {
      if (streams[target] >= 0) ::dup2(streams[target], static_cast<int>(target));
    }
    signals.restore();
  }
};

pid_t spawn(const std::string& program, std::vector<std::string> arguments, Setup& setup) {
  const auto start = [&](const std::string& path) {
    setup.arguments = pointers_to(arguments);
    bp::child child(bp::exe = path, setup);
    // bp::child's destructor would kill the process.
    child.detach();
    return child.id();
  };
  try {
    return start(program);
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOEXEC) throw;
    // A script without "#!" is run by the shell, as it would be at a prompt.
    arguments.front() = program;
    arguments.insert(arguments.begin(), "sh");
    return start("/bin/sh");
  }
}

store::Ending failure_to_start(const Job& job, int rank, std::error_code error) {
  const int cause = error.value();
  const bool ours = cause == EAGAIN || cause == EMFILE || cause == ENFILE || cause == ENOMEM;
  // The program itself was found a moment ago, so ENOENT is about its #! line.
  const std::string why = cause == ENOENT ? "its interpreter was not found" : error.message();
  return {ours              ? exit_cannot_set_up
          : cause == ENOENT ? exit_not_found
                            : exit_cannot_run,
          store::Failure{.rank = rank,
                         .conclusion = "cannot run " + job.header.command.front() + ": " + why}};
}

}  // namespace

void raise_descriptor_limit(size_t ranks) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  given_descriptor_limit = limit;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  // A rank has its event pipe and two of output, each with a watch, and a spool and a log.
  if (const size_t needed = 8 * ranks + 32; needed > limit.rlim_max) {
    throw std::runtime_error("its ranks need " + std::to_string(needed) +
                             " open files, and the limit is " + std::to_string(limit.rlim_max) +
                             "; raise ulimit -Hn, or start fewer");
  }
}

std::optional<store::Ending> start_children(const SupervisorContext& context, Relay& relay,
                                            const OnChildStarted& on_started) {
  const Job& job = context.job;
  const sys::Fd no_input = sys::try_open_fd("/dev/null", O_RDONLY);
  for (size_t index = 0; index < job.header.pipe_ranks.size(); ++index) {
    const int rank = job.header.pipe_ranks[index];
    try {
      // A lone command keeps our streams; of several ranks, the first keeps our stdin.
      std::array<sys::Fd, 2> output;
      if (job.placement)
        output =
            relay.add_rank(BoundedLog(context.claim.directory.log(context.job.header, rank),
                                      int64_t{job.placement->nodes} * job.placement->local_ranks));
      std::vector<std::string> variables = job_environment(job, index);
      Setup setup{.streams = {index == 0 ? -1 : no_input.get(), output[0].get(), output[1].get()},
                  .signals = context.signals,
                  .has_terminal = index == 0 && context.terminal.exists(),
                  .variables = pointers_to(variables)};
      on_started(spawn(job.program, job.command, setup), rank, setup.has_terminal);
    } catch (const std::system_error& error) {
      return failure_to_start(job, rank, error.code());
    }
  }
  return std::nullopt;
}

}  // namespace profrun::launch
