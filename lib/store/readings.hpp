#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/activity.hpp"
#include "sampler/call_tree.hpp"
#include "sampler/interpreter.hpp"
#include "sys/cgroup.hpp"

/// What the launcher reads from the job's processes, and puts into the journal.
namespace profrun::store {

/// Whose stack a sample is.
enum class Role : uint8_t {
  main,        ///< The rank's training thread.
  thread,      ///< Another thread of its process.
  gil_holder,  ///< The thread that held the GIL while the training thread waited for it.
  worker,      ///< The main thread of a process below the rank.
};

/// The samples of one stack in one state.
struct Sample {
  /// Stands for the step where the rank has no agent to say it, or trains on a thread without
  /// Python.
  static constexpr int64_t unknown_step = -2;
  /// Stands for the step until the rank's first has ended.
  static constexpr int64_t start_up = -1;

  int rank = 0;
  Role role = Role::main;
  sampler::Gil gil = sampler::Gil::held;
  sampler::NodeId stack = 0;
  protocol::Activity activity;  ///< Its step is that of the latest of these samples.
  int64_t count = 0;
  protocol::Seconds time{};  ///< The time that they stand for.
};

/// The text of a line of the user's that has been sampled.
struct SourceLine {
  std::string file;  ///< As in its frames.
  int line = 0;
  std::string text;
  std::optional<int64_t> cell;  ///< Set if the file is a notebook's cell: its number, or else zero.
  PROFRUN_FIELDS(file, line, text, cell)
};

/// The samples since the last such entry. Their stacks are nodes of a CallTree, which each entry
/// continues with the frames and the nodes that are new.
struct Samples {
  size_t first_frame = 1;
  std::vector<sampler::Frame> frames;
  size_t first_node = 1;
  std::vector<sampler::CallTree::Node> nodes;
  std::vector<Sample> samples;
  std::vector<std::string> problems;  ///< Why a process could not be sampled. Each is said once.
  std::vector<SourceLine> lines;
  static constexpr std::string_view tag = "samples";
  PROFRUN_FIELDS(first_frame, frames, first_node, nodes, samples, problems, lines)
};

struct RankMemory {
  int rank = 0;
  int64_t resident = 0;  ///< This and the next two are bytes.
  int64_t peak_resident = 0;
  int64_t workers = 0;  ///< The sum of the pages that the processes below it share with no other.
  int64_t descriptors = 0;
  int64_t descriptor_limit = 0;
  static constexpr bool is_row = true;
  PROFRUN_FIELDS(rank, resident, peak_resident, workers, descriptors, descriptor_limit)
};

/// The memory of this node's ranks at one moment, or the limits that they share.
struct Memory {
  std::vector<RankMemory> ranks;
  /// The bytes that the job can still get: on this node, or else in its cgroup if that is less.
  std::optional<int64_t> left;
  std::optional<int64_t> left_in_cgroup;
  std::optional<int64_t> limit;  ///< Of which that is left.
  std::optional<sys::CpuQuota> cpu_quota;
  static constexpr std::string_view tag = "memory";
  PROFRUN_FIELDS(ranks, left, left_in_cgroup, limit, cpu_quota)
};

}  // namespace profrun::store
