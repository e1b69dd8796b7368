#include "launch/ingest/intake.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launch/ingest/journal_clock.hpp"
#include "store/spool.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

constexpr int pipe_bytes = 1 << 20;
constexpr size_t piece_bytes = size_t{1} << 17U;

}  // namespace

Intake::Intake(protocol::Scratch scratch, size_t pipes, const store::Secrets& secrets)
    : scratch_(std::move(scratch)), pipes_(pipes), secrets_(secrets) {
  add_source(sys::Fd());
  for (size_t index = 0; index < pipes; ++index) {
    const std::filesystem::path path = scratch_.pipe(index);
    if (::mkfifo(path.c_str(), 0600) != 0) sys::throw_errno(path.string());
    // Read-write, so that the pipe never reads as closed between one writer and the next.
    sys::Fd pipe = sys::open_fd(path, O_RDWR | O_NONBLOCK);
    // Large pipes draw on a quota that the user's other pipes share. A refusal does no harm.
    ::fcntl(pipe.get(), F_SETPIPE_SZ, pipes <= 8 ? pipe_bytes : pipe_bytes / 16);
    add_source(std::move(pipe));
  }
}

void Intake::add_source(sys::Fd pipe) {
  const auto id = static_cast<store::SourceId>(sources_.size());
  sources_.push_back({std::move(pipe),
                      sys::open_fd(store::spool_path(scratch_, id), O_RDWR | O_CREAT, 0600),
                      store::MaskedStream(secrets_)});
}

std::vector<int> Intake::pipes() const {
  std::vector<int> descriptors;
  for (size_t id = 1; id <= pipes_; ++id) descriptors.push_back(sources_[id].pipe.get());
  return descriptors;
}

std::vector<OpenFile> Intake::open_files() const {
  std::vector<OpenFile> files;
  files.reserve(sources_.size() + pipes_);
  for (store::SourceId id = 0; id < sources_.size(); ++id)
    files.push_back({store::spool_path(scratch_, id), sources_[id].spool.get()});
  // The pipes come last, since an agent that finds its pipe expects the other files too.
  for (size_t id = 1; id <= pipes_; ++id)
    files.push_back({scratch_.pipe(id - 1), sources_[id].pipe.get()});
  return files;
}

void Intake::resume() {
  while (std::filesystem::exists(
      store::spool_path(scratch_, static_cast<store::SourceId>(sources_.size())))) {
    add_source(sys::Fd());
  }
  for (Source& source : sources_) source.end = sys::size_of(source.spool.get());
}

void Intake::adopt_spills() {
  for (const std::filesystem::path& spill : sys::list_directory(scratch_.spills())) {
    sys::Fd spool = sys::try_open_fd(spill, O_RDWR);
    const auto id = static_cast<store::SourceId>(sources_.size());
    if (spool && ::rename(spill.c_str(), store::spool_path(scratch_, id).c_str()) == 0) {
      sources_.push_back({sys::Fd(), std::move(spool), store::MaskedStream(secrets_)});
    }
  }
}

bool Intake::drain() {
  // An agent's pipe has older events than its spill file. So note the spill files' sizes, empty the
  // pipes, and then read the spill files only up to those sizes.
  adopt_spills();
  std::vector<off_t> spill_sizes;
  for (size_t id = pipes_ + 1; id < sources_.size(); ++id) {
    spill_sizes.push_back(sys::size_of(sources_[id].spool.get()));
  }
  bool any = false;
  store::SourceId id = 1;
  for (; id <= pipes_; ++id) any = drain_pipe(id) || any;
  for (const off_t size : spill_sizes) any = follow_spill(id++, size) || any;
  return any;
}

bool Intake::drain_pipe(store::SourceId id) {
  Source& source = sources_[id];
  int waiting = 0;
  if (::ioctl(source.pipe.get(), FIONREAD, &waiting) != 0 || waiting <= 0) return false;
  for (auto left = static_cast<size_t>(waiting); left > 0;) {
    const size_t wanted = std::min(left, piece_bytes);
    loff_t offset = source.end;
    const ssize_t moved = ::splice(source.pipe.get(), nullptr, source.spool.get(), &offset, wanted,
                                   SPLICE_F_NONBLOCK);
    std::string bytes;
    if (moved > 0) {
      bytes = sys::read_at(source.spool.get(), source.end, static_cast<size_t>(moved));
    } else {
      bytes.resize(wanted);
      bytes.resize(static_cast<size_t>(
          std::max<ssize_t>(::read(source.pipe.get(), bytes.data(), wanted), 0)));
    }
    if (bytes.empty()) break;
    left -= bytes.size();
    take(id, bytes, moved > 0);
  }
  return true;
}

bool Intake::follow_spill(store::SourceId id, off_t size) {
  const Source& source = sources_[id];
  if (size <= source.end) return false;
  const size_t wanted = std::min(static_cast<size_t>(size - source.end), piece_bytes);
  const std::string bytes = sys::read_at(source.spool.get(), source.end, wanted);
  if (bytes.empty()) return false;
  take(id, bytes, true);
  return true;
}

void Intake::add(const store::Entry& entry) {
  std::string line = store::to_line(entry);
  // The header's command is masked already, and its paths must stay as they are.
  if (!std::holds_alternative<store::Header>(entry)) secrets_.mask(line);
  Source& source = sources_[store::launcher_source];
  const ssize_t written = ::pwrite(source.spool.get(), line.data(), line.size(), source.end);
  source.end += std::ssize(line);
  source.is_held_spooled = written == std::ssize(line);
  pass_on(store::launcher_source, line);
}

void Intake::finish() {
  for (store::SourceId id = 1; id < sources_.size(); ++id)
    pass_on(id, sources_[id].masked.finish());
}

void Intake::take(store::SourceId id, std::string_view bytes, bool spooled) {
  Source& source = sources_[id];
  source.is_held_spooled = spooled && (source.is_held_spooled || source.masked.held_bytes() == 0);
  source.end += std::ssize(bytes);
  pass_on(id, source.masked.add(bytes));
}

void Intake::pass_on(store::SourceId id, std::string_view bytes) {
  if (bytes.empty()) return;
  const Source& source = sources_[id];
  const off_t offset = source.end - static_cast<off_t>(source.masked.held_bytes() + bytes.size());
  // The journal is copied from the spool, so the spool must be masked too.
  const bool is_spooled =
      source.is_held_spooled &&
      (bytes.find('*') == std::string_view::npos ||
       ::pwrite(source.spool.get(), bytes.data(), bytes.size(), offset) == std::ssize(bytes));
  if (handler_) {
    handler_({id, static_cast<uint64_t>(offset), journal_time(), bytes},
             is_spooled ? source.spool.get() : -1);
  }
}

}  // namespace profrun::launch
