"""Each mechanism on real processes: short runs of the accuracy benchmark's jobs."""

import ctypes.util
import json

import pytest

import distmem
from benchmarks.accuracy import cases
from tests.helpers import (
    DISTMEM,
    MIB,
    alarmed,
    cli,
    environment,
    leaks,
    started,
    until,
    watch,
)

CASES = {case.kind: case for case in cases.light(seed=7)}
LEAKS = "views function_cache cycles malloc threads descriptors processes shared_segments"
LEAKS += " beside_deque beside_hinted beside_preallocated arrays_jemalloc arrays_tcmalloc"
LOOK_ALIKES = "bounded_deque bounded_queue hinted_list lazy_pages mapped_file copy_on_write"
LOOK_ALIKES += " shared_segment fragmentation"


def run(tmp_path, kind, seconds):
    case = CASES[kind]
    if case.variables and not ctypes.util.find_library(
        case.variables["LD_PRELOAD"][3:].split(".")[0]
    ):
        pytest.skip(f"needs {case.variables['LD_PRELOAD']}")
    plan = {
        **json.loads(case.command[-1]),
        "seconds": seconds,
        "onset_seconds": 0,
        "bytes_per_second": 2 * MIB,
    }
    cli("run", "--dir", tmp_path, "--", *case.command[:-1], json.dumps(plan), env=case.variables)
    return case, distmem.load(tmp_path)


@pytest.mark.parametrize("kind", LEAKS.split())
def test_a_leak_is_pinned_on_its_node_with_its_cause(tmp_path, kind):
    case, report = run(tmp_path, kind, 55)
    node = report.nodes[0]
    assert leaks(report) == alarmed(report) == case.leaking
    assert node.mechanism == case.mechanism
    assert not case.holder or case.holder in node.holder
    assert not case.bytes_per_second or node.bytes_per_second == pytest.approx(2 * MIB, rel=0.1)


@pytest.mark.parametrize("kind", LOOK_ALIKES.split())
def test_a_look_alike_is_named_and_raises_no_alarm(tmp_path, kind):
    case, report = run(tmp_path, kind, 80 if kind == "fragmentation" else 38)  # It is slower.
    assert alarmed(report) == []
    for node in (report.node(f"worker-{index}") for index in range(3)):
        assert node.mechanism == case.mechanism
        assert node.verdict == ("slack" if kind == "fragmentation" else "filling")
        assert kind == "fragmentation" or node.ceiling_bytes >= node.resident_bytes * 0.95


def test_a_list_that_fills_is_named_then_withdrawn(tmp_path):
    source = """
        rollout = [b"x" * (MIB // 4) for _ in turns(0)]
        for _ in turns(30):
            rollout.append(b"x" * (MIB // 4))
        time.sleep(30)
    """
    done, report = watch(tmp_path, source)
    node = report.nodes[0]
    assert (alarmed(report), node.verdict, node.holder) == (["job.py"], "stable", "rollout")
    assert "job.py stable" in done.stderr


def test_a_leak_per_step_stands_while_the_steps_pause(tmp_path):
    source = """
        import distmem
        kept = []
        for _ in turns(30):
            kept.append(b"x" * (MIB // 4))
            distmem.count("step")
        time.sleep(35)
    """
    report = watch(tmp_path, source)[1]
    assert leaks(report) == alarmed(report) == ["job.py"]
    assert report.nodes[0].bytes_per_event == pytest.approx(MIB / 4, rel=0.05)


def test_free_pages_that_are_not_resident_are_no_slack(tmp_path):
    source = """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.mallopt(-2, 300 * MIB)  # M_TOP_PAD: the heap grows far past what is touched.
        kept = [b"x" * 50_000 for _ in range(200)]
        time.sleep(40)
    """
    node = watch(tmp_path, source)[1].nodes[0]
    assert node.verdict == "stable"
    assert node.slack_bytes < 20 * MIB


def test_two_holders_share_the_rate(tmp_path):
    source = """
        frames, logs = [], {"loss": []}
        for _ in turns(34):
            frames.append(b"x" * 300_000)
            logs["loss"].append(b"x" * 100_000)
    """
    holders = watch(tmp_path, source)[1].nodes[0].holders
    assert [holder.path for holder in holders] == ["frames", "logs['loss']"]
    assert [holder.share for holder in holders] == pytest.approx([0.75, 0.25], abs=0.08)


@pytest.mark.parametrize("maxlen", [None, 5000])
def test_a_container_in_each_of_many_threads(tmp_path, maxlen):
    source = f"""
        import collections, threading
        def act():
            episodes = collections.deque(maxlen={maxlen})
            for _ in turns(45):
                episodes.append(b"x" * 10_000)
        for _ in range(30):
            threading.Thread(target=act).start()
    """
    report = watch(tmp_path, source)[1]
    node = report.nodes[0]
    if maxlen:
        assert (alarmed(report), node.verdict) == ([], "filling")
        assert node.ceiling_bytes == pytest.approx(30 * maxlen * 10_000, rel=0.15)
    else:
        assert (node.mechanism, node.holder) == ("container", "act().episodes")


@pytest.mark.parametrize("count", [12, 40])
def test_more_buffers_than_the_recording_has_columns_raise_no_alarm(tmp_path, count):
    source = f"""
        import collections, types
        replay = types.SimpleNamespace(**{{f"field{{n}}": collections.deque(maxlen=1000) for n in range({count})}})
        for _ in turns(50):
            [field.append(b"x" * (300_000 // {count})) for field in vars(replay).values()]
    """
    report = watch(tmp_path, source)[1]
    assert (alarmed(report), report.nodes[0].verdict) == ([], "filling")
    assert report.nodes[0].ceiling_bytes == pytest.approx(1000 * 300_000, rel=0.15)


@pytest.mark.parametrize("maxlen", [None, 2000])
def test_items_whose_bytes_cannot_be_seen(tmp_path, maxlen):
    source = f"""
        import collections, PIL.Image
        frames = collections.deque(maxlen={maxlen})
        for _ in turns(70):
            frames.append(PIL.Image.new("RGB", (250, 200), "red"))
    """
    report = watch(tmp_path, source)[1]
    node = report.nodes[0]
    if maxlen:
        assert (alarmed(report), node.verdict) == ([], "filling")
        assert node.ceiling_bytes == pytest.approx(maxlen * 250 * 200 * 4, rel=0.15)
    else:
        assert (node.mechanism, node.holder) == ("native", "frames")


@pytest.mark.parametrize("make", ["SharedMemory(create=True, size=400 * MIB).buf", "private()"])
def test_memory_that_is_filled_from_the_moment_it_is_mapped_is_no_leak(tmp_path, make):
    source = f"""
        import mmap
        from multiprocessing.shared_memory import SharedMemory
        SharedMemory.__del__ = lambda self: None
        private = lambda: mmap.mmap(-1, 400 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        time.sleep(6)
        rows, row = {make}, b"x" * (MIB // 4)
        for turn in turns(40):
            rows[turn * len(row) : (turn + 1) * len(row)] = row
    """
    report = watch(tmp_path, source)[1]
    assert (alarmed(report), report.node("job.py").mechanism) == ([], "lazy-pages")


def test_a_librarys_bounded_buffer_is_no_holder(tmp_path):
    source = """
        import collections, json
        json.recent = collections.deque(maxlen=5000)
        for _ in turns(85):
            json.recent.append(b"x" * (MIB // 5))
    """
    node = watch(tmp_path, source)[1].nodes[0]
    assert (node.verdict, node.buffer) == ("filling", "json.recent")


def test_a_leak_inside_a_bounded_containers_item_is_named(tmp_path):
    source = """
        import collections
        logs = collections.deque([[] for _ in range(4)], maxlen=100)
        for turn in turns(80):
            logs[turn % 4].append(b"x" * (MIB // 5))
    """
    node = watch(tmp_path, source)[1].nodes[0]
    assert (node.verdict, node.mechanism, node.holder) == ("leak", "container", "logs[*]")


def test_the_event_that_explains_the_growth_beats_the_step(tmp_path):
    source = """
        import distmem, numpy as np
        distmem.track_parameters({"w": np.zeros((1000, 1000), np.float32), "b": [np.zeros(48_576, np.float32)]})
        kept = []
        for turn in turns(50):
            distmem.count("step")
            if turn % 50 == 25:
                kept.append(b"x" * 12 * MIB)
                distmem.count("checkpoint")
    """
    node = watch(tmp_path, source)[1].nodes[0]
    assert (node.event, node.parameter_count, node.fits_parameters) == ("checkpoint", 2**20, True)
    assert node.parameter_copies_per_event == pytest.approx(3, rel=0.03)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("program", "mechanism", "holder", "line"),
    [
        ("reward_graph", "autograd-graph", "mean_reward", "mean_reward = mean_reward.lerp"),
        ("static_argument", "recompilation", "sample_action", "int(act("),
    ],
)
def test_leaks_in_torch_and_jax(tmp_path, program, mechanism, holder, line):
    job = [environment("torch"), "-m", f"programs.reports.{program}", 240]
    with started([*DISTMEM, "run", "--dir", tmp_path, "--", *job]):
        node = until(lambda: next((n for n in distmem.load(tmp_path).leaks if n.site), None), 240)
    file, _, number = node.site.rpartition(":")
    assert node.mechanism == mechanism and holder in node.holder
    with open(file) as source:
        assert line in source.readlines()[int(number) - 1]
    assert program != "static_argument" or "static argument temperature" in node.explanation


NATIVE = """
import ctypes
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
for _ in turns(60):
    ctypes.memset(libc.malloc(MIB // 4), 1, MIB // 4)
"""


def test_a_job_that_never_imported_threading_still_ends_after_a_native_trace(tmp_path):
    done, report = watch(tmp_path, NATIVE, "--memray_pause_ms=50", timeout=120)
    assert (done.returncode, report.nodes[0].mechanism) == (0, "native")
    assert [each.name for each in report.nodes[0].native_types] == ["blocks of about 256 KiB"]


@pytest.mark.parametrize("is_allowed", [True, False])
def test_memray_gives_the_native_stack_only_when_asked(tmp_path, is_allowed):
    source = """
        import sqlite3, sys, threading
        database = sqlite3.connect(":memory:")
        database.execute("CREATE TABLE log (entry)")
        for _ in turns(75):
            database.execute("INSERT INTO log VALUES (zeroblob(?))", [MIB // 4])
        print("memray" in sys.modules)
    """
    done, report = watch(tmp_path, source, *["--memray_pause_ms=50"] * is_allowed)
    node = report.nodes[0]
    assert (node.mechanism, done.stdout) == ("native", f"{is_allowed}\n")
    assert any("sqlite3" in frame for frame in node.native_stack) == is_allowed
    assert ("set memray_pause_ms to 25" in node.explanation) != is_allowed


def test_a_growing_number_of_small_holes_is_slack_and_no_leak(tmp_path):
    source = """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        for turn in turns(70):
            size = 2000 + 8 * turn  # Each hole is too small for the next block.
            for block in [ctypes.memset(libc.malloc(size), 1, size) for _ in range(400_000 // size)]:
                libc.realloc(ctypes.c_void_p(block), 16)
    """
    report = watch(tmp_path, source)[1]
    assert (alarmed(report), report.nodes[0].verdict) == ([], "slack")
