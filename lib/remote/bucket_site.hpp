#pragma once

#include <map>
#include <set>

#include "remote/bucket.hpp"
#include "store/joining.hpp"
#include "sys/clock.hpp"

namespace profrun::remote {

/// How often a launcher copies its journal's new bytes, which also shows that it is running.
inline constexpr std::chrono::seconds journal_upload_period{6};

/// What a bucket's listings show of its launchers. Everything here throws std::runtime_error.
class BucketSite : public store::Site {
 public:
  BucketSite(const Bucket& bucket, const store::Header& own) : bucket_(bucket), own_(own) {}

  std::vector<Path> journals() override;
  store::Liveness liveness(const Path& journal) override;
  bool has_succeeded(const Path& journal) override;
  std::chrono::nanoseconds age(const Path& journal) override { return ages_.at(journal); }

  /// Whether all launchers have made their last copy, or have long been silent. Looks anew.
  bool have_all_ended();
  /// These three are of the latest look.
  [[nodiscard]] const Bucket::Files& events() const { return events_; }
  const std::set<Path>& launchers_files();
  const store::Header& first_header();

 private:
  const Bucket& bucket_;
  const store::Header& own_;
  std::chrono::nanoseconds began_ = sys::monotonic_now();
  Bucket::Files events_;
  std::map<Path, std::chrono::seconds> ages_;  ///< Of each journal's newest piece.
  std::optional<std::set<Path>> launchers_files_;
  std::optional<store::Header> first_header_;
};

}  // namespace profrun::remote
