#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "report/verdict.hpp"

namespace profrun::report {
namespace {

/// The option with which the command tells Python to ignore $PYTHONPATH or sitecustomize.
std::optional<std::string> isolating_option(const std::vector<std::string>& command) {
  auto word = std::ranges::find_if(command, [](const std::string& each) {
    return std::filesystem::path(each).filename().string().starts_with("python");
  });
  if (word == command.end()) return std::nullopt;
  for (++word; word != command.end() && word->starts_with('-'); ++word) {
    const std::string letters = word->substr(0, word->find_first_of("cmWX-", 1));
    if (const size_t at = letters.find_first_of("IES"); at != std::string::npos) {
      return std::string{'-', letters[at]};
    }
    if (word->ends_with('c') || word->ends_with('m')) break;
    if ((*word == "-W" || *word == "-X") && word + 1 != command.end()) ++word;
  }
  return std::nullopt;
}

}  // namespace

std::string why_no_steps(const stats::Run& run) {
  const std::string remedy =
      R"(call profrun.step() after each step, or write {"event":"step"} to $PROFRUN_PIPE)";
  if (const std::string& name = run.header.settings.step_range; !name.empty()) {
    return "the program ended no NVTX range named " + name +
           "; check the name given to --step-range";
  }
  if (!run.header.adapters) return "--no-auto turned detection off; leave it out, " + remedy;
  if (const auto option = isolating_option(run.header.command)) {
    return fmt::format(
        "python {0} skips the sitecustomize that detects them; leave {0} out, or "
        R"(write {{"event":"step"}} to $PROFRUN_PIPE)",
        *option);
  }
  // A process that cannot call profrun.step() gives its own remedy.
  if (run.idle_cause.find("$PROFRUN_PIPE") != std::string::npos) return run.idle_cause;
  if (!run.idle_cause.empty()) return run.idle_cause + "; " + remedy;
  return "no process trained with PyTorch or JAX, or Python missed profrun's sitecustomize "
         "(python -I, -E or -S, or a replaced PYTHONPATH); " +
         remedy;
}

}  // namespace profrun::report
