"""A program cannot tell that its framework has been patched, and none of its code is run for us."""

import json

import pytest

from harness import PROGRAMS, PYTHON
from loops import run_loop, worked_steps


@pytest.mark.whole_exit
def test_every_patch_looks_like_the_function_that_it_replaces(space):
    job = space.run("--", PYTHON, PROGRAMS / "patches.py")
    patched = json.loads(job.out.splitlines()[-1])
    (space.path / "places").write_text(json.dumps(patched))
    plain = space.plain(PYTHON, PROGRAMS / "patches.py", "places").stdout
    assert patched == json.loads(plain.splitlines()[-1])
    packages = {place.partition(":")[0].partition(".")[0] for place in patched}
    assert packages == {"torch", "lightning", "transformers", "megatron"}
    assert {
        "torch.optim.sgd:SGD.step",
        "torch.distributed.distributed_c10d:ProcessGroup.allreduce",
        "torch.distributed.distributed_c10d:init_process_group",
    } <= patched.keys()
    assert patched["torch:save"]["script"] == "aten::save"


def test_scripts_warnings_tracebacks_and_subclasses_are_as_without_profrun(space):
    code = """
        import traceback, warnings, torch
        from torch.utils.data import DataLoader
        def scripted(x: torch.Tensor):
            torch.autograd.backward([(x * x).sum()]); torch.save(x, "x.pt")
            return x.grad
        print(torch.jit.script(scripted)(torch.ones(2, requires_grad=True)))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            DataLoader([], num_workers=999)
            class Warns(torch.optim.SGD):
                def step(self, closure=None): warnings.warn("mine", stacklevel=3); return closure
            closure = lambda: 0
            print(Warns([torch.ones(1)]).step(closure) is closure)
        print([(each.filename, each.lineno) for each in caught])
        for fault in (lambda: DataLoader([], -1), lambda: DataLoader([], typo=1)):
            try: fault()
            except (ValueError, TypeError): print(traceback.format_exc())
        class Traced(torch.distributed.ProcessGroup):
            def barrier(self, *args): return "the subclass's"
        print(Traced(0, 1).barrier())
        DataLoader.__init__.__defaults__ = (7, *DataLoader.__init__.__defaults__[1:])
        print(DataLoader([]).batch_size, sorted(vars(iter(DataLoader([1])))))
    """
    assert space.run("--log-interval 0", code=code).out == space.plain(PYTHON, "script.py").stdout


def test_none_of_the_programs_code_is_run_for_us(space):
    code = """
        import collections, torch
        from torch.overrides import TorchFunctionMode
        from torch.utils._python_dispatch import TorchDispatchMode
        from torch.utils.data import DataLoader
        calls = collections.Counter()
        def spied(base, *names):
            def spy(name):
                def method(self, *args):
                    calls[base.__name__, name, *map(str, args[:1] if name == "__getattr__" else ())] += 1
                    if hasattr(base, name): return getattr(base, name)(self, *args)
                    raise AttributeError(args[0])
                return method
            return type("Spied", (base,), {name: spy(name) for name in names})
        class Tensor(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, *args, **kwargs):
                calls[str(function)[:30]] += 1
                return super().__torch_function__(function, *args, **kwargs)
        class Functions(TorchFunctionMode):
            def __torch_function__(self, function, _, args=(), kwargs=None):
                calls["function", function.__name__] += 1
                return function(*args, **kwargs or {})
        class Operators(TorchDispatchMode):
            def __torch_dispatch__(self, operator, _, args=(), kwargs=None):
                calls[str(operator)] += 1
                return operator(*args, **kwargs or {})
        class Sampler(spied(list, "__getattr__", "__len__")):
            batch_size = property(lambda self: calls.update(["batch_size"]))
        model = spied(torch.nn.Linear, "__getattr__", "parameters")(4, 1)
        optimizer = spied(torch.optim.SGD, "__getattr__")(model.parameters(), lr=0.1)
        data = spied(list, "__len__", "__getattr__")([torch.ones(4)] * 5)
        Batch, Row = spied(dict, "__getattr__", "values", "__len__"), spied(list, "__getitem__", "__len__")
        collate = lambda rows: Batch(x=Row([torch.stack(rows).as_subclass(Tensor)]))
        loaders = [DataLoader(data, 2, shuffle, collate_fn=collate) for shuffle in (False, True)]
        loaders.append(DataLoader(data, batch_sampler=Sampler([[0, 1]]), collate_fn=collate))
        with Functions(), Operators():
            for loader in loaders:
                for batch in loader:
                    model.zero_grad(); model(batch["x"][0]).sum().backward(); optimizer.step()
                model.eval(); model.train()
        print(sorted(map(str, calls.items())))
    """
    job = space.run("--log-interval 0", code=code)
    assert job.out == space.plain(PYTHON, "script.py").stdout
    assert (job.fit()["steps"], sorted(job.fit()["metrics"])) == (7, ["loss", "lr"])


def test_a_window_on_an_epochs_first_step_leaves_out_what_came_between(space):
    loop = """
        class Data:
            def __len__(self): return 6
            def __getitem__(self, index): return torch.ones(4)
        step = 0
        for shuffle in (False, True, False):
            for batch in DataLoader(Data(), 2, shuffle):
                update(batch, step); step += 1
            with torch.profiler.record_function("work 99"): pass
    """
    job, _ = run_loop(space, "--start 6 --end 8", loop)
    assert worked_steps(job.trace()) == [6, 7]


def test_the_passes_inside_a_closure_are_no_part_of_the_optimizer(space):
    loop = """
        class Slow(torch.optim.SGD):
            def step(self, closure): closure(); time.sleep(0.02)
        optimizer = Slow(model.parameters())
        for (batch,) in loader(3):
            optimizer.step(lambda: (time.sleep(0.2), loss_of(model, batch).backward()))
        optimizer.step(lambda: None)
    """
    ranges = run_loop(space, "", loop)[0].fit()["ranges"]
    assert 80 <= ranges["optimizer"]["total_ms"] < 600 <= ranges["forward"]["total_ms"]
