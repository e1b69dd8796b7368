#pragma once

#include "remote/bucket.hpp"

namespace profrun::remote {

/// The URL of -o, which may hold an earlier run. Everything here throws std::runtime_error.
class Destination {
 public:
  /// Makes sure that the URL can be written. An earlier run there is moved to previous/, now or,
  /// in a large job, by the first launcher.
  Destination(const std::string& url, store::Header header);

  /// Copies nothing, and returns false, while an earlier run has yet to be moved.
  bool upload(const store::Directory& directory);
  void upload_at_end(const store::Directory& directory);

  /// Becomes the run's folder in previous/ once a later run has taken the URL.
  Bucket bucket;

 private:
  void clear_earlier_run() const;
  bool is_earlier_run_still_there();
  void follow_own_run();

  store::Header header_;
  std::optional<store::Header> awaited_move_;  ///< The earlier run that another is to move.
  bool has_been_moved_ = false;
};

}  // namespace profrun::remote
