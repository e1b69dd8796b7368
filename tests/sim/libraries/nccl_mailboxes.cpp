#include "libraries/nccl_mailboxes.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/diagnostics.hpp"

namespace sim {
namespace {

constexpr int max_ranks = 16;
// A rank ends an operation only once its peers are in it, so it is at most one ahead of them.
constexpr size_t ring_letters = 2 * Mailboxes::max_grouped_transfers;

/// For collectives, for splits, and for sending to and receiving from each rank.
size_t mailboxes_of_a_rank(int ranks) { return 2 + 2 * static_cast<size_t>(ranks); }

std::string path_of(const std::string& name) {
  const std::string prefix = text_setting("SIM_SHM");
  if (!prefix.empty()) return prefix + "." + name;
  const std::string folder = text_setting("TMPDIR");
  return (folder.empty() ? "/tmp" : folder) + "/sim-nccl." + name;
}

void* map_shared(const std::string& path, size_t bytes) {
  const int fd = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0 || ::ftruncate(fd, static_cast<off_t>(bytes)) != 0) violation("cannot make " + path);
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  ::close(fd);
  if (memory == MAP_FAILED) violation("cannot map " + path);
  // Reading ahead would fill the page cache with the file's holes.
  ::madvise(memory, bytes, MADV_RANDOM);
  return memory;
}

}  // namespace

struct alignas(Letter) Mailboxes::Header {
  struct Member {
    std::atomic<uint32_t> wakings;  ///< A futex.
    std::atomic<bool> expects_letters;
  };

  std::atomic<int> joined;
  std::array<Member, max_ranks> members;
};

void Mailbox::post(uint64_t number, Nanos ready, Letter::Signature signature,
                   std::span<const std::byte> data) const {
  Letter& letter = ring_[number % ring_.size()];
  letter.ready = ready;
  letter.signature = signature;
  std::copy(data.begin(), data.end(), letter.data.begin());
  letter.number = number;
}

const Letter* Mailbox::find(uint64_t number) const {
  const Letter& letter = ring_[number % ring_.size()];
  return letter.number == number ? &letter : nullptr;
}

Mailboxes::Mailboxes(const std::string& name, int ranks) : ranks_(ranks) {
  if (ranks > max_ranks) unmodelled("a communicator of more than 16 ranks");
  const std::string path = path_of(name);
  const size_t letters = ranks * mailboxes_of_a_rank(ranks) * ring_letters;
  header_ = static_cast<Header*>(map_shared(path, sizeof(Header) + letters * sizeof(Letter)));
  letters_ = reinterpret_cast<Letter*>(header_ + 1);
  if (++header_->joined == ranks) ::unlink(path.c_str());
  while (header_->joined < ranks) ::usleep(500);
}

Mailbox Mailboxes::mailbox(int rank, int index) const {
  Letter* ring = letters_ + (rank * mailboxes_of_a_rank(ranks_) + index) * ring_letters;
  // Collectives and splits come one at a time, and a short ring touches fewer pages.
  return Mailbox({ring, index < 2 ? 2 : ring_letters});
}

Mailbox Mailboxes::collectives(int rank) const { return mailbox(rank, 0); }

Mailbox Mailboxes::splits(int rank) const { return mailbox(rank, 1); }

Mailbox Mailboxes::sends(int sender, int receiver) const { return mailbox(sender, 2 + receiver); }

Mailbox Mailboxes::receives(int sender, int receiver) const {
  return mailbox(receiver, 2 + ranks_ + sender);
}

void Mailboxes::expect_letters(int rank) const { header_->members.at(rank).expects_letters = true; }

void Mailboxes::announce(int poster) const {
  for (int rank = 0; rank < ranks_; ++rank) {
    if (rank != poster && header_->members.at(rank).expects_letters.exchange(false)) wake(rank);
  }
}

void Mailboxes::wake(int rank) const {
  std::atomic<uint32_t>& futex = header_->members.at(rank).wakings;
  ++futex;
  ::syscall(SYS_futex, &futex, FUTEX_WAKE, 1);
}

uint32_t Mailboxes::wakings(int rank) const { return header_->members.at(rank).wakings; }

void Mailboxes::sleep(int rank, uint32_t seen) const {
  ::syscall(SYS_futex, &header_->members.at(rank).wakings, FUTEX_WAIT, seen, nullptr);
}

}  // namespace sim
