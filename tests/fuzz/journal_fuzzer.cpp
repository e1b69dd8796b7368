// Any bytes as a journal. Bytes that look like gzip are the file; others are its unpacked text.

#include <zlib.h>

#include "gates/gates.hpp"
#include "input_file.hpp"
#include "report/reports.hpp"
#include "stats/replay.hpp"

using namespace profrun;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const std::string path = input_file(bytes);
  if (!bytes.starts_with("\x1f\x8b")) {
    gzFile file = gzopen(path.c_str(), "wb0");
    gzfwrite(data, 1, size, file);
    gzclose(file);
  }
  try {
    stats::Run run = stats::replay({path});
    run.world_size = std::min<int64_t>(run.world_size, 100);
    const report::Traces none;
    report::summary_json({run, none, gates::failures(run, none)});
  } catch (const std::runtime_error&) {
    return 0;
  }
  return 0;
}
