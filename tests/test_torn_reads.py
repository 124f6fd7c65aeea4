"""The reader takes nothing from a job, and no heap can make it raise or run away."""

import contextlib
import random
import sys
import time

import numpy as np
import pytest
from msgspec.structs import replace

from distmem.collection.nodes import Gauge
from distmem.collection.processes import procfs
from distmem.collection.readings.meter import Meter
from distmem.reader import snapshot
from distmem.reader.cpython import interpreter, layout
from distmem.reader.memory import Gone, Memory, Unreadable
from distmem.reader.records import Request
from tests.helpers import MIB, python_of
from tests.reading import job
from tests.test_snapshots import HOLDERS

MAX_CPU_SECONDS = 6 * snapshot.STAGE_SECONDS
REQUEST = Request(True, True, [["pool", "[*]"], ["slotted", ".items"]], "threads", 0.05)
GAUGES = [Gauge("g", labels=["pool", "[*]", "[*]"], others=[["slotted", ".items"], ["features"]])]
VIOLENT = """
    import random
    class Item:
        def __init__(self, rng):
            self.me, self.data = self, bytes(rng.randrange(100_000))
    def rows(kept):
        yield kept
    pool, steady = [None] * 3000, blocks(7)
    def churn(rng):
        makers = [
            lambda: [{"n": [n], n: str(n)} for n in range(rng.randrange(300))],
            lambda: collections.deque(range(rng.randrange(3000))),
            lambda: type("Made", (Item,), {})(rng),
            lambda: {Item(rng) for _ in range(5)},
            lambda: rows(rng.choice(pool)),
            lambda: bytearray(rng.randrange(MIB)),
        ]
        while True:
            pool[rng.randrange(3000)] = rng.choice(makers)()
            if rng.random() < 0.002:
                pool[:] = [None] * 3000
                rng.choice([gc.collect, gc.freeze, gc.unfreeze])()
                threading.Thread(target=time.sleep, args=[0.01]).start()
    for seed in range(2):
        threading.Thread(target=churn, args=[random.Random(seed)], daemon=True).start()
"""


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["3.9", "3.11", "3.12", "3.14t", "3.15"])
def test_a_heap_that_changes_violently(tmp_path, version):
    with job(tmp_path, VIOLENT, python_of(version)) as read:
        meter = Meter(read.memory)
        for _ in range(4):
            taken = snapshot.take(read.memory, read.interpreter, REQUEST, 0)
            assert taken.cpu_seconds < MAX_CPU_SECONDS
            assert [round(p.bytes / MIB) for p in taken.paths if p.label == "steady"] == [7]
            for _ in range(20):
                with contextlib.suppress(Unreadable):
                    assert 0 <= meter.read(0, GAUGES, True, True).figures.get("live", 0) < 2**32
        assert read.process.poll() is None


class Corrupted(Memory):
    """Replaces a share of all words: by random bits, by small numbers, or by other words read."""

    share = 0.0

    def seed(self, seed, share):
        self._rng, self.share = np.random.default_rng(seed), share
        self._met = np.zeros(4096, np.int64)

    def read_resident(self, address, size):
        data = bytearray(super().read_resident(address, size))
        self._corrupt(memoryview(data))
        return bytes(data)

    def read_into(self, view, address):
        super().read_into(view, address)
        self._corrupt(view)

    def _corrupt(self, view):
        words = np.frombuffer(view[: len(view) // 8 * 8], np.int64)
        if self.share and (count := self._rng.binomial(len(words), self.share)):
            rng = self._rng
            self._met[rng.integers(4096, size=count)] = rng.choice(words, count)
            bits = rng.integers(-(2**63), 2**63, count) >> rng.choice([0, 30, 45, 58], count)
            others = rng.choice(self._met, count)
            words[rng.integers(len(words), size=count)] = np.where(
                rng.random(count) < 0.5, bits, others
            )


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["3.10", "3.13", "3.14t"])
def test_random_bytes_in_place_of_any_share_of_the_heap(tmp_path, version):
    source = "    import numpy\n    pool = [[numpy.ones(9), numpy.zeros(99, object)]] * 9" * (
        version == "3.10"
    )
    with job(
        tmp_path,
        source + HOLDERS.replace("8000", "80"),
        sys.executable if source else python_of(version),
    ) as read:
        with contextlib.closing(Corrupted(read.process.pid)) as memory:
            meter = Meter(memory)
            for seed in range(12):
                memory.seed(seed, 10 ** random.Random(seed).uniform(-3.5, 0))
                started = time.process_time()
                taken = snapshot.take(memory, meter.interpreter, REQUEST, 0)
                with contextlib.suppress(Unreadable):
                    meter.read(0, GAUGES, True, True)
                    meter.facts()
                assert len(taken.paths) <= 250
                assert time.process_time() - started < MAX_CPU_SECONDS


def test_a_snapshot_takes_no_memory_in_the_job_and_none_of_its_time(tmp_path):
    source = """
        import mmap, numpy as np, sqlite3
        untouched = [np.zeros(200 * MIB, np.uint8), bytes(50 * MIB), memoryview(mmap.mmap(-1, 50 * MIB))]
        kept = [[str(n)] for n in range(100_000)]
    """

    def footprint(pid):
        status = procfs.read(f"/proc/{pid}/status")
        labels = b"RssAnon:", b"RssFile:", b"RssShmem:", b"VmPTE:", b"voluntary_ctxt_switches:"
        return [procfs.figure(status, label) for label in labels]

    with job(tmp_path, source) as read:
        time.sleep(1)
        before = footprint(read.process.pid)
        assert read.sizes(deep=True)["untouched"] == 250
        assert footprint(read.process.pid) == before


@pytest.mark.parametrize("field", ["dict_keys", "str_ascii_text", "code_names", "function_code"])
def test_a_layout_that_differs_is_refused(tmp_path, monkeypatch, field):
    with job(tmp_path, "") as read:
        right = read.interpreter.layout
        monkeypatch.setattr(interpreter, "_checked", {})
        wrong = replace(right, **{field: getattr(right, field) + 8})
        monkeypatch.setitem(layout.known(), read.interpreter.version, wrong)
        with pytest.raises(interpreter.UnknownLayout, match="not laid out as distmem expects"):
            interpreter.Interpreter(read.memory)


def test_a_process_that_has_ended_is_gone(tmp_path):
    with job(tmp_path, "") as read:
        read.process.kill(), read.process.wait()
        with pytest.raises(Gone):
            read.take(deep=True)
