#include "analysis/failure/awaited_helpers.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace profrun::analysis {
namespace {

constexpr size_t max_helpers = 2;
constexpr std::string_view loader = "torch/utils/data/dataloader.py";

/// Whether the user's innermost line has called into one of these modules.
bool calls_into(const Stack& stack, std::initializer_list<std::string_view> paths) {
  const Stack below(stack.begin(), std::ranges::find_if(stack, is_users));
  return std::ranges::any_of(paths, [&](std::string_view path) { return has_frame(below, path); });
}

bool awaits_process(const Stack& stack) {
  return calls_into(stack,
                    {loader, "/multiprocessing/", "/subprocess.py", "/concurrent/futures/"}) &&
         !has_frame(stack, "torch/utils/data/_utils/fetch.py");
}

bool awaits_thread(const Stack& stack) {
  // With pin_memory, a loader waits on a queue of a thread of torch's own.
  return calls_into(stack, {"/threading.py", "/queue.py", "/concurrent/futures/"}) &&
         !calls_into(stack, {loader});
}

bool is_in_file_of_user(const Frame& frame) {
  return is_users(frame) && !frame.file.starts_with('<');
}

}  // namespace

std::vector<Helper> helpers_at_work(const std::vector<Helper>& helpers, bool are_processes) {
  std::vector<Helper> found;
  for (Helper helper : helpers) {
    // A forked process still has the frames of its parent above its own.
    Stack& stack = helper.stack;
    stack.erase(std::ranges::find_if(stack,
                                     [](const Frame& frame) {
                                       return has_frame({frame}, "/multiprocessing/process.py",
                                                        "_bootstrap");
                                     }),
                stack.end());
    const bool works = std::ranges::any_of(stack, is_in_file_of_user) ||
                       has_frame(stack, "torch/utils/data/_utils/fetch.py");
    if (helper.is_process == are_processes && works &&
        std::ranges::count(found, stack, &Helper::stack) == 0)
      found.push_back(std::move(helper));
  }
  return found;
}

std::vector<Helper> awaited_helpers(const Stack& stack, const std::vector<Helper>& helpers) {
  std::vector<Helper> threads =
      awaits_thread(stack) ? helpers_at_work(helpers, false) : std::vector<Helper>();
  const bool is_for_process =
      awaits_process(stack) || std::ranges::any_of(threads, awaits_process, &Helper::stack);
  std::vector<Helper> awaited =
      is_for_process ? helpers_at_work(helpers, true) : std::vector<Helper>();
  awaited.insert(awaited.end(), threads.begin(), threads.end());
  awaited.resize(std::min(awaited.size(), max_helpers));
  return awaited;
}

void add_stuck_places(const Stack& stack, const std::vector<Helper>& helpers, store::Cause& cause) {
  if (stack.empty()) return;
  const std::vector<Helper> awaited = awaited_helpers(stack, helpers);
  for (const Helper& helper : awaited) cause.where.push_back(place_of(helper.stack));
  const store::FailurePlace own = cause.where.emplace_back(place_of(stack));
  if (!awaited.empty()) {
    const bool is_process = awaited.front().is_process;
    const char* what = !is_process                   ? "another thread"
                       : calls_into(stack, {loader}) ? "a worker of its loader"
                                                     : "a process that it started";
    cause.explanation.push_back(fmt::format("That line is in {}, for which the rank waits at {}.",
                                            what, short_place_text(own.frame)));
    if (is_process)
      cause.explanation.emplace_back(
          "A forked process never gets a lock that another thread held at the fork. If the line "
          "takes one, spawn the workers.");
    return;
  }
  if (!is_users(stack.front()))
    cause.explanation.push_back(
        fmt::format("That line has called {}.", short_place_text(stack.front())));
  // A line that takes a lock shows no call, so any thread may be the one that it waits for.
  for (const Helper& thread : helpers_at_work(helpers, false)) {
    if (cause.where.size() > max_helpers) break;
    const store::FailurePlace& place = cause.where.emplace_back(place_of(thread.stack));
    cause.explanation.push_back(
        fmt::format("Another of its threads is at {}.", short_place_text(place.frame)));
  }
}

}  // namespace profrun::analysis
