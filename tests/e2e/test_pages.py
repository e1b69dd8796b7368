"""report.html and the Markdown summaries, as a browser and a Markdown parser read them."""

import json
import re
import shutil
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from events import durations, job, window
from harness import PYTHON

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium")

NAMES = [
    "<script>alert(1)</script>",
    "\"><img src=x onerror='y'>",
    "a|b\\|c",
    "`*_x_*` [l](http://h) &amp; ~~s~~",
    "# {0} {} %s",
    "1. - ünï",
]
CONTROL, CONTROL_SHOWN = "esc\x1b[2J\n\x00\x9b", r"esc\x1b[2J\n\x00\xc2\x9b"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def names(self):
        return {tag for tag, _ in self.tags}

    def of_class(self, name):
        return [found for tag, found in self.tags if found.get("class") == name and tag != "i"]


def markdown(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def in_chromium(space, page, script="''"):
    """The page as the browser has parsed it, and the value of `script` once it is laid out."""
    (space.path / "frame.html").write_text(
        f'<iframe src="{page.resolve().as_uri()}" width=1000 height=800 onload="'
        "const page = this.contentDocument; document.body.textContent = "
        f'JSON.stringify([page.documentElement.outerHTML, {script}])"></iframe>'
    )
    options = (
        "--headless --no-sandbox --disable-gpu --allow-file-access-from-files --no-proxy-server"
    )
    options += " --disable-background-networking --user-data-dir=browser --dump-dom"
    done = space.plain(
        CHROMIUM, *options.split(), "--host-resolver-rules=MAP * ~NOTFOUND",
        (space.path / "frame.html").as_uri(), env={"TMPDIR": None},
    )  # fmt: skip
    text, value = json.loads("".join(Page(done.stdout).texts))
    return Page(text), value


def with_kernels(space, folder, names, events):
    run = space.send(f"--log-interval 0 -o {folder}", [*window(5, 10, saved=True), *events])
    kernels = [
        {"ph": "X", "cat": "kernel", "name": name, "ts": 100 * i, "dur": 50, "pid": 0, "tid": 7}
        for i, name in enumerate(names)
    ]
    (run.directory / "traces").mkdir(exist_ok=True)
    (run.directory / "traces/rank-0.steps-5-9.json.gz").write_text(
        json.dumps({"traceEvents": kernels})
    )
    space.run("report", folder)
    return run


def test_the_page_has_every_chart_and_loads_nothing(space):
    events = [{**e, "metrics": {"loss": 1}} for e in job(lambda s, r: {"forward": 0.1 * (r == 2)})]
    run = with_kernels(space, "run", ["gemm", "ncclKernel"], events)
    text = (run.directory / "report.html").read_text()
    page = Page(text)
    charts = [found["aria-label"] for tag, found in page.tags if tag == "svg"]
    assert charts == ["Phases by rank", "Step time", "Work by rank and step", "GPU time", "loss"]
    assert len(page.of_class("window")) == 2
    assert {"gemm", run.summary["findings"][0]["advice"]} <= set(page.texts)
    assert not page.names() & {"script", "link", "img", "iframe", "a"}
    assert not re.search(r"url\(|@import|https?:|href|src=", text)


def test_operator_tables_reach_the_page_for_a_few_windows_of_many(space):
    ranks = range(40)
    windows = [event for rank in ranks for event in window(5, 10, rank, saved=True)]
    run = space.send("--log-interval 0 -o run", [*windows, *job(steps=12, ranks=len(ranks))])
    (run.directory / "traces").mkdir(exist_ok=True)
    for rank in ranks:
        operator = {"ph": "X", "cat": "cpu_op", "name": f"aten::op<{rank}>", "ts": 1, "dur": 50}
        (run.directory / f"traces/rank-{rank}.steps-5-9.json.gz").write_text(
            json.dumps({"traceEvents": [operator]})
        )
    summary = markdown(space.run("report run --markdown").out)
    page = Page((run.directory / "report.html").read_text())
    assert [text for text in page.texts if "aten::" in text] == [f"aten::op<{r}>" for r in range(4)]
    assert "The ranks' text reports have the tables of 36 more windows." in page.texts
    assert [text for text in summary.texts if "aten::" in text] == ["aten::op<0>"]
    assert "aten::op<39>" in (run.directory / "fit-profile-39.txt").read_text()
    assert "aten::" not in (run.directory / "summary.txt").read_text()


def test_a_spike_among_a_million_steps_shows(space):
    step = b'{"event":"step","duration":0.01}\n'
    events = [step * 654_321, *durations([0.1]), step * 345_678]
    path = space.send("--log-interval 0", events).directory / "report.html"
    assert path.stat().st_size < 2_000_000
    points = [
        tuple(map(float, p.split(",")))
        for p in Page(path.read_text()).of_class("band")[0]["points"].split()
    ]
    (left, floor), right, (x, peak) = points[0], max(points)[0], min(points, key=lambda p: p[1])
    assert (x - left) / (right - left) == pytest.approx(0.654, abs=0.005)
    assert floor - peak > 100


@needs_chromium
def test_1024_ranks_stay_small_and_legible_and_keep_a_spike(space):
    events = job(
        lambda s, r: {"gc": 1.0 * ((s, r) == (20, 1000))}, steps=40, ranks=1024, jitter=0.2
    )
    path = space.send("--log-interval 0", events).directory / "report.html"
    assert path.stat().st_size < 2_000_000
    layout = """(() => {
        const boxes = [...page.querySelectorAll('text')].map(each => each.getBoundingClientRect());
        const meet = (a, b) => a != b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        return {overlaps: boxes.filter(a => boxes.some(b => meet(a, b))).length, labels: boxes.length,
                smallest: Math.min(...boxes.map(each => each.height)),
                width: page.documentElement.scrollWidth, height: page.documentElement.scrollHeight};
    })()"""
    page, seen = in_chromium(space, path, layout)
    assert (seen["overlaps"], seen["labels"] > 50, seen["smallest"] >= 11) == (0, True, True)
    assert (seen["width"] <= 1000, seen["height"] < 3000) == (True, True)
    assert page.of_class("heat6")[0]["d"] == f"M19 {1000 // 16}h1v1h-1z"


@needs_chromium
def test_a_box_of_the_flame_graph_fills_the_width_once_it_has_the_focus(space):
    code = """
        import time, profrun
        def first(): time.sleep(0.03)
        def second(): time.sleep(0.03)
        for step in range(20):
            first(); second(); profrun.step()
    """
    path = space.run("", code=code).directory / "report.html"
    widths = """(() => {
        const box = name => [...page.querySelectorAll('.flame span')]
            .filter(each => each.title.includes(name)).sort((a, b) => b.offsetWidth - a.offsetWidth)[0];
        const boxes = [box('main threads'), box(' in first'), box(' in second')];
        const before = boxes.map(each => each.offsetWidth);
        boxes[1].parentNode.focus();
        return [before, boxes.map(each => each.offsetWidth)];
    })()"""
    _, ((whole, first, second), after) = in_chromium(space, path, widths)
    assert min(first, second) > 0
    assert first + second <= whole + 1
    assert after == [whole, whole, 0]


def test_validation_and_memory_have_curves(space):
    code = """
        import os, time, json, profrun
        for step in range(30):
            time.sleep(0.02); profrun.step(loss=1)
            if step % 10 == 9:
                event = {"event": "step", "stage": "validate", "metrics": {"accuracy": step}}
                with open(os.environ["PROFRUN_PIPE"], "w") as pipe: print(json.dumps(event), file=pipe)
    """
    page = Page((space.run("", code=code).directory / "report.html").read_text())
    charts = {found["aria-label"] for tag, found in page.tags if tag == "svg"}
    assert {"accuracy", "A rank's own memory"} <= charts


def named_job(extra):
    names = [*NAMES, CONTROL]
    events = job(
        lambda s, r: {**dict.fromkeys(names, 0.001), NAMES[0]: extra * r}, ranks=2, steps=30
    )
    return [{**event, "metrics": dict.fromkeys(names, 1)} for event in events]


@needs_chromium
def test_names_stay_text_in_a_browser(space):
    run = with_kernels(space, "run", NAMES, named_job(0.1))
    page, _ = in_chromium(space, run.directory / "report.html")
    assert not page.names() & {"script", "img"}
    assert [page.texts.count(name) for name in NAMES] == [2] * len(NAMES)
    assert CONTROL_SHOWN in page.texts
    assert any(f"its {NAMES[0]} takes" in text for text in page.texts)


def test_names_stay_text_in_markdown_json_and_the_terminal(space):
    with_kernels(space, "base", NAMES, named_job(0))
    run = with_kernels(space, "new", NAMES, named_job(0.1))
    for command, status in (("report new", 0), ("compare base new", 3)):
        page = markdown(space.run(f"{command} --markdown", status=status).out)
        assert not page.names() & {"script", "img", "a", "em", "code", "s", "h1"}
        assert set(NAMES) <= set(page.texts)
        assert not re.search(
            r"[\x00-\x09\x1b\x9b]", space.run(command, status=status).out + run.err
        )
    assert CONTROL_SHOWN in page.texts
    ranges = json.loads(space.run("compare base new --json", status=3).out)["ranges"]
    assert {each["name"] for each in ranges} == {*NAMES, CONTROL}


def test_bytes_that_are_not_utf_8_spoil_no_output(space):
    code = "import profrun\nfor _ in range(9):\n with profrun.range('\\udcff<'): profrun.step(**{'\\udcfe': 1})"
    run = space.run("-o", "run", "--filename", "<b>|'", "--", PYTHON, "-c", code, "\udcff<i>")
    assert (run.directory / "fit-<b>|'-0.txt").exists()
    for path in run.directory.glob("*.*"):
        path.read_bytes().decode()
    assert "<i>" in "".join(Page((run.directory / "report.html").read_text()).texts)
    assert "i" not in markdown(space.run("report run --markdown").out).names()
