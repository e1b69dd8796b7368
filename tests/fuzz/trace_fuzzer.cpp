// Any bytes as a trace, through the analysis and into its reports.

#include "input_file.hpp"
#include "report/trace_report.hpp"
#include "trace/reader.hpp"

using namespace profrun;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<report::TraceFile> traces(1);
  try {
    traces[0].analysis =
        analysis::analyse(trace::read(input_file({reinterpret_cast<const char*>(data), size})));
  } catch (const std::runtime_error&) {
    return 0;
  }
  report::traces_text(traces);
  report::traces_json(traces, {});
  return 0;
}
