#include "trace/package.hpp"

#include <zlib.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <system_error>
#include <utility>

#include "trace/writer.hpp"

namespace profrun::trace {
namespace {

namespace fs = std::filesystem;

/// Larger than what torch.profiler writes before or after its events.
constexpr std::streamsize block_size = 1 << 20;

[[noreturn]] void fail(const fs::path& path) {
  throw std::system_error(errno, std::generic_category(), path.string());
}

class Input {
 public:
  explicit Input(const fs::path& path) : file_(path, std::ios::binary) {
    if (!file_) fail(path);
  }

  /// Empty at the end.
  std::string next_block() {
    std::string block(block_size, '\0');
    file_.read(block.data(), block_size);
    block.resize(static_cast<size_t>(file_.gcount()));
    return block;
  }

  std::string last_block() {
    file_.seekg(0, std::ios::end);
    file_.seekg(std::max<std::streamoff>(0, file_.tellg() - block_size));
    return next_block();
  }

 private:
  std::ifstream file_;
};

class Output {
 public:
  // A low level: the job is still running, and wants the processor.
  Output(const fs::path& path, Compression compression)
      : path_(path),
        file_(gzopen(path.c_str(), compression == Compression::gzip ? "wb2e" : "wbTe"), gzclose) {
    if (!file_) fail(path_);
  }

  void write(std::string_view bytes) {
    if (gzfwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) fail(path_);
  }

  void finish() {
    if (gzclose(file_.release()) != Z_OK) fail(path_);
  }

 private:
  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

/// Versions of torch put it before the events or after them; the oldest count from the epoch.
Nanos base_time(const std::string& head, const std::string& tail) {
  constexpr std::string_view key = "\"baseTimeNanoseconds\":";
  for (const std::string* text : {&head, &tail}) {
    if (const size_t at = text->find(key); at != std::string::npos) {
      return Nanos(std::strtoll(text->c_str() + at + key.size(), nullptr, 10));
    }
  }
  return {};
}

}  // namespace

void package(const Trace& trace, const fs::path& to, Compression compression) {
  Output output(to, compression);
  write(trace, [&](std::string_view piece) { output.write(piece); });
  output.finish();
}

void package_with(const Trace& extra, const fs::path& from, const fs::path& to,
                  Compression compression) {
  Input input(from);
  const std::string head = input.next_block();
  const size_t list = head.find('[', head.find("\"traceEvents\""));
  if (list == std::string::npos) throw std::runtime_error("torch.profiler exported no events");
  const size_t first = head.find_first_not_of(" \t\r\n", list + 1);
  const bool has_events = first != std::string::npos && head[first] != ']';

  Output output(to, compression);
  output.write(std::string_view(head).substr(0, list + 1));
  bool wrote = false;
  for_each_event(extra, base_time(head, Input(from).last_block()), [&](std::string_view event) {
    output.write(std::exchange(wrote, true) ? ",\n" : "\n");
    output.write(event);
  });
  if (wrote && has_events) output.write(",");
  output.write(std::string_view(head).substr(list + 1));
  for (std::string block; !(block = input.next_block()).empty();) output.write(block);
  output.finish();
}

}  // namespace profrun::trace
