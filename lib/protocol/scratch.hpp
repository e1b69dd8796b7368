#pragma once

#include <filesystem>
#include <string>

namespace profrun::protocol {

inline constexpr const char* pipe_variable = "PROFRUN_PIPE";

/// The private, node-local directory that holds the pipes: all that a launcher and its agents
/// share.
struct Scratch {
  std::filesystem::path root;

  [[nodiscard]] std::filesystem::path pipe(size_t index) const {
    return root / ("pipe-" + std::to_string(index));
  }
  [[nodiscard]] std::filesystem::path settings() const { return root / "settings.json"; }
  [[nodiscard]] std::filesystem::path control_page() const { return root / "control"; }
  /// The process that is rank N holds a lock on byte N.
  [[nodiscard]] std::filesystem::path rank_locks() const { return root / "ranks"; }
  /// Where `profrun ctl` connects.
  [[nodiscard]] std::filesystem::path socket() const { return root / "socket"; }
  [[nodiscard]] std::filesystem::path stacks() const { return root / "stacks"; }
  /// A notebook's cell has a file's name, and no file. Its text is here, after a line with its
  /// number: see profrun/_core/notebook_cells.py.
  [[nodiscard]] std::filesystem::path cell(const std::filesystem::path& name) const {
    return stacks() / ("cell-" + name.filename().string());
  }
  /// Holds a FIFO for each process that can open a window without a step. A byte there makes it
  /// read the control page.
  [[nodiscard]] std::filesystem::path listeners() const { return root / "listeners"; }
  /// Exists once the job has shown a progress bar at a terminal: see launch::LiveBar.
  [[nodiscard]] std::filesystem::path live_bar() const { return root / "bar"; }
  /// Holds a file for each agent that has found its pipe full.
  [[nodiscard]] std::filesystem::path spills() const { return root / "spills"; }
  /// What the agent recorded in a window: steps, ranges, and CUPTI's activity.
  [[nodiscard]] std::filesystem::path agent_trace(const std::string& window_id) const {
    return root / ("window-" + window_id + ".spans");
  }
  /// What torch.profiler or jax.profiler exported.
  [[nodiscard]] std::filesystem::path torch_trace(const std::string& window_id) const {
    return root / ("window-" + window_id + ".torch.json");
  }
};

}  // namespace profrun::protocol
