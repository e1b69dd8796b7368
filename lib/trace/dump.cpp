#include "trace/dump.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <span>
#include <stdexcept>
#include <system_error>
#include <type_traits>

namespace profrun::trace {
namespace {

namespace fs = std::filesystem;

/// A program may be linked to the agent of another release, so a change to Span needs a new mark.
using Mark = std::array<char, 16>;
constexpr Mark our_mark = std::to_array("profrun spans 1");
static_assert(std::is_trivially_copyable_v<Span> && sizeof(Span) == 56);

/// After it come the size of each name, their bytes, and the spans.
struct Head {
  Mark mark = our_mark;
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

[[noreturn]] void refuse() { throw std::runtime_error("the agent's record of it is damaged"); }

class Source {
 public:
  explicit Source(const fs::path& path)
      : file_(path, std::ios::binary), left_(fs::file_size(path)) {}

  template <typename Item>
  std::vector<Item> take(uint64_t count) {
    if (count > left_ / sizeof(Item)) refuse();
    std::vector<Item> items(count);
    const auto bytes = std::as_writable_bytes(std::span(items));
    if (!file_.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) refuse();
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
  put(file, std::array{Head{.base = trace.base,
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
  if (!file) throw std::system_error(errno, std::generic_category(), path.string());
}

Trace load_dump(const fs::path& path) {
  Source source(path);
  const Head head = source.take<Head>(1).front();
  if (head.mark != our_mark) {
    throw std::runtime_error("the program uses the libprofrun.so of another release of profrun");
  }
  Trace trace{.base = head.base, .pid = head.pid};
  if (head.rank >= 0) trace.rank = static_cast<int>(head.rank);
  for (const uint64_t size : source.take<uint64_t>(head.names)) {
    const std::vector<char> name = source.take<char>(size);
    trace.names.intern({name.data(), name.size()});
  }
  trace.spans = source.take<Span>(head.spans);
  const auto is_named = [&](const Span& span) { return span.name < trace.names.size(); };
  if (!std::ranges::all_of(trace.spans, is_named)) refuse();
  return trace;
}

}  // namespace profrun::trace
