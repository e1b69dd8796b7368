#include "launch/output/bounded_log.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "launch/output/console.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

constexpr int64_t largest_log = int64_t{64} << 20U;
/// A quarter of it still holds a traceback.
constexpr int64_t smallest_log = int64_t{128} << 10U;
/// All logs together take at most a hundredth of the disk's free room.
constexpr int64_t free_bytes_for_each_logged = 100;

}  // namespace

void BoundedLog::append(std::string_view text) {
  if (text.empty()) return;
  if (!file_) {
    std::error_code ignored;
    std::filesystem::create_directories(path_.parent_path(), ignored);
    file_ = sys::open_file_nofollow(path_, O_RDWR | O_APPEND);
    if (!file_) return;
    bytes_given_ = size_ = sys::size_of(file_.get());
    set_limit();
  }
  bytes_given_ += std::ssize(text);
  bytes_since_limit_was_set_ += std::ssize(text);
  size_ = sys::write_all(file_.get(), text) ? size_ + std::ssize(text) : sys::size_of(file_.get());
  if (bytes_since_limit_was_set_ >= smallest_log) set_limit();
  if (size_ > limit_) cut_out_middle();
}

void BoundedLog::set_limit() {
  bytes_since_limit_was_set_ = 0;
  const int64_t room = sys::free_bytes(path_).value_or(INT64_MAX) / logs_on_disk_;
  limit_ = std::clamp(room / free_bytes_for_each_logged, smallest_log, largest_log);
}

/// Leaves a quarter of the limit at each end, in whole lines where there are any.
void BoundedLog::cut_out_middle() {
  const int64_t kept = limit_ / 4;
  if (head_size_ > kept) {
    const std::string head = sys::read_at(file_.get(), 0, static_cast<size_t>(kept));
    head_size_ = static_cast<int64_t>(std::min(head.find_last_of("\r\n"), head.size() - 1) + 1);
  }
  std::string tail = sys::read_at(file_.get(), size_ - kept, static_cast<size_t>(kept));
  if (const size_t line_end = tail.find_first_of("\r\n"); line_end < tail.size() / 2)
    tail.erase(0, line_end + 1);
  const int64_t missing = bytes_given_ - head_size_ - std::ssize(tail);
  tail.insert(0, "\n" + publish::message_line(fmt::format("{} bytes are left out here", missing)));
  [[maybe_unused]] const bool is_cut =
      ::ftruncate(file_.get(), head_size_) == 0 && sys::write_all(file_.get(), tail);
  size_ = sys::size_of(file_.get());
}

}  // namespace profrun::launch
