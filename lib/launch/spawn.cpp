// The only user of Boost.Process. Version 1, because Boost 1.74 has no other.

#include "launch/spawn.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <optional>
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
  char** arguments;
  char** variables;
  const Streams* streams;
  const Signals* signals;
  Session session;

  template <typename Executor>
  void on_exec_setup(Executor& executor) const {
    executor.cmd_line = arguments;
    executor.env = variables;
    session == Session::own ? ::setsid() : ::setpgid(0, 0);
    if (given_descriptor_limit) ::setrlimit(RLIMIT_NOFILE, &*given_descriptor_limit);
    for (size_t target = 0; target < streams->size(); ++target) {
      if ((*streams)[target] >= 0) ::dup2((*streams)[target], static_cast<int>(target));
    }
    signals->restore();
  }
};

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

pid_t spawn(const std::filesystem::path& program, std::vector<std::string> arguments,
            const Environment& environment, const Streams& streams, const Signals& signals,
            Session session) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment)
    variables.push_back(std::string(name).append("=") += value);
  std::vector<char*> variable_pointers = pointers_to(variables);

  const auto start = [&](const std::string& path) {
    std::vector<char*> argument_pointers = pointers_to(arguments);
    bp::child child(
        bp::exe = path,
        Setup{{}, argument_pointers.data(), variable_pointers.data(), &streams, &signals, session});
    // bp::child's destructor would kill the process.
    child.detach();
    return child.id();
  };
  try {
    return start(program.string());
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOEXEC) throw;
    // A script without "#!" is run by the shell, as it would be at a prompt.
    arguments.front() = program.string();
    arguments.insert(arguments.begin(), "sh");
    return start("/bin/sh");
  }
}

}  // namespace profrun::launch
