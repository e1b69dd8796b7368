#include "launch/ingest/journaler.hpp"

#include <fcntl.h>

#include <atomic>
#include <map>

#include "store/journal.hpp"
#include "store/kept_scratch.hpp"
#include "store/spool.hpp"
#include "sys/files.hpp"

namespace profrun::launch {

struct Journaler::State {
  struct Spool {
    int file = -1;
    uint64_t journaled = 0;
    uint64_t released = 0;
  };

  explicit State(int journal) : writer(journal) {}

  template <typename Work>
  void unless_failed(const Work& work) {
    if (failed) return;
    try {
      work();
    } catch (const std::exception& error) {
      failure = error.what();
      failed = true;
    }
  }

  void write(const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) {
      Spool& spool = spools[piece.source];
      if (piece.spool >= 0) spool.file = piece.spool;
      const std::string bytes =
          piece.bytes.empty()
              ? sys::read_at(piece.spool, static_cast<off_t>(piece.offset), piece.size)
              : piece.bytes;
      writer.add({piece.source, piece.offset, piece.time, bytes});
      spool.journaled = piece.offset + piece.size;
    }
    writer.flush();
    for (auto& [source, spool] : spools) release(spool);
  }

  /// Frees the part of the spool that the journal now has.
  static void release(Spool& spool) {
    constexpr uint64_t unit = 1U << 20U;
    const uint64_t end = spool.journaled / unit * unit;
    if (end == spool.released) return;
    ::fallocate(spool.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(spool.released), static_cast<off_t>(end - spool.released));
    spool.released = end;
  }

  store::JournalWriter writer;
  std::map<store::SourceId, Spool> spools;
  std::string failure;
  std::atomic<bool> failed = false;
};

Journaler::Journaler(const store::Claim& claim, Console& console)
    : console_(console), claim_(claim), state_(std::make_shared<State>(claim.journal.get())) {}

void Journaler::add(const store::Record& record, int spool) {
  if (state_->failed) return;
  waiting_.push_back({record.source, record.offset, record.time, record.bytes.size(), spool,
                      spool >= 0 ? std::string() : std::string(record.bytes)});
}

void Journaler::tick() {
  if (state_->failed && !std::exchange(has_warned_, true))
    console_.say(state_->failure + "; the job goes on");
  const auto now = sys::monotonic_now();
  if (now - committed_at_ < std::chrono::milliseconds(100)) return;
  commit();
  committed_at_ = now;
  if (claim_.may_flush && now >= flush_due_ && flusher_.drain(std::chrono::milliseconds(0))) {
    flush_due_ = now + std::chrono::seconds(5);
    // NFS stores a file's new bytes at an fsync, and gcsfuse only when a descriptor is closed.
    flusher_.post([journal = claim_.journal.get()] {
      ::fdatasync(sys::Fd(::fcntl(journal, F_DUPFD_CLOEXEC, 0)).get());
    });
  }
}

void Journaler::commit() {
  if (waiting_.empty()) return;
  worker_.post([state = state_, pieces = std::exchange(waiting_, {})] {
    state->unless_failed([&] { state->write(pieces); });
  });
}

bool Journaler::wait() {
  commit();
  return worker_.drain(std::chrono::seconds(30));
}

bool Journaler::finish() {
  commit();
  worker_.post([state = state_] { state->unless_failed([&] { state->writer.finish(); }); });
  const bool is_written = wait();
  if (state_->failed && !std::exchange(has_warned_, true)) console_.say(state_->failure);
  return is_written && !state_->failed;
}

void write_recovered_journal(const store::Claim& claim, const protocol::Scratch& scratch,
                             const store::Secrets& secrets) {
  const auto write = [&](const std::filesystem::path& draft) {
    const sys::Fd file = sys::open_fd(draft, O_WRONLY | O_CREAT | O_TRUNC);
    store::JournalWriter writer(file.get());
    store::read_spools(scratch, secrets, [&](const store::Record& record) { writer.add(record); });
    writer.finish();
  };
  const std::filesystem::path recovered = store::Directory::recovered_journal(claim.journal_path);
  try {
    sys::make_folder_nofollow(claim.directory.events());
    sys::replace_file(recovered, write);
  } catch (const std::system_error&) {
    store::keep_scratch(claim, scratch);
    const std::filesystem::path kept = scratch.root / "recovered.gz";
    sys::replace_file(kept, write);
    // A short link takes no room on the disk.
    std::error_code ignored;
    std::filesystem::create_symlink(kept, recovered, ignored);
    throw;
  }
}

void restore_journal(const store::Claim& claim) {
  if (std::filesystem::exists(claim.journal_path)) return;
  sys::make_folder_nofollow(claim.directory.events());
  sys::replace_file(claim.journal_path, [&](const auto& draft) {
    const sys::Fd copy = sys::open_fd(draft, O_WRONLY | O_CREAT | O_TRUNC);
    if (!sys::copy_contents(claim.journal.get(), copy.get())) sys::throw_errno(claim.journal_path);
  });
}

}  // namespace profrun::launch
