#include "trace/dump.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <span>
#include <stdexcept>
#include <type_traits>

#include "sys/fd.hpp"

namespace profrun::trace {
namespace {

namespace fs = std::filesystem;

/// A program may be linked to the agent of another release, so a change to Span needs a new magic.
using Magic = std::array<char, 16>;
constexpr Magic our_magic = std::to_array("profrun spans 2");
static_assert(std::is_trivially_copyable_v<Span> && sizeof(Span) == 56);

/// The file is this header, the size of each name, the names' bytes, and the spans.
struct Header {
  Magic magic = our_magic;
  Nanos base{};
  int64_t rank = -1;
  int64_t pid = 0;
  uint64_t names = 0;
  uint64_t spans = 0;
};

template <typename Items>
void put(std::ofstream& file, const Items& items) {
  const auto bytes = std::as_bytes(std::span(items));
  file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

[[noreturn]] void throw_damaged() {
  throw std::runtime_error("the agent's record of it is damaged");
}

class DumpReader {
 public:
  explicit DumpReader(const fs::path& path)
      : file_(path, std::ios::binary), left_(fs::file_size(path)) {}

  template <typename Item>
  std::vector<Item> take(uint64_t count) {
    if (count > left_ / sizeof(Item)) throw_damaged();
    std::vector<Item> items(count);
    const auto bytes = std::as_writable_bytes(std::span(items));
    if (!file_.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) throw_damaged();
    left_ -= bytes.size();
    return items;
  }

 private:
  std::ifstream file_;
  uint64_t left_;
};

}  // namespace

void dump(const Trace& trace, const fs::path& path) {
  std::ofstream file(path, std::ios::binary);
  put(file, std::array{Header{.base = trace.base,
                              .rank = trace.rank.value_or(-1),
                              .pid = trace.pid,
                              .names = trace.names.size(),
                              .spans = trace.spans.size()}});
  for (NameId id = 0; id < trace.names.size(); ++id) {
    put(file, std::array<uint64_t, 1>{trace.names[id].size()});
  }
  for (NameId id = 0; id < trace.names.size(); ++id) put(file, trace.names[id]);
  put(file, trace.spans);
  file.close();
  if (!file) sys::throw_errno(path);
}

Trace load_dump(const fs::path& path) {
  DumpReader reader(path);
  const Header header = reader.take<Header>(1).front();
  if (header.magic != our_magic) {
    throw std::runtime_error("the program uses the libprofrun.so of another release of profrun");
  }
  Trace trace{.base = header.base, .pid = header.pid};
  if (header.rank >= 0) trace.rank = static_cast<int>(header.rank);
  for (const uint64_t size : reader.take<uint64_t>(header.names)) {
    const std::vector<char> name = reader.take<char>(size);
    trace.names.intern({name.data(), name.size()});
  }
  trace.spans = reader.take<Span>(header.spans);
  const auto is_named = [&](const Span& span) { return span.name < trace.names.size(); };
  if (!std::ranges::all_of(trace.spans, is_named)) throw_damaged();
  return trace;
}

}  // namespace profrun::trace
