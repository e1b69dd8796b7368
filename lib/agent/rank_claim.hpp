#pragma once

#include <filesystem>
#include <optional>

#include "sys/guest_fd.hpp"

namespace profrun::agent {

/// Makes this process the only one that is its rank, by a lock that ends with the process and that
/// no child inherits. Where there is no such lock to be had, all go ahead.
class RankClaim {
 public:
  explicit RankClaim(std::filesystem::path locks) : path_(std::move(locks)) {}

  /// A program that a rank runs, such as an evaluation, inherits the rank's number.
  [[nodiscard]] bool is_held_by_ancestor(int rank) const;
  /// Takes `rank`, or if another process has it the first free one of rank + stride, rank + 2 *
  /// stride and so on. Gives the rank taken.
  int take(int rank, int stride);
  /// Takes the same rank again, after the file of locks has been deleted.
  void renew();
  void release();

 private:
  std::filesystem::path path_;
  sys::GuestFd file_;
  std::optional<int> rank_;
};

}  // namespace profrun::agent
