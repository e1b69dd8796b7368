#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sys/fields.hpp"

namespace profrun::protocol {

/// A decimal whole number and nothing else: "010" is ten, and "0x10" or "1e1" is none.
std::optional<int64_t> parse_whole(std::string_view text);

/// Some global ranks, or all of them.
class RankSet {
 public:
  /// Reads "0,1", "0-3,8", "[0, 1]" or "all". Throws std::invalid_argument with the cause.
  static RankSet parse(std::string_view text);
  static RankSet of(const std::vector<int>& ranks);

  [[nodiscard]] bool contains(int rank) const;
  /// The ranks named; none for "all".
  [[nodiscard]] std::vector<int> listed() const;
  /// A form that parse() reads back.
  [[nodiscard]] std::string text() const;
  /// "rank 0", "ranks 0,1" or "all ranks".
  [[nodiscard]] std::string phrase() const;

 private:
  void normalize();

  bool all_ = false;
  std::vector<std::pair<int, int>> runs_;  ///< First and last ranks; sorted and disjoint.
  PROFRUN_FIELDS(all_, runs_)
};

/// The variables in which launchers give a process its rank. The innermost launcher comes first:
/// torchrun under srun leaves Slurm's as they were. The last one counts within a node.
inline constexpr std::array rank_variables = {"RANK",     "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                              "PMI_RANK", "SLURM_PROCID",         "LOCAL_RANK"};
std::optional<int> parse_rank(std::string_view text);
/// The global rank that a launcher gave this process through the environment.
std::optional<int> rank_from_environment();

}  // namespace profrun::protocol
