#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "store/record.hpp"

struct z_stream_s;

/// A journal is one gzip stream: the line "profrun journal 1", then for each record the line
/// "<source> <bytes skipped> <microseconds since the last record> <size>" and its bytes. Deflate
/// decodes up to any cut, so a torn write costs only what follows it.
namespace profrun::store {

/// A bucket gets a journal that is still growing in pieces of this size. The first has the
/// journal's own name, and is overwritten with all of it at the end.
inline constexpr int64_t journal_piece_bytes = int64_t{128} << 10U;
std::filesystem::path journal_piece(const std::filesystem::path& journal, int64_t number);

/// Methods throw std::system_error when the file cannot be written.
class JournalWriter {
 public:
  /// Does not own `fd`.
  explicit JournalWriter(int fd);
  JournalWriter(const JournalWriter&) = delete;
  JournalWriter& operator=(const JournalWriter&) = delete;
  ~JournalWriter();

  void add(const Record& record);
  /// Makes all that was added readable.
  void flush();
  void finish();

 private:
  void pack(std::string_view bytes, int mode);

  int fd_;
  std::unique_ptr<z_stream_s> stream_;
  std::map<SourceId, uint64_t> ends_;
  Time last_time_{};
};

/// Reads a journal as far as it is intact.
class JournalReader {
 public:
  /// Throws std::runtime_error if the file cannot be opened.
  explicit JournalReader(const std::filesystem::path& path);
  JournalReader(const JournalReader&) = delete;
  JournalReader& operator=(const JournalReader&) = delete;
  ~JournalReader();

  /// The record's bytes are valid until the next call. A long record comes in several pieces.
  /// Throws std::runtime_error if the file is no journal, or one of a later format.
  bool next(Record& record);
  /// Once next() has given false: whether the writer had finished the file, and it is unharmed.
  [[nodiscard]] bool is_whole() const;
  /// Once next() has given false: whether the file's bytes were altered, rather than cut off.
  [[nodiscard]] bool is_damaged() const;

 private:
  bool fill();
  bool read_line(std::string& line);
  bool read_record_header();

  std::filesystem::path path_;
  std::unique_ptr<z_stream_s> stream_;
  int result_ = 0;  ///< Of the last inflate(), and Z_OK until the stream has ended.
  int64_t offset_ = 0;
  std::string packed_;
  std::string plain_ = std::string(32768, '\0');
  std::string_view unread_;
  bool has_read_magic_ = false;
  std::map<SourceId, uint64_t> ends_;
  Record current_;
  std::string bytes_;  ///< Those of `current_`.
  uint64_t remaining_ = 0;
};

}  // namespace profrun::store
