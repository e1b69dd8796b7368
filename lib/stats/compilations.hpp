#pragma once

#include <vector>

#include "protocol/event.hpp"

namespace profrun::stats {

/// What torch.compile did on one rank, by function.
struct Compilations {
  struct Function {
    protocol::Compilation latest;  ///< Its duration is that of all of them.
    int64_t count = 0;
    PROFRUN_FIELDS(latest, count)
  };

  void add(const protocol::Compilation& compilation) {
    constexpr size_t max_functions = 256;
    if (compilation.function.empty()) return;
    ++count;
    const auto known = std::ranges::find_if(functions, [&](const Function& each) {
      return each.latest.line == compilation.line && each.latest.file == compilation.file &&
             each.latest.function == compilation.function;
    });
    if (known == functions.end()) {
      if (functions.size() < max_functions) functions.push_back({compilation, 1});
      return;
    }
    ++known->count;
    known->latest.duration += compilation.duration;
    if (!compilation.reason.empty()) known->latest.reason = compilation.reason;
  }

  std::vector<Function> functions;
  int64_t count = 0;
  PROFRUN_FIELDS(functions, count)
};

}  // namespace profrun::stats
