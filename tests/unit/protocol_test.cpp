#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <thread>

#include "protocol/control_page.hpp"
#include "protocol/encoder.hpp"
#include "protocol/json_fields.hpp"
#include "protocol/line_splitter.hpp"
#include "protocol/parser.hpp"
#include "protocol/settings.hpp"

namespace profrun::protocol {
namespace {

Step parse_step(const std::string& line) {
  return std::get<Step>(std::get<Event>(Parser().parse(line)).payload);
}

std::string rejection(const std::string& line) {
  const Parsed parsed = Parser().parse(line);
  const auto* rejected = std::get_if<Rejected>(&parsed);
  return rejected != nullptr ? rejected->why.kind : "accepted";
}

std::vector<Event> round_trip(const Payload& payload) {
  std::vector<Event> events;
  encode(3, payload, [&](std::string_view line) {
    EXPECT_LE(line.size(), 4096U);
    events.push_back(std::get<Event>(Parser().parse(line.substr(1, line.size() - 2))));
  });
  return events;
}

TEST(Parser, ReadsEveryFieldOfAStep) {
  const Step step = parse_step(
      R"({"step":10.0,"stage":"validate","epoch":2,"total":1e2,"skipped":true,"duration":0.5,)"
      R"("metrics":{"z":1,"a":"text"},"timers":{"io":0.25},"wait":0.125,"event":"step"})");
  EXPECT_EQ(step, (Step{10,
                        Stage::validate,
                        2,
                        100,
                        true,
                        {{"z", 1.0}, {"a", "text"}},
                        {{"io", Seconds(0.25)}, {"wait", Seconds(0.125), 1, TimerKind::phase}},
                        Seconds(0.5)}));
}

TEST(Parser, AcceptsWhatPythonAndWindowsWrite) {
  const Step step = parse_step(
      "\xEF\xBB\xBF"
      R"({"event": "step", "epoch": null, "metrics": {"a": NaN, "b": Infinity, "c": -Infinity, )"
      R"("d\" NaN": " NaN,"}})"
      "\r");
  EXPECT_TRUE(std::isnan(std::get<double>(step.metrics[0].value)));
  EXPECT_EQ(step.metrics[1].value, Value(INFINITY));
  EXPECT_EQ(step.metrics[2].value, Value(-INFINITY));
  EXPECT_EQ(step.metrics[3], (Metric{"d\" NaN", " NaN,"}));
  EXPECT_FALSE(step.epoch);
}

TEST(Parser, IgnoresBlankLinesUnknownEventsAndUnknownFields) {
  for (const char* line : {"", " \t\r", R"({"event":"later","step":"x","rank":-1})"}) {
    EXPECT_TRUE(std::holds_alternative<Ignored>(Parser().parse(line))) << line;
  }
  EXPECT_EQ(parse_step(R"({"event":"step","more":{"step":[1,{"rank":2}]},"agent":1})"), Step{});
}

TEST(Parser, NamesTheCauseOfEachRejection) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"loss 2.3", "not valid JSON"},
      {R"({"event":"step"} x)", "not valid JSON"},
      {R"({"event":"step","step":1NaN})", "not valid JSON"},
      {std::string("{\"event\":\"step\"}\0x", 18), "not valid JSON"},
      {"{\"event\":\"\xFF\"}", "not UTF-8"},
      {"[1]", "not a JSON object"},
      {"{}", "\"event\" must be a string"},
      {R"({"event":"step","step":-1})", "\"step\" must be a whole number"},
      {R"({"event":"step","step":1.5})", "\"step\" must be a whole number"},
      {R"({"event":"step","step":NaN})", "\"step\" must be a whole number"},
      {R"({"event":"step","step":1e999})", "too large"},
      {R"({"event":"step","rank":1048576})", "below 1048576"},
      {R"({"event":"step","stage":"train"})", "one of fit, sanity, validate, test, predict"},
      {R"({"event":"step","duration":-1})", "\"duration\" must be"},
      {R"({"event":"step","step":"5x"})", "\"step\" must be a whole number"},
      {R"({"event":"step","step":"nan"})", "\"step\" must be a whole number"},
      {R"({"event":"step","metrics":[1]})", "must be an object"},
      {R"({"event":"metric","value":1})", "\"name\" must be"},
      {R"({"event":"metric","name":"a"})", "\"value\" must be"},
      {R"({"event":"profile","action":"go"})", "start or stop"},
  };
  for (const auto& [line, cause] : cases) {
    EXPECT_NE(rejection(line).find(cause), std::string::npos) << line << ": " << rejection(line);
  }
}

TEST(Parser, ReadsWhatAShellScriptWrites) {
  EXPECT_EQ(parse_step(R"({"event":"Step","step":"5","stage":"TEST","epoch":1.5,"skipped":"true",)"
                       R"("duration":"0.25","timers":{"io":"1"},"metrics":[]})"),
            (Step{.step = 5,
                  .stage = Stage::test,
                  .epoch = 1,
                  .skipped = true,
                  .timers = {{"io", Seconds(1)}},
                  .duration = Seconds(0.25)}));
}

TEST(Parser, LeavesOutAnUnusableValueAndKeepsItsStep) {
  const Parsed parsed = Parser().parse(
      R"({"event":"step","metrics":{"a":null,"b":true,"c":[1],"d":2},"timers":{"e":-1,"f":null}})");
  const auto& event = std::get<Event>(parsed);
  EXPECT_EQ(std::get<Step>(event.payload), (Step{.metrics = {{"b", 1.0}, {"d", 2.0}}}));
  EXPECT_EQ(event.left_out, (std::vector<std::string>{"c", "e"}));
  EXPECT_EQ(rejection(R"({"event":"metric","name":"a","value":null})"), "accepted");
}

TEST(Parser, Takes32LevelsAndNoMore) {
  const auto nested = [](size_t lists) {
    return R"({"event":"step","x":)" + std::string(lists, '[') + std::string(lists, ']') + "}";
  };
  EXPECT_EQ(rejection(nested(31)), "accepted");
  EXPECT_EQ(rejection(nested(32)), "it is nested more than 32 levels deep");
  EXPECT_EQ(rejection(nested(400'000)), "it is nested more than 32 levels deep");
}

TEST(Parser, ADamagedLineLeavesNothingBehindForTheNext) {
  const std::string good =
      R"({"event":"step","step":4,"metrics":{"a":NaN,"b":"x"},"timers":{"t":1}})";
  std::mt19937 random(3);
  Parser parser;
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = good;
    for (int hit = 0; hit < 3; ++hit)
      damaged[random() % damaged.size()] = static_cast<char>(random());
    parser.parse(damaged.substr(0, random() % (2 * damaged.size())));
    ASSERT_EQ(std::get<Event>(parser.parse(R"({"event":"step"})")), (Event{std::nullopt, Step{}}));
  }
}

TEST(LineSplitter, GivesTheSameLinesWhereverTheStreamIsCut) {
  const std::string longest(max_line_bytes, 'x');
  const std::string stream = "a\n\nbc\n" + longest + "\n" + longest + "y\nd\nlast";
  std::mt19937 random(4);
  for (int round = 0; round < 20; ++round) {
    std::vector<size_t> sizes;
    const auto keep = [&](std::string_view line, bool too_long) {
      sizes.push_back(too_long ? 0 : line.size());
    };
    LineSplitter splitter;
    for (size_t at = 0, size = 0; at < stream.size(); at += size) {
      size = 1 + random() % (size_t{1} << (random() % 23));
      splitter.feed(std::string_view(stream).substr(at, size), keep);
    }
    splitter.finish(keep);
    ASSERT_EQ(sizes, (std::vector<size_t>{1, 2, max_line_bytes, 0, 1, 4}));
  }
}

TEST(Encoder, WritesWhatTheParserReadsBack) {
  const std::vector<Payload> payloads = {
      Step{7,
           Stage::test,
           1,
           9,
           true,
           {{"q\"\\\n\xC3\xA9", 0.1}, {"s", "v"}, {"i", -INFINITY}},
           {{"data", Seconds(0.5), 2, TimerKind::phase}, {"mine", Seconds(0.25), 3}},
           Seconds(1.5),
           AgentFields{true, 1, 2, 64, 4096, Seconds(3), std::nullopt, 4, 5, true}},
      Part{{{"a", 1.0}}, {}, 4, Stage::fit},
      Late{.metrics = {{"loss", 2.0}}, .step = 5},
      Late{.ticket = 7},
      DeviceTime{5,
                 Seconds(0.5),
                 Seconds(2),
                 Seconds(0.25),
                 Seconds(1),
                 true,
                 {{"wait", Seconds(0.125), 2, TimerKind::phase}}},
      DeviceTime{6},
      Hello{42, 8, 16, 2, Time(1'800'000'000'000'000)},
      WindowUpdate{
          WindowState::closed, "1-2", Backend::cupti, "why", 10, 20, true, Seconds(0.5), 3, {"n"}},
      Profile{Profile::Action::stop},
      Device{.memory_used = 0, .problem = "none", .xid = 79},
      Exit{.pid = 7, .at = Time(9), .error = "KeyError", .traceback = std::string(3500, 't')},
      CaptureStall{true, Time(3)},
      Compilation{Seconds(2), "f", "a.py", 4, "guard"},
      Facts{{{"cores", 2.0}}},
      Note{"text", true}};
  for (const Payload& payload : payloads)
    EXPECT_EQ(round_trip(payload), (std::vector<Event>{{3, payload}}));
}

TEST(Encoder, SendsWhatDoesNotFitALineAheadOfTheStep) {
  Step step{.step = 1, .agent = AgentFields{}};
  for (int i = 0; i < 900; ++i) {
    step.metrics.push_back({"metric " + std::to_string(i), 1.0 * i});
    step.timers.push_back({"range " + std::to_string(i), Seconds(1)});
  }
  std::vector<Event> events = round_trip(step);
  Step joined = std::get<Step>(events.back().payload);
  events.pop_back();
  for (const Event& event : events) {
    const auto& part = std::get<Part>(event.payload);
    joined.metrics.insert(joined.metrics.end(), part.metrics.begin(), part.metrics.end());
    joined.timers.insert(joined.timers.end(), part.timers.begin(), part.timers.end());
  }
  EXPECT_EQ(joined, step);
}

TEST(Encoder, CutsHugeTextAndRepairsBadBytes) {
  const auto events = round_trip(Part{{{std::string(9000, '\x01'), std::string(9000, '\xFF')}}});
  const Metric metric = std::get<Part>(events.at(0).payload).metrics.at(0);
  EXPECT_TRUE(metric.name.ends_with("\x01..."));
  EXPECT_TRUE(std::get<std::string>(metric.value).starts_with("\xEF\xBF\xBD"));
}

TEST(RankSet, ReadsListsRangesAndAll) {
  EXPECT_EQ(RankSet::parse("8,0-3,2").listed(), (std::vector{0, 1, 2, 3, 8}));
  EXPECT_EQ(RankSet::parse("[0, 010]").listed(), (std::vector{0, 10}));
  EXPECT_EQ(RankSet::parse("3,1,2,8,9").text(), "1-3,8,9");
  EXPECT_TRUE(RankSet::parse("all").contains(1000));
  for (const char* bad :
       {"", "0,", ",0", "0,,1", "a", "-1", "3-1", "1-", "0 1", "1.0", "1048576"}) {
    EXPECT_THROW(RankSet::parse(bad), std::invalid_argument) << bad;
  }
}

TEST(Settings, WarnOfOptionsThatTheBackendDoesNotSupport) {
  const Settings settings =
      from_json<Settings>(to_json(Settings{.record_shapes = true, .with_stack = true}));
  EXPECT_TRUE(unsupported_options(settings, Backend::torch).empty());
  EXPECT_EQ(unsupported_options(settings, Backend::cuda),
            std::vector<std::string>{
                "--with-stack has no effect with the cuda backend; it needs --backend torch"});
}

TEST(ControlPage, NoRankBeginsAnOrderedStepWithoutSeeingTheOrder) {
  const auto page = std::make_unique<ControlPage>();
  std::atomic<int> seen_by_rank = 0;
  constexpr int orders = 200;
  std::thread rank([&] {
    uint16_t seen = 0;
    for (int64_t step = 0; seen < orders; ++step) {
      for (const Order& order : page->begin_step(step, seen)) {
        EXPECT_GE(order.start, step);
        // An order that is published between the rank's two writes already counts this step as
        // begun, and so arrives one step ahead.
        EXPECT_LE(order.start, step + 1);
      }
      seen_by_rank = seen;
      if (step % 64 == 0) std::this_thread::yield();
    }
  });
  for (int order = 0; order < orders; ++order) {
    page->publish([](int64_t next) { return Order{next, next + 2, RankSet::of({0})}; });
    while (seen_by_rank <= order) std::this_thread::yield();
  }
  rank.join();
}

}  // namespace
}  // namespace profrun::protocol
