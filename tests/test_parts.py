"""What a node's memory is made of, in real processes."""

import json
import sys

import pytest

from tests.helpers import MIB, cli, one_line_error, script, started, watch

PLANTED = """
import collections, ctypes, numpy as np
class Replay:
    def __init__(self):
        self.frames, self.rewards = np.zeros((4000, 2**16), "u1"), np.zeros((4000, 2**12), "f")
dataset, replay = np.ones(120 * MIB, "u1"), Replay()
replay.frames[:1000] = replay.rewards[:1000] = 1
recent = collections.deque((os.urandom(50_000) for _ in range(1000)), 4000)
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
blocks = [ctypes.memset(libc.malloc(2**16), 1, 2**16) for _ in range(4000)]
time.sleep(2)
for block in blocks[:-1:2]:
    libc.free(block)
print(flush=True)
"""


def by_name(node):
    return {part["name"]: part for part in node["parts"]}


def check_planted(node):
    parts = by_name(node)
    assert sum(p["bytes"] for p in parts.values()) == pytest.approx(
        node["resident_bytes"], rel=0.03
    )
    expected = {"dataset": 120, "replay": 78, "recent": 48, "slack": 125, "native blocks": 129}
    assert {name: parts[name]["bytes"] / MIB for name in expected} == pytest.approx(
        expected, rel=0.05
    )
    assert [parts[name]["kind"] for name in expected] == "data buffer buffer slack native".split()
    assert (parts["recent"]["items"], parts["recent"]["capacity"]) == (1000, 4000)
    assert parts["replay"]["capacity"] == 4000
    assert parts["replay"]["items"] == pytest.approx(1000, rel=0.06)


def test_a_healthy_node_has_its_parts_also_when_judged_afresh(tmp_path):
    done, report = watch(tmp_path, PLANTED + "time.sleep(30)")
    assert (report.outcome, report.fits) == ("finished", True)
    assert "120 MiB in dataset" in done.stderr
    assert report.peak_bytes < report.request_bytes < 2 * report.peak_bytes
    for flags in ([], ["--min_growth_mb=10"]):
        output = cli("report", tmp_path / "run", "--format=json", *flags).stdout
        check_planted(json.loads(output)["nodes"][0])


def test_inspect_reads_a_job_that_has_no_distmem(tmp_path):
    with started([sys.executable, script(tmp_path, PLANTED + "time.sleep(200)")]) as job:
        job.stdout.readline()
        report = json.loads(cli("inspect", job.pid, "--format=json", cwd=tmp_path).stdout)
        assert "%  data        dataset\n" in cli("inspect", job.pid).stdout
        assert "dataset" in cli("inspect", job.pid, "--format=html").stdout
        assert job.poll() is None
    check_planted(report["nodes"][0])
    assert report["outcome"] == "running"
    assert [path.name for path in tmp_path.iterdir()] == ["job.py"]
    one_line_error(cli("inspect", 2**22 + 5), "no process")


def test_copies_are_pointed_out_and_inherited_pages_count_once(tmp_path):
    source = """
        import multiprocessing
        inherited = b"x" * 100 * MIB
        def work():
            levels = b"y" * 60 * MIB
            time.sleep(15)
        for index in range(3):
            multiprocessing.Process(target=work, name=f"worker/{index}").start()
        time.sleep(15)
    """
    _, report = watch(tmp_path, source)
    assert [(each.name, len(each.nodes)) for each in report.alike] == [("work().levels", 3)]
    assert "worker/0-2 each hold 60.0 MiB in work().levels: 180 MiB in 3 copies." in report.notes
    assert 280 * MIB < report.total_bytes <= report.peak_bytes < 330 * MIB
    more = json.loads(cli("fit", tmp_path / "run", "--count=worker=13", "--format=json").stdout)
    assert more["peak_bytes"] - report.peak_bytes == pytest.approx(615 * MIB, rel=0.05)


def test_a_mapped_file_is_a_part_but_not_the_jobs_own(tmp_path):
    (tmp_path / "shards.bin").write_bytes(b"x" * 150 * MIB)
    source = f"""
        import numpy as np
        shards = np.memmap({str(tmp_path / "shards.bin")!r}, mode="r")
        shards.sum()
        time.sleep(12)
    """
    _, report = watch(tmp_path, source, "--limit_mb=120")
    (node,) = report.nodes
    assert node.parts[0].bytes == pytest.approx(150 * MIB, rel=0.03)
    assert "shards" in node.parts[0].name
    assert sum(part.bytes for part in node.parts) == pytest.approx(node.resident_bytes, rel=0.03)
    assert report.fits


def test_a_holder_has_its_size_as_of_the_end_and_an_empty_hint_says_so(tmp_path):
    source = """
        import distmem
        distmem.track_parameters(object())
        history = []
        for _ in turns(60):
            history.append(b"x" * (MIB // 5))
    """
    _, report = watch(tmp_path, source)
    assert report.nodes[0].holder_bytes == pytest.approx(120 * MIB, rel=0.06)
    assert "track_parameters found no arrays in the object" in report.notes[0]
    assert report.request_bytes is None


def test_a_hint_on_a_module_that_is_not_built_does_not_raise():
    source = """
import distmem
from distmem.hints import probe_module
class Unbuilt:
    trainable_variables = property(lambda self: 1 / 0)
distmem.track_parameters(Unbuilt())
print(probe_module("told").facts["empty_hint"])
"""
    with started([sys.executable, "-c", source]) as job:
        assert job.communicate()[0] == "Unbuilt\n"
