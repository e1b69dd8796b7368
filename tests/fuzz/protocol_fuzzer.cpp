// Any bytes on a pipe, through the fold and into every report.

#include "gates/gates.hpp"
#include "progress/progress_lines.hpp"
#include "report/reports.hpp"
#include "stats/fold.hpp"

using namespace profrun;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stats::Run run;
  progress::ProgressLines lines(
      {.interval = 2, .format = progress::LineFormat::megatron, .phases = true}, {});
  stats::Fold fold(run, lines);
  const std::string header = store::to_line(store::Header{.settings = {.start = 1, .end = 3},
                                                          .capture_slow = 2,
                                                          .strict = true,
                                                          .fail_if = {"metrics.loss.mean>1"}});
  fold.add({store::launcher_source, 0, store::Time(1), header});
  fold.add({1, 0, store::Time(2), {reinterpret_cast<const char*>(data), size}});
  fold.add(
      {store::launcher_source, header.size(), store::Time(3), store::to_line(store::Ending{})});

  lines.take(true);
  // A claim of a million ranks is valid, and only slow.
  run.world_size = std::min<int64_t>(run.world_size, 100);
  const report::Traces none;
  const report::Assessment assessment(run, none, gates::failures(run, none));
  report::summary_json(assessment);
  for (const auto format : {report::Format::text, report::Format::markdown, report::Format::html})
    report::summary_report(assessment, format);
  const analysis::Side side = {{run, report::gpu_lookup(none)}};
  report::comparison_report(analysis::compare(side, side, 0.05), report::Format::text);
  for (const auto& [rank, stats] : run.ranks)
    report::rank_report(assessment, rank, protocol::Stage::fit);
  return 0;
}
