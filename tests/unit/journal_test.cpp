#include "store/journal.hpp"

#include <fcntl.h>
#include <zlib.h>

#include <random>

#include "support.hpp"
#include "sys/fd.hpp"

namespace profrun::store {
namespace {

using Streams = std::map<SourceId, std::string>;

Streams read_streams(const std::filesystem::path& path) {
  Streams streams;
  JournalReader reader(path);
  for (Record record; reader.next(record);) {
    EXPECT_EQ(record.offset, streams[record.source].size());
    streams[record.source] += record.bytes;
  }
  return streams;
}

TEST(Journal, ACutAtAnyByteGivesEverythingBeforeIt) {
  const test::TemporaryDirectory folder;
  const sys::Fd file = sys::open_fd(folder.path / "whole", O_RDWR | O_CREAT);
  JournalWriter writer(file.get());
  std::mt19937 random(5);
  Streams written;
  std::map<off_t, Streams> flushed = {{0, {}}};
  for (int i = 0; i < 30; ++i) {
    const auto source = static_cast<SourceId>(random() % 3);
    const std::string bytes = "line " + std::to_string(random()) + "\n";
    writer.add({source, written[source].size(), Time(1000 + random() % 50), bytes});
    written[source] += bytes;
    writer.flush();
    flushed[sys::size_of(file.get())] = written;
  }
  writer.finish();

  const std::string whole = sys::read_at(file.get(), 0, 1U << 20U);
  for (size_t size = 0; size <= whole.size(); ++size) {
    Streams read = read_streams(folder.write("cut", whole.substr(0, size)));
    for (const auto& [source, bytes] :
         std::prev(flushed.upper_bound(static_cast<off_t>(size)))->second) {
      ASSERT_TRUE(read[source].starts_with(bytes)) << size;
    }
    for (const auto& [source, bytes] : read)
      ASSERT_TRUE(written[source].starts_with(bytes)) << size;
  }
}

TEST(Journal, KeepsTimesOffsetsAndLongRecords) {
  const test::TemporaryDirectory folder;
  const sys::Fd file = sys::open_fd(folder.path / "j", O_RDWR | O_CREAT);
  JournalWriter writer(file.get());
  writer.add({2, 4096, Time(77), std::string(200'000, 'x')});
  writer.finish();
  JournalReader reader(folder.path / "j");
  uint64_t offset = 4096;
  for (Record record; reader.next(record); offset += record.bytes.size()) {
    EXPECT_EQ(record.offset, offset);
    EXPECT_EQ(record.time, Time(77));
  }
  EXPECT_EQ(offset, 204'096U);
}

TEST(Journal, RefusesAForeignFileAndALaterFormat) {
  const test::TemporaryDirectory folder;
  EXPECT_THROW(read_streams(folder.write("text", "not a journal at all")), std::runtime_error);
  gzFile later = gzopen((folder.path / "later").c_str(), "wb");
  gzputs(later, "profrun journal 2\n");
  gzclose(later);
  EXPECT_THROW(read_streams(folder.path / "later"), std::runtime_error);
}

}  // namespace
}  // namespace profrun::store
