// Calls the whole C API from several threads at once, for ThreadSanitizer.

#include <profrun.h>

#include <thread>
#include <vector>

int main() {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([thread] {
      for (int step = 0; step < 500; ++step) {
        if (step % 100 == thread) profrun_start_profile();
        profrun_range_push("work");
        profrun_log("loss", step);
        profrun_range_pop();
        profrun_step();
        if (step % 100 == 50 + thread) profrun_stop_profile();
      }
    });
  }
}
