"""Jobs that a thread inside would disturb behave under `distmem run` as they do alone."""

import subprocess
import sys

import pytest

from benchmarks import cpython_tests, environments
from tests.helpers import cli, python_of, recording_of, script

# A buffer that fills, so that snapshots are taken while `step` runs.
LOOP = """
import collections
replay, outcomes = collections.deque(maxlen=2000), set()
for _ in turns(15):
    replay.append(b"x" * 400_000)
    outcomes.add(step())
print(outcomes)
"""
JOBS = {
    "a buffer is released before its mapping closes": """
        import mmap
        def step():
            segment = mmap.mmap(-1, 4096)
            header, notes = memoryview(segment)[:8], [{"n": [n]} for n in range(300)]
            time.sleep(0.05)
            del header
            return segment.close()
    """,
    "a file closes when its function returns": """
        def save():
            file, notes = open("state", "w"), [{"n": [n]} for n in range(300)]
            file.write("saved")
            time.sleep(0.05)
        def step():
            save()
            return open("state").read()
    """,
    "finalizers run in the job's own thread": """
        import threading
        class Handle:
            def __init__(self): self.me, self.rows = self, [[n] for n in range(200)]
            def __del__(self, current=threading.get_ident, main=threading.get_ident()):
                outcomes.add(current() == main)
        def step():
            return bool(Handle())
    """,
    "threads with locals in cycles": """
        import threading
        class Client:
            def __init__(self): self.me, self.local = self, threading.local()
        def serve():
            while True:
                Client(), time.sleep(0.1)
        [threading.Thread(target=serve, daemon=True).start() for _ in range(16)]
        step = threading.active_count
    """,
    "a dropped generator's frame is kept by an error": """
        errors = []
        def rows():
            for line in ("bad", "1"):
                try: yield int(line)
                except ValueError as error: errors.append(error)
        def step():
            return next(rows())
    """,
    "an object of a C type is half built": """
        import struct
        class Record(struct.Struct):
            def __init__(self):
                super().__init__(time.sleep(0.08) or "<ii")
        def step():
            return Record().size
    """,
    "its own tracemalloc, profiler and tracer": """
        import tracemalloc
        def hook(*_): pass
        sys.setprofile(hook), sys.settrace(hook)
        def step():
            tracemalloc.start(), time.sleep(0.05), tracemalloc.take_snapshot(), tracemalloc.stop()
            return sys.getprofile() is sys.gettrace() is hook
    """,
    "its mocks get no call of ours": """
        from unittest import mock
        def step():
            with mock.patch("builtins.open") as a, mock.patch("os.open") as b, mock.patch("socket.socket") as c:
                child = os.fork() or os._exit(a.call_count + b.call_count + c.call_count)
                return os.waitpid(child, 0)[1], time.sleep(0.05), a.call_count + b.call_count + c.call_count
    """,
    "a fork gives no warning and repeats none": """
        import warnings
        warnings.simplefilter("error", DeprecationWarning)
        shown = []
        warnings.showwarning = lambda message, *_: shown.append(message)
        def step():
            warnings.warn("once")
            os.waitpid(os.fork() or os._exit(0), 0)
            return len(shown)
    """,
    "it has no thread, descriptor or collection of ours": """
        import gc
        collections_seen = []
        gc.callbacks.append(lambda *_: collections_seen.append(threading.get_ident()))
        import threading
        def step():
            return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), set(collections_seen) <= {threading.get_ident()}
    """,
    "a subinterpreter starts and ends": """
        import _testcapi
        def step():
            return _testcapi.run_in_subinterp("x = 1") if len(replay) % 30 == 0 else 0
    """,
    "green threads": """
        from gevent import monkey, spawn
        monkey.patch_all()
        def step():
            return spawn(time.sleep, 0.01).get()
    """,
}
_VERSIONS = {
    "threads with locals in cycles": "3.11",
    "a dropped generator's frame is kept by an error": "3.13",
}


@pytest.mark.parametrize("kind", JOBS)
def test_a_job_behaves_as_it_does_alone(tmp_path, kind):
    python = sys.executable if kind == "green threads" else python_of(_VERSIONS.get(kind, "3.12"))
    source = "\n".join(line[8:] for line in JOBS[kind].splitlines()) + LOOP
    if "_testcapi" in source and subprocess.run([python, "-c", "import _testcapi"]).returncode:
        pytest.skip("needs _testcapi")
    command = [python, script(tmp_path, source)]
    (tmp_path / "alone").mkdir()
    with subprocess.Popen(
        command, cwd=tmp_path / "alone", env=environments.variables(), stdout=-1, text=True
    ) as alone:
        watched = cli("run", "--dir=run", "--", *command, cwd=tmp_path)
        assert (watched.stdout, watched.returncode) == (alone.stdout.read(), alone.wait())
    assert watched.returncode == 0 and "Warning" not in watched.stderr
    snapshots = recording_of(tmp_path / "run").snapshots.of(1)
    assert "replay" in [path.label for snapshot in snapshots for path in snapshot.paths]


@pytest.mark.heavy
def test_cpythons_own_tests_give_the_same_results(tmp_path):
    python = python_of("3.12")
    if subprocess.run([python, "-c", "import test.test_gc"]).returncode:
        pytest.skip("needs CPython's test suite")
    alone, watched = cpython_tests.outcomes(python, ["gc", "atexit", "sys"], tmp_path)
    assert len(alone) > 100 and watched == alone
