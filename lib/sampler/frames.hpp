#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "sys/fields.hpp"

namespace profrun::sampler {

using FrameId = uint32_t;

/// A line of a Python function. The texts are UTF-8.
struct Frame {
  std::string file;
  /// The qualified name, from Python 3.11 on.
  std::string function;
  /// The line being run; 0 if unknown.
  int line = 0;

  [[nodiscard]] bool is_in(std::string_view path) const {
    return file.find(path) != std::string::npos;
  }
  /// Without its class, as in a traceback.
  [[nodiscard]] std::string_view short_function() const {
    return std::string_view(function).substr(function.rfind('.') + 1);
  }
  auto operator<=>(const Frame&) const = default;
  static constexpr bool is_row = true;
  PROFRUN_FIELDS(line, file, function)
};

/// Numbers frames densely from 0. An id never changes.
class Frames {
 public:
  /// The id of {"", "(other)", 0}, which stands for every new frame once the table is full.
  static constexpr FrameId other = 0;
  static constexpr size_t capacity = 50'000;
  /// In characters. Longer texts are cut.
  static constexpr size_t longest_file = 500;
  static constexpr size_t longest_function = 200;

  Frames();
  Frames(Frames&&) = default;
  Frames& operator=(Frames&&) = default;

  FrameId intern(const Frame& frame);
  const Frame& operator[](FrameId id) const { return *by_id_.at(id); }
  [[nodiscard]] size_t size() const { return by_id_.size(); }

 private:
  std::map<Frame, FrameId> ids_;
  std::vector<const Frame*> by_id_;
};

}  // namespace profrun::sampler
