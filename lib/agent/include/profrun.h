/* profrun's C API: see profrun(3).
 *
 * Every function is thread-safe, and does nothing when the program does not run under profrun.
 * Link with -lprofrun. */
#ifndef PROFRUN_H
#define PROFRUN_H

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Ends a step. The next one begins at once. */
void profrun_step(void);

/* Adds a metric to the current step. */
void profrun_log(const char* name, double value);

/* Times the code between a push and its pop. Ranges nest, on each thread apart. */
void profrun_range_push(const char* name);
void profrun_range_pop(void);

/* Opens and closes a capture window, if --ranks selects this rank. */
void profrun_start_profile(void);
void profrun_stop_profile(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
