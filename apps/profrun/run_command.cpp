#include <unistd.h>

#include "capture/backend.hpp"
#include "commands.hpp"
#include "installation.hpp"
#include "publish/messages.hpp"
#include "publish/remote_output.hpp"
#include "run_options.hpp"
#include "sys/process.hpp"

namespace profrun::app {
namespace {

int give_up(int status, const std::string& why) {
  publish::print_message(why);
  publish::leave_termination_message({why});
  return status;
}

}  // namespace

int run_command(const Words& words) try {
  std::optional<RunOptions> options = parse_run_options(words);
  if (!options) return 0;
  launch::Job& job = options->job;

  // Before the run directory is touched: a typing error must not move an earlier run aside.
  const std::string& name = job.command.front();
  const auto program = sys::find_program(name);
  const std::string hint = name.ends_with(".py") ? "; did you mean: -- python " + name : "";
  if (!program) return give_up(launch::exit_not_found, name + ": command not found" + hint);
  if (std::filesystem::is_directory(*program))
    return give_up(launch::exit_cannot_run, name + " is a directory");
  if (::access(program->c_str(), X_OK) != 0) {
    return give_up(launch::exit_cannot_run, name + " is not executable" + hint);
  }
  job.program = *program;
  try {
    job.python_path = python_path();
    job.agent_library = agent_library();
  } catch (const std::runtime_error& error) {
    return give_up(launch::exit_cannot_set_up, error.what());
  }

  if (!job.header.settings.step_range.empty() && capture::nsight_tool()) {
    publish::print_message(
        "--step-range cannot work under Nsight, which takes the NVTX ranges itself");
  }

  std::optional<publish::RemoteOutput> remote;
  if (options->output && remote::is_url(*options->output)) {
    remote.emplace(*options->output, job.header);
    options->output = publish::RemoteOutput::local_directory(job.header);
    job.is_uploaded = true;
  }
  const store::Claim claim =
      store::claim_directory(options->output, job.header, remote.has_value());
  if (!claim.notice.empty()) publish::print_message(claim.notice);
  for (const auto& folder : {claim.directory.logs(), claim.directory.traces()}) {
    if (std::filesystem::is_symlink(folder))
      publish::print_message(folder.string() +
                             " is a symbolic link, so nothing will be written there");
  }
  try {
    if (remote) remote->begin(claim);
    const auto [status, sigterms] = launch::launch(job, claim);
    const int gate = remote ? remote->finish(claim, status != 0, sigterms) : 0;
    return status != 0 ? status : gate;
  } catch (const std::exception& error) {
    return give_up(launch::exit_cannot_set_up,
                   std::string("cannot set the job up: ") + error.what());
  }
} catch (const std::exception& error) {
  return give_up(exit_usage, error.what());
}

}  // namespace profrun::app
