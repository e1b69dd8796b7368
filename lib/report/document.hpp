#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "analysis/findings/finding.hpp"
#include "stats/series.hpp"

/// What a report says, in no particular format. Every string is plain text and may hold any bytes
/// of the user's: only the renderers escape it.
namespace profrun::report {

using Paragraph = std::string;

struct List {
  std::vector<std::string> items;
};

/// What went wrong: a message, and then lines of detail such as a traceback.
struct Alert {
  std::vector<std::string> lines;
};

struct FindingList {
  analysis::Findings findings;
  std::string all_clear;   ///< A sentence: that nothing slows the job, or why that is unknown.
  bool is_judged = false;  ///< Whether there were enough steps to tell.
};

using Cells = std::vector<std::string>;

/// Names in the first column, and numbers in the others. A row may lack its last cells.
struct Table {
  /// What plain text does with a name that leaves the numbers no room.
  enum class LongNames { own_line, own_line_shortened, shortened };

  Cells headings;
  LongNames long_names = LongNames::own_line;
  std::vector<Cells> rows;
  std::string note;
};

/// Stacked bars on one scale. There is at least one bar.
struct BarChart {
  struct Part {
    std::string_view name;
    std::string_view color;
  };
  struct Bar {
    std::string label;
    std::vector<double> seconds;  ///< One for each part.
  };

  std::string label;
  std::vector<Part> parts;
  std::vector<Bar> bars;
  std::string note;
};

/// The first step of each stretch, and the step after its last.
using StepRanges = std::vector<std::pair<int64_t, int64_t>>;

/// A mean over the steps, in a band from the least value to the greatest.
struct LineChart {
  enum class Unit { none, seconds, mebibytes };

  std::string label;
  stats::Series series;  ///< Not empty.
  StepRanges captured;
  Unit unit = Unit::none;
  std::string note;
};

/// Small charts side by side, each under its label.
struct ChartGrid {
  std::vector<LineChart> charts;
  std::string note;
};

/// Each rank's seconds over the steps. There is at least one rank, and no series is empty.
struct HeatMap {
  using Ranks = std::vector<std::pair<int, const stats::Series*>>;

  std::string label;
  Ranks ranks;
  std::string note;
};

/// What went on from the launcher's start to the job's end, in lanes. Times are in seconds.
struct Timeline {
  struct Span {
    size_t part;
    double start;
    double end;
  };
  struct Lane {
    std::string label;
    std::vector<Span> spans;  ///< A later one covers an earlier one.
  };

  std::vector<BarChart::Part> parts;
  std::vector<Lane> lanes;
  double length = 0;  ///< Above zero.
  std::string note;
};

/// Sampled time by stack. Callees lie below their caller.
struct FlameGraph {
  enum class Kind { group, user, library };
  struct Box {
    std::string label;
    Kind kind = Kind::group;
    double seconds = 0;  ///< With its callees'.
    size_t depth = 0;
  };

  std::vector<Box> boxes;  ///< Depth first. The first is the only one of depth 0.
  std::string note;
};

/// Only HTML shows charts.
using Chart = std::variant<BarChart, LineChart, ChartGrid, HeatMap, Timeline, FlameGraph>;

using Block = std::variant<Paragraph, List, Alert, FindingList, Table, Chart>;
using Blocks = std::vector<Block>;

/// A section is left out of a format that can show none of its blocks.
struct Section {
  std::string title;
  Blocks blocks;
  bool is_folded = false;  ///< In HTML, until the reader opens it.
  std::string rank = "all";

  [[nodiscard]] std::string full_title() const {
    return rank == "all" ? title : title + ", rank " + rank;
  }
};
using Sections = std::vector<Section>;

struct Document {
  /// The first line of plain text, such as "FIT Profiler Report". With a banner, the text follows
  /// the layout of Lightning's profiler reports; without one, its sections have no titles.
  std::string banner;
  /// The heading in Markdown and HTML. If it is empty, the headline takes its place.
  std::string title;
  std::vector<std::string> origin;  ///< Lines that say which run this is.
  std::string headline;             ///< The result, in one sentence.
  Blocks lead;                      ///< What comes before the first section.
  Sections sections;

  [[nodiscard]] std::string heading() const {
    return title.empty() ? "profrun: " + headline : title;
  }
};

}  // namespace profrun::report
