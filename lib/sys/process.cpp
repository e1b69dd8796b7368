#include "sys/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <iterator>
#include <map>
#include <span>
#include <sstream>
#include <stdexcept>

#include "sys/fd.hpp"
#include "sys/files.hpp"

namespace profrun::sys {
namespace {

/// The fields of /proc/<pid>/stat from the third, the state, on. None if the process is gone.
std::vector<std::string> stat_fields(const std::string& pid) {
  const std::string stat = read_file("/proc/" + pid + "/stat").value_or("");
  // The program's name comes before the state, and may itself hold parentheses.
  std::istringstream text(stat.substr(stat.rfind(')') + 1));
  std::vector<std::string> fields{std::istream_iterator<std::string>(text), {}};
  if (fields.size() < 3) fields.clear();
  return fields;
}

/// One of the signal masks in /proc/<pid>/status.
bool has_in_mask(pid_t pid, std::string_view mask, int signal) {
  const std::string status = read_file("/proc/" + std::to_string(pid) + "/status").value_or("");
  const size_t field = status.find(mask);
  if (field == std::string::npos) return false;
  return (std::strtoull(&status[field + mask.size()], nullptr, 16) >> (signal - 1) & 1U) != 0;
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::vector<std::string> environment_entries() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::optional<std::string> environment_of(pid_t pid, const std::string& name) {
  std::istringstream all(read_file("/proc/" + std::to_string(pid) + "/environ").value_or(""));
  for (std::string entry; std::getline(all, entry, '\0');) {
    if (entry.starts_with(name + "=")) return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<std::filesystem::path> find_program(const std::string& command) {
  std::error_code ignored;
  if (command.find('/') != std::string::npos) {
    return std::filesystem::exists(command, ignored) ? std::optional<std::filesystem::path>(command)
                                                     : std::nullopt;
  }
  std::optional<std::filesystem::path> existing;
  std::istringstream folders(environment("PATH").value_or("/usr/local/bin:/usr/bin:/bin") + ":");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path candidate =
        std::filesystem::path(folder.empty() ? "." : folder) / command;
    if (!std::filesystem::is_regular_file(candidate, ignored)) continue;
    if (::access(candidate.c_str(), X_OK) == 0) return candidate;
    if (!existing) existing = candidate;
  }
  return existing;
}

std::optional<Process> read_process(pid_t pid) {
  constexpr size_t start_time = 22 - 3;
  const std::vector<std::string> fields = stat_fields(std::to_string(pid));
  if (fields.size() <= start_time || fields[0] == "Z") return std::nullopt;
  const std::chrono::duration<double> started(std::stod(fields[start_time]) /
                                              static_cast<double>(::sysconf(_SC_CLK_TCK)));
  return Process{pid, std::stoi(fields[1]), std::stoi(fields[2]), started};
}

std::vector<Process> processes() {
  std::vector<Process> all;
  for (const pid_t pid : list_numbers("/proc")) {
    if (const auto process = read_process(pid)) all.push_back(*process);
  }
  return all;
}

std::vector<Process> descendants() {
  std::multimap<pid_t, Process> by_parent;
  for (const Process& process : processes()) by_parent.emplace(process.parent, process);
  std::vector<Process> found;
  const auto take_children = [&](pid_t parent) {
    while (auto child = by_parent.extract(parent)) found.push_back(child.mapped());
  };
  take_children(::getpid());
  for (size_t next = 0; next < found.size();) take_children(found[next++].pid);
  return found;
}

bool handles_signal(pid_t pid, int signal) { return has_in_mask(pid, "SigCgt:", signal); }
bool ignores_signal(pid_t pid, int signal) { return has_in_mask(pid, "SigIgn:", signal); }

void rename_self(const std::string& name, size_t kept_bytes) {
  ::prctl(PR_SET_NAME, name.c_str());
  constexpr size_t arguments_start = 48 - 3;
  const std::vector<std::string> fields = stat_fields("self");
  if (fields.size() <= arguments_start + 1) return;
  const uintptr_t begin = std::stoull(fields[arguments_start]);
  const uintptr_t size = std::stoull(fields[arguments_start + 1]) - begin;
  if (size <= kept_bytes) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number.
  const std::span<char> replaced(reinterpret_cast<char*>(begin), size - kept_bytes - 1);
  std::ranges::fill(replaced, ' ');
  name.copy(replaced.data(), replaced.size());
}

std::optional<pid_t> parent_of(pid_t pid) {
  const std::vector<std::string> fields = stat_fields(std::to_string(pid));
  return fields.empty() ? std::nullopt : std::optional(std::stoi(fields[1]));
}

bool is_suspended(pid_t pid) {
  const std::vector<std::string> fields = stat_fields(std::to_string(pid));
  return !fields.empty() && (fields[0] == "T" || fields[0] == "t");
}

std::optional<int> status_of_zombie(pid_t pid) {
  constexpr size_t exit_code = 52 - 3;
  const std::vector<std::string> fields = stat_fields(std::to_string(pid));
  if (fields.size() <= exit_code || fields[0] != "Z") return std::nullopt;
  return std::stoi(fields[exit_code]);
}

std::string signal_name(int signal) {
  static const std::map<int, const char*> names = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
      {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"},
      {SIGXFSZ, "SIGXFSZ"}, {SIGSYS, "SIGSYS"}};
  const auto known = names.find(signal);
  return known != names.end() ? known->second : "signal " + std::to_string(signal);
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

pid_t fork_with(const std::function<int()>& work) {
  const pid_t child = ::fork();
  if (child < 0) throw_errno("cannot fork");
  if (child > 0) return child;
  try {
    ::_exit(work());
  } catch (...) {
    // Unwinding further would run the parent's code a second time.
    std::abort();
  }
}

int wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw_errno("cannot wait for a child process");
  }
  return status;
}

void kill_helper(pid_t child) {
  if (child == 0 || ::waitpid(child, nullptr, WNOHANG) != 0) return;
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

int execute(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execv(arguments.front(), arguments.data());
  return 127;
}

CommandResult run_command(std::vector<std::string> command) {
  Pipe pipe = make_pipe();
  const pid_t child = fork_with([&] {
    ::dup2(pipe.write.get(), STDOUT_FILENO);
    ::dup2(open_fd("/dev/null", O_WRONLY).get(), STDERR_FILENO);
    return execute(std::move(command));
  });
  pipe.write = {};
  std::string output = read_to_end(pipe.read.get());
  return {std::move(output), wait_for(child) == 0};
}

std::string run_isolated(const std::function<std::string()>& work) {
  Pipe pipe = make_pipe();
  const pid_t child = fork_with([&] {
    try {
      return write_all(pipe.write.get(), work()) ? 0 : 1;
    } catch (const std::exception& error) {
      return write_all(pipe.write.get(), error.what()) ? 1 : 2;
    }
  });
  pipe.write = Fd();
  std::string answer = read_to_end(pipe.read.get());
  const int status = wait_for(child);
  if (WIFSIGNALED(status)) {
    throw std::runtime_error("its process was ended by " + signal_name(WTERMSIG(status)));
  }
  if (status != 0) throw std::runtime_error(answer);
  return answer;
}

}  // namespace profrun::sys
