#include "store/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <charconv>
#include <stdexcept>

#include "sys/fd.hpp"

namespace profrun::store {
namespace {

constexpr int journal_format = 1;
constexpr std::string_view magic = "profrun journal ";
/// A longer record is read in pieces. The launcher never takes this much from a pipe at once.
constexpr size_t longest_piece = size_t{1} << 20U;
constexpr int gzip_window = 15 + 16;

Bytef* as_bytes(const char* text) { return reinterpret_cast<Bytef*>(const_cast<char*>(text)); }

[[noreturn]] void throw_not_a_journal(const std::filesystem::path& path) {
  throw std::runtime_error(path.string() + " is not a profrun journal");
}

template <typename Number>
bool take_number(std::string_view& text, Number& number) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(std::min(static_cast<size_t>(stop - text.data()) + 1, text.size()));
  return error == std::errc();
}

}  // namespace

std::filesystem::path journal_piece(const std::filesystem::path& journal, int64_t number) {
  return number == 0 ? journal.string() : fmt::format("{}.piece-{}", journal.string(), number);
}

JournalWriter::JournalWriter(int fd) : fd_(fd), stream_(std::make_unique<z_stream>()) {
  if (deflateInit2(stream_.get(), 2, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  pack(fmt::format("{}{}\n", magic, journal_format), Z_NO_FLUSH);
}

JournalWriter::~JournalWriter() { deflateEnd(stream_.get()); }

void JournalWriter::add(const Record& record) {
  uint64_t& end = ends_[record.source];
  pack(fmt::format("{} {} {} {}\n", record.source, record.offset - end,
                   (record.time - last_time_).count(), record.bytes.size()),
       Z_NO_FLUSH);
  pack(record.bytes, Z_NO_FLUSH);
  end = record.offset + record.bytes.size();
  last_time_ = record.time;
}

void JournalWriter::flush() { pack({}, Z_SYNC_FLUSH); }
void JournalWriter::finish() { pack({}, Z_FINISH); }

void JournalWriter::pack(std::string_view bytes, int mode) {
  stream_->next_in = as_bytes(bytes.begin());
  stream_->avail_in = static_cast<uInt>(bytes.size());
  std::array<char, 32768> packed;
  do {
    stream_->next_out = as_bytes(packed.data());
    stream_->avail_out = packed.size();
    deflate(stream_.get(), mode);
    if (!sys::write_all(fd_, {packed.data(), packed.size() - stream_->avail_out})) {
      sys::throw_errno("the journal cannot be written");
    }
  } while (stream_->avail_out == 0);
}

JournalReader::JournalReader(const std::filesystem::path& path)
    : path_(path), stream_(std::make_unique<z_stream>()) {
  sys::open_fd(path, O_RDONLY);
  if (inflateInit2(stream_.get(), gzip_window) != Z_OK) throw std::bad_alloc();
}

JournalReader::~JournalReader() { inflateEnd(stream_.get()); }

bool JournalReader::is_whole() const { return result_ == Z_STREAM_END; }
bool JournalReader::is_damaged() const { return result_ == Z_DATA_ERROR; }

bool JournalReader::fill() {
  while (unread_.empty() && result_ == Z_OK) {
    if (stream_->avail_in == 0) {
      // Opened for each block: a job may have more journals than a process may have open files.
      packed_ = sys::read_at(sys::try_open_fd(path_, O_RDONLY).get(), offset_, 32768);
      if (packed_.empty() && offset_ >= journal_piece_bytes) {
        const sys::Fd piece =
            sys::try_open_fd(journal_piece(path_, offset_ / journal_piece_bytes), O_RDONLY);
        packed_ = sys::read_at(piece.get(), offset_ % journal_piece_bytes, 32768);
      }
      offset_ += static_cast<off_t>(packed_.size());
      stream_->next_in = as_bytes(packed_.data());
      stream_->avail_in = static_cast<uInt>(packed_.size());
    }
    stream_->next_out = as_bytes(plain_.data());
    stream_->avail_out = static_cast<uInt>(plain_.size());
    const int result = inflate(stream_.get(), Z_NO_FLUSH);
    if (result == Z_DATA_ERROR && stream_->total_out == 0) throw_not_a_journal(path_);
    result_ = result;
    unread_ = {plain_.data(), plain_.size() - stream_->avail_out};
  }
  return !unread_.empty();
}

bool JournalReader::read_line(std::string& line) {
  constexpr size_t longest = 100;
  while (line.size() < longest && fill()) {
    const char next = unread_.front();
    unread_.remove_prefix(1);
    if (next == '\n') return true;
    line += next;
  }
  return false;
}

bool JournalReader::read_record_header() {
  std::string line;
  if (!has_read_magic_) {
    const bool whole = read_line(line);
    if (!magic.starts_with(line.substr(0, magic.size()))) throw_not_a_journal(path_);
    if (!whole) return false;
    if (line != fmt::format("{}{}", magic, journal_format)) {
      throw std::runtime_error(path_.string() + " has a later format; upgrade profrun to read it");
    }
    has_read_magic_ = true;
    line.clear();
  }
  if (!read_line(line)) return false;
  std::string_view fields = line;
  uint64_t skipped = 0;
  int64_t elapsed = 0;
  if (!take_number(fields, current_.source) || !take_number(fields, skipped) ||
      !take_number(fields, elapsed) || !take_number(fields, remaining_)) {
    return false;
  }
  // Times in nanoseconds must not overflow.
  constexpr int64_t latest = int64_t{1} << 52U;
  if (elapsed < -current_.time.count() || elapsed > latest - current_.time.count()) return false;
  ends_[current_.source] += skipped;
  current_.time += Time(elapsed);
  return true;
}

bool JournalReader::next(Record& record) {
  while (remaining_ == 0) {
    if (read_record_header()) continue;
    remaining_ = 0;
    // Read on to the end, where gzip's checksum shows whether the file is whole.
    for (unread_ = {}; fill();) unread_ = {};
    return false;
  }
  // The record is given whole, as the launcher saw it: steps that arrived together share a time.
  bytes_.clear();
  while (remaining_ > 0 && bytes_.size() < longest_piece && fill()) {
    const std::string_view piece = unread_.substr(0, remaining_);
    bytes_ += piece;
    unread_.remove_prefix(piece.size());
    remaining_ -= piece.size();
  }
  if (bytes_.empty()) return false;
  uint64_t& end = ends_[current_.source];
  current_.offset = end;
  current_.bytes = bytes_;
  end += current_.bytes.size();
  record = current_;
  return true;
}

}  // namespace profrun::store
