/* What the Python extension needs of the agent beyond profrun.h. It is not installed, and changes
 * without notice: the two are always built together. */
#ifndef PROFRUN_PRIVATE_H
#define PROFRUN_PRIVATE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Answers a request in `reply`, and gives 1; or gives 0, with the cause there. */
typedef int (*profrun_private_callback)(const char* request, const char* argument, char* reply,
                                        size_t capacity);

/* Whether the process runs under profrun, and is not a fork of a rank. */
int profrun_private_active(void);
void profrun_private_connect(profrun_private_callback callback);

/* The calls marked "steps" take this recursive lock, and may call back while they hold it. So a
 * thread that holds the interpreter's lock takes it first, and lets go of the other to wait. */
int profrun_private_try_lock(void);
void profrun_private_lock(void);
void profrun_private_unlock(void);

/* Whether the first step has begun. Until then, pushing a range is one of the "steps" calls. */
int profrun_private_started(void);

struct profrun_private_range {
  const char* name;
  size_t size;
  int quiet; /* A framework's range, which is no sign that training has begun. */
  /* The agent's, and null at first: what the name stands for, and in which process's agent. */
  void* entry;
  void* owner;
};
/* Gives 0, and does nothing, unless it can do so without a lock. */
int profrun_private_range_try_push(struct profrun_private_range* range);
void profrun_private_range_push(struct profrun_private_range* range);
/* Ends the innermost range of that name, which coroutines can make other than the innermost. */
void profrun_private_range_pop(struct profrun_private_range* range);

/* `text`, unless it is null, is the value. */
void profrun_private_log(const char* name, double value, const char* text, int automatic);
/* Promises a metric of the current step, and gives a ticket to deliver it with. */
int64_t profrun_private_defer(void);
/* A null name breaks the promise. */
void profrun_private_deliver(int64_t ticket, const char* name, double value, int automatic);

/* Slots are numbered as in agent::Slot. */
void profrun_private_phase_push(int slot);
void profrun_private_phase_pop(int slot);
void profrun_private_claim_forward(void);
void profrun_private_claim_optimizer(void);
void profrun_private_claim_evaluation(void);
void profrun_private_mark(void);
void profrun_private_set_skipped(void);
void profrun_private_add_samples(int64_t count);

/* See agent::TrainingStream, whose enums number the outcomes, kinds and types. Streams and scalars
 * are given by their addresses. CUDA may hold these calls up, so they are made without Python's
 * lock. */
int profrun_private_use_device(int ordinal, uintptr_t current_stream);
void profrun_private_set_capturing(int is_capturing);
int profrun_private_stamp(uintptr_t current_stream, int kind);
int profrun_private_poll_device(uintptr_t current_stream);
int64_t profrun_private_pending_on_device(void);
void profrun_private_give_up_on_device(void);
/* Negative if it cannot be copied. */
int64_t profrun_private_copy_scalar(uintptr_t current_stream, uintptr_t scalar, int type);
/* `copies` holds a pair for each term: a value, and its divisor or a negative number. */
void profrun_private_log_copies(const char* name, const int64_t* copies, size_t count,
                                double addend, int automatic);
int64_t profrun_private_budget_waits(int64_t timed, int missed_some);

/* Steps. A negative number stands for "unknown", and stages are numbered as in protocol::Stage. */
void profrun_private_begin_step(void);
void profrun_private_restart_step(void);
void profrun_private_end_step(int at_mark);
void profrun_private_set_step(int64_t step);
void profrun_private_set_progress(int64_t epoch, int64_t total);
void profrun_private_enter_stage(int stage, int64_t total);
void profrun_private_leave_stage(void);
void profrun_private_make_way(void);
/* Causes are numbered as in agent::Recorder::Cut. */
void profrun_private_cut_window(int cause);
void profrun_private_shutdown(void);

void profrun_private_set_stalling(int is_stalling);
void profrun_private_note(const char* text, int idle);
void profrun_private_report_failure(const char* error, const char* traceback);
/* Whether --nvtx-ranges was given. */
int profrun_private_wants_nvtx(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
