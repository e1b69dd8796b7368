#include "trace/nsight.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <stdexcept>

#include "sys/process.hpp"
#include "sys/temporary_directory.hpp"
#include "sys/text.hpp"
#include "trace/cuda_names.hpp"
#include "trace/raw_event.hpp"
#include "trace/sqlite.hpp"

namespace profrun::trace {
namespace {

namespace fs = std::filesystem;
using Row = Database::Row;

/// A global id has the thread in its lowest 24 bits, the process in the next, and then the machine.
constexpr uint64_t id_bits = 24;
constexpr uint64_t id_mask = (uint64_t{1} << id_bits) - 1;

/// The number in "step 12" or "iteration_12", or none.
std::optional<int64_t> number_after(std::string_view word, std::string_view text) {
  if (!text.starts_with(word)) return std::nullopt;
  return Scalar{.text =
                    text.substr(std::min(text.find_first_not_of(" _#", word.size()), text.size()))}
      .integer();
}

/// How a range that is a step is named, and its number if it has one.
struct StepName {
  std::string_view word;
  std::optional<int64_t> number;
};

std::optional<StepName> step_named(std::string_view name) {
  std::string lower(name.substr(0, 40));
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const std::string_view word :
       {"profilerstep", "step", "iter", "iteration", "train_step", "training_step"}) {
    const std::optional<int64_t> number = number_after(word, lower);
    // "step" alone is as often the optimizer's.
    if (number || (lower == word && word != "step")) return StepName{word, number};
  }
  return std::nullopt;
}

class ExportReader {
 public:
  explicit ExportReader(const fs::path& path) : database_(path) {
    if (database_.has_table("rocpd_op") || database_.has_table("rocpd_metadata"))
      throw std::runtime_error(
          "it is rocprof's database, which profrun does not read. On ROCm, record with "
          "torch.profiler");
    if (!database_.has_table("StringIds"))
      throw std::runtime_error("it is an SQLite file, but no export of Nsight Systems");
    database_.for_each("SELECT id, value FROM StringIds",
                       [&](const Row& row) { strings_[row.integer(0)] = row.text(1); });
  }

  std::vector<Trace> read() {
    read_device_work();
    read_calls();
    read_ranges();
    Nanos base{};
    if (database_.has_table("TARGET_INFO_SESSION_START_TIME")) {
      database_.for_each("SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME",
                         [&](const Row& row) { base = Nanos(row.integer(0)); });
    }
    const auto uses_gpu = [](const Trace& trace) {
      return trace.unknown_device_events > 0 ||
             std::ranges::any_of(trace.spans, on_device, &Span::kind);
    };
    std::vector<Trace> traces;
    for (auto& [id, trace] : processes_) traces.emplace_back(std::move(trace)).base = base;
    if (std::ranges::any_of(traces, uses_gpu)) std::erase_if(traces, std::not_fn(uses_gpu));
    if (traces.empty()) traces.emplace_back();
    return traces;
  }

 private:
  using Columns = std::vector<std::string>;

  /// Columns 0 to 2 are the start, the end and the global id. One whose name ends in ? is NULL if
  /// the table lacks it. An export has only the tables for which it has events.
  void for_each(const std::string& table, const Columns& columns,
                const std::function<void(const Row&, Trace&, Span)>& take) {
    if (!database_.has_table(table)) return;
    const std::set<std::string> present = database_.columns_of(table);
    std::string query = "SELECT start, [end]";
    for (const std::string& column : columns) {
      const std::string name = column.substr(0, column.find('?'));
      if (name == column && !present.contains(name))
        throw std::runtime_error(std::string("its table ")
                                     .append(table)
                                     .append(" has no ")
                                     .append(name)
                                     .append("; export it again with a newer nsys"));
      query.append(", ").append(present.contains(name) ? name : "NULL");
    }
    database_.for_each(query + " FROM " + table, [&](const Row& row) {
      const auto id = static_cast<uint64_t>(row.integer(2));
      Trace& trace = processes_[id >> id_bits];
      trace.pid = static_cast<int64_t>(id >> id_bits & id_mask);
      const auto time = [&](int column) {
        return Nanos(std::clamp(row.integer(column), -max_nanoseconds, max_nanoseconds));
      };
      take(row, trace,
           {.start = time(0),
            .duration = time(1) - time(0),
            .track = static_cast<int64_t>(id & id_mask)});
    });
  }

  std::string_view string_at(const Row& row, int column) {
    return row.is_null(column) ? std::string_view() : strings_[row.integer(column)];
  }

  void read_device_work() {
    const auto with = [](Columns own) {
      own.insert(own.begin(), {"globalPid", "deviceId?", "streamId?", "correlationId?"});
      return own;
    };
    const auto add = [](const Row& row, Trace& trace, Span span, Kind kind, std::string_view name) {
      span.device = static_cast<int16_t>(row.integer(3));
      span.track = row.integer(4);
      span.correlation = row.integer(5);
      span.kind = kind;
      span.name = trace.names.intern(name);
      if (kind != Kind::kernel) span.bytes = row.integer(6);
      if (span.duration >= Nanos{}) return trace.spans.push_back(span);
      ++trace.unknown_device_events;
    };
    for_each("CUPTI_ACTIVITY_KIND_KERNEL", with({"demangledName?", "shortName?"}),
             [&](const Row& row, Trace& trace, Span span) {
               add(row, trace, span, Kind::kernel, string_at(row, row.is_null(6) ? 7 : 6));
             });
    for_each("CUPTI_ACTIVITY_KIND_MEMCPY", with({"bytes", "copyKind", "srcKind?", "dstKind?"}),
             [&](const Row& row, Trace& trace, Span span) {
               if (!row.is_null(8) && !row.is_null(9))
                 span.host_memory = host_memory_of(row.integer(8), row.integer(9), /*pageable=*/0);
               add(row, trace, span, Kind::memcpy, copy_name(row.integer(7)));
             });
    for_each("CUPTI_ACTIVITY_KIND_MEMSET", with({"bytes"}),
             [&](const Row& row, Trace& trace, Span span) {
               add(row, trace, span, Kind::memset, "Memset");
             });
    // Without --cuda-graph-trace=node, a whole graph is one event.
    for_each("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", with({"graphId?"}),
             [&](const Row& row, Trace& trace, Span span) {
               add(row, trace, span, Kind::kernel, "CUDA graph " + std::to_string(row.integer(6)));
             });
  }

  static void add_to_host(Trace& trace, Span span, Kind kind, std::string_view name) {
    span.kind = kind;
    span.name = trace.names.intern(name);
    if (span.duration >= Nanos{}) trace.spans.push_back(span);
  }

  void read_calls() {
    for_each("CUPTI_ACTIVITY_KIND_RUNTIME", {"globalTid", "nameId", "correlationId?"},
             [&](const Row& row, Trace& trace, Span span) {
               const std::string& name = strings_[row.integer(3)];
               span.correlation = row.integer(4);
               if (name.starts_with("cuda"))
                 return add_to_host(trace, span, Kind::runtime_call, without_version(name));
               add_to_host(trace, span, Kind::driver_call, name);
             });
    for_each("PROFILER_OVERHEAD", {"globalTid", "nameId?"},
             [&](const Row& row, Trace& trace, Span span) {
               add_to_host(trace, span, Kind::overhead, string_at(row, 3));
             });
  }

  void read_ranges() {
    for_each("NVTX_EVENTS", {"globalTid", "text?", "textId?"},
             [&](const Row& row, Trace& trace, Span span) {
               const std::string_view text = !row.text(3).empty() ? row.text(3) : string_at(row, 4);
               if (const auto rank = number_after(rank_mark, text);
                   rank && *rank >= 0 && *rank < INT32_MAX)
                 trace.rank = static_cast<int>(*rank);
               if (!row.is_null(1)) add_range(trace, span, text);
             });
  }

  /// torch's emit_nvtx() names an operator as in "aten::mm, seq = 4, op_id = 9".
  void add_range(Trace& trace, const Span& span, std::string_view text) {
    const std::string_view name =
        text.substr(0, std::min(text.find(", seq = "), text.find(", op_id = ")));
    if (const std::optional<StepName> step = step_named(name)) {
      // A program may mark each step in two ways, and then the first counts.
      Steps& steps = steps_.try_emplace(&trace, Steps{step->word}).first->second;
      if (steps.word == step->word)
        return add_to_host(
            trace, span, Kind::step,
            std::string(step_prefix) + std::to_string(step->number.value_or(steps.count++)));
    }
    // record_function() passes through emit_nvtx() too, and its names seldom have a namespace.
    const bool is_operator =
        name.size() < text.size() && !name.starts_with("FSDP") &&
        (name.find("::") != std::string_view::npos || name == "record_param_comms");
    add_to_host(trace, span, is_operator ? Kind::op : Kind::annotation, name);
  }

  struct Steps {
    std::string_view word;
    int64_t count = 0;
  };

  Database database_;
  std::map<const Trace*, Steps> steps_;
  std::unordered_map<int64_t, std::string> strings_;
  std::map<uint64_t, Trace> processes_;
};

}  // namespace

bool has_nsight_tables(const fs::path& sqlite_file) {
  return Database(sqlite_file).has_table("StringIds");
}

std::vector<Trace> read_nsight_export(const fs::path& sqlite_file) {
  return ExportReader(sqlite_file).read();
}

std::vector<Trace> read_nsight_report(const fs::path& report) {
  const std::string by_hand =
      sys::shell_words({"nsys", "export", "--type", "sqlite", "--output",
                        fs::path(report).replace_extension(".sqlite"), report});
  const std::optional<fs::path> nsys = sys::find_program("nsys");
  if (!nsys)
    throw std::runtime_error("only nsys can read it, and that is not on PATH. Where it is, run: " +
                             by_hand);
  const sys::TemporaryDirectory folder;
  const fs::path exported = folder.path / "export.sqlite";
  if (!sys::run_command(
           {*nsys, "export", "--type", "sqlite", "--output", exported, fs::absolute(report)})
           .succeeded ||
      !fs::exists(exported))
    throw std::runtime_error(
        "nsys could not export it, and may be older than the one that wrote it. To see why, run: " +
        by_hand);
  return read_nsight_export(exported);
}

}  // namespace profrun::trace
