#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace profrun::sys {

/// The value of a variable; an empty one counts as unset.
std::optional<std::string> environment(const char* name);
/// Each variable as NAME=VALUE.
std::vector<std::string> environment_entries();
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
  /// Since the boot. With the pid, it tells this process from any later one.
  std::chrono::duration<double> started;
};

/// None if the process has died.
std::optional<Process> read_process(pid_t pid);
/// All the living processes of the host.
std::vector<Process> processes();
/// The living processes below this one, parents before their children.
std::vector<Process> descendants();

/// None if the process is gone.
std::optional<pid_t> parent_of(pid_t pid);
bool is_suspended(pid_t pid);
bool handles_signal(pid_t pid, int signal);
bool ignores_signal(pid_t pid, int signal);
/// The wait status of a process that has died, until its parent reaps it.
std::optional<int> status_of_zombie(pid_t pid);

/// "SIGKILL" for 9.
std::string signal_name(int signal);
/// A wait status as a shell shows it: the exit code, or 128 plus the signal.
int shell_status(int wait_status);

/// Changes what ps and pkill see of this process: its name, and its command line but for the last
/// `kept_bytes`.
void rename_self(const std::string& name, size_t kept_bytes = 0);

/// Forks. The child runs `work` and exits with its result, without destructors or exit handlers.
pid_t fork_with(const std::function<int()>& work);
/// Waits for a child and gives its wait status.
int wait_for(pid_t child);
/// Kills and reaps a child, unless it is 0 or has been reaped, and its pid may be another's.
void kill_helper(pid_t child);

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
