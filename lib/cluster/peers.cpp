#include "cluster/peers.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <span>
#include <sstream>

#include "cluster/torchrun_options.hpp"
#include "protocol/event.hpp"
#include "protocol/rank_set.hpp"
#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::cluster {
namespace {

using sys::environment;
using Text = std::optional<std::string>;

std::optional<int> count_in(const Text& text) {
  const auto number = protocol::parse_whole(text.value_or(""));
  const bool valid = number && *number >= 0 && *number <= protocol::rank_limit;
  return valid ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::string as_file_name(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '-');
  return text.substr(0, 120);
}

/// The value of the first of these variables that is set.
Text first_of(std::initializer_list<const char*> names) {
  const auto* name = std::ranges::find_if(names, [](auto each) { return !!environment(each); });
  return name != names.end() ? environment(*name) : std::nullopt;
}

std::string assignment(const char* name) {
  return fmt::format("{}={}", name, environment(name).value_or(""));
}

Peers checked(Peers peers) {
  if (!peers.may_be_more && peers.index >= peers.count) {
    throw std::invalid_argument(peers.evidence +
                                " contradict each other: the number must be below the count");
  }
  peers.run_id = as_file_name(peers.run_id);
  return peers;
}

/// `index` counts from `first`. Without a `count`, the number of launchers is unknown.
std::optional<Peers> numbered(const char* index, const char* count, std::string id, int first = 0) {
  const std::optional<int> number = count_in(environment(index));
  const std::optional<int> size = count != nullptr ? count_in(environment(count)) : std::nullopt;
  if (!number || number < first) return std::nullopt;
  return checked({size.value_or(1), !size, *number - first, std::move(id),
                  assignment(index) + (size ? " and " + assignment(count) : "")});
}

/// The nearest process above this one that has this name.
std::optional<pid_t> ancestor_named(const std::string& name) {
  for (pid_t pid = ::getppid(); pid > 0; pid = sys::parent_of(pid).value_or(0)) {
    if (sys::read_file(fmt::format("/proc/{}/comm", pid)) == name + "\n") return pid;
  }
  return std::nullopt;
}

Text batch_job() { return first_of({"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}); }

std::optional<Peers> open_mpi() {
  return numbered("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                  "mpi-" + first_of({"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}).value_or(""));
}

/// MPICH sets no id. But its proxy on each node has mpiexec's host and port as an argument.
Text address_of_mpiexec() {
  const std::optional<pid_t> proxy = ancestor_named("hydra_pmi_proxy");
  std::istringstream words(
      proxy ? sys::read_file(fmt::format("/proc/{}/cmdline", *proxy)).value_or("") : "");
  for (std::string word; std::getline(words, word, '\0');) {
    if (word == "--control-port" && std::getline(words, word, '\0')) return word;
  }
  return std::nullopt;
}

/// The mpiexec of MPICH and of Intel MPI.
std::optional<Peers> hydra() {
  if (!environment("MPI_LOCALNRANKS")) return std::nullopt;
  Text id = environment("I_MPI_HYDRA_UUID");
  if (!id) id = address_of_mpiexec();
  return numbered(environment("PMI_RANK") ? "PMI_RANK" : "PMI_ID", "PMI_SIZE",
                  "mpi-" + id.value_or(batch_job().value_or("job")));
}

std::optional<Peers> cray_pals() {
  return numbered("PALS_RANKID", "PMI_SIZE", "pals-" + environment("PALS_APID").value_or(""));
}

/// `srun --pty bash` keeps a shell for its first task alone. Steps that are started from that shell
/// inherit its variables, but their tasks have no terminal, or have one without job control.
bool is_in_pty_shell() {
  if (!environment("SLURM_PTY_PORT") || environment("SLURM_PROCID") != "0") return false;
  return !ancestor_named("slurmstepd") ||
         (sys::try_open_fd("/dev/tty", O_RDONLY) && ::getpgrp() != ::getsid(0));
}

std::optional<Peers> slurm() {
  // A batch script and salloc's shell have the job's size too, but run once, in no numbered step.
  const auto step = count_in(environment("SLURM_STEP_ID"));
  const auto job = environment("SLURM_JOB_ID");
  if (!step || !job || is_in_pty_shell()) return std::nullopt;
  const auto restarts = environment("SLURM_RESTART_COUNT");
  // Under srun --preserve-env, SLURM_NTASKS is the allocation's.
  const char* count = environment("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
  if (!environment(count)) return std::nullopt;
  return numbered(
      "SLURM_PROCID", count,
      fmt::format("slurm-{}.{}{}", *job, *step, restarts ? "-restart-" + *restarts : ""));
}

std::optional<Peers> other_pmi() {
  if (!environment("PMI_SIZE") || is_in_pty_shell()) return std::nullopt;
  return numbered("PMI_RANK", "PMI_SIZE",
                  "mpi-" + first_of({"PMI_KVSNAME", "PMI_JOBID"}).value_or("job"));
}

/// jsrun, or else blaunch. The elements of an array share the job's id.
std::optional<Peers> lsf() {
  const std::string id = fmt::format("lsf-{}.{}", environment("LSB_JOBID").value_or(""),
                                     environment("LSB_JOBINDEX").value_or("0"));
  if (auto tasks = numbered("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", id)) return tasks;
  return numbered("LSF_PM_TASKID", nullptr, id, 1);
}

/// pbsdsh. The batch script itself is task 1. Only Torque numbers the slots within a node.
std::optional<Peers> pbs() {
  if (environment("PBS_TASKNUM").value_or("1") == "1") return std::nullopt;
  return numbered(environment("PBS_VNODENUM") ? "PBS_VNODENUM" : "PBS_NODENUM", nullptr,
                  "pbs-" + environment("PBS_JOBID").value_or(""));
}

/// None if the command has no torchrun.
std::optional<Peers> torchrun(const std::vector<std::string>& command,
                              const std::string& evidence) {
  auto given = torchrun_options(command);
  if (!given) return std::nullopt;
  std::map<std::string, std::string>& options = *given;
  if (count_in(options["--standalone"]) > 0) return Peers{};
  const std::string nodes = options["--nnodes"];
  const size_t colon = nodes.find(':');
  const int least = std::max(count_in(nodes.substr(0, colon)).value_or(1), 1);
  const bool is_elastic = colon != std::string::npos && count_in(nodes.substr(colon + 1)) > least;
  if (least == 1 && !is_elastic) return Peers{};
  const std::string endpoint = options["--rdzv-endpoint"];
  const bool is_static = options["--rdzv-backend"].empty() || options["--rdzv-backend"] == "static";
  const std::string& master = options["--master-addr"];
  return checked({least, is_elastic, is_static ? count_in(options["--node-rank"]) : std::nullopt,
                  endpoint.empty() ? rendezvous_id(master, options["--master-port"])
                                   : rendezvous_id(endpoint, options["--rdzv-id"]),
                  evidence, master.empty() ? Text() : master, count_in(options["--master-port"])});
}

std::optional<Peers> accelerate(const std::vector<std::string>& command) {
  const auto launch = std::ranges::find_if(command, [](const std::string& word) {
    return word.ends_with("accelerate") || word.ends_with("accelerate-launch") ||
           word == "accelerate.commands.launch";
  });
  const auto value_of = [&](const std::string& name) -> Text {
    for (auto word = launch; word != command.end() && !word->ends_with(".py"); ++word) {
      const size_t equals = word->find('=');
      std::string written = word->substr(0, equals);
      std::ranges::replace(written, '_', '-');
      if (written != name) continue;
      if (equals != std::string::npos) return word->substr(equals + 1);
      if (word + 1 != command.end()) return word[1];
    }
    return std::nullopt;
  };
  // Without the option, the count is in a file of accelerate's.
  const int count = count_in(value_of("--num-machines")).value_or(1);
  if (count < 2) return std::nullopt;
  return checked({count, false, count_in(value_of("--machine-rank")),
                  rendezvous_id(value_of("--main-process-ip").value_or(""),
                                value_of("--main-process-port").value_or("")),
                  "accelerate's --machine_rank and --num_machines"});
}

/// Both of Kubeflow's operators set torchrun's variables. The first also sets RANK to the pod's
/// number and WORLD_SIZE to the number of processes, so those two count no launchers.
std::optional<Peers> kubeflow() {
  const std::optional<Peers> peers =
      torchrun({"torchrun"},
               assignment("PET_NNODES") +
                   (environment("PET_NODE_RANK") ? " and " + assignment("PET_NODE_RANK") : ""));
  return peers && !peers->run_id.empty() ? peers : std::nullopt;
}

/// SM_HOSTS is as in ["algo-1","algo-2"].
std::optional<Peers> sagemaker() {
  std::vector<std::string> hosts;
  std::istringstream list(environment("SM_HOSTS").value_or(""));
  for (std::string part; std::getline(list, part, '"') && std::getline(list, part, '"');)
    hosts.push_back(part);
  const Text own = environment("SM_CURRENT_HOST");
  if (hosts.empty() || !own) return std::nullopt;
  std::ranges::sort(hosts);
  return checked({static_cast<int>(hosts.size()), false,
                  static_cast<int>(std::ranges::find(hosts, *own) - hosts.begin()),
                  "sagemaker-" + environment("TRAINING_JOB_NAME").value_or("job"),
                  assignment("SM_CURRENT_HOST") + " and " + assignment("SM_HOSTS"), hosts.front(),
                  count_in(environment("SM_MASTER_PORT"))});
}

std::optional<Peers> skypilot() {
  std::optional<Peers> peers = numbered("SKYPILOT_NODE_RANK", "SKYPILOT_NUM_NODES",
                                        environment("SKYPILOT_TASK_ID").value_or("sky"));
  if (!peers) return peers;
  peers->may_run_on_first_node_only = true;
  if (const Text nodes = environment("SKYPILOT_NODE_IPS"))
    peers->master_addr = nodes->substr(0, nodes->find_first_of(" \n"));
  return peers;
}

/// The first host of a Slurm list such as "gpu[03-05,9],login1".
std::string first_host(const std::string& list) {
  std::string host;
  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
    at = std::min(list.find(']', at), list.size());
  }
  return host;
}

/// A node's name in Slurm need not be a host name.
std::string address_of_slurm_node(const std::string& name) {
  const auto scontrol = sys::find_program("scontrol");
  std::istringstream facts(scontrol ? sys::run_command({*scontrol, "show", "node", name}).output
                                    : "");
  for (std::string fact; facts >> fact;) {
    if (fact.starts_with("NodeAddr=")) return fact.substr(fact.find('=') + 1);
  }
  return name;
}

/// The innermost comes first: within an allocation, MPI starts its own daemons through the batch
/// system, and its ranks inherit their variables. docs/clusters.md says how each was checked.
constexpr std::array task_schedulers = {open_mpi, hydra, cray_pals, slurm, other_pmi, lsf, pbs};
constexpr std::array node_platforms = {kubeflow, sagemaker, skypilot};

std::optional<Peers> first_in(std::span<std::optional<Peers> (*const)()> table) {
  for (const auto recognize : table) {
    if (std::optional<Peers> peers = recognize())
      return peers->count > 1 || peers->may_be_more ? peers : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Peers> task_peers() { return first_in(task_schedulers); }
std::optional<Peers> node_peers() { return first_in(node_platforms); }

std::optional<Peers> rendezvous_peers() {
  const int size = count_in(environment("WORLD_SIZE")).value_or(1);
  // In a pod of Kubeflow's, they count no launchers.
  if (size < 2 || (environment("PET_NNODES") && !environment("LOCAL_RANK"))) return std::nullopt;
  const auto restarts = count_in(environment("TORCHELASTIC_RESTART_COUNT")).value_or(0);
  return numbered("RANK", "WORLD_SIZE",
                  rendezvous_id(environment("MASTER_ADDR").value_or(""),
                                environment("MASTER_PORT").value_or("")) +
                      (restarts > 0 ? "-restart-" + std::to_string(restarts) : ""));
}

std::optional<Peers> command_peers(const std::vector<std::string>& command) {
  const std::optional<Peers> peers = torchrun(command, "torchrun's --node-rank and --nnodes");
  return peers ? peers : accelerate(command);
}

std::optional<Peers> indexed_job_peers() {
  // A pod's host name is its Job's name, a dash, and its index.
  const std::string host = sys::host_name();
  return numbered("JOB_COMPLETION_INDEX", nullptr, "job-" + host.substr(0, host.rfind('-')));
}

std::optional<std::string> first_node_of_tasks() {
  bool is_mpi = false;
  for (const auto& [local, all] : {std::pair{"OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"},
                                   {"MPI_LOCALNRANKS", "PMI_SIZE"}}) {
    if (environment(local) && environment(local) == environment(all)) return "127.0.0.1";
    is_mpi = is_mpi || environment(local);
  }
  // MPI's step has only its daemons.
  if (const auto nodes = environment(is_mpi ? "SLURM_JOB_NODELIST" : "SLURM_STEP_NODELIST"))
    return address_of_slurm_node(first_host(*nodes));
  // Under jsrun, LSF's first host is the launch node, which has no task.
  std::istringstream hosts(environment("JSM_NAMESPACE_RANK")
                               ? ""
                               : sys::read_file(environment("PBS_NODEFILE").value_or(""))
                                     .value_or(environment("LSB_MCPU_HOSTS").value_or("")));
  std::string host;
  return hosts >> host ? std::optional(host) : std::nullopt;
}

std::string rendezvous_id(const std::string& address, const std::string& port) {
  return as_file_name("rendezvous-" + address + (port.empty() ? "" : "-" + port));
}

}  // namespace profrun::cluster
