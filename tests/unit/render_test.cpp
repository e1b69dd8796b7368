#include "report/render/render.hpp"

#include <gtest/gtest.h>

namespace profrun::report {
namespace {

size_t count(const std::string& text, const std::string& part) {
  size_t found = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

Document with_block(Block block) { return {.title = "T", .lead = {std::move(block)}}; }

Document example() {
  const Table table{
      .headings = {"Range", "Calls"}, .rows = {{"load", "3"}, {"cut"}}, .note = "A note."};
  const BarChart chart{"Phases", {{"data", "#123456"}}, {{"rank 0", {0.5}}}};
  return {.banner = "FIT Profiler Report",
          .origin = {"Run 1: train"},
          .headline = "2 ranks",
          .lead = {List{{"a warning"}}},
          .sections = {{"chart", {chart}}, {"empty", {List{}}}, {"ranges", {table}, true, "1"}}};
}

TEST(Render, TextHasLightningsLayoutAndNoCharts) {
  EXPECT_EQ(to_text(example()),
            "FIT Profiler Report\nRun 1: train\n\n2 ranks\na warning\n\n"
            "Profile stats for: ranges rank: 1\n"
            "Range  Calls\n------------\nload       3\ncut\nA note.\n");
}

TEST(Render, MarkdownHasTheHeadlineAsItsHeadingAndNoCharts) {
  EXPECT_EQ(to_markdown(example()),
            "## profrun: 2 ranks\n\nRun 1: train\n\n- a warning\n\n### ranges, rank 1\n\n"
            "| Range | Calls |\n|:--|--:|\n| load | 3 |\n| cut |  |\n\nA note.\n\n");
}

TEST(Render, HtmlDrawsChartsAndFoldsSections) {
  const std::string page = to_html(example());
  EXPECT_EQ(count(page, "<h2>chart</h2>"), 1U);
  EXPECT_EQ(count(page, R"(<rect fill="#123456")"), 1U);
  EXPECT_EQ(count(page, "<details><summary>ranges, rank 1</summary>"), 1U);
  EXPECT_EQ(count(page, "empty"), 0U);
}

TEST(Render, EveryStringOfADocumentIsEscaped) {
  const std::string bad = "<x>\x1b";
  stats::Series series;
  series.add(0, 1);
  const LineChart line{bad, series, {}, LineChart::Unit::none, bad};
  const Blocks blocks = {bad,
                         List{{bad}},
                         Alert{{bad, bad}},
                         FindingList{{{.message = bad, .advice = bad}}, bad},
                         Table{.headings = {bad, bad}, .rows = {{bad, bad}}, .note = bad},
                         BarChart{bad, {{bad, "#000"}}, {{bad, {1}}}, bad},
                         line,
                         ChartGrid{{line}, bad},
                         HeatMap{bad, {{0, &series}}, bad},
                         Timeline{{{bad, "#000"}}, {{bad, {{0, 0, 1}}}}, 1, bad},
                         FlameGraph{{{bad, FlameGraph::Kind::user, 1, 0}}, bad}};
  const Document document{bad, bad, {bad}, bad, blocks, {{bad, blocks, true, bad}, {bad, blocks}}};
  EXPECT_EQ(count(to_text(document), "\x1b"), 0U);
  EXPECT_GT(count(to_text(document), R"(<x>\x1b)"), 0U);
  for (const std::string& markup : {to_markdown(document), to_html(document)}) {
    EXPECT_EQ(count(markup, "\x1b") + count(markup, "<x>"), 0U);
    EXPECT_GT(count(markup, "&lt;x&gt;"), 0U);
  }
}

TEST(Render, OnlyTextShowsEveryRowOfAHugeTable) {
  const Document document =
      with_block(Table{.headings = {"Name"}, .rows = std::vector<Cells>(1000, {"cell"})});
  EXPECT_EQ(count(to_text(document), "cell"), 1000U);
  EXPECT_TRUE(to_markdown(document).ends_with("\nAnd 936 more.\n\n"));
  EXPECT_EQ(count(to_html(document), "<td>cell</td>"), 128U);
  EXPECT_EQ(count(to_html(document), "872 more rows"), 1U);
}

TEST(Render, ALongNameInTextGetsItsOwnLineOrIsShortened) {
  const auto last_row = [](Table::LongNames long_names) {
    const std::string text =
        to_text(with_block(Table{{"Name", "Calls"}, long_names, {{std::string(120, 'n'), "12"}}}));
    return text.substr(text.find("-\n") + 2);
  };
  const std::string numbers = "\n" + std::string(98, ' ') + "12\n";
  EXPECT_EQ(last_row(Table::LongNames::own_line), std::string(120, 'n') + numbers);
  EXPECT_EQ(last_row(Table::LongNames::own_line_shortened), std::string(97, 'n') + "..." + numbers);
  EXPECT_EQ(last_row(Table::LongNames::shortened), std::string(90, 'n') + "...     12\n");
}

}  // namespace
}  // namespace profrun::report
