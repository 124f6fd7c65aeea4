"""Data moves one way, and no stage changes what it reads."""

import ast
import pickle
import sys

import distmem
from benchmarks.environments import ROOT
from distmem.recording import store
from distmem.report import build, html, source, top
from tests.helpers import LEAKING, alarmed, watch
from tests.test_recording import FORMATS

# Each may import those before it.
ORDER = """probe errors units terminal settings flags hints reader collection recording analysis
    report monitor supervisor launchpad ray __init__ commands __main__""".split()


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_go_one_way():
    for path in (ROOT / "distmem").rglob("*.py"):
        own = path.relative_to(ROOT / "distmem").parts[0].removesuffix(".py")
        for package, stage, *_ in (f"{name}.__init__".split(".") for name in imports(path)):
            if own == "probe":
                assert package in sys.stdlib_module_names, path
            elif package == "distmem":
                assert ORDER.index(stage) <= ORDER.index(own), f"{path} imports {stage}"


def test_judging_and_reporting_change_nothing_that_they_read(monkeypatch):
    for path in FORMATS:
        recording = store.read(path)
        before = pickle.dumps(recording)
        with monkeypatch.context() as patch:
            patch.setattr(store, "read", lambda *_, recording=recording: recording)
            source.read(path, {"min_growth_mb": 10, "limit_mb": 900, "ignore": "learner"}, True)
        (
            build.report([recording, recording]),
            html.render([recording]),
            top.render([recording], 80, 24, True),
        )
        assert pickle.dumps(recording) == before


def test_an_exception_while_judging_one_node_ends_nothing_else(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "if b'monitor.main' in open('/proc/self/cmdline', 'rb').read():\n"
        "    from distmem.analysis import signals\n"
        "    signals.of = lambda e, of=signals.of: 1 / 0 if e.node.name == 'unlucky' else of(e)"
    )
    job = "import multiprocessing\nmultiprocessing.Process(target=time.sleep, args=[36], name='unlucky').start()"
    done, report = watch(
        tmp_path, job + LEAKING.format(seconds=36), env={"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    )
    assert (done.returncode, alarmed(report)) == (0, ["job.py"])
    assert report.node("unlucky").verdict == "undecided"
    assert report.notes == [
        "unlucky is not judged, since distmem raised ZeroDivisionError('division by zero')."
    ]
    assert distmem.load(tmp_path / "run", min_growth_mb=24).node("unlucky").verdict == "stable"
