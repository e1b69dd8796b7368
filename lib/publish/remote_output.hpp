#pragma once

#include "remote/uploader.hpp"
#include "store/claim.hpp"

namespace profrun::publish {

/// The run's copy in object storage, for -o s3:// and gs://.
class RemoteOutput {
 public:
  /// Throws std::runtime_error if the URL cannot be used.
  RemoteOutput(const std::string& url, const store::Header& header);

  /// Where to write the run; none for the default place.
  [[nodiscard]] static std::optional<std::string> local_directory(const store::Header& header);

  void begin(const store::Directory& directory);
  /// Makes the last copy, and says where the run is. The last launcher to get there also reports on
  /// the whole job, if no directory had all of it. Gives the exit status of a failed gate, or 0.
  int finish(const store::Directory& directory, bool has_job_failed);

 private:
  void upload_at_end(const store::Directory& directory);
  /// None if other launchers are to do it.
  [[nodiscard]] std::optional<int> report_on_all_parts(bool has_job_failed) const;
  /// Prints nothing, and gives none, if the last part has arrived meanwhile.
  [[nodiscard]] std::optional<int> report_on_parts(bool has_all) const;

  const store::Header& header_;
  remote::Destination destination_;
  std::optional<remote::Uploader> uploader_;
};

}  // namespace profrun::publish
