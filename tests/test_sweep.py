import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distmem.report import scaling
from distmem.report.model import NodeReport, Report
from tests.helpers import cli, one_line_error, script

JOB = """
import multiprocessing, numpy as np, distmem
width = int(sys.argv[1])
def work(keeps):
    parameters, kept = np.ones((width, width), np.float32), []
    distmem.track_parameters(parameters)
    for turn in turns(30):
        if turn % (width // 300) == 0:  # Larger models step more slowly.
            kept.append(keeps(parameters))
            distmem.count("step")
multiprocessing.Process(target=work, args=[np.copy], name="copies").start()
multiprocessing.Process(target=work, args=[lambda _: b"x" * 500_000], name="blocks").start()
"""


def test_a_sweep_tells_proportional_from_fixed_and_predicts_another_size(tmp_path):
    flags = [
        "--sizes=300,450,600",
        "--predict_size=900",
        "--format=json",
        "--limit_mb=9000",
        f"--dir={tmp_path}",
    ]
    done = cli("sweep", *flags, "--", sys.executable, script(tmp_path, JOB), "{size}")
    fits = {fit["node"]: fit for fit in json.loads(done.stdout)["fits"] if fit["event"] == "step"}
    assert fits["copies"]["verdict"] == "proportional to parameters"
    assert fits["copies"]["prediction"]["bytes"] == pytest.approx(4 * 900**2, rel=0.05)
    assert fits["copies"]["predicted_seconds_to_limit"] > 0
    assert fits["blocks"]["verdict"] == "independent of them"
    assert "size 450 (2 of 3)" in done.stderr and list(tmp_path.glob("sweep-*.html"))
    runs = sorted(tmp_path.glob("*-size-*"))
    assert (
        "copies: growth per step: proportional to parameters"
        in cli("sweep", *runs, "--dir", tmp_path).stdout
    )
    assert (
        "copies: growth per step: cannot tell" in cli("sweep", *runs[:2], "--dir", tmp_path).stdout
    )


def test_mistakes(tmp_path):
    one_line_error(cli("sweep", "--sizes=1,2,3", "--", "true"), "{size}")
    assert (
        "ended with status 1"
        in cli("sweep", "--sizes=1,2", "--dir", tmp_path, "--", "false", "{size}").stderr
    )


@given(st.floats(0, 1), st.floats(1e3, 1e9))
def test_the_verdict_follows_the_share_that_parameters_explain(share, count):
    def report(size):
        value = 1e6 * (1 - share + share * size / 4)
        node = NodeReport(
            "n", 1, "h", "leak", slack_bytes=value * 100, parameter_count=int(size * count)
        )
        return Report("job", "", 60, None, [node], [], [], [])

    slack = scaling.fit_all([report(size) for size in (1, 2, 4)], 8 * count)[1]
    assert slack.prediction.bytes == pytest.approx(1e8 * (1 + share), rel=0.01)
    assert slack.verdict != (scaling.INDEPENDENT if share > 0.25 else scaling.PROPORTIONAL)
