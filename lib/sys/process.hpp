#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace profrun::sys {

/// The value of a variable; an empty one counts as unset.
std::optional<std::string> environment(const char* name);
/// The value of a variable in another process, as it was when that process started.
std::optional<std::string> environment_of(pid_t pid, const std::string& name);

std::string host_name();

/// The file that a shell would run for `command`: the first executable one on $PATH, or else the
/// first that merely exists.
std::optional<std::filesystem::path> find_program(const std::string& command);

struct Process {
  pid_t pid;
  pid_t parent;
  pid_t group;
};

/// The living processes below this one, parents before their children.
std::vector<Process> descendants();

/// None if the process is gone.
std::optional<pid_t> parent_of(pid_t pid);
bool is_suspended(pid_t pid);
/// The wait status of a process that has died, until its parent reaps it.
std::optional<int> status_of_zombie(pid_t pid);

/// "SIGKILL" for 9.
std::string signal_name(int signal);
/// A wait status as a shell shows it: the exit code, or 128 plus the signal.
int shell_status(int wait_status);

/// Forks. The child runs `work` and exits with its result, without destructors or exit handlers.
pid_t fork_with(const std::function<int()>& work);
/// Waits for a child and gives its wait status.
int wait_for(pid_t child);

/// Replaces this process with the command, whose first word is a path. Gives 127 if that fails.
int execute(std::vector<std::string> command);

struct CommandResult {
  std::string output;  ///< Its stdout.
  bool succeeded = false;
};
/// The command's first word is a path.
CommandResult run_command(std::vector<std::string> command);

/// Runs `work` in a child process and gives what it returns. Throws if it throws or crashes.
std::string run_isolated(const std::function<std::string()>& work);

}  // namespace profrun::sys
