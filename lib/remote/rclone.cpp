#include "remote/rclone.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <sstream>

#include <nlohmann/json.hpp>

#include "sys/fd.hpp"
#include "sys/process.hpp"
#include "sys/text.hpp"

namespace profrun::remote {
namespace {

using sys::environment;

void set_default(const char* name, const std::optional<std::string>& value) {
  if (value && !environment(name)) ::setenv(name, value->c_str(), 1);
}

std::optional<std::string> either(const char* first, const char* second) {
  return environment(first) ? environment(first) : environment(second);
}

/// A user sets these for their own copies. They would filter our files, skip them, or write into
/// the output that we read. Each is the start of a name, after RCLONE_.
constexpr std::array settings_of_other_commands = {"EXCLUDE",     "INCLUDE",
                                                   "FILTER",      "FILES_FROM",
                                                   "MIN_",        "MAX_AGE",
                                                   "MAX_SIZE",    "MAX_DEPTH",
                                                   "PROGRESS",    "STATS",
                                                   "VERBOSE",     "QUIET",
                                                   "LOG_",        "SYSLOG",
                                                   "INTERACTIVE", "DRY_RUN",
                                                   "RC_",         "IGNORE_EXISTING",
                                                   "IMMUTABLE",   "UPDATE",
                                                   "SIZE_ONLY",   "BACKUP_DIR",
                                                   "SUFFIX",      "COMPARE_DEST",
                                                   "COPY_DEST",   "ERROR_ON_NO_TRANSFER",
                                                   "RECURSIVE"};

void drop_settings_of_other_commands() {
  for (const std::string& entry : sys::environment_entries()) {
    const auto is_set = [&](const char* name) {
      return entry.starts_with(std::string("RCLONE_") + name);
    };
    if (is_set("RC=") || std::ranges::any_of(settings_of_other_commands, is_set))
      ::unsetenv(entry.substr(0, entry.find('=')).c_str());
  }
}

/// As variables and not as options, so that the user's own RCLONE_* variables win.
void configure() {
  drop_settings_of_other_commands();
  // We name no remote of the user's file, which may be encrypted.
  set_default("RCLONE_CONFIG", "/dev/null");
  set_default("RCLONE_S3_ENDPOINT", either("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"));
  set_default("RCLONE_S3_REGION", either("AWS_REGION", "AWS_DEFAULT_REGION"));
  set_default("RCLONE_S3_PROVIDER", environment("RCLONE_S3_ENDPOINT") ? "Other" : "AWS");
  // rclone refuses to start with this variable, and has an option in its place.
  set_default("RCLONE_CA_CERT", environment("AWS_CA_BUNDLE"));
  ::unsetenv("AWS_CA_BUNDLE");
  // A misspelt bucket must not be made, and objects get the bucket's own permissions.
  for (const char* name : {"RCLONE_S3_ENV_AUTH", "RCLONE_S3_NO_CHECK_BUCKET", "RCLONE_GCS_ENV_AUTH",
                           "RCLONE_GCS_NO_CHECK_BUCKET", "RCLONE_GCS_BUCKET_POLICY_ONLY"})
    set_default(name, "true");
  // Under a bucket's default KMS encryption, an ETag is no MD5. The server still checks each
  // upload.
  set_default("RCLONE_IGNORE_CHECKSUM", "true");
  set_default("RCLONE_S3_USE_MULTIPART_ETAG", "false");
  // rclone's own patience adds up to hours for a server that is gone.
  set_default("RCLONE_RETRIES", "1");
  set_default("RCLONE_LOW_LEVEL_RETRIES", "2");
  set_default("RCLONE_CONTIMEOUT", "10s");
  set_default("RCLONE_TIMEOUT", "15s");
}

std::string contents_of(const sys::Fd& file) {
  return sys::read_at(file.get(), 0, static_cast<size_t>(sys::size_of(file.get())));
}

/// The last message, on one line.
std::string cause_in(const std::string& log) {
  std::string message;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    const auto entry = nlohmann::json::parse(line, nullptr, false);
    if (entry.contains("msg") && entry["msg"].is_string()) {
      message = entry["msg"].get<std::string>();
    } else {
      message.append(" ").append(line);
    }
  }
  std::vector<std::string> words;
  std::istringstream text(message);
  for (std::string word; text >> word;) words.push_back(word);
  return sys::shortened(sys::printable(sys::joined(words, " ")), 500);
}

}  // namespace

Rclone::Rclone() {
  const std::optional<std::filesystem::path> found = sys::find_program("rclone");
  if (!found || ::access(found->c_str(), X_OK) != 0)
    throw std::runtime_error("that needs rclone, which is not on PATH; install it");
  program_ = *found;
}

std::string Rclone::output_of(const std::vector<std::string>& arguments) const {
  const sys::Fd output(::memfd_create("rclone-output", MFD_CLOEXEC));
  const sys::Fd log(::memfd_create("rclone-log", MFD_CLOEXEC));
  if (!output || !log) sys::throw_errno("cannot run rclone");
  std::vector<std::string> words = {program_, "--use-json-log"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  // If SIGCHLD were ignored, the kernel would take the exit status.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = sys::fork_with([&] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    configure();
    ::dup2(sys::open_fd("/dev/null", O_RDONLY).get(), STDIN_FILENO);
    ::dup2(output.get(), STDOUT_FILENO);
    ::dup2(log.get(), STDERR_FILENO);
    return sys::execute(words);
  });
  int status = 0;
  for (; ::waitpid(child, &status, WNOHANG) == 0; ::usleep(10'000)) {
    if (const std::string cause = cause_to_stop(); !cause.empty()) {
      ::kill(child, SIGKILL);
      throw RcloneError(cause, sys::shell_status(sys::wait_for(child)));
    }
  }
  if (status == 0) return contents_of(output);
  status = sys::shell_status(status);
  const std::string cause = cause_in(contents_of(log));
  throw RcloneError(
      cause.empty() ? "rclone ended with status " + std::to_string(status) : "rclone: " + cause,
      status);
}

}  // namespace profrun::remote
