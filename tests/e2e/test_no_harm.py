"""The hooks leave the program its models, graphs, profilers and exceptions."""

import json
from statistics import fmean

import pytest

from harness import PROGRAMS, PYTHON, ROOT
from loops import run_loop, worked_steps

pytestmark = pytest.mark.whole_exit


def test_an_exception_from_the_programs_signal_handler_is_never_swallowed(space):
    loop = """
        import profrun, signal, sys
        class Preempted(Exception): pass
        def handler(*_): raise Preempted
        signal.signal(signal.SIGUSR1, handler)
        class Interrupted:
            def __float__(self): signal.raise_signal(signal.SIGUSR1)
        def interrupt_a_hook(frame, *_):
            if frame.f_code.co_name == "size_of": signal.raise_signal(signal.SIGUSR1)
        for attempt in (lambda: profrun.log(x=Interrupted()), lambda: (sys.setprofile(interrupt_a_hook), *loader(1))):
            try: attempt()
            except Preempted: losses.append(0)
        train(3)
    """
    job, caught = run_loop(space, "", loop)
    assert (len(caught), job.fit()["steps"], job.fit()["ranges"]["data"]["calls"]) == (2, 3, 4)


def test_no_code_of_ours_runs_where_python_would_swallow_a_handlers_exception(space):
    loop = """
        import gc, sys
        for (batch,) in loader(2): update(batch, len(losses))
        iterator = iter(loader(2)); next(iterator)
        frames = []
        sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_filename))
        del iterator
        del optimizer; gc.collect()
        sys.setprofile(None)
        assert [name for name in frames if "/profrun/_" in name or name.endswith("/weakref.py")] == []
        model, optimizer = model_and_optimizer()
        update(torch.randn(2, 4), 2); update(torch.randn(2, 4), 3)
    """
    job, _ = run_loop(space, "", loop)
    assert (job.fit()["steps"], sorted(job.fit()["metrics"])) == (4, ["loss", "lr"])


def test_a_saved_model_has_no_trace_of_profrun(space):
    loop = """
        import copy, pickle
        data = loader(4)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        for step, (batch,) in enumerate(data):
            update(batch, step); scheduler.step()
            assert b"profrun" not in pickle.dumps((model, optimizer, data, scheduler.state_dict(), torch.save))
            copy.deepcopy(optimizer)
    """
    assert run_loop(space, "--start 1 --end 3", loop)[0].fit()["steps"] == 4


def test_ranges_inside_a_compiled_function_break_no_graph(space):
    loop = """
        import profrun
        @profrun.range("decorated")
        def inner(batch): return model(batch)
        @torch.compile(backend="eager", fullgraph=True)
        def compute(batch):
            with profrun.range("inside"): return inner(batch).square().mean()
        for (batch,) in loader(3):
            with profrun.range("outside"): compute(batch).backward()
            optimizer.step()
    """
    assert run_loop(space, "", loop)[0].fit()["ranges"]["outside"]["calls"] == 3
    space.plain(PYTHON, "script.py", env={"PYTHONPATH": f"{ROOT / 'lib/python'}:{PROGRAMS}"})


def test_the_compiler_sees_no_frame_of_any_hook(space):
    loop = """
        from torch._dynamo.utils import counters
        scaler = torch.amp.GradScaler("cpu")
        @torch.compile(backend="eager")
        def iteration(batches):
            model.eval(); model.train(); optimizer.zero_grad()
            scaler.scale(loss_of(model, next(batches)[0])).backward()
            scaler.step(optimizer); scaler.update()
            torch.save([], "saved")
        batches = iter(loader(4))
        for _ in range(4): iteration(batches)
        from torch._dynamo.convert_frame import input_codes
        losses += [code().co_name for code in input_codes.seen if code() and "/profrun/_" in code().co_filename]
    """
    job, compiled = run_loop(space, "", loop)
    assert (compiled, job.fit()["steps"]) == ([], 4)


def test_values_logged_inside_a_compiled_function_break_no_graph(space):
    loop = """
        import profrun
        @torch.compile(backend="aot_eager", fullgraph=True)
        def compute(batch):
            loss = loss_of(model, batch)
            profrun.log(inner=loss)
            profrun.log(rows=len(batch), name="text")
            return loss
        for step, (batch,) in enumerate(loader(24)):
            loss = compute(batch); loss.backward(); losses.append(loss.item())
            if step % 2: optimizer.step()
    """
    job, losses = run_loop(space, "", loop)
    metrics = job.fit()["metrics"]
    assert metrics["inner"]["mean"] == pytest.approx(fmean(losses))
    assert (job.fit()["steps"], metrics["rows"]["last"]) == (12, 2)


@pytest.mark.parametrize(
    ("warm_up", "start", "stop", "windows"),
    [
        (0, 1, 3, [(4, 8, "torch")]),
        (5, 6, 7, [(4, 5, "torch")]),
        (6, 6, 10, [(4, 6, "torch")]),
        (3, 5, 6, [(6, 8, "torch")]),
        (1, 2, 10, [(4, 8, "host")]),
    ],
    ids=["before", "inside", "across the end", "across the start", "around"],
)
def test_the_programs_own_profiler_keeps_its_trace(space, warm_up, start, stop, windows):
    loop = f"""
        theirs = torch.profiler.profile()
        for step, (batch,) in enumerate(loader(12)):
            if step == {warm_up}: theirs.prepare_trace()
            if step == {start}: theirs.start_trace()
            update(batch, step)
            if step == {stop} - 1: theirs.stop_trace()
        theirs.export_chrome_trace("theirs.json")
    """
    job, _ = run_loop(space, "--start 4 --end 8", loop)
    assert worked_steps(json.loads((space.path / "theirs.json").read_text())) == list(
        range(start, stop)
    )
    assert job.windows() == windows
    assert ("its own profiler" in job.err) == (windows != [(4, 8, "torch")])


def test_a_failing_adapter_is_turned_off_with_one_warning(space):
    loop = """
        import profrun._adapters.torch.backward as backward
        for step, (batch,) in enumerate(loader(9)):
            if step == 3: backward.driver = None
            update(batch, step)
    """
    job, losses = run_loop(space, "", loop)
    assert (len(losses), job.fit()["steps"]) == (9, 3)
    assert job.err.count("the PyTorch adapter failed") == 1
    assert "Traceback" not in job.err
