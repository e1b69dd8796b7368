#pragma once

#include <optional>
#include <unordered_map>

#include "sampler/frames.hpp"
#include "sampler/objects.hpp"

namespace profrun::sampler {

/// What an instruction of a code object means for the frame that is at it.
struct Site {
  FrameId frame = Frames::other;
  /// The function has not reached its first line. Python's own tracebacks hide such a frame.
  bool is_prologue = false;
  bool is_return = false;
};

/// The code objects of one process. A round is expect() for each frame, check(), and then site().
///
/// A freed object's address is soon another's, so a cached object is compared with the process's
/// in each round that needs it. That is most of the cost of a read. So a function from a source
/// file, once it has proved to last, is compared only now and then, and at each new instruction.
class CodeCache {
 public:
  CodeCache(RemoteMemory& memory, const Runtime& runtime, Frames& frames)
      : memory_(memory), runtime_(runtime), frames_(frames) {}

  void begin_round();
  void expect(uintptr_t address, uintptr_t instruction);
  void check();
  /// None if there is no code object at the address, or the instruction is not one of its own.
  std::optional<Site> site(uintptr_t address, uintptr_t instruction);

 private:
  /// The fields of a code object that never change.
  struct Identity {
    uintptr_t file = 0, name = 0, line_table = 0;
    int64_t length = 0;
    int first_line = 0, first_traceable = 0;
    uint32_t version = 0;

    bool operator==(const Identity&) const = default;
  };
  /// Bytes that must be unchanged if the code object is the same.
  struct Witness {
    Contents expected;
    std::string found;
  };
  struct Code {
    uint64_t checked_round = 0;
    /// The checks that it has passed, if it is a function from a source file.
    uint64_t confirmations = 0;
    bool is_valid = false;
    bool is_short_lived = false;
    std::unordered_map<uintptr_t, Site> sites;
    std::string header;
    Identity identity;
    std::vector<Witness> witnesses;
    std::string file, function, line_table;
  };

  [[nodiscard]] std::optional<Identity> identity_of(std::string_view header) const;
  bool load(uintptr_t address, Code& code);

  RemoteMemory& memory_;
  const Runtime& runtime_;
  Frames& frames_;
  std::unordered_map<uintptr_t, Code> codes_;
  std::vector<std::pair<uintptr_t, Code*>> expected_;
  uint64_t round_ = 0;
  /// Roughly what was allocated since the cache was last emptied.
  size_t bytes_ = 0;
};

}  // namespace profrun::sampler
