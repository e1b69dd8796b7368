#include "trace/merge.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "sys/fd.hpp"

namespace profrun::trace {
namespace {

namespace fs = std::filesystem;

/// Larger than what torch.profiler writes before or after its events.
constexpr off_t block_size = 1 << 20;

/// The trace's time zero. Versions of torch write it before the events or after them, and the
/// oldest count from the Unix epoch.
Nanos base_time(const std::string& head, const std::string& tail) {
  constexpr std::string_view key = "\"baseTimeNanoseconds\":";
  for (const std::string* text : {&head, &tail}) {
    if (const size_t at = text->find(key); at != std::string::npos) {
      return Nanos(std::strtoll(text->c_str() + at + key.size(), nullptr, 10));
    }
  }
  return {};
}

Nanos first_moment(const Trace& trace) {
  return trace.base +
         (trace.spans.empty() ? Nanos{} : std::ranges::min(trace.spans, {}, &Span::start).start);
}

}  // namespace

void write_merged(const Trace& extra, const fs::path& from, const Emit& emit) {
  const sys::Fd input = sys::open_fd(from, O_RDONLY);
  const off_t size = sys::size_of(input.get());
  const auto block_at = [&](off_t offset) { return sys::read_at(input.get(), offset, block_size); };
  const std::string head = block_at(0);
  // A torch without Kineto exports a bare list, whose times count from the profiler's start.
  const size_t opening = head.find_first_of("[{");
  const bool is_bare = opening != std::string::npos && head[opening] == '[';
  const Nanos base = is_bare ? first_moment(extra)
                             : base_time(head, block_at(std::max<off_t>(0, size - block_size)));
  const size_t list = is_bare ? opening : head.find('[', head.find("\"traceEvents\""));
  if (list == std::string::npos) throw std::runtime_error("torch.profiler exported no events");
  const size_t first = head.find_first_not_of(" \t\r\n", list + 1);
  const bool has_events = first != std::string::npos && head[first] != ']';

  if (is_bare)
    emit(R"({"baseTimeNanoseconds":)" + std::to_string(base.count()) + R"(,"traceEvents":)");
  emit(std::string_view(head).substr(0, list + 1));
  bool wrote = false;
  for_each_event(extra, base, [&](std::string_view event) {
    emit(std::exchange(wrote, true) ? ",\n" : "\n");
    emit(event);
  });
  if (wrote && has_events) emit(",");
  emit(std::string_view(head).substr(list + 1));
  for (off_t offset = block_size; offset < size; offset += block_size) emit(block_at(offset));
  if (is_bare) emit("}\n");
}

}  // namespace profrun::trace
