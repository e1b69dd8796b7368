#pragma once

#include "remote/uploader.hpp"
#include "store/claim.hpp"

namespace profrun::publish {

/// The run's copy in object storage, for -o s3:// and gs://.
class RemoteOutput {
 public:
  /// Throws std::runtime_error if the URL cannot be used.
  RemoteOutput(const std::string& url, store::Header& header);

  /// Where to write the run; none for the default place.
  [[nodiscard]] static std::optional<std::string> local_directory(const store::Header& header);

  void begin(const store::Claim& claim);
  /// Makes the last copy, and says where the run is. The last launcher to get there also reports on
  /// the whole job, if no directory had all of it. Gives the exit status of a failed gate, or 0.
  /// `sigterms` is how many the job has had. After one, the next ends the copying.
  int finish(const store::Claim& claim, bool has_job_failed, int sigterms);

 private:
  /// Why the user wants the copying to end, or nothing.
  std::string interruption();
  void upload_at_end(const store::Claim& claim);
  /// None if other launchers are to do it.
  [[nodiscard]] std::optional<int> report_on_all_parts(bool has_job_failed) const;
  /// Prints nothing, and gives none, if the last part has arrived meanwhile.
  [[nodiscard]] std::optional<int> report_on_parts(bool has_all) const;

  const store::Header& header_;
  remote::Destination destination_;
  std::optional<remote::Uploader> uploader_;
  int sigterms_ = 0;
};

}  // namespace profrun::publish
