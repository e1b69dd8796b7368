#pragma once

#include <stdexcept>

#include "arguments.hpp"

namespace profrun::app {

/// The options --json and --markdown.
class OutputFormat {
 public:
  enum Kind { text, json, markdown };

  explicit OutputFormat(Arguments& arguments) {
    arguments.flag("--json", json_, "Print JSON instead of text");
    arguments.flag("--markdown", markdown_, "Print Markdown, as for a CI job's summary");
  }

  /// Once the arguments are parsed.
  [[nodiscard]] Kind kind() const {
    if (json_ && markdown_) throw std::invalid_argument("choose one of --json and --markdown");
    return json_ ? json : markdown_ ? markdown : text;
  }

 private:
  bool json_ = false;
  bool markdown_ = false;
};

}  // namespace profrun::app
