"""Inspection finds holders, buffers and lines, in every supported Python."""

import pytest

from tests.helpers import environment, python_of
from tests.inspecting import VERSIONS, output


@pytest.mark.parametrize("version", VERSIONS)
def test_paths_are_in_the_users_own_names(tmp_path, version):
    source = """
import collections
def blocks(count): return [os.urandom(MIB) for _ in range(count)]
class Slotted:
    __slots__ = ("items",)
class Registry:
    entries = blocks(1)
def episodes():
    seen = blocks(2)
    yield
def make():
    kept = blocks(3)
    return lambda: kept
suspended, recorder, slotted = episodes(), make(), Slotted()
next(suspended)
slotted.items = collections.deque(blocks(4))
def train():
    local = {"rewards": blocks(5)}
    print(json.dumps(look()))
train()
"""
    expected = {
        "Registry.entries": 1,
        "suspended.<episodes>.seen": 2,
        "recorder.<closure>.kept": 3,
        "slotted.items": 4,
        "train().local['rewards']": 5,
    }
    assert expected.items() <= output(tmp_path, source, python_of(version)).items()


@pytest.mark.parametrize("threads", [3, 100])
def test_one_local_in_many_threads_is_one_path(tmp_path, threads):
    source = f"""
import collections
ready, shared = threading.Barrier({threads} + 1), collections.deque([1, 2], maxlen=5)
def act(log):
    state = {{"frames": collections.deque([os.urandom(30 * MIB // {threads} // 4) for _ in range(4)], maxlen=10)}}
    ready.wait()
    time.sleep(200)
for _ in range({threads}):
    threading.Thread(target=act, args=[shared], daemon=True).start()
ready.wait()
obey(type="Gauge", paths={{"own": [["act().state", "['frames']"]], "shared": [["act().log"]]}})
inspector.amend(reading := {{"gauges": {{}}}})
print(json.dumps([look()["act().state['frames']"], reading["gauges"]]))
"""
    assert output(tmp_path, source) == [30, {"own": [4 * threads, 10 * threads], "shared": [2, 5]}]


def test_thousands_of_idle_threads_do_not_hide_a_holder(tmp_path):
    source = """
never, ready = threading.Event(), threading.Event()
def train():
    history = [bytes(3 * MIB)]
    ready.set()
    never.wait()
for target in [never.wait] * 2000 + [train]:
    threading.Thread(target=target, daemon=True).start()
ready.wait()
print(json.dumps([look()["train().history"], obey(type="Look", deep=False).get("partial")]))
"""
    assert output(tmp_path, source) == [3, None]


@pytest.mark.parametrize(
    "make", ["[None] * N", "[0] * N", "np.empty(N, object)", "np.zeros(N, object)"]
)
def test_a_preallocated_ring_shows_its_capacity_and_its_items_weight(tmp_path, make):
    source = f"""
import numpy as np
N = 1_000_000
ring = {make}
for n in range(3000):
    ring[n] = os.urandom(4000)
path = obey(type="Look", deep=False)["paths"][0]
print(json.dumps([path["label"], path["length"], path["capacity"], round(path["bytes"] / 3000, -3)]))
"""
    assert output(tmp_path, source) == ["ring", 3000, 1_000_000, 4000]


@pytest.mark.parametrize("version", VERSIONS)
def test_pythons_own_types_are_not_taken_for_an_extensions(tmp_path, version):
    source = """
import datetime, decimal, enum, io, re, socket, types
class Base(Exception): pass
class Failure(Base): pass
class Slotted: __slots__ = ("a", "b", "c")
class Child(Slotted): pass
kinds = [Failure, Child, datetime.datetime, decimal.Decimal, enum.Enum, io.BytesIO, re.Match, socket.socket, range, types.MethodType, type(threading.Lock())]
print(json.dumps([kind.__name__ for kind in kinds if probe.inspection.origins.has_foreign_fields(kind)]))
"""
    assert output(tmp_path, source, python_of(version)) == []


@pytest.mark.heavy
@pytest.mark.parametrize("make", ["torch.ones(4)", "jax.numpy.sin(x)", "numpy.ones(4)"])
def test_tiny_arrays_weigh_what_the_allocator_says(tmp_path, make):
    source = f"""
import {make.partition(".")[0]}, numpy
from probe import heap
x = numpy.ones(4, "float32")
{make}
before = heap.read()["live"]
kept = [{make} for _ in range(20_000)]
grown = heap.read()["live"] - before
print(json.dumps(max(path["bytes"] for path in obey(type="Look", deep=False)["paths"]) / grown))
"""
    python = environment("torch")
    assert output(tmp_path, source, python, JAX_PLATFORMS="cpu") == pytest.approx(1, abs=0.25)


def test_numbers_that_end_in_zeros_are_no_ring(tmp_path):
    source = """
import numpy as np
rewards, losses = [1.5] + [0] * 50_000, [np.float32(1)] + [0] * 50_000
print(json.dumps([path["capacity"] for path in obey(type="Look", deep=False)["paths"]]))
"""
    assert output(tmp_path, source) == [0, 0]


def test_a_container_that_two_gauges_reach_counts_once(tmp_path):
    source = """
rings = [[1] * 10 + [None] * 90 for _ in range(4)]
for ring in rings: pass
obey(type="Gauge", paths={"one": [["ring"]], "all": [["rings", "[*]"]]})
inspector.amend(reading := {"gauges": {}})
print(json.dumps(reading["gauges"]))
"""
    assert output(tmp_path, source) == {"one": [10, 100], "all": [30, 300]}


def test_a_callback_that_only_native_code_holds_is_found(tmp_path):
    source = """
import ctypes
class Env:
    def __init__(self): self.frames = os.urandom(MIB)
    def close(self): pass
for _ in range(5):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(Env().close))
print(json.dumps(look(deep=True)["natively held method.frames"]))
"""
    assert output(tmp_path, source) == 5


@pytest.mark.parametrize(
    ("start", "grow"),
    [
        ("io.BytesIO(bytes(20 * MIB))", "kept.seek(0, 2), kept.write(bytes(MIB))"),
        ("[np.zeros(1)]", "kept[0] = np.concatenate([kept[0], np.ones(9999)])"),
    ],
)
def test_the_line_of_one_object_that_grows(tmp_path, start, grow):
    source = f"""
import io, numpy as np
kept = {start}
def work():
    for _ in turns(20):
        {grow}
threading.Thread(target=work, daemon=True).start()
file, line = obey(type="Trace", labels=["kept"], seconds=15, capture=None)["site"].split(":")
print(json.dumps(open(file).readlines()[int(line) - 1].strip()))
"""
    assert output(tmp_path, source) == grow


def test_views_count_their_base_once_and_samples_do_not_multiply_what_is_shared(tmp_path):
    source = """
import numpy as np
views = [np.ones(MIB, np.uint8)[:1] for _ in range(20)]
rows = list(np.ones((5000, 4096), np.uint8))
records = (lambda table: [(table, bytes(1000)) for _ in range(20_000)])(bytes(8 * MIB))
print(json.dumps(look()))
"""
    sizes = output(tmp_path, source)
    assert [sizes[name] for name in ("views", "rows", "records")] == pytest.approx(
        [20, 20, 29], abs=2
    )


def test_old_cycles_are_found_though_the_collector_took_more_since_the_last_look(tmp_path):
    source = """
ballast = [str(n) for n in range(400_000)]
class Model:
    def __init__(self):
        self.me, self.weights = self, bytes(MIB)
for count in (9, 4):
    gc.collect()
    models = [Model() for _ in range(count)]
    gc.collect(1)
    del models
    sizes = look(deep=True)
print(json.dumps(sizes["unreachable Model"]))
"""
    assert output(tmp_path, source) == 4


def test_a_slow_search_of_the_heap_leaves_time_to_name_what_it_found(tmp_path):
    source = """
class Model:
    def __init__(self):
        self.me, self.weights = self, bytes(3 * MIB)
suspects, pace = probe.inspection.suspects.Suspects, probe.inspection.pace
def find_slowly(self, found, paced, find=suspects.find):
    is_whole, end = find(self, found, paced), paced.cpu_seconds + pace.EXTRA_SECONDS
    while paced.cpu_seconds < end: pass
    return is_whole
suspects.find = find_slowly
gc.disable()
Model()
print(json.dumps(look(deep=True)["unreachable Model"]))
"""
    assert output(tmp_path, source) == 3


def test_old_cycles_in_a_large_heap_are_found_and_then_let_go(tmp_path):
    source = """
ballast = [str(n) for n in range(400_000)]
class Model: pass
def train():
    model = Model()
    model.me, model.weights = model, bytes(MIB)
    gc.collect(1)
    return weakref.ref(model)
for _ in range(3):
    dead, young = [train() for _ in range(4)], Model()
    sizes = look(deep=True)
young = weakref.ref(young)
print(json.dumps([sizes["unreachable Model"], dead[0]() is not None, young() is None]))
"""
    assert output(tmp_path, source) == [12, True, True]


def test_the_line_is_never_in_generated_code(tmp_path):
    source = """
import collections, tracemalloc
Step = collections.namedtuple("Step", list("abcdefghijklmnopqrstuvwxyz"))
tracemalloc.start(3)
kept = [Step(*range(26)) for _ in range(9)]
print(json.dumps(obey(type="Trace", labels=["kept"], seconds=5, capture=None)["site"]))
"""
    assert "job.py" in output(tmp_path, source)


def test_an_older_glibcs_counters_are_followed_past_4_gib(tmp_path):
    source = """
import ctypes
from probe import heap
old, new, errors = heap.OldGlibc(), heap.malloc, []
for _ in range(4):
    heap.libc.malloc(ctypes.c_size_t(1500 * MIB))
    errors.append(round((old.used_and_kept()[0] - new.used_and_kept()[0]) / MIB))
print(json.dumps([errors, old.used_and_kept()[0] > 5000 * MIB]))
"""
    assert output(tmp_path, source) == [[0, 0, 0, 0], True]
