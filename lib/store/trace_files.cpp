#include "store/trace_files.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "sys/files.hpp"
#include "trace/dump.hpp"
#include "trace/package.hpp"
#include "trace/reader.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;

/// Adds the events that torch.profiler exported, unless `torch_export` names no file.
void write(const trace::Trace& spans, const fs::path& torch_export, const fs::path& target) {
  const auto compression =
      target.extension() == ".gz" ? trace::Compression::gzip : trace::Compression::none;
  sys::make_folder_nofollow(target.parent_path());
  sys::replace_file(target, [&](const fs::path& draft) {
    if (!fs::exists(torch_export)) return trace::package(spans, draft, compression);
    trace::package_with(spans, torch_export, draft, compression);
  });
}

/// Adds the spans that profrun/_core/source_lines.py has saved, if it has.
void add_source_lines(trace::Trace& spans, const fs::path& file) {
  if (!fs::exists(file)) return;
  const trace::Trace lines = trace::read(file);
  for (trace::Span line : lines.spans) {
    line.start += lines.base - spans.base;
    line.name = spans.names.intern(lines.names[line.name]);
    spans.spans.push_back(line);
  }
}

}  // namespace

void save_trace(const trace::Trace& trace, const fs::path& target) { write(trace, {}, target); }

void save_agent_trace(const protocol::Scratch& scratch, const std::string& window_id,
                      const fs::path& target) {
  const fs::path spans = scratch.agent_trace(window_id);
  const fs::path torch_export = scratch.torch_trace(window_id);
  // `profrun report` and the launcher may both be saving this trace.
  const sys::Fd lock = sys::try_open_fd(spans, O_RDWR);
  if (lock) ::flock(lock.get(), LOCK_EX);
  if (!fs::exists(spans)) {
    if (fs::exists(target)) return;
    throw std::runtime_error("the file is not in the run directory");
  }
  // If the target exists, it is of a window whose detected steps the program's own have replaced.
  trace::Trace own = trace::load_dump(spans);
  const fs::path source_lines = torch_export.string() + ".lines";
  add_source_lines(own, source_lines);
  write(own, torch_export, target);
  fs::remove(source_lines);
  fs::remove(torch_export);
  fs::remove(spans);
}

}  // namespace profrun::store
