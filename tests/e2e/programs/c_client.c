/* Uses all of profrun.h, from several threads. Usage: c_client STEPS [kill] */
#include <errno.h>
#include <profrun.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

static void* load(void* unused) {
  for (int i = 0; i < 100; ++i) {
    profrun_range_push("load");
    profrun_range_pop();
  }
  return unused;
}

int main(int argc, char** argv) {
  const long steps = strtol(argv[1], NULL, 10);
  profrun_range_pop();
  profrun_log(NULL, 0);

  pthread_t loaders[4];
  for (int i = 0; i < 4; ++i) pthread_create(&loaders[i], NULL, load, NULL);
  for (long step = 0; step < steps; ++step) {
    if (step == 3) profrun_start_profile();
    if (step == 5) profrun_stop_profile();
    profrun_range_push("outer");
    profrun_range_push("inner \"\xff\"");
    profrun_range_pop();
    profrun_range_pop();
    profrun_log("loss", (double)step);
    errno = EDOM;
    profrun_step();
    if (errno != EDOM) return 1;
  }
  for (int i = 0; i < 4; ++i) pthread_join(loaders[i], NULL);
  if (argc > 2) raise(SIGKILL);
  return 0;
}
