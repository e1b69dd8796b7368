#include "analysis/trace/flops.hpp"
#include "analysis/trace/trace_analysis.hpp"
#include "support.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"
#include "trace/dump.hpp"
#include "trace/merge.hpp"
#include "trace/raw_event.hpp"
#include "trace/reader.hpp"

namespace profrun::trace {
namespace {

using namespace std::chrono_literals;

std::string event(const std::string& category, const std::string& name, int start, int duration,
                  const std::string& args = "", int thread = 1) {
  return R"({"ph":"X","cat":")" + category + R"(","name":")" + name + R"(","pid":0,"tid":)" +
         std::to_string(thread) + R"(,"ts":)" + std::to_string(start) + R"(,"dur":)" +
         std::to_string(duration) + R"(,"args":{)" + args + "}}";
}

Trace read_text(const std::string& text) {
  return read(test::TemporaryDirectory().write("t.json", text));
}

analysis::TraceAnalysis analyse(const std::vector<std::string>& events,
                                const std::string& after = "") {
  return analysis::analyse(
      read_text(R"({"traceEvents":[)" + sys::joined(events, ",") + "]" + after + "}"));
}

std::string failure(const std::string& text) {
  try {
    read_text(text);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "";
}

TEST(TraceReader, KeepsNanosecondsThatADoubleWouldLose) {
  EXPECT_EQ(parse_microseconds("1695835542514261.001"), Nanos(1695835542514261001));
  EXPECT_EQ(parse_microseconds("1.5e3"), 1500us);
  EXPECT_EQ(parse_microseconds("-2.0005"), -2001ns);
  EXPECT_EQ(parse_microseconds("25E-4"), 3ns);
  for (const char* bad : {"", "x", "1e30", "1.2.3"}) EXPECT_FALSE(parse_microseconds(bad)) << bad;
}

TEST(TraceReader, ReadsOldSpellingsOddIdsAndLongNames) {
  const std::string name(5000, 'k');
  const auto result =
      analyse({R"({"dur":2,"ts":9,"tid":"stream 7","pid":"","name":")" + name +
                   R"(","cat":"Kernel","ph":"X"})",
               event("Memcpy", "copy", 1, 2), event("gpu_user_annotation", "not work", 0, 99),
               event("cuda_sync", "Stream Sync", 0, 99),
               R"({"ph":"X","cat":"Trace","pid":"Spans","tid":""})"},
              R"(,"distributedInfo":{"pg_config":[{"rank":9}],"rank":3})");
  EXPECT_EQ(result.rank, 3);
  const analysis::GpuBreakdown gpu = result.gpu.value_or(analysis::GpuBreakdown{});
  EXPECT_EQ(std::tuple(gpu.totals.events, gpu.totals.span, gpu.totals.busy),
            std::tuple(2, 10us, 4us));
  EXPECT_EQ(gpu.kernels.at(0).name, name);
}

TEST(TraceReader, ReadsPastBareInfinitiesWhereverABlockEnds) {
  const std::string kernel =
      event("kernel", R"(a\"inf\\)", 0, 2, R"("a":-Infinity,"b":inf,"c":NaN,"d":null,"e":[-nan])");
  for (size_t padding = (1U << 18U) - kernel.size(); padding < 1U << 18U; ++padding) {
    const Trace trace = read_text("[" + std::string(padding, ' ') + kernel + "]");
    ASSERT_EQ(trace.names[trace.spans.at(0).name], R"(a"inf\)");
  }
  EXPECT_TRUE(failure(R"([{"ph":"X","cat":"kernel","ts":1,"dur":NaN}])")
                  .starts_with("an event has no usable"));
}

TEST(TraceReader, ReadsPastAByteOrderMarkAndNestedLists) {
  const std::string nested = "\"a\":" + std::string(60, '[') + std::string(60, ']');
  EXPECT_EQ(read_text("\xEF\xBB\xBF[" + event("cpu_op", "mm", 0, 1, nested) + "]").spans.size(),
            1U);
}

TEST(TraceReader, RefusesWhatIsBeyondItsLimits) {
  const auto error_of = [](const std::string& arguments) -> std::string {
    try {
      read_text("[" + event("cpu_op", "mm", 0, 1, arguments) + "]");
      return "";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  };
  EXPECT_TRUE(error_of("\"a\":" + std::string(62, '[')).starts_with("it is nested more than 64"));
  EXPECT_TRUE(error_of(R"("a":")" + std::string(size_t{17} << 20U, 'x') + "\"")
                  .starts_with("an event or a value is longer than 16 MiB"));
}

TEST(TraceReader, LeavesOutOperatorsThatNeverEnded) {
  EXPECT_EQ(read_text(R"([{"ph":"X","cat":"cpu_op","ts":1},)"
                      R"({"ph":"X","cat":"cpu_op","ts":1,"dur":18446744073709551615},)" +
                      event("cpu_op", "mm", 0, 1) + "]")
                .spans.size(),
            1U);
}

TEST(TraceReader, NamesTheCauseAndTheOffset) {
  EXPECT_EQ(failure(R"({"traceEvents":[{"ph")"), "the file is truncated (at byte 21)");
  EXPECT_EQ(failure("step,loss\n"), "it is not JSON (at byte 1)");
  EXPECT_EQ(failure(""), "the file is empty (at byte 0)");
  EXPECT_EQ(failure("{\"traceEvents\":[\"\xFF\"]}"), "a string is not UTF-8 (at byte 18)");
  EXPECT_EQ(failure("[\"a\tb\"]"), "a string holds a raw control character (at byte 4)");
  EXPECT_EQ(failure(R"({"traceEvents":["\udc00"]})"), "the JSON is malformed (at byte 18)");
  EXPECT_EQ(failure("[\"\xF0"), "the file is truncated (at byte 3)");
  EXPECT_TRUE(failure(R"({"a":1})").starts_with("it is JSON, but not a trace"));
}

TEST(TraceReader, PairsBeginsAndEndsInAnyOrder) {
  const Trace trace = read_text(
      R"([{"ph":"E","ts":9,"tid":7},{"ph":"B","cat":"kernel","name":"a","ts":1,"tid":7},)"
      R"({"ph":"B","cat":"kernel","name":"never ends","ts":20,"tid":7},)"
      R"({"ph":"B","cat":"cpu_op","name":"b","ts":2,"tid":1},{"ph":"E","ts":3,"tid":1}])");
  ASSERT_EQ(trace.spans.size(), 2U);
  EXPECT_EQ(std::tuple(trace.spans[1].kind, trace.spans[1].start, trace.spans[1].duration),
            std::tuple(Kind::kernel, 1us, 8us));
  EXPECT_EQ(trace.unknown_device_events, 1);
}

TEST(TraceReader, LetsOnlyABareListEndEarlyAndOnlyBetweenEvents) {
  const std::string kernel = event("kernel", "a", 0, 1);
  for (const char* end : {"", ",", ",\n", ",]"})
    EXPECT_EQ(read_text("[" + kernel + end).spans.size(), 1U) << end;
  EXPECT_TRUE(failure("[" + kernel + ",{").starts_with("the file is truncated"));
  EXPECT_TRUE(failure(R"({"traceEvents":[)" + kernel + ",").starts_with("the file is truncated"));
}

TEST(TraceReader, CountsTheDeviceEventsThatItDoesNotUnderstand) {
  const auto result = analyse({event("mtia_ccp_events", "a", 0, 1, R"("stream":1)"),
                               event("new_on_host", "b", 0, 1),
                               event("gpu_user_annotation", "c", 0, 1, R"("stream":1)")});
  EXPECT_EQ(std::tuple(result.unknown_device_events, result.gpu.has_value()), std::tuple(1, false));
}

std::string json_of(const Trace& trace, const std::filesystem::path& merged_with = {}) {
  std::string text;
  const Emit emit = [&](std::string_view piece) { text += piece; };
  merged_with.empty() ? write(trace, emit) : write_merged(trace, merged_with, emit);
  return text;
}

TEST(TraceWriter, PutsItsEventsIntoABareListToo) {
  Trace ours{.base = 5s};
  ours.spans.push_back({.start = 2us, .duration = 7us, .kind = Kind::range});
  const test::TemporaryDirectory folder;
  const auto torch = folder.write(
      "torch.json", R"([{"name":"mm","ph":"X","ts":1,"dur":2,"tid":1,"pid":"CPU functions"}])");
  const Trace all = read(folder.write("all", json_of(ours, torch)));
  ASSERT_EQ(all.spans.size(), 2U);
  EXPECT_EQ(std::tuple(all.base + all.spans[0].start, all.names[all.spans[1].name]),
            std::tuple(5s + 2us, "mm"));
}

TEST(TraceWriter, WhatItWritesReadsBackInsideATorchTrace) {
  Trace ours;
  ours.base = 1'000'000'500ns;
  ours.spans.push_back({.start = 1ns,
                        .duration = 7ns,
                        .name = ours.names.intern("a\"\\\x01\xFF"),
                        .kind = Kind::range});
  const test::TemporaryDirectory folder;
  const Trace read_back = read(folder.write("ours.json", json_of(ours)));
  const auto torch =
      folder.write("torch.json", R"({"traceEvents": [)" + event("cpu_op", "mm", 0, 1) +
                                     R"(], "baseTimeNanoseconds": 1000000000})");
  const Trace all = read(folder.write("all", json_of(read_back, torch)));
  ASSERT_EQ(all.spans.size(), 2U);
  EXPECT_EQ(std::tuple(all.spans[0].start, all.spans[0].duration), std::tuple(501ns, 7ns));
  EXPECT_EQ(all.spans[0].kind, Kind::range);
  EXPECT_EQ(all.names[all.spans[0].name], "a\"\\\x01\xEF\xBF\xBD");
}

Trace one_copy() {
  Trace trace{.base = 5s, .rank = 3, .pid = 77};
  trace.names.intern("unused");
  trace.spans.push_back({.start = 1ns,
                         .duration = 7ns,
                         .track = 9,
                         .correlation = 4,
                         .bytes = 64,
                         .name = trace.names.intern(std::string_view("a\0b", 3)),
                         .device = 2,
                         .kind = Kind::memcpy});
  return trace;
}

TEST(Dump, GivesTheSameTraceBack) {
  const test::TemporaryDirectory folder;
  dump(one_copy(), folder.path / "spans");
  const std::string loaded = json_of(load_dump(folder.path / "spans"));
  EXPECT_EQ(loaded, json_of(one_copy()));
  EXPECT_EQ(read(folder.write("loaded", loaded)).spans.at(0).bytes, 64);
}

TEST(Dump, IsRefusedIfCutAnywhereOrOfAnotherRelease) {
  const test::TemporaryDirectory folder;
  dump(one_copy(), folder.path / "spans");
  const std::string whole = sys::read_file(folder.path / "spans").value_or("");
  const auto cause = [&](const std::string& bytes) -> std::string {
    try {
      return std::to_string(load_dump(folder.write("other", bytes)).spans.size());
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  };
  EXPECT_EQ(cause(whole), "1");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(cause(whole.substr(0, size)).ends_with("is damaged")) << size;
  }
  EXPECT_TRUE(cause("profrun spans 9" + whole.substr(15)).ends_with("another release of profrun"));
}

TEST(Operators, SelfTimesLeaveOutChildrenAndFollowLaunches) {
  const auto rows =
      analyse({event("kernel", "gemm", 500, 70, R"("correlation":1.0)"),
               event("cuda_runtime", "cudaLaunchKernel", 20, 5, R"("correlation":1)"),
               event("cpu_op", "aten::mm", 10, 30), event("cpu_op", "aten::linear", 0, 100),
               event("user_annotation", "ProfilerStep#1", 0, 900),
               event("cpu_op", "aten::mm", 15, 2, "", 2)})
          .operators.by_name;
  ASSERT_EQ(rows.size(), 3U);
  EXPECT_EQ(std::tuple(rows[0].name, rows[0].self_cpu, rows[0].self_device),
            std::tuple("aten::linear", 70us, 0us));
  EXPECT_EQ(std::tuple(rows[1].name, rows[1].calls, rows[1].self_cpu, rows[1].self_device),
            std::tuple("aten::mm", 2, 27us, 70us));
}

TEST(Operators, FlopsComeFromTheShapes) {
  EXPECT_EQ(analysis::estimate_flops("aten::addmm", "[[8], [4, 16], [16, 8], [], []]", ""), 1024);
  EXPECT_EQ(analysis::estimate_flops("aten::bmm", "[[3, 4, 16], [3, 16, 8]]", ""), 3072);
  EXPECT_EQ(analysis::estimate_flops("aten::conv2d", "[[2, 3, 8, 8], [4, 3, 3, 3]]",
                                     "[null, null, null, [2, 2], [1, 1], [1, 1], 1]"),
            2 * (2 * 4 * 4 * 4) * 27);
  EXPECT_EQ(analysis::estimate_flops("aten::mm", "[", ""), 0);
}

TEST(GpuBreakdown, SeparatesExposedCommunicationAndExplainsGaps) {
  const auto gpu =
      analyse({event("kernel", "gemm", 100, 10, R"("correlation":2,"device":0)"),
               event("kernel", "ncclDevKernel_AllReduce", 5, 15, R"("device":0)"),
               event("kernel", "gemm", 0, 10, R"("device":0)"),
               event("gpu_memcpy", "HtoD", 2, 4, R"("device":1,"bytes":8000)"),
               event("cuda_runtime", "cudaLaunchKernel", 95, 2, R"("correlation":2)", 9),
               event("user_annotation", "ProfilerStep#4", 15, 99),
               event("user_annotation", "data", 22, 74, R"("profrun":"phase")"),
               event("cpu_op", "aten::stack", 30, 60)})
          .gpu.value_or(analysis::GpuBreakdown{});
  EXPECT_EQ(std::tuple(gpu.totals.busy, gpu.totals.idle(), gpu.totals.compute),
            std::tuple(30us, 80us, 20us));
  EXPECT_EQ(std::tuple(gpu.totals.communication, gpu.totals.exposed_communication),
            std::tuple(15us, 10us));
  EXPECT_EQ(gpu.devices.at(1).totals.busy, 4us);
  EXPECT_EQ(gpu.copies.at(0).bytes, 8000);
  EXPECT_EQ(std::tuple(gpu.steps.at(0).name, gpu.steps.at(0).total),
            std::tuple("ProfilerStep#4", 10us));
  EXPECT_EQ(std::tuple(gpu.ranges.at(1).name, gpu.ranges.at(1).total), std::tuple("data", 10us));
  EXPECT_EQ(std::tuple(gpu.gaps.at(0).duration, gpu.gaps.at(0).host),
            std::tuple(80us, "aten::stack in data"));
}

TEST(GpuBreakdown, IsAbsentForATraceOfTheCpu) {
  EXPECT_FALSE(analyse({event("cpu_op", "mm", 0, 1)}).gpu);
}

}  // namespace
}  // namespace profrun::trace
