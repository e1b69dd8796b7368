// The only user of Boost.Process. Version 1, because Boost 1.74 has no other.

#include "launch/spawn.hpp"

#include <unistd.h>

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

  template <typename Executor>
  void on_exec_setup(Executor& executor) const {
    executor.cmd_line = arguments;
    executor.env = variables;
    ::setsid();
    for (size_t target = 0; target < streams->size(); ++target) {
      if ((*streams)[target] >= 0) ::dup2((*streams)[target], static_cast<int>(target));
    }
    signals->restore();
  }
};

}  // namespace

pid_t spawn(const std::filesystem::path& program, std::vector<std::string> arguments,
            const Environment& environment, const Streams& streams, const Signals& signals) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment)
    variables.push_back(std::string(name).append("=") += value);
  std::vector<char*> variable_pointers = pointers_to(variables);

  const auto start = [&](const std::string& path) {
    std::vector<char*> argument_pointers = pointers_to(arguments);
    bp::child child(
        bp::exe = path,
        Setup{{}, argument_pointers.data(), variable_pointers.data(), &streams, &signals});
    // Its destructor would kill the process.
    child.detach();
    return child.id();
  };
  try {
    return start(program.string());
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOEXEC) throw;
    // A script without "#!" is the shell's, as it would be at a prompt.
    arguments.front() = program.string();
    arguments.insert(arguments.begin(), "sh");
    return start("/bin/sh");
  }
}

}  // namespace profrun::launch
