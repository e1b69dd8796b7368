#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <string>

#include "stats/fold.hpp"
#include "sys/files.hpp"

namespace profrun::test {

class TemporaryDirectory {
 public:
  ~TemporaryDirectory() { std::filesystem::remove_all(path); }

  [[nodiscard]] std::filesystem::path write(const std::string& name,
                                            std::string_view content) const {
    std::ofstream(path / name, std::ios::binary) << content;
    return path / name;
  }

  const std::filesystem::path path = sys::make_private_directory("profrun-test-");
};

/// A run that is fed by hand, through the same records as a real one.
class FedRun {
 public:
  explicit FedRun(const store::Header& header = {}, stats::Observer* observer = nullptr)
      : fold_(run, observer != nullptr ? *observer : nobody_) {
    entry(header);
  }

  void entry(const store::Entry& entry) { bytes(store::to_line(entry), store::launcher_source); }
  void line(const std::string& text) { bytes(text + "\n"); }
  void bytes(std::string_view text, store::SourceId source = 1) {
    fold_.add({source, offsets_[source], time, text});
    offsets_[source] += text.size();
  }
  void end() { entry(store::Ending{}); }

  [[nodiscard]] const stats::StageStats& fit(int rank = 0) const {
    return run.ranks.at(rank).stages.at(protocol::Stage::fit);
  }

  stats::Run run;
  store::Time time{1};

 private:
  stats::Observer nobody_;
  stats::Fold fold_;
  std::map<store::SourceId, uint64_t> offsets_;
};

inline std::string step_line(const std::string& fields = "") {
  return R"({"event":"step")" + (fields.empty() ? "" : "," + fields) + "}";
}

}  // namespace profrun::test
