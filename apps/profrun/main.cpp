#include <fcntl.h>
#include <unistd.h>

#include <map>

#include "commands.hpp"
#include "publish/messages.hpp"

namespace {

using namespace profrun;

/// A file that we open must not become the job's stdin or stdout because one was closed.
void occupy_standard_descriptors() {
  for (int fd = 0; (fd = ::open("/dev/null", O_RDWR)) >= 0;) {
    if (fd <= STDERR_FILENO) continue;
    ::close(fd);
    return;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  occupy_standard_descriptors();
  const app::Words words(argv + 1, argv + argc);
  const std::map<std::string, int (*)(const app::Words&)> commands = {
      {"compare", app::compare_command},
      {"ctl", app::ctl_command},
      {"doctor", app::doctor_command},
      {"report", app::report_command}};
  const auto command = words.empty() ? commands.end() : commands.find(words.front());
  if (command == commands.end()) return app::run_command(words);
  return command->second({words.begin() + 1, words.end()});
} catch (const std::exception& error) {
  publish::print_message(error.what());
  return app::exit_usage;
}
