#include "store/trace_files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <zlib.h>

#include <memory>

#include "sys/files.hpp"
#include "trace/dump.hpp"
#include "trace/merge.hpp"
#include "trace/reader.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;

class TraceFile {
 public:
  // A low level of compression, because the job is still running and needs the CPU.
  TraceFile(const fs::path& path, bool is_packed, const Secrets& secrets)
      : path_(path),
        file_(gzopen(path.c_str(), is_packed ? "wb2e" : "wbTe"), gzclose),
        masked_(secrets) {
    if (!file_) sys::throw_errno(path_);
  }

  void add(std::string_view piece) {
    waiting_ += piece;
    if (waiting_.size() >= 65536) pack(masked_.add(std::exchange(waiting_, {})));
  }

  void finish() {
    pack(masked_.add(waiting_));
    pack(masked_.finish());
    if (gzclose(file_.release()) != Z_OK) sys::throw_errno(path_);
  }

 private:
  void pack(std::string_view bytes) {
    if (gzfwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
      sys::throw_errno(path_);
  }

  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  MaskedStream masked_;
  std::string waiting_;
};

/// Adds the events that torch.profiler exported, unless `torch_export` names no file.
void write(const trace::Trace& spans, const fs::path& torch_export, const fs::path& target,
           const Secrets& secrets) {
  sys::make_folder_nofollow(target.parent_path());
  sys::replace_file(target, [&](const fs::path& draft) {
    TraceFile file(draft, target.extension() == ".gz", secrets);
    const trace::Emit emit = std::bind_front(&TraceFile::add, &file);
    fs::exists(torch_export) ? trace::write_merged(spans, torch_export, emit)
                             : trace::write(spans, emit);
    file.finish();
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

void save_trace(const trace::Trace& trace, const fs::path& target, const Secrets& secrets) {
  write(trace, {}, target, secrets);
}

void save_agent_trace(const protocol::Scratch& scratch, const std::string& window_id,
                      const fs::path& target, const Secrets& secrets) {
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
  write(own, torch_export, target, secrets);
  fs::remove(source_lines);
  fs::remove(torch_export);
  fs::remove(spans);
}

}  // namespace profrun::store
