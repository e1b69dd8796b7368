// Any bytes on a pipe, through the fold and into every report.

#include "report/comparison_report.hpp"
#include "report/html/page.hpp"
#include "report/markdown.hpp"
#include "report/progress.hpp"
#include "report/progress_format.hpp"
#include "report/rank_report.hpp"
#include "report/summary_json.hpp"
#include "report/summary_text.hpp"
#include "stats/fold.hpp"

using namespace profrun;

namespace {

struct Printer : stats::Observer {
  report::Progress progress{
      {.interval = 2, .format = report::ProgressFormat::megatron, .phases = true}};

  void on_step(const stats::FoldedStep& step) override { progress.add(step, {}); }
  void on_late(const stats::LateMetrics& late) override { progress.add(late); }
  void on_device_time(const stats::DeviceTimedStep& step) override { progress.add(step); }
  void on_replaced(int rank, protocol::Stage stage) override { progress.forget(rank, stage); }
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stats::Run run;
  Printer printer;
  stats::Fold fold(run, printer);
  const std::string header = store::to_line(store::Header{.settings = {.start = 1, .end = 3},
                                                          .capture_slow = 2,
                                                          .strict = true,
                                                          .fail_if = {"metrics.loss.mean>1"}});
  fold.add({store::launcher_source, 0, store::Time(1), header});
  fold.add({1, 0, store::Time(2), {reinterpret_cast<const char*>(data), size}});
  fold.add(
      {store::launcher_source, header.size(), store::Time(3), store::to_line(store::Ending{})});

  for (const auto& interval : printer.progress.finish()) {
    report::progress_text(interval, printer.progress.options(), {});
  }
  // A claim of a million ranks is valid, and only slow.
  run.world_size = std::min<int64_t>(run.world_size, 100);
  const report::Traces none;
  const report::Assessment assessment(run, none);
  report::summary_json(assessment);
  report::summary_text(assessment);
  report::summary_markdown(assessment);
  report::html::page(assessment);
  const analysis::Side side = {{run, report::gpu_lookup(none)}};
  report::comparison_text(analysis::compare(side, side, 0.05));
  for (const auto& [rank, stats] : run.ranks)
    report::rank_report(assessment, rank, protocol::Stage::fit);
  return 0;
}
