"""Inspection does no harm, in any supported Python."""

import pytest

from tests.helpers import python_of
from tests.inspecting import VERSIONS, output


@pytest.mark.parametrize("version", VERSIONS)
def test_it_runs_no_code_of_the_jobs_keeps_nothing_alive_and_collects_nothing(tmp_path, version):
    source = """
calls = []
def trap(name):
    return lambda *_: calls.append(name) or 1 / 0
class Meta(type):
    __hash__, __eq__, __getattribute__ = trap("type hash"), trap("type eq"), trap("type getattr")
traps = {name: trap(name) for name in "__repr__ __len__ __iter__ __sizeof__ __getattribute__ __bool__ __eq__ __getitem__ __reversed__".split()}
traps.update(__dict__=property(trap("dict")), __class__=property(trap("class")), nbytes=property(trap("nbytes")))
nasty = [type.__new__(Meta, "Nasty", (base,), traps)() for base in (object, list, dict, set, tuple)]
list.append(nasty[1], bytes(3 * MIB))
class Thing: pass
def train():
    gc.disable()
    dead = Thing()
    dead.me, dead.data, dead_ref = dead, bytes(2 * MIB), weakref.ref(dead)
    del dead
    thing = Thing()
    snapshot = locals()
    before, reference = set(snapshot), weakref.ref(thing)
    snapshot.pop("thing")
    sizes = look(deep=True)
    del thing
    print(json.dumps([calls, sizes["nasty"], sizes["unreachable Thing"], reference() is None, dead_ref() is not None, "sizes" in snapshot or "before" in snapshot]))
train()
"""
    assert output(tmp_path, source, python_of(version)) == [[], 3, 2, True, True, False]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_heap_is_listed_whole_in_slices_without_its_tuples(tmp_path, version):
    source = """
from probe.inspection.generations import newest_first
class Thing: pass
things = [(Thing(), [n]) for n in range(200_000)]
gc.collect()
gc.disable()
things += [(Thing(), [n]) for n in range(100)]
slices = list(newest_first((0, 1, 2)))
found = [id(each) for objects in slices for each in objects if type(each) is Thing]
has_tuples = any(type(each) is tuple for objects in slices for each in objects)
print(json.dumps([sorted(found) == sorted(id(t) for t, _ in things), max(map(len, slices)) <= 5000, has_tuples]))
"""
    assert output(tmp_path, source, python_of(version)) == [True, True, False]


@pytest.mark.heavy
@pytest.mark.parametrize("version", VERSIONS)
def test_listing_the_heap_is_safe_while_the_job_collects_freezes_and_frees(tmp_path, version):
    source = """
import itertools, random
from probe.inspection import generations
generations._SLICE_OBJECTS = 50
sys.setswitchinterval(0.00001)
done, rng, sums = threading.Event(), random.Random(0), set()
def churn():
    pool = [None] * 300
    while not done.is_set():
        cycle = [{"n": [n]} for n in range(30)]
        cycle[0]["owner"] = pool[rng.randrange(300)] = cycle
        sums.add(sum(tuple(entry["n"][0] for entry in cycle)))
        if rng.random() < 0.02:
            rng.choice([gc.freeze, gc.unfreeze, gc.unfreeze, gc.collect, lambda: gc.collect(0), lambda: gc.set_threshold(rng.choice([1, 700]))])()
threads = [threading.Thread(target=churn) for _ in range(2)]
[thread.start() for thread in threads]
seen = 0
while seen < 150_000:
    try:
        for objects in itertools.islice(generations.newest_first((0, 1, 2)), 200):
            seen += sum(type(each).__name__ != "" for each in objects)
    except probe.inspection.pace.OutOfBudget:
        gc.unfreeze()
done.set()
[thread.join() for thread in threads]
print(json.dumps(list(sums)))
"""
    assert output(tmp_path, source, python_of(version), PYTHONMALLOC="debug") == [435]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_function_that_returns_during_a_look_frees_its_variables_at_once(tmp_path, version):
    source = """
class Batch: pass
ballast = [[[n] for n in range(100)] for _ in range(100)]
paused, returned = threading.Event(), threading.Event()
probe.inspection.pace._SLICE_SECONDS = probe.inspection.pace._REST_SECONDS = 0
def between_slices():
    if sys._getframe(3).f_code.co_filename.endswith("census.py"):
        paused.set()
        returned.wait()
inspector = probe.inspection.inspector.Inspector(between_slices)
def step():
    batch = Batch()
    threading.Thread(target=look).start()
    paused.wait()
    return weakref.ref(batch)
print(json.dumps(step()() is None))
returned.set()
"""
    assert output(tmp_path, source, python_of(version)) is True


def test_the_users_own_tracer_is_left_running(tmp_path):
    source = """
import tracemalloc
tracemalloc.start(3)
kept = [bytes(MIB)]
site = obey(type="Trace", labels=["kept"], seconds=5, capture=None)["site"]
print(json.dumps([tracemalloc.is_tracing(), tracemalloc.get_traceback_limit(), tracemalloc.get_traced_memory()[0] > MIB, "job.py" in site]))
"""
    assert output(tmp_path, source) == [True, 3, True, True]


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["3.9", "3.11", "3.13"])
def test_hundreds_of_inspections_leave_a_busy_jobs_results_unchanged(tmp_path, version):
    source = """
import warnings, zlib
warnings.simplefilter("ignore", DeprecationWarning)
probe.inspection.trace._ROUND_SECONDS = 0.01
probe.inspection.trace._POLL_SECONDS = probe.inspection.pace._REST_SECONDS = 0.0001
sys.setswitchinterval(0.0002)
table, done, results = {}, threading.Event(), []
def tuples():
    return sum(tuple(x * x for x in range(3000))) == 8995500500
def dicts():
    table.update({n: [n] for n in range(500)})
    return sum(table.pop(n)[0] for n in range(500)) == 124750
def forks():
    time.sleep(0.05)
    return os.waitpid(os.fork() or os._exit(7), 0)[1] == 7 << 8
def raw_allocations():
    return zlib.decompress(zlib.compress(b"x" * 9999)) == b"x" * 9999
def repeat(work):
    outcomes = set()
    while not done.wait(0.001):
        outcomes.add(work())
    results.append(list(outcomes))
threads = [threading.Thread(target=repeat, args=[work]) for work in (tuples, dicts, forks, raw_allocations)]
[thread.start() for thread in threads]
for turn in range(200):
    look(deep=turn % 4 == 0)
    obey(type="Trace", labels=["table"] * (turn % 2), seconds=0.01, capture=None)
done.set()
[thread.join() for thread in threads]
print(json.dumps(results))
"""
    assert output(tmp_path, source, python_of(version)) == [[True]] * 4
