#include "launch/process/environment.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <map>
#include <random>

#include "protocol/scratch.hpp"
#include "sys/process.hpp"

namespace profrun::launch {
namespace {

using Environment = std::map<std::string, std::string>;

void add_torchrun_variables(Environment& variables, const Job& job, const cluster::Placement& place,
                            int index) {
  const auto set = [&](std::initializer_list<const char*> names, int value) {
    for (const char* name : names) variables[name] = std::to_string(value);
  };
  set({"RANK", "ROLE_RANK"}, place.node_rank * place.local_ranks + index);
  set({"WORLD_SIZE", "ROLE_WORLD_SIZE"}, place.nodes * place.local_ranks);
  set({"LOCAL_RANK"}, index);
  set({"LOCAL_WORLD_SIZE"}, place.local_ranks);
  set({"GROUP_RANK"}, place.node_rank);
  set({"GROUP_WORLD_SIZE"}, place.nodes);
  set({"MASTER_PORT"}, place.master_port.value_or(0));
  set({"TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS"}, 0);
  variables["MASTER_ADDR"] = place.master_addr;
  variables["ROLE_NAME"] = "default";
  variables["TORCHELASTIC_RUN_ID"] = job.header.run_id;
  variables["TORCHELASTIC_ERROR_FILE"] =
      job.header.scratch + "/error-" + std::to_string(index) + ".json";
  // This variable would have the ranks wait for a store that only torchrun has.
  variables.erase("TORCHELASTIC_USE_AGENT_STORE");
  variables.try_emplace("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  if (place.local_ranks > 1) variables.try_emplace("OMP_NUM_THREADS", "1");
  // The output is relayed, and Python would hold it back in a pipe. torchrun passes -u.
  variables.try_emplace("PYTHONUNBUFFERED", "1");
}

Environment own_environment() {
  Environment variables;
  for (const std::string& text : sys::environment_entries()) {
    if (const size_t equals = text.find('='); equals != std::string::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

}  // namespace

std::vector<std::string> job_environment(const Job& job, size_t index) {
  Environment base = own_environment();
  base[protocol::pipe_variable] = protocol::Scratch{job.header.scratch}.pipe(index);
  std::string& python_path = base["PYTHONPATH"];
  python_path = job.python_path.string() + (python_path.empty() ? "" : ":") + python_path;
  if (job.header.adapters) {
    base.erase("PROFRUN_NO_AUTO");
  } else {
    base["PROFRUN_NO_AUTO"] = "1";
  }
  if (!job.header.settings.step_range.empty()) base["NVTX_INJECTION64_PATH"] = job.agent_library;
  if (job.placement) add_torchrun_variables(base, job, *job.placement, static_cast<int>(index));
  std::vector<std::string> entries;
  for (const auto& [name, value] : base) entries.push_back(std::string(name).append("=") += value);
  return entries;
}

int free_port() {
  // Not one that the kernel picks: it may give that to any connection before the job has bound it.
  std::random_device random;
  std::uniform_int_distribution<uint16_t> below_ephemeral_ports(20000, 32767);
  const sys::Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (int tries = 0; socket && tries < 100; ++tries) {
    const uint16_t port = below_ephemeral_ports(random);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
    // The socket is bound for a moment, and never listened on.
    if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
      return port;
  }
  sys::throw_errno("no free port was found; give one with --master-port");
}

}  // namespace profrun::launch
