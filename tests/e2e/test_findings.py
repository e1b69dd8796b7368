import json
import math
import random

import pytest

from events import durations, from_agent, job, window
from harness import PYTHON, SHARED, needs_shared

QUIET = "--log-interval 0"


def top(run):
    return run.summary["findings"][0]


def slow(which, **phases):
    return lambda step, rank: phases if rank in which else {}


def test_a_healthy_job_has_none_and_says_so(space):
    run = space.send(QUIET, job())
    assert run.findings == []
    assert "profrun: no cause was found that costs 5% of the run or more\n" in run.err
    assert "No cause was found" in run.report(3)


def test_too_few_steps_get_no_verdict(space):
    run = space.send(QUIET, job(slow([1], forward=1), steps=4))
    assert run.findings == []
    assert "no verdict on speed" in run.err


def test_a_straggler_is_named_with_its_phase_and_cost_in_every_report(space):
    run = space.send(QUIET, job(slow([2], backward=0.1)))
    assert run.findings == [("straggler", [2])]
    # An even split would make 200 ms steps 125 ms.
    assert top(run)["cost_percent"] == pytest.approx(37.5, abs=1)
    assert "its backward takes 160 ms a step, against 60." in top(run)["message"]
    assert f"profrun: {top(run)['message']}\nprofrun:   {top(run)['advice']}\n" in run.err
    summary = " ".join((run.directory / "summary.txt").read_text().split())
    for text in (summary, run.report(0), run.report(2)):
        assert text.index(top(run)["message"]) < text.index("Profile stats for")


@pytest.mark.parametrize(
    ("ranks", "culprits"), [(2, [0]), (3, [0, 2]), (8, [6, 7]), (8, [0, 1, 2, 3]), (64, [41])]
)
def test_all_stragglers_are_named_and_no_other_rank(space, ranks, culprits):
    run = space.send(QUIET, job(slow(culprits, forward=0.04), ranks=ranks, steps=30))
    assert run.findings == [("straggler", culprits)]


def test_a_stragglers_own_range_is_named(space):
    run = space.send(QUIET, job(slow([1], tokenize=0.05)))
    assert "its tokenize takes 50.0 ms" in top(run)["message"]


def test_ranks_are_compared_in_whatever_order_a_long_run_arrives(space):
    events = list(job(slow([1], forward=0.05), steps=5000, ranks=2))
    together = space.send(QUIET, events).summary["findings"]
    apart = space.send(QUIET, sorted(events, key=lambda event: event["rank"]))
    assert apart.summary["findings"] == together
    assert together[0]["cost_percent"] == pytest.approx(100 * 25 / 150, abs=0.5)


@pytest.mark.parametrize("ranks", [2, 8])
def test_a_slowest_rank_that_keeps_changing_is_an_imbalance(space, ranks):
    slowest = random.Random(1).choices(range(ranks), k=100)
    run = space.send(QUIET, job(lambda s, r: {"forward": 0.05 * (r == slowest[s])}, ranks=ranks))
    assert run.findings == [("imbalance", list(range(ranks)))]
    assert top(run)["cost_percent"] == pytest.approx(100 * (50 - 50 / ranks) / 150, abs=1)
    assert "slowest rank's forward" in top(run)["message"]


def test_one_hiccup_is_only_the_slowest_step(space):
    run = space.send(QUIET, job(lambda s, r: {"shuffle": 3} if (s, r) == (40, 1) else {}))
    assert run.findings == []
    slowest = run.summary["slowest_steps"][0]
    assert (slowest["step"], slowest["rank"]) == (40, 1)
    assert slowest["longest_range"] == {"name": "shuffle", "total_ms": 3000}
    assert "40 (shuffle: 3000.00) 1" in run.report(1)


@pytest.mark.parametrize(("phase", "every"), [("data", 1), ("gc", 5), ("checkpoint", 10)])
def test_one_ranks_stall_is_blamed_on_its_cause(space, phase, every):
    run = space.send(
        QUIET, job(lambda s, r: {phase: 0.1 * every} if r == 1 and s % every == every - 1 else {})
    )
    assert run.findings == [(phase, [1])]
    assert top(run)["cost_percent"] == pytest.approx(50, abs=1.5)
    assert "while the others wait" in top(run)["message"]


@pytest.mark.parametrize(("in_turn", "percent"), [(True, 100 * 40 / 140), (False, 100 * 10 / 110)])
def test_pauses_on_different_steps_add_up(space, in_turn, percent):
    run = space.send(QUIET, job(lambda s, r: {"gc": 0.04 * (s % 4 == r * in_turn)}, jitter=0))
    assert run.findings == [("gc", [0, 1, 2, 3])]
    assert top(run)["cost_percent"] == pytest.approx(percent, abs=0.5)


def test_a_stall_of_a_rank_with_time_to_spare_costs_nothing(space):
    run = space.send(QUIET, job(lambda s, r: {"forward": 0.1} if r == 3 else {"data": 0.05}))
    assert run.findings == [("straggler", [3])]


def test_a_stall_too_rare_for_the_sample_is_counted_exactly(space):
    rare = job(lambda s, r: {"checkpoint": 500} if (s, r) == (7777, 0) else {}, 20_001, 2, jitter=0)
    run = space.send(QUIET, rare)
    assert (run.findings, top(run)["cost_percent"]) == ([("checkpoint", [0])], 20)


def test_several_causes_are_sorted_by_cost(space):
    run = space.send(QUIET, job(lambda s, r: {"data": 0.02, "forward": 0.1 * (r == 0)}))
    assert [cause for cause, _ in run.findings] == ["straggler", "data"]


def test_a_rank_without_a_cpu_is_no_straggler(space):
    run = space.send(QUIET, from_agent(job(), queued=lambda s, r: float(r == 1)))
    assert run.findings == [("contention", [1])]
    assert top(run)["cost_percent"] == pytest.approx(50, abs=1.5)


def test_contention_is_read_from_the_kernel(space):
    code = """
        import os, subprocess, sys, time, profrun
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        hog = "print(flush=True)\\nwhile True: pass"
        hogs = [subprocess.Popen([sys.executable, "-c", hog], stdout=subprocess.PIPE) for _ in range(2)]
        try:
            for each in hogs: each.stdout.readline()
            for _ in range(30):
                until = time.thread_time() + 0.01
                while time.thread_time() < until: pass
                profrun.step()
        finally:
            for each in hogs: each.kill()
    """
    run = space.run(QUIET, code=code)
    assert run.findings[0] == ("contention", [0])
    assert top(run)["cost_percent"] > 50


def test_a_slow_core_is_told_from_a_rank_with_more_work_by_the_probe(space):
    def speed(step, rank):
        return 1.5 if rank == 1 else 1

    slow_core = space.send(QUIET, from_agent(job(), speed))
    assert slow_core.findings == []
    assert "the processor's own speed varied" in (slow_core.directory / "summary.txt").read_text()
    more_work = space.send(QUIET, from_agent(job(), speed, probe=lambda s, r: 1))
    assert more_work.findings == [("straggler", [1])]


def test_on_a_gpu_its_own_phases_count_and_the_hosts_do_not(space):
    def step(rank):
        host = {"data": 40, "forward": 2, "backward": 4, "optimizer": 1}
        gpu = {
            "data": 0,
            "forward": 20 + 30 * rank,
            "backward": 40,
            "wait": 30 - 30 * rank,
            "optimizer": 10,
        }
        timers = {
            group: {name: [1, ms * 10**6] for name, ms in times.items()}
            for group, times in (("phases", host), ("device", gpu))
        }
        return {"event": "step", "rank": rank, "duration": 0.1, "agent": timers}

    run = space.send(QUIET, [step(0), step(1)] * 20)
    assert (run.findings, top(run)["cost_percent"]) == ([("straggler", [1])], 15)


def test_a_slowdown_has_its_first_step_rank_and_phase(space):
    run = space.send(QUIET, job(lambda s, r: {"optimizer": 0.05 * (s >= 60)}))
    assert run.findings == [("slowdown", [0, 1, 2, 3])]
    assert "since step 60," in top(run)["message"]
    assert "the optimizer went from" in top(run)["message"]
    assert top(run)["cost_percent"] == pytest.approx(100 * 2 / 12, abs=1)


def test_a_gradual_slowdown_is_followed_back_to_its_start(space):
    run = space.send(QUIET, durations(0.1 + max(0, step - 200) / 8000 for step in range(1000)))
    assert top(run)["cost_percent"] == pytest.approx(100 * 40 / 140, abs=1)
    # The steps are 5% slower at 240, and 10% at 280.
    assert 200 <= int(top(run)["message"].split("since step ")[1].split(",")[0]) <= 280


@pytest.mark.parametrize(
    "seconds", [[0.2] * 50 + [0.1] * 50, [0.1] * 40 + [0.2] * 40 + [0.1] * 20, [0.1] * 97 + [1] * 3]
)
def test_warming_up_and_spells_that_pass_are_no_slowdown(space, seconds):
    assert space.send(QUIET, durations(seconds)).findings == []


def test_our_own_capture_is_no_finding(space):
    during = job(lambda s, r: {"forward": 0.5, "gc": 0.5} if r == 0 and 10 <= s <= 60 else {})
    assert space.send(QUIET, [*window(10, 60), *during]).findings == []
    after = space.send(QUIET, [*window(30, 40), *job(lambda s, r: {"forward": 0.05 * (s >= 30)})])
    assert after.findings == []
    assert "the capture itself may have left the job slower" in after.err


def test_a_nan_is_traced_to_its_first_step_and_rank(space):
    events = list(job())
    for event in events:
        is_broken = event["step"] >= (90 if event["rank"] == 2 else 91)
        event["metrics"] = {"lr": 0.1, "loss": math.nan if is_broken else 1}
    run = space.send(QUIET, events)
    assert (run.findings, top(run)["cost_percent"]) == ([("non-finite", [2])], 10)
    assert "loss became NaN or infinite at step 90, first on rank 2" in top(run)["message"]


def test_throttling_costs_the_clock_that_it_took(space):
    def reading(rank, reasons, megahertz):
        clocks = {"clock_events": reasons, "megahertz": megahertz, "max_megahertz": 2000}
        return {"event": "agent.device", "rank": rank, "problem": "", **clocks}

    idle, hot = 0x1, 0x40
    readings = [reading(0, idle, 300), reading(1, hot, 1000), reading(1, 0, 2000)]
    run = space.send(QUIET, [*job(slow([1], backward=0.1 / 3), jitter=0), *readings])
    assert run.findings == [("throttling", [1])]
    assert top(run)["cost_percent"] == pytest.approx(25, abs=0.3)
    assert "thermal" in top(run)["message"]
    assert space.send(QUIET, [*job(), *readings]).findings == []


def test_traces_show_idle_time_and_exposed_communication(space):
    for rank, compute in enumerate((500, 700)):
        kernels = [
            ("gemm", 0, compute),
            ("ncclKernel_AllReduce", compute, 900 - compute),
            ("adam", 990, 10),
        ]
        events = [
            {
                "ph": "X",
                "cat": "kernel",
                "name": name,
                "ts": start,
                "dur": length,
                "pid": 0,
                "tid": 7,
            }
            for name, start, length in kernels
        ]
        (space.path / f"rank-{rank}.json").write_text(json.dumps({"traceEvents": events}))
    findings = json.loads(space.run("report rank-0.json rank-1.json --json").out)["findings"]
    assert [(each["cause"], each["ranks"], each["cost_percent"]) for each in findings] == [
        ("exposed-communication", [0, 1], 20),
        ("straggler", [1], 10),
        ("gpu-idle", [0, 1], 9),
    ]
    assert "1. exposed-communication: " in space.run("report rank-0.json").out
    assert "1. **gpu-idle**: " in space.run("report rank-0.json --markdown").out


@needs_shared
@pytest.mark.parametrize(
    ("name", "ranks", "percent"), [("slow-worker", [0], 49), ("slow-stage", [6, 7], 15)]
)
def test_production_jobs_get_their_published_cause(space, name, ranks, percent):
    run = space.send(QUIET, [(SHARED / f"stragglers/{name}.jsonl").read_bytes()])
    assert run.findings == [("straggler", ranks)]
    assert top(run)["cost_percent"] == pytest.approx(percent, abs=10)


@needs_shared
def test_a_real_checkpoint_is_blamed_on_the_rank_that_saves(space):
    script = SHARED / "workloads/ddp_spawn.py"
    run = space.run("--", PYTHON, script, env={"FAULT": "checkpoint"})
    assert ("checkpoint", [0]) in run.findings


@pytest.mark.parametrize(("ranks", "hiccup"), [(4, 3), (4, 20), (2, 6)])
def test_a_hiccup_elsewhere_does_not_change_who_the_straggler_is(space, ranks, hiccup):
    def extra(step, rank):
        return {"forward": 0.05 * (rank == 1) + hiccup * ((step, rank) == (1, 0))}

    run = space.send(QUIET, job(extra, ranks=ranks))
    assert run.findings == [("straggler", [1])]
    assert top(run)["evidence"]["part"] == "forward"


@pytest.mark.parametrize(
    ("since", "blip"), [(100, range(4)), (100, range(20, 25)), (100, range(197, 200)), (10, [])]
)
def test_a_slowdown_shows_through_other_slow_steps(space, since, blip):
    seconds = (1 if step in blip else 0.15 if step >= since else 0.1 for step in range(200))
    assert f"slower since step {since}," in top(space.send(QUIET, durations(seconds)))["message"]


def test_slow_steps_without_a_cause_are_no_all_clear(space):
    run = space.send(QUIET, durations([0.1, 0.1, 0.1, 0.1, 0.6] * 20 + [0.1]))
    assert "no steady cause was found, but single slow steps cost 50% of the run" in run.err


def test_a_rank_with_few_steps_does_not_set_the_pace(space):
    run = space.send(QUIET, [*job(lambda s, r: {"data": 0.1}, ranks=2), *durations([5, 5], rank=2)])
    assert run.findings == [("data", [0, 1])]
    assert top(run)["cost_percent"] == pytest.approx(50, abs=1)


def test_ranks_are_compared_after_a_resume_that_only_one_had_to_go_back_for(space):
    before = [e for e in job(steps=21, ranks=2) if (e["step"], e["rank"]) != (20, 1)]
    after = [e for e in job(slow([1], forward=0.1), steps=220, ranks=2) if e["step"] >= 20]
    assert space.send(QUIET, before + after).findings == [("slowdown", [1])]


def test_the_first_nan_is_the_first_in_time(space):
    def step(epoch, number, rank):
        loss = math.nan if (epoch, number) >= ((0, 18) if rank else (1, 0)) else 1
        return {
            "event": "step",
            "epoch": epoch,
            "step": number,
            "rank": rank,
            "metrics": {"loss": loss},
        }

    by_epoch = [step(e, s, r) for e in range(2) for s in range(20) for r in range(2)]
    assert "at step 18, first on rank 1" in top(space.send(QUIET, by_epoch))["message"]
    validation = {"event": "step", "stage": "validate", "metrics": {"f1": math.nan}}
    run = space.send(QUIET, [*by_epoch[:10], validation, *by_epoch[10:]])
    loss, f1 = (each["message"] for each in run.summary["findings"])
    assert f1.startswith("f1 became NaN or infinite at validate step 0")
    assert loss.startswith("loss became NaN or infinite at step 18")


def test_stalls_that_hide_each_other_share_their_cost(space):
    run = space.send(QUIET, job(lambda s, r: {1: {"gc": 0.1}, 2: {"data": 0.1}}.get(r, {})))
    assert sorted(run.findings) == [("data", [2]), ("gc", [1])]
    costs = [each["cost_percent"] for each in run.summary["findings"]]
    assert costs == pytest.approx([25, 25], abs=2)


def test_a_spell_that_passed_is_named_with_its_steps_and_rank(space):
    run = space.send(QUIET, job(lambda s, r: {"forward": 0.2 * (r == 3 and 40 <= s < 60)}))
    assert run.findings == []
    assert "a slow spell in steps 40-59 cost 28% of the run" in run.err
    assert "on rank 3, the forward went from" in run.err
    spikes = durations(1 if step in (30, 45) else 0.1 for step in range(100))
    assert "single slow steps cost" in space.send(QUIET, spikes).err


def test_one_overflow_does_not_hide_a_later_divergence(space):
    events = list(job(steps=30))
    for event in events:
        step = event["step"]
        loss = math.nan if step >= (20 if event["rank"] == 2 else 21) else 1
        event["metrics"] = {"grad_norm": math.inf if step == 3 else 1, "loss": loss}
    run = space.send(QUIET, events)
    assert run.findings == [("non-finite", [2]), ("non-finite", [0, 1, 2, 3])]
    assert top(run)["message"].startswith("loss became NaN or infinite at step 20")


@pytest.mark.parametrize("barrier", [0, 1], ids=["in the next step", "at the end of the step"])
def test_waiting_for_a_rank_that_evaluates_alone_is_in_no_step(space, barrier):
    events = list(from_agent(job(ranks=2, jitter=0)))
    for event in events:
        if event["rank"] == 0 and event["step"] in (30, 60):
            event["agent"]["evaluation"] = 2
        if event["rank"] == 1 and event["step"] + barrier in (30, 60):
            event["duration"] += 2
            event["agent"]["phases"]["wait"][1] += 2 * 10**9
    run = space.send(QUIET, events)
    assert run.fit(1)["step_time_ms"]["max"] == pytest.approx(100, rel=0.01)
    assert run.fit(1)["ranges"]["wait"]["total_ms"] == pytest.approx(4000)
