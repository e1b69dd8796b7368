/* Usage: c_bench ranges, which prints the nanoseconds of a range and of two readings of the clock;
 * or c_bench steps COUNT. */
#include <profrun.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { rounds = 500, calls = 10000 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char** argv) {
  if (argc == 3) {
    for (long left = strtol(argv[2], NULL, 10); left > 0; --left) profrun_step();
    return 0;
  }
  double own = 1e18;
  double peer = 1e18;
  /* A window starts the saving thread, after which locks cost what they do in a job. */
  profrun_start_profile();
  profrun_stop_profile();
  for (int round = 0; round < rounds; ++round) {
    const double began = now();
    for (int call = 0; call < calls; ++call) {
      profrun_range_push("forward");
      profrun_range_pop();
    }
    const double between = now();
    for (int call = 0; call < 2 * calls; ++call) {
      struct timespec time;
      clock_gettime(CLOCK_MONOTONIC, &time);
    }
    const double ended = now();
    if (between - began < own) own = between - began;
    if (ended - between < peer) peer = ended - between;
    profrun_step();
  }
  printf("%f %f\n", own / calls, peer / calls);
  return 0;
}
