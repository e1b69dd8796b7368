#include "trace/writer.hpp"

#include <cerrno>
#include <fstream>
#include <set>
#include <system_error>
#include <unordered_set>

#include <nlohmann/json.hpp>

namespace profrun::trace {
namespace {

using Emit = std::function<void(std::string_view)>;
using std::to_string;

/// Microseconds with three decimals. A double would lose the nanoseconds.
std::string microseconds(Nanos time) {
  const int64_t size = std::abs(time.count());
  return (time.count() < 0 ? "-" : "") + to_string(size / 1000) + "." +
         to_string(1000 + size % 1000).substr(1);
}

/// Perfetto drops a slice that only partly overlaps another on its row, as a step or a phase may a
/// range. So those two get rows of their own, with ids above any thread's.
constexpr int64_t steps_row = 1 << 30;
constexpr int64_t phases_row = steps_row + 1;

int64_t row_of(const Span& span) {
  return span.kind == Kind::step ? steps_row : span.kind == Kind::phase ? phases_row : span.track;
}

const char* category(Kind kind) {
  switch (kind) {
    case Kind::op: return "cpu_op";
    case Kind::python: return "python_function";
    case Kind::runtime_call: return "cuda_runtime";
    case Kind::driver_call: return "cuda_driver";
    case Kind::overhead: return "overhead";
    case Kind::kernel: return "kernel";
    case Kind::memcpy: return "gpu_memcpy";
    case Kind::memset: return "gpu_memset";
    default: return "user_annotation";
  }
}

std::string arguments(const Span& span) {
  if (span.kind == Kind::range) return R"("profrun":"range")";
  if (span.kind == Kind::phase) return R"("profrun":"phase")";
  if (!on_device(span.kind) && !is_call(span.kind)) return "";
  std::string args = R"("correlation":)" + to_string(span.correlation);
  if (on_device(span.kind)) {
    args += R"(,"device":)" + to_string(span.device) + R"(,"stream":)" + to_string(span.track);
  }
  if (span.bytes >= 0) args += R"(,"bytes":)" + to_string(span.bytes);
  return args;
}

int64_t process_of(const Trace& trace, const Span& span) {
  return on_device(span.kind) ? span.device : trace.pid;
}

std::string row_fields(const Trace& trace, const Span& span) {
  return R"("pid":)" + to_string(process_of(trace, span)) + R"(,"tid":)" + to_string(row_of(span));
}

void name_rows(const Trace& trace, const Emit& emit) {
  std::set<int> devices;
  std::set<std::pair<int64_t, int64_t>> named;
  for (const Span& span : trace.spans) {
    const bool is_thread = !on_device(span.kind) && row_of(span) < steps_row;
    if (is_thread || !named.emplace(process_of(trace, span), row_of(span)).second) continue;
    const auto label = [&](const char* what, const std::string& text) {
      emit(std::string(R"({"ph":"M","name":")") + what + "\"," + row_fields(trace, span) +
           R"(,"args":{"name":")" + text + "\"}}");
    };
    if (!on_device(span.kind)) {
      label("thread_name", span.kind == Kind::step ? "steps" : "phases");
      continue;
    }
    if (devices.insert(span.device).second) label("process_name", "GPU " + to_string(span.device));
    label("thread_name", "stream " + to_string(span.track));
  }
}

}  // namespace

void for_each_event(const Trace& trace, Nanos base, const Emit& emit) {
  std::vector<std::string> names;
  names.reserve(trace.names.size());
  for (NameId id = 0; id < trace.names.size(); ++id) {
    names.push_back(nlohmann::json(trace.names[id])
                        .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  std::unordered_set<int64_t> launched;
  for (const Span& span : trace.spans) {
    if (on_device(span.kind) && span.correlation != 0) launched.insert(span.correlation);
  }

  name_rows(trace, emit);
  for (const Span& span : trace.spans) {
    const std::string place =
        row_fields(trace, span) + R"(,"ts":)" + microseconds(span.start + trace.base - base);
    emit(std::string(R"({"ph":"X","cat":")") + category(span.kind) + R"(","name":)" +
         names[span.name] + "," + place + R"(,"dur":)" + microseconds(span.duration) +
         R"(,"args":{)" + arguments(span) + "}}");
    // The arrow from a launch to its work.
    if (launched.contains(span.correlation)) {
      emit(std::string(on_device(span.kind) ? R"({"ph":"f","bp":"e",)" : R"({"ph":"s",)") +
           R"("cat":"ac2g","name":"ac2g","id":)" + to_string(span.correlation) + "," + place + "}");
    }
  }
}

void write(const Trace& trace, const std::filesystem::path& path) {
  std::ofstream file(path, std::ios::binary);
  // Numbers go through to_string: the program that hosts the agent may have set a locale.
  file << R"({"schemaVersion":1,"displayTimeUnit":"ms","baseTimeNanoseconds":)"
       << to_string(trace.base.count());
  std::string process = "process";
  if (trace.rank) {
    file << R"(,"distributedInfo":{"rank":)" << to_string(*trace.rank) << "}";
    process = "rank " + to_string(*trace.rank);
  }
  file << ",\"traceEvents\":[\n"
       << R"({"ph":"M","name":"process_name","pid":)" << to_string(trace.pid)
       << R"(,"tid":0,"args":{"name":")" << process << "\"}}";
  for_each_event(trace, trace.base, [&](std::string_view event) { file << ",\n" << event; });
  file << "\n]}\n";
  file.close();
  if (!file) throw std::system_error(errno, std::generic_category(), path.string());
}

}  // namespace profrun::trace
