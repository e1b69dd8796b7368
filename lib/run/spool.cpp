#include "run/spool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "sys/fd.hpp"

namespace profrun::run {

std::filesystem::path spool_path(const protocol::Scratch& scratch, SourceId source) {
  return scratch.root / ("spool-" + std::to_string(source));
}

void read_spools(const protocol::Scratch& scratch, const RecordSink& sink) {
  for (SourceId source = 0;; ++source) {
    const sys::Fd spool = sys::try_open_fd(spool_path(scratch, source), O_RDONLY);
    if (!spool) return;
    const off_t size = sys::size_of(spool.get());
    for (off_t offset = ::lseek(spool.get(), 0, SEEK_DATA); offset >= 0 && offset < size;) {
      const std::string bytes = sys::read_at(spool.get(), offset, size_t{1} << 16U);
      if (bytes.empty()) break;
      sink({source, static_cast<uint64_t>(offset), Time{}, bytes});
      offset += static_cast<off_t>(bytes.size());
    }
  }
}

}  // namespace profrun::run
