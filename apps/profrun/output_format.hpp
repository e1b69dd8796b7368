#pragma once

#include <stdexcept>

#include "arguments.hpp"
#include "report/render/render.hpp"

namespace profrun::app {

/// The options --json and --markdown.
class OutputFormat {
 public:
  explicit OutputFormat(Arguments& arguments) {
    arguments.flag("--json", json_, "Print JSON instead of text");
    arguments.flag("--markdown", markdown_, "Print Markdown, as for a CI job's summary");
  }

  /// Call this once the arguments are parsed.
  void check() const {
    if (json_ && markdown_) throw std::invalid_argument("choose one of --json and --markdown");
  }
  [[nodiscard]] bool is_json() const { return json_; }
  /// The format of a report that is not JSON.
  [[nodiscard]] report::Format format() const {
    return markdown_ ? report::Format::markdown : report::Format::text;
  }

 private:
  bool json_ = false;
  bool markdown_ = false;
};

}  // namespace profrun::app
