"""What only a real GPU can show. Needs a built tree and torch, and installs nothing.

    python tests/gpu/checklist.py [unittest's options]

$PROFRUN_BUILD is the build tree, build/ by default. With $OUT set, each run's directory stays there,
with its traces of real records.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROFRUN = Path(os.environ.get("PROFRUN_BUILD", ROOT / "build")).resolve() / "bin/profrun"
WORKLOAD = [sys.executable, str(Path(__file__).resolve().with_name("workload.py"))]
WINDOW = ["--start", "10", "--end", "20"]


def count_gpus():
    code = "import torch; print(torch.cuda.device_count())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return int(done.stdout) if done.returncode == 0 else 0


GPUS = count_gpus()


@unittest.skipUnless(GPUS, "torch sees no GPU")
class Checklist(unittest.TestCase):
    def setUp(self):
        self.folder = Path(
            tempfile.mkdtemp(prefix=self.id().split(".")[-1], dir=os.environ.get("OUT"))
        )
        if "OUT" not in os.environ:
            self.addCleanup(shutil.rmtree, self.folder)

    def profile(self, options, *words, before=(), status=0, command=WORKLOAD, **env):
        """Give rank 0's summary, and what the workload saw."""
        done = subprocess.run(
            [*before, PROFRUN, "--log-interval", "0", *options, "--", *command, *words],
            cwd=self.folder,
            env={**os.environ, **env},
            timeout=300,
        )
        assert done.returncode == status
        seen = self.folder / "seen-0.json"
        summary = json.loads((self.folder / "profrun-out/latest/summary.json").read_text())
        return summary["ranks"][0], json.loads(seen.read_text()) if seen.exists() else None

    def kernels(self, rank, backend, index=0):
        window = rank["windows"][index]
        assert (window["backend"], window["dropped_records"]) == (backend, 0), window
        return {row["name"]: row for row in window["gpu"]["kernels"]}

    def test_the_main_job(self):
        example = [sys.executable, ROOT / "share/profrun/examples/train.py"]
        rank, _ = self.profile(
            [*WINDOW, "--ranks", "all", "-n", str(min(GPUS, 2))], command=example
        )
        assert self.kernels(rank, "torch")
        fit = rank["stages"]["fit"]
        assert fit["metrics"]["loss"]["last"] < fit["metrics"]["loss"]["max"]
        assert set(fit["gpu_phases"]) == {"forward", "backward", "optimizer"}

    def test_cupti_agrees_with_torch_profiler(self):
        for kind in ("eager", "triton", "graph", "nccl"):
            with self.subTest(kind):
                options = [*WINDOW, "-n", str(min(GPUS, 2) if kind == "nccl" else 1), "--backend"]
                ours, theirs = (
                    self.kernels(self.profile([*options, b], kind)[0], b)
                    for b in ("cupti", "torch")
                )
                assert sorted(row["calls"] for row in ours.values()) == sorted(
                    row["calls"] for row in theirs.values()
                )
                # A collective's time is mostly waiting.
                first, second = (
                    sum(row["total_us"] for name, row in each.items() if "nccl" not in name)
                    for each in (ours, theirs)
                )
                assert 0.8 < first / second < 1.25

    def test_three_windows_have_kernels_that_follow_their_launches(self):
        rank, _ = self.profile(["--backend", "cupti", "--no-gzip"], "eager", "windows")
        for index in range(3):
            assert self.kernels(rank, "cupti", index)
            trace = self.folder / "profrun-out/latest" / rank["windows"][index]["trace"]
            events = json.loads(trace.read_text())["traceEvents"]
            launched = {event["id"]: event["ts"] for event in events if event["ph"] == "s"}
            assert all(
                launched[event["id"]] <= event["ts"] + 5 for event in events if event["ph"] == "f"
            )

    def test_losses_are_unchanged_and_read_without_a_sync(self):
        subprocess.run([*WORKLOAD, "eager"], cwd=self.folder, check=True)
        plain = json.loads((self.folder / "seen-0.json").read_text())
        rank, seen = self.profile([], "eager", "forbid-sync")
        assert seen["losses"] == plain["losses"]
        assert rank["stages"]["fit"]["metrics"]["loss"]["last"] == plain["losses"][-1]

    def test_step_times_before_during_and_after(self):
        """Prints the figures that decide whether a window should end with cuptiFinalize."""
        for backend in ("cupti", "torch"):
            rank, _ = self.profile(
                ["--start", "200", "--end", "400", "--backend", backend], "eager", STEPS="600"
            )
            report = (self.folder / "profrun-out/latest/fit-profile-0.txt").read_text()
            print(backend, report.split("\n\n")[1])
            assert rank["stages"]["fit"]["capturing_steps"]["steps"] == 201

    def test_torch_profiler_works_before_during_and_after_a_window(self):
        for first in ("3", "14", "24"):
            with self.subTest(first):
                _, seen = self.profile([*WINDOW, "--backend", "cupti"], "eager", PROFILE_AT=first)
                assert seen["own_kernels"] > 0

    def test_one_libcupti_is_mapped_and_no_context_is_added(self):
        for backend in ("cupti", "cuda", "torch"):
            _, seen = self.profile([*WINDOW, "--backend", backend], "eager", DEVICE=str(GPUS - 1))
            assert (len(seen["cupti"]) <= 1, seen["contexts"]) == (True, [GPUS - 1])

    def test_forked_loaders_sigterm_and_exit_inside_a_window_do_not_hang(self):
        options = ["--start", "5", "--backend", "cupti"]
        assert self.kernels(self.profile(options, "eager", "fork")[0], "cupti")
        rank, _ = self.profile(options, "eager", "terminate", status=128 + signal.SIGTERM)
        assert rank["windows"][0]["partial"]

    @unittest.skipUnless(shutil.which("nsys"), "there is no nsys")
    def test_nsys_writes_a_report_for_each_window(self):
        nsys = "nsys profile -t cuda,nvtx -c cudaProfilerApi --capture-range-end=repeat --kill=none"
        rank, _ = self.profile(["-n", str(min(GPUS, 2))], "nccl", "windows", before=nsys.split())
        assert [window["backend"] for window in rank["windows"]] == ["cuda"] * 3
        assert len(list(self.folder.glob("*.nsys-rep"))) == 3

    def test_records_and_nvml_follow_the_visible_devices(self):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(GPUS)))
        reordered = ",".join(reversed(visible.split(",")))
        rank, _ = self.profile(
            [*WINDOW, "--backend", "cupti"], "eager", "ballast", CUDA_VISIBLE_DEVICES=reordered
        )
        assert [each["device"] for each in rank["windows"][0]["gpu"]["devices"]] == [0]
        assert rank["device"]["peak_memory_bytes"] > 4 << 30

    @unittest.skipUnless(shutil.which("nvcc"), "there is no nvcc")
    def test_the_cuda_example(self):
        source = ROOT / "share/profrun/examples/descent.cu"
        subprocess.run(
            ["nvcc", "-cudart", "shared", source, "-o", "descent"], cwd=self.folder, check=True
        )
        rank, _ = self.profile([*WINDOW, "--step-range", "iteration"], command=["./descent"])
        assert [row["calls"] for row in self.kernels(rank, "cupti").values()] == [10, 10]


if __name__ == "__main__":
    unittest.main(verbosity=2)
