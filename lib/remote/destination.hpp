#pragma once

#include "remote/bucket_site.hpp"
#include "store/claim.hpp"

namespace profrun::remote {

/// The URL of -o, which may hold an earlier run. Everything here throws std::runtime_error.
class Destination {
 public:
  /// Makes sure that the URL can be written. An earlier run there is moved to previous/, now or,
  /// in a large job, by the first launcher. Sets the header's `replaces`.
  Destination(const std::string& url, store::Header& header);

  /// These two copy nothing, and return false, while an earlier run has yet to be moved.
  /// The first copies all that has changed, but the journals of running launchers.
  bool upload_files(const store::Claim& claim);
  bool upload_new_journal_pieces(const store::Claim& claim);
  /// Copies all, and then the final snapshots, which so show whose uploads are whole.
  void upload_at_end(const store::Claim& claim);

  /// Becomes the run's folder in previous/ once a later run has taken the URL, and a folder below
  /// the URL if another job of several launchers is running there.
  Bucket bucket;

 private:
  store::Arrival arrive(bool may_move);
  bool is_earlier_run_still_there();
  void follow_own_run(const store::Claim& claim);

  store::Header header_;
  std::optional<std::filesystem::path> awaited_move_;  ///< A journal that another is to move.
  bool has_been_moved_ = false;
  int64_t full_pieces_ = 0;  ///< How many of the journal's have been copied, and will not change.
};

}  // namespace profrun::remote
