#include <profrun.h>

int main(void) {
  /* These fail to compile if a signature changes. */
  void (*const plain[])(void) = {profrun_start_profile, profrun_stop_profile, profrun_range_pop,
                                 profrun_step};
  void (*const push)(const char*) = profrun_range_push;
  void (*const record)(const char*, double) = profrun_log;

  for (int step = 0; step < 6; ++step) {
    if (step == 2) plain[0]();
    if (step == 4) plain[1]();
    push("work");
    plain[2]();
    record("loss", step);
    plain[3]();
  }
  return 0;
}
