#include "launch/control/responder.hpp"

#include "sys/clock.hpp"

namespace profrun::launch {
namespace {

LauncherState state_of(const Responder& launcher, const Request& request) {
  const store::Header& header = launcher.run.header;
  return {
      .node = header.node.empty() ? header.host : header.node,
      .ranks = launcher.context.reporter.rank_statuses(launcher.run),
      .start_up = launcher.monitor.start_up_text(),
      .pending = launcher.orders.pending_text(),
      .is_busy = request.ranks && launcher.orders.is_busy(protocol::RankSet::parse(*request.ranks)),
      .has_steps = launcher.run.has_training_steps(),
      .next_step = launcher.page.next_step(),
      .peak_rate = launcher.orders.rate().peak(),
      .mean_rate = launcher.orders.rate().mean()};
}

}  // namespace

void Responder::serve(const Request& request, const Reply& reply) {
  const std::string& action = request.action;
  if (action == "status") {
    reply(context.reporter.status(run) + monitor.start_up_text() + orders.pending_text());
  } else if (action == "state") {
    reply(to_line(state_of(*this, request)));
  } else if (action == "stacks" || action == "stack-groups") {
    hang_guard.diagnose([reply, action](const analysis::HangDiagnosis& diagnosis) {
      reply(action == "stacks" ? text_of(diagnosis) : to_line(diagnosis));
    });
  } else if (action == "start" || action == "stop") {
    const Orders::Outcome outcome = action == "start"
                                        ? timed_windows.start(request, sys::monotonic_now())
                                        : timed_windows.stop(request.at_step);
    if (outcome.order) context.intake.add(*outcome.order);
    reply(outcome.message + "\n");
  } else {
    throw std::invalid_argument("this launcher does not know the request " + action);
  }
}

}  // namespace profrun::launch
