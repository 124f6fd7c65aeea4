"""Peaks, and how a job ended."""

import signal

import psutil
import pytest

import distmem
from tests.helpers import MIB, cli, kill_all, until, watch, watching

EVALUATING = """
dataset = b"x" * 100 * MIB
def evaluate(count):
    logits = []
    for _ in range(count):
        logits.append(b"y" * 10 * MIB)
        time.sleep(0.05)
    time.sleep(1)
time.sleep(8)
"""


def inside(cgroup):
    return {"preexec_fn": lambda: (cgroup / "cgroup.procs").write_text("0")}


def test_a_peak_too_short_to_sample_counts_and_fails_the_gate(tmp_path):
    source = """
        time.sleep(3)
        len(b"x" * 200 * MIB)
        time.sleep(3)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    done, report = watch(tmp_path, source, "--limit_mb=150", "--fail_on_limit")
    true_bytes = pytest.approx(int(done.stdout) * 1024, rel=0.03)
    assert (report.nodes[0].peak_bytes, report.peak_bytes) == (true_bytes, true_bytes)
    assert 2 < report.peak_seconds < report.seconds
    assert (done.returncode, report.fits, report.outcome) == (5, False, "finished")
    assert report.summary.startswith("The job passed its 150 MiB limit")
    assert cli("report", tmp_path / "run", "--limit_mb=300", "--fail_on_limit").returncode == 0


def test_a_peak_has_its_stack_and_its_holder(tmp_path):
    _, report = watch(tmp_path, EVALUATING + "evaluate(20)\ntime.sleep(4)")
    (node,) = report.nodes
    assert node.peak_stack[0].startswith("evaluate (")
    assert node.peak.holder == "evaluate().logits"
    assert node.peak.rise_bytes == pytest.approx(200 * MIB, rel=0.1)
    assert node.resident_bytes < 120 * MIB


def test_peaks_that_recur_shorten_the_time_left(tmp_path):
    source = """
        history = []
        for turn in turns(55):
            history.append(b"x" * (MIB // 5))
            if turn % 80 == 10:
                len(b"y" * 300 * MIB)
    """
    _, report = watch(tmp_path, source, "--limit_mb=600")
    (node,) = report.nodes
    assert node.recurring_peak_bytes == pytest.approx(300 * MIB, rel=0.1)
    assert report.seconds_to_limit == pytest.approx((600 - 300 - 115) / 2, rel=0.2)
    assert "at one of job.py's peaks" in report.summary


def test_a_kill_names_the_limit_the_function_and_the_holder(tmp_path, cgroup):
    done, report = watch(tmp_path, EVALUATING + "evaluate(90)", **inside(cgroup))
    assert (done.returncode, report.outcome, report.fits) == (-signal.SIGKILL, "oom-killed", False)
    assert report.summary.startswith("The job was killed at its 400 MiB limit after ")
    assert "in evaluate (job.py:" in report.summary and "evaluate().logits" in report.summary
    assert cli("report", tmp_path / "run", "--fail_on_limit").returncode == 5


def test_the_limit_follows_a_command_into_its_own_cgroup(tmp_path, cgroup):
    enter = f"print(0, file=open({str(cgroup / 'cgroup.procs')!r}, 'w'), flush=True)"
    _, report = watch(tmp_path, enter + EVALUATING + "evaluate(90)")
    assert report.summary.startswith("The job was killed at its 400 MiB limit after ")


@pytest.mark.parametrize(("count", "outcome"), [(22, "oom-killed"), (3, "unknown")])
def test_the_last_seconds_tell_when_the_monitor_is_killed_too(tmp_path, cgroup, count, outcome):
    source = EVALUATING.replace("time.sleep(1)", "print(flush=True); time.sleep(99)")
    with watching(tmp_path, source + f"evaluate({count})", **inside(cgroup)) as job:
        job.stdout.readline()
        until(lambda: distmem.load(tmp_path / "run").nodes[0].peak_bytes > (95 + 10 * count) * MIB)
        kill_all([*psutil.Process(job.pid).children(True), psutil.Process(job.pid)])
    report = until(lambda: (r := distmem.load(tmp_path / "run")).outcome != "running" and r)
    assert report.outcome == outcome
    assert ("most likely killed" in report.summary) == (outcome == "oom-killed")
    assert ("evaluate().logits" in report.summary) == (outcome == "oom-killed")


@pytest.mark.parametrize(
    ("source", "outcome", "words"),
    [
        ("import absent", "failed", "job.py raised ModuleNotFoundError."),
        ("sys.exit(7)", "failed", "job.py ended with exit status 7."),
        ("bytes(2**60)", "failed", "ran out of memory"),
        ("sys.last_type = ValueError", "finished", "Too soon to judge"),
        (f"os.kill(os.getpid(), {signal.SIGTERM.value})", "stopped", ""),
        ("os.kill(os.getpid(), 9)", "failed", "job.py was killed by SIGKILL."),
    ],
)
def test_other_endings(tmp_path, source, outcome, words):
    _, report = watch(tmp_path, source)
    assert (report.outcome, words in report.summary) == (outcome, True), report.summary
    assert outcome != "failed" or "Too soon" not in report.summary
