#include "agent/python_bridge.hpp"

#include <array>
#include <atomic>

#include "protocol/event.hpp"
#include "protocol/rank_set.hpp"
#include "sys/process.hpp"

namespace profrun::agent {
namespace {

std::atomic<const PythonCalls*> python = nullptr;

/// Calls the function of that name in profrun/_core/requests.py.
std::string ask(const char* request, const std::string& argument = "") {
  const PythonCalls* calls = python;
  if (calls == nullptr) throw std::runtime_error("Python is no longer running");
  std::array<char, 512> reply{};
  const bool answered = calls->ask(request, argument.c_str(), reply.data(), reply.size() - 1);
  if (!answered) throw std::runtime_error(reply.data());
  return reply.data();
}

/// For questions that have a safe default: empty if there is no answer.
std::string ask_if_possible(const char* request, const std::string& argument = "") {
  try {
    return python != nullptr ? ask(request, argument) : "";
  } catch (const std::runtime_error&) {
    return "";
  }
}

}  // namespace

void PythonBridge::connect(const PythonCalls* calls) { python = calls; }

PythonBridge::Identity PythonBridge::identity() {
  Identity identity{.rank = protocol::rank_from_environment().value_or(0)};
  const std::string answer = ask_if_possible("rank");
  if (answer == "none") return {};
  if (const auto rank = protocol::parse_whole(answer); rank && *rank < protocol::rank_limit) {
    identity.rank = static_cast<int>(*rank);
  }
  const auto count = [](const std::string& text) {
    const auto number = protocol::parse_whole(text);
    return number > 0 && number <= protocol::rank_limit ? number : std::nullopt;
  };
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (!identity.local_ranks) identity.local_ranks = count(sys::environment(name).value_or(""));
  }
  identity.world_size = count(ask_if_possible("world_size"));
  if (!identity.world_size)
    identity.world_size = count(sys::environment("WORLD_SIZE").value_or(""));
  return identity;
}

void PythonBridge::offer_stacks(int rank) { ask_if_possible("offer_stacks", std::to_string(rank)); }

bool PythonBridge::has_torch() { return ask_if_possible("has_torch") == "True"; }
bool PythonBridge::has_jax() { return ask_if_possible("has_jax") == "True"; }
bool PythonBridge::computes_with_jax() { return ask_if_possible("computes_with_jax") == "True"; }
bool PythonBridge::is_profiling() { return ask_if_possible("is_profiling") == "True"; }
bool PythonBridge::is_capturing_graph() { return ask_if_possible("is_capturing_graph") == "True"; }
bool PythonBridge::sees_graph_captures() { return ask_if_possible("sees_captures") == "True"; }

std::optional<int> PythonBridge::cuda_device() {
  const auto index = protocol::parse_whole(ask_if_possible("cuda_device"));
  return index ? std::optional(static_cast<int>(*index)) : std::nullopt;
}

bool PythonBridge::pause_for_device(std::chrono::nanoseconds patience) {
  return ask_if_possible("pause_for_device", std::to_string(patience.count())) == "True";
}

void PythonBridge::end_wait_for_device(bool is_blocked) {
  ask_if_possible("end_wait_for_device", is_blocked ? "blocked" : "");
}

void PythonBridge::start_torch(const std::string& options) { ask("start_torch", options); }
void PythonBridge::stop_torch(const std::filesystem::path& trace) { ask("stop_torch", trace); }
void PythonBridge::start_jax() { ask("start_jax"); }
void PythonBridge::stop_jax(const std::filesystem::path& trace) { ask("stop_jax", trace); }
void PythonBridge::start_nvtx(bool shapes) { ask("start_nvtx", shapes ? "record_shapes" : ""); }
void PythonBridge::stop_nvtx() { ask("stop_nvtx"); }
void PythonBridge::cut_full_window_soon() {
  if (const PythonCalls* calls = python) calls->ask_later("cut_full_window");
}

}  // namespace profrun::agent
