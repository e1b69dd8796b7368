#pragma once

#include <optional>
#include <string>

#include "agent/private.hpp"
#include "capture/backend.hpp"

namespace profrun::agent {

/// Asks the Python package. In a process without it, there is no framework.
class PythonBridge : public capture::Framework {
 public:
  struct Identity {
    std::optional<int> rank;  ///< None in a loader worker, which never is one.
    std::optional<int64_t> local_ranks;
    std::optional<int64_t> world_size;
  };

  /// Null disconnects.
  static void connect(const PythonCalls* calls);

  /// From torch.distributed or the like, else from the environment.
  static Identity identity();
  static void offer_stacks(int rank);

  bool has_torch() override;
  bool has_jax() override;
  bool computes_with_jax() override;
  bool is_profiling() override;
  bool is_capturing_graph() override;
  bool sees_graph_captures() override;
  std::optional<int> cuda_device() override;
  bool pause_for_device(std::chrono::nanoseconds patience) override;
  void end_wait_for_device(bool is_blocked) override;
  void start_torch(const std::string& options) override;
  void stop_torch(const std::filesystem::path& trace) override;
  void start_jax() override;
  void stop_jax(const std::filesystem::path& trace) override;
  void start_nvtx(bool record_shapes) override;
  void stop_nvtx() override;
  void cut_full_window_soon() override;
};

}  // namespace profrun::agent
