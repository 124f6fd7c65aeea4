"""Whether a job will fit, as it is and at another scale."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distmem.report import projection
from distmem.report.capacity import fits
from distmem.report.model import HostReport, NodeReport, PartReport, Report
from tests.helpers import MIB, cli, one_line_error, watch

FILLING = """
import collections
replay = collections.deque(maxlen=5000)
for _ in turns(35):
    replay.append(b"x" * (MIB // 4))
"""


def test_a_buffer_that_will_not_fit_and_the_largest_that_does(tmp_path):
    done, report = watch(tmp_path, FILLING, "--limit_mb=600", "--fail_on_limit")
    (node,), run = report.nodes, tmp_path / "run"
    assert (done.returncode, report.fits) == (5, False)
    assert report.summary.startswith("The job will not fit: in job.py, replay is at ")
    assert node.bytes_per_item == pytest.approx(MIB / 4, rel=0.02)
    assert 2150 < node.largest_capacity < 2360
    assert node.ceiling_bytes_interval[0] < 1262 * MIB < node.ceiling_bytes_interval[1]
    roomy = json.loads(cli("report", run, "--limit_mb=1500", "--format=json").stdout)
    assert roomy["fits"] is True and roomy["request_bytes"] > 1262 * MIB
    for capacity, status, answer in (("2,000", 0, "Yes"), ("3e3", 5, "No")):
        asked = cli("fit", run, "--capacity", capacity, "--fail_on_limit")
        assert (asked.returncode, asked.stdout.partition(":")[0]) == (status, answer)
    one_line_error(cli("fit", run, "--count=actor=3"), "no group 'actor'", "job.py")
    one_line_error(cli("fit", run, "--count=3"), "GROUP=N")
    one_line_error(cli("fit", run, "--capacity=1.5"), "whole number")
    one_line_error(cli("fit", run, "--parameters=1e6"), "needs a model")


def test_a_small_buffer_is_not_blamed_for_another_nodes_leak(tmp_path):
    leaker = (
        "if not os.fork():\n    kept = [b'x' * (MIB // 5) for _ in turns(35)]\n    os._exit(0)\n"
    )
    done, report = watch(tmp_path, leaker + FILLING.replace("5000", "800"), "--limit_mb=900")
    leak, buffer = report.nodes
    assert (leak.verdict, buffer.verdict, buffer.fits, report.fits) == (
        "leak",
        "filling",
        True,
        False,
    )
    assert "will not fit" not in done.stderr and "Lower the capacity" not in done.stderr


def trial():
    def node(name, *parts, **fields):
        size = 100 * MIB + sum(part.bytes for part in parts)
        sizes = dict.fromkeys(("resident_bytes", "private_bytes", "peak_bytes"), size)
        return NodeReport(
            name, 1, "h", "stable", parts=parts, watched_seconds=60, **sizes, **fields
        )

    nodes = [
        node("learner/0", PartReport("p", "parameters", 40 * MIB), parameter_count=10**7),
        node("replay/0", PartReport("t", "buffer", 50 * MIB, None, 50, 100, MIB)),
        *(node(f"actor/{index}") for index in range(2)),
    ]
    host = HostReport("h", "finished", 60, 2000 * MIB, "limit_mb", 490 * MIB, None)
    return Report("j", "", 60, None, nodes, [], [host], [], "finished", True, 490 * MIB, 490 * MIB)


@given(st.integers(0, 30), st.integers(1, 3000), st.integers(1, 20))
def test_a_projection_is_the_sum_of_its_changes(actors, capacity, ratio):
    found = projection.project(trial(), 0, {"actor": actors}, capacity, ratio * 1e7)
    expected = (200 + 100 * actors + capacity + 40 * ratio) * MIB
    assert found.peak_bytes == pytest.approx(expected)
    assert found.peak_bytes_interval[0] < expected < found.peak_bytes_interval[1]
    assert found.fits == (expected <= 2000 * MIB)
    if found.largest_capacity:
        assert projection.project(
            trial(), 0, {"actor": actors}, found.largest_capacity, ratio * 1e7
        ).fits


def test_a_finished_run_is_not_said_to_fit_if_its_buffer_would_not():
    report = trial()
    assert fits(report, False) is True
    report.node("replay/0").parts[0].capacity = 10**6
    assert fits(report, False) is None


def test_a_run_that_leaks_is_never_said_to_fit():
    report = trial()
    report.nodes[0].verdict = "leak"
    found = projection.project(report, 0, {}, None, None)
    assert (found.fits, found.request_bytes) == (None, None)
    assert "learner/0 leaks" in projection.as_text(found)
