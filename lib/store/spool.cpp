#include "store/spool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "sys/fd.hpp"

namespace profrun::store {
namespace {

/// Gives false if the source has no spool.
bool read_spool(const protocol::Scratch& scratch, SourceId source, const Secrets& secrets,
                const RecordSink& sink) {
  const sys::Fd spool = sys::try_open_fd(spool_path(scratch, source), O_RDONLY);
  if (!spool) return false;
  const off_t size = sys::size_of(spool.get());
  off_t offset = ::lseek(spool.get(), 0, SEEK_DATA);
  // A launcher that was killed has not masked what it had yet to look at.
  MaskedStream masked(secrets);
  const auto give = [&](const std::string& bytes) {
    if (!bytes.empty())
      sink({source, static_cast<uint64_t>(offset) - masked.held_bytes() - bytes.size(), Time{},
            bytes});
  };
  while (offset >= 0 && offset < size) {
    const std::string bytes = sys::read_at(spool.get(), offset, size_t{1} << 16U);
    if (bytes.empty()) break;
    offset += std::ssize(bytes);
    give(source == launcher_source ? bytes : masked.add(bytes));
  }
  give(masked.finish());
  return true;
}

}  // namespace

std::filesystem::path spool_path(const protocol::Scratch& scratch, SourceId source) {
  return scratch.root / ("spool-" + std::to_string(source));
}

void read_spools(const protocol::Scratch& scratch, const Secrets& secrets, const RecordSink& sink) {
  // The launcher's entries go first, since they begin with the header. Only the last entry, which
  // may end the run, goes after the events.
  std::string entries;
  uint64_t offset = 0;
  const bool found = read_spool(scratch, launcher_source, secrets, [&](const Record& record) {
    if (entries.empty()) offset = record.offset;
    entries += record.bytes;
  });
  if (!found) return;
  const size_t last = std::min(entries.rfind("\n\n"), entries.size());
  const auto give = [&](size_t from, size_t to) {
    if (from < to)
      sink({launcher_source, offset + from, Time{},
            std::string_view(entries).substr(from, to - from)});
  };
  // Each entry has a newline on both sides.
  const size_t split = std::min(last + 1, entries.size());
  give(0, split);
  for (SourceId source = launcher_source + 1; read_spool(scratch, source, secrets, sink);) ++source;
  give(split, entries.size());
}

}  // namespace profrun::store
