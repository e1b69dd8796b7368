#pragma once

#include <optional>
#include <string>

/// Asks the Python package for what only the process's framework can do. In a process without that
/// package, there is no framework.
namespace profrun::capture::python {

/// How the agent reaches profrun/_core/requests.py.
struct Calls {
  /// Gives true with the answer in `reply`, or false with the cause there.
  bool (*ask)(const char* request, const char* argument, char* reply, size_t capacity);
  /// Has the main thread answer soon, and never waits. `request` must be a literal.
  void (*ask_later)(const char* request);
};

/// Null disconnects.
void connect(const Calls* calls);

/// Has profrun/_core/requests.py answer. Throws std::runtime_error with the cause.
std::string ask(const char* request, const std::string& argument = "");
/// For questions that have a safe default: empty if there is no answer.
std::string ask_if_possible(const char* request, const std::string& argument = "");

inline bool has_torch() { return ask_if_possible("has_torch") == "True"; }
inline bool has_jax() { return ask_if_possible("has_jax") == "True"; }
/// Whether JAX does the process's work, which may have imported torch for its loaders.
inline bool computes_with_jax() { return ask_if_possible("computes_with_jax") == "True"; }
/// Whether the program's own profiler is running, or warming up.
inline bool is_profiling() { return ask_if_possible("is_profiling") == "True"; }
/// Whether a CUDA graph is being recorded, which any synchronization would break.
inline bool is_capturing_graph() { return ask_if_possible("is_capturing_graph") == "True"; }
/// Whether is_capturing_graph() sees every graph capture. In a program without torch it does not.
inline bool sees_graph_captures() { return ask_if_possible("sees_captures") == "True"; }
/// The ordinal of the job's CUDA device, if the framework has one.
std::optional<int> cuda_device();
/// Has the program's main thread close the window as soon as it can. Any thread may call it, and
/// it never waits.
void cut_full_window_soon();

}  // namespace profrun::capture::python
