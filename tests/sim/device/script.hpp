#pragma once

#include <cstdint>

/// What a test program without PyTorch calls in place of CUDA, so that it chooses which of the
/// libraries are mapped. CUPTI sees its work finish only when the device is synchronized.
extern "C" {

void sim_create_context(int device);
/// `how` is 0 for the runtime, 1 for the driver alone, and 2 for a graph of three such kernels.
void sim_launch(const char* name, int device, uint64_t nanoseconds, int how);
void sim_launch_many(const char* name, uint64_t count);
/// Shows CUPTI work at given times. `kind` is a sim::Work::Kind.
void sim_replay(int kind, const char* name, int device, int stream, uint64_t start, uint64_t end,
                uint64_t bytes);
/// Captures a new stream of the thread's device, to which sim_launch() goes until the end.
/// `mode` is a cudaStreamCaptureMode.
void sim_begin_capture(int is_blocking, int mode);
/// The CUDA error, which is 901 if the capture was spoiled.
int sim_end_capture();
void sim_log(const char* line);

/// For the functions that link.py generates.
[[noreturn]] void sim_unmodelled(const char* function);
}
