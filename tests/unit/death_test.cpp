#include "analysis/failure/death.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include "analysis/failure/signatures.hpp"
#include "launch/failure/start_watchdog.hpp"

namespace profrun::analysis {
namespace {

using namespace std::chrono_literals;
using enum store::FailureKind;

store::Cause cause_of(const std::string& message, const NodeEvidence& node = {}) {
  return cause_of_death({.exception = RaisedException{.message = message}}, node, {});
}

TEST(Signatures, MessagesAsTheirLibrariesWriteThemHaveTheirKinds) {
  const std::vector<std::pair<std::string, store::FailureKind>> cases = {
      {"torch.AcceleratorError: CUDA error: uncorrectable ECC error encountered", hardware},
      {"RuntimeError: CUDA error: an illegal memory access was encountered", unknown},
      {"RuntimeError: CUDA error: device-side assert triggered", code},
      {"RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
       gpu_memory},
      {"DistBackendError: NCCL error\nncclUnhandledCudaError: x\nCuda failure 2 'out of memory'",
       gpu_memory},
      {"DistBackendError: NCCL error\nncclSystemError: x\nError: failed to extend /dev/shm/nccl-a "
       "to 9 bytes",
       resources},
      {"DistBackendError: NCCL error\nncclRemoteError: A call failed possibly due to a network "
       "error",
       network},
      {"torch.distributed.elastic.rendezvous.api.RendezvousConnectionError: The connection to the "
       "C10d store has failed. See inner exception for details.",
       network},
      {"RuntimeError: [enforce fail at inline_container.cc:595] . unexpected pos 64 vs 0",
       resources},
      {"RuntimeError: unable to write to file </torch_1_2_3>: No space left on device (28)",
       resources},
      {"RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes",
       memory},
      {"DistNetworkError: The server socket has failed to listen. message: address already in use",
       resources},
      {"RuntimeError: DDP expects same model across all ranks, but Rank 0 has 2 params",
       out_of_step},
      {"json.decoder.JSONDecodeError: Expecting value", code},
      {"SystemExit: 3", unknown}};
  for (const auto& [message, kind] : cases) {
    EXPECT_EQ(cause_of(message).kind, kind) << message;
    if (const signatures::Signature* row = signatures::match(message)) {
      EXPECT_FALSE(row->caveat.empty());
    }
  }
}

TEST(Death, OnlyTheLastExceptionsMessageCounts) {
  const RaisedException raised = parse_traceback(
      "Traceback (most recent call last):\n  File \"t.py\", line 2, in f\nMemoryError\n\nDuring "
      "handling:\n\n"
      "Traceback (most recent call last):\n  File \"t.py\", line 9, in <module>\n    f()\n"
      "  File \"t.py\", line 5, in f\n    log(\"CUDA out of memory\")\nKeyError: 1\n  more\n");
  EXPECT_EQ(raised.stack, (Stack{{"t.py", "f", 5}, {"t.py", "<module>", 9}}));
  EXPECT_EQ(raised.message, "KeyError: 1\n  more\n");
}

TEST(Death, AKilledWorkerOrShellCommandIsMemoryOnlyByTheKernelsCount) {
  const std::string worker =
      "RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed. ";
  const Death below_shell{.wait_status = W_EXITCODE(137, 0)};
  for (const std::optional<int64_t> kills : {std::optional<int64_t>(), {0}, {1}}) {
    EXPECT_EQ(cause_of(worker, {kills}).kind, kills > 0 ? memory : unknown);
    EXPECT_EQ(cause_of_death(below_shell, {kills}, {}).kind, kills > 0 ? memory : unknown);
  }
}

TEST(Death, MemoryThatOthersHoldOnTheGpuIsNoFaultOfTheSteps) {
  const store::Cause cause = cause_of(
      "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total "
      "capacity of 80.00 "
      "GiB of which 512.00 MiB is free. Of the allocated memory 9.00 GiB is allocated by PyTorch, "
      "and 0 bytes is "
      "reserved by PyTorch but unallocated.");
  ASSERT_EQ(cause.explanation.size(), 2U);
  EXPECT_TRUE(cause.explanation[1].starts_with("70.5 GiB are held outside"))
      << cause.explanation[1];
  EXPECT_EQ(cause.retry_could_help, true);
}

TEST(Death, AGpusFaultExplainsAHangButNoOrdinaryException) {
  stats::Run run;
  run.ranks[3].device.add({.xid = 79});
  store::Failure hang{.cause = {.kind = stuck}};
  store::Failure raised{.end = store::ProcessEnd{.error = "KeyError"}, .cause = {.kind = code}};
  add_gpu_faults(hang, run);
  add_gpu_faults(raised, run);
  EXPECT_EQ(std::pair(hang.cause.kind, hang.cause.ranks), std::pair(hardware, std::vector{3}));
  EXPECT_EQ(raised.cause.kind, code);
}

using Alarm = launch::Watchdog::Alarm;

TEST(StartWatchdog, ALongStartThatMovesOnGetsNoWarning) {
  launch::StartWatchdog watchdog(std::nullopt, 0s);
  EXPECT_EQ(watchdog.check(300s, 5s), Alarm::none);
  EXPECT_EQ(watchdog.check(320s, 20s), Alarm::stall);
  EXPECT_EQ(watchdog.check(900s, 600s), Alarm::none);
}

TEST(StartWatchdog, TimeSpentSuspendedDoesNotCount) {
  launch::StartWatchdog watchdog(10s, 0s);
  EXPECT_EQ(watchdog.check(8s, 0s), Alarm::none);
  watchdog.on_suspension(100s);
  EXPECT_EQ(watchdog.check(101s, 0s), Alarm::none);
  EXPECT_EQ(watchdog.check(103s, 0s), Alarm::hang);
}

}  // namespace
}  // namespace profrun::analysis
