"""Snapshots name holders, buffers and dead cycles, in every supported Python."""

import json
import os
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.environments import ROOT
from distmem.reader.heap.edges import sample
from distmem.reader.heap.seen import Seen
from tests.helpers import MIB, VERSIONS, needs, python_of
from tests.reading import job

DEBIAN = "/usr/bin/python3"
HOLDERS = """
    import array, functools, io, queue
    gc.disable()
    class Slotted:
        __slots__ = ("items",)
    class Registry:
        entries = blocks(1)
    class Episode:
        def __init__(self, frames, previous=None):
            self.frames, self.previous = frames, previous
    def episodes():
        seen = blocks(2)
        yield
    def make():
        kept = blocks(3)
        return lambda: kept
    @functools.lru_cache(100)
    def features(key):
        return os.urandom(MIB)
    suspended, recorder, slotted = episodes(), make(), Slotted()
    next(suspended)
    slotted.items = collections.deque(blocks(4), maxlen=9)
    list(map(features, range(6)))
    backlog, bounded, latest = queue.SimpleQueue(), queue.Queue(50), None
    list(map(backlog.put, blocks(7))), list(map(bounded.put, blocks(2)))
    for _ in range(8000):
        latest = Episode(os.urandom(850), latest)
    for _ in range(9):
        dead = Episode(os.urandom(MIB))
        dead.previous = {"owner": dead}
    del dead
    numbers, stream, unique, text = array.array("f", bytes(2 * MIB)), io.BytesIO(), set(blocks(3)), "é€" * MIB
    stream.write(bytes(4 * MIB))
    state = type("State", (collections.namedtuple("Fields", "step params"),), {})(0, blocks(2))
    os.planted = {"logs": blocks(2)}
    def train():
        local = {"rewards": blocks(5)}
        ready()
    train()
"""


@pytest.mark.parametrize("version", [*VERSIONS, "Debian's"])
def test_paths_are_in_the_users_own_names(tmp_path, version):
    if version == "Debian's" and not os.path.exists(DEBIAN):
        pytest.skip(f"needs {DEBIAN}")
    expected = {
        "Registry.entries": 1,
        "suspended.<episodes>.seen": 2,
        "recorder.<closure>.kept": 3,
        "slotted.items": 4,
        "state.params": 2,
        "train().local['rewards']": 5,
        **{"features": 6, "backlog": 7, "bounded": 2, "numbers": 2, "stream": 4, "unique": 3},
        **{"text": 4, "os.planted['logs']": 2, "unreachable Episode": 9},
    }
    with job(tmp_path, HOLDERS, python_of(version) if version in VERSIONS else DEBIAN) as read:
        sizes, snapshot = read.sizes(deep=True), read.take(deep=True)
        assert expected.items() <= sizes.items()
        assert 7 <= sizes["latest"] <= 8
        assert (
            snapshot.cycles["unreachable Episode"] == "Episode.previous -> dict['owner'] -> Episode"
        )
        assert not snapshot.is_partial
        frames = [frame.partition(" ")[0] for frame in snapshot.stacks[0].frames]
        assert frames == ["ready", "train", "<module>"]
        assert read.line(snapshot.stacks[0].frames[1][7:-1]) == "ready()"
        for labels, fill in {
            ("slotted", ".items"): [4, 9],
            ("state", ".params"): [2, 0],
            ("features",): [6, 100],
            ("bounded",): [2, 50],
            ("recorder", ".<closure>.kept"): [3, 0],
            ("suspended", ".<episodes>.seen"): [2, 0],
            ("train().local", "['rewards']"): [5, 0],
            ("os", ".planted", "['logs']"): [2, 0],
        }.items():
            assert read.fill(*labels) == fill


@needs("cc")
@pytest.mark.parametrize("version", VERSIONS)
def test_the_table_of_layouts_agrees_with_each_versions_headers(version):
    printed = subprocess.check_output([python_of(version), ROOT / "tools/layouts.py"])
    table = json.loads((ROOT / "distmem/reader/cpython/layouts.json").read_text())
    assert json.loads(printed) == {version: table[version]}


@pytest.mark.parametrize("threads", [3, 100])
def test_one_local_in_many_threads_is_one_path(tmp_path, threads):
    source = f"""
        all_up, shared = threading.Barrier({threads} + 1), collections.deque([1, 2], maxlen=5)
        def act(log):
            state = {{"frames": collections.deque([os.urandom(30 * MIB // {threads} // 4) for _ in range(4)], maxlen=10)}}
            all_up.wait()
            time.sleep(200)
        for _ in range({threads}):
            threading.Thread(target=act, args=[shared], daemon=True).start()
        all_up.wait()
    """
    with job(tmp_path, source) as read:
        assert read.sizes()["act().state['frames']"] == 30
        assert read.fill("act().state", "['frames']") == [4 * threads, 10 * threads]
        assert read.fill("act().log") == [2, 5]


def test_thousands_of_idle_threads_do_not_hide_a_holder(tmp_path):
    source = """
        never, is_up = threading.Event(), threading.Event()
        def train():
            history = [bytes(3 * MIB)]
            is_up.set()
            never.wait()
        for target in [never.wait] * 2000 + [train]:
            threading.Thread(target=target, daemon=True).start()
        is_up.wait()
    """
    with job(tmp_path, source) as read:
        assert (read.sizes()["train().history"], read.take().is_partial) == (3, False)
        assert read.fill("train().history") == [1, 0]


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
    """
    with job(tmp_path, source) as read:
        ring = read.paths()["ring"]
        assert [ring.length, ring.capacity] == read.fill("ring") == [3000, 1_000_000]
        assert ring.bytes / 3000 == pytest.approx(4000, rel=0.02)


def test_numbers_that_end_in_zeros_are_no_ring(tmp_path):
    source = """
        import numpy as np
        rewards, losses = [1.5] + [0] * 50_000, [np.float32(1)] + [0] * 50_000
    """
    with job(tmp_path, source) as read:
        assert [read.paths()[name].capacity for name in ("rewards", "losses")] == [0, 0]


@pytest.mark.parametrize("version", VERSIONS)
def test_pythons_own_types_are_not_taken_for_an_extensions(tmp_path, version):
    source = """
        import datetime, decimal, enum, io, socket
        class Failure(Exception): pass
        makers = [Failure, datetime.datetime.now, decimal.Decimal, io.BytesIO, socket.socket, threading.Lock]
        kept = [make() for make in makers * 20] + blocks(1)
    """
    with job(tmp_path, source, python_of(version)) as read:
        assert read.paths()["kept"].opaque == 0


def test_a_callback_that_only_native_code_holds_is_found(tmp_path):
    source = """
        import ctypes
        class Env:
            def __init__(self): self.frames = os.urandom(MIB)
            def close(self): pass
        for _ in range(5):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(Env().close))
    """
    with job(tmp_path, source) as read:
        assert read.sizes(deep=True)["natively held method.frames"] == 5


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_samples_agree_with_getsizeof_and_do_not_multiply_what_is_shared(tmp_path, version):
    source = """
        import random
        random.seed(0)
        def weight(value, seen):
            if id(value) in seen:
                return 0
            seen.add(id(value))
            parts = [*value, *value.values()] if type(value) is dict else value if type(value) in (list, tuple, collections.deque) else ()
            return sys.getsizeof(value) + sum(weight(part, seen) for part in parts)
        def make():
            table, frames = bytes(8 * MIB), [os.urandom(500) for _ in range(60_004)]
            words = [str(n) * 20 for n in range(1000)]
            return dict(
                records=[(table, os.urandom(300)) for _ in range(50_000)],
                steps=collections.deque(zip(frames, frames[1:])),
                episodes={n: {"return": n / 3, "path": [n / 7] * random.randrange(40)} for n in range(50_000)},
                texts=[random.choices(words, k=30) for _ in range(50_000)],
            )
        globals().update(make())
        ready(*[weight(value, set()) for value in (records, steps, episodes, texts)])
    """
    with job(tmp_path, source, python_of(version)) as read:
        paths = read.paths()
        found = [paths[name].bytes for name in ("records", "steps", "episodes", "texts")]
        assert found == pytest.approx(list(map(int, read.said)), rel=0.05)


@pytest.mark.parametrize("version", ["3.9", "3.12", "3.14t", "3.15"])
def test_dead_cycles_are_found_in_a_large_heap(tmp_path, version):
    source = """
        import gc
        gc.disable()
        ballast = [[str(n)] for n in range(400_000)]
        class Model: pass
        def train():
            model, callback = Model(), Model()
            model.weights, callback.variables = os.urandom(MIB), dict(me=callback, model=model)
            loop = collections.deque([os.urandom(2 * MIB)])
            loop.append(loop)
            return callback
        alive = [train() for _ in range(4)][:1]
    """
    with job(tmp_path, source, python_of(version)) as read:
        sizes = read.sizes(deep=True)
        assert [sizes[n] for n in ("unreachable Model", "unreachable deque", "alive")] == [3, 8, 1]


def test_many_small_dead_cycles_are_weighed_from_a_sample(tmp_path):
    source = """
        gc.disable()
        class Step: pass
        for _ in range(100_000):
            step = Step()
            step.me, step.observation = step, os.urandom(1000)
    """
    with job(tmp_path, source) as read:
        dead = read.paths(deep=True)["unreachable Step"]
        assert dead.bytes == pytest.approx(115 * MIB, rel=0.1)


@given(st.lists(st.tuples(st.integers(0, 100_000), st.integers(1, 5000)), min_size=1))
def test_a_sample_stays_inside_each_container_and_stands_for_all_of_it(pairs):
    counts, quotas = np.array(pairs).T
    owners, places, weights = sample(counts, quotas)
    assert ((places >= 0) & (places < counts[owners])).all()
    assert len(set(zip(owners.tolist(), places.tolist()))) == len(owners)
    assert (np.bincount(owners, minlength=len(counts)) <= quotas).all()
    assert np.bincount(owners, weights, len(counts)) == pytest.approx(counts)


@given(st.lists(st.lists(st.integers(2**12, 2**14) | st.integers(2**12, 2**43))))
def test_seen_is_a_set(batches):
    seen, truth = Seen(), set()
    for batch in batches:
        addresses = 16 * np.array(batch, np.int64)
        assert seen.has(addresses).tolist() == [address in truth for address in batch]
        seen.add(addresses)
        truth.update(batch)
        assert seen.has(addresses).all()


@pytest.mark.parametrize("version", VERSIONS)
def test_a_generator_that_only_a_loop_or_a_yield_from_holds(tmp_path, version):
    source = """
        def inner():
            frames = blocks(3)
            yield
        def outer():
            yield from inner()
        def train():
            for _ in outer():
                ready()
        train()
    """
    labels = "train().<iterator>", ".<outer>.<iterator>", ".<inner>.frames"
    with job(tmp_path, source, python_of(version)) as read:
        assert (read.sizes()["".join(labels)], read.fill(*labels)) == (3, [3, 0])


def test_an_array_that_is_rebound_at_every_step_keeps_its_name(tmp_path):
    source = """
        import numpy as np
        class Agent: pass
        def train():
            global small
            while True:
                small, agent.large = np.empty(MIB, np.uint8), np.empty(5 * MIB, np.uint8)
                time.sleep(0.002)
        agent = Agent()
        threading.Thread(target=train, daemon=True).start()
        time.sleep(1)
    """
    with job(tmp_path, source) as read:
        found = [[read.sizes().get(name) for name in ("small", "agent.large")] for _ in range(10)]
    assert found.count([1, 5]) >= 9
