"""Real Launchpad programs."""

import csv
import os
import signal
import subprocess
import sys

import psutil
import pytest

import distmem
from tests.helpers import MIB, alarmed, leaks, needs, script, started, until

NODES = """
import launchpad as lp
import distmem

class Leaker:
    def __init__(self, seconds):
        self.seconds, self.history = seconds, []

    def run(self):
        for _ in turns(self.seconds):
            self.history.append(b"x" * (MIB // 5))
            if lp.wait_for_stop(0):
                return

def idle(seconds):
    lp.wait_for_stop(seconds)

program = lp.Program("test")
"""
PROCESSES = 'lp.launch(program, "local_mp", terminal="current_terminal")'


def launch(tmp_path, nodes, launch=PROCESSES, arguments="", flags=(), **options):
    source = NODES + "\n".join([*nodes, f"distmem.add_monitor(program, {arguments})", launch])
    return started(
        [sys.executable, script(tmp_path, source), f"--distmem_dir={tmp_path}/run", *flags],
        **options,
    )


def finish(tmp_path, *arguments, **options):
    with launch(tmp_path, *arguments, **options) as job:
        _, errors = job.communicate(timeout=150)
    return job.returncode, errors, distmem.load(tmp_path / "run")


def node(kind, group):
    return f'program.add_node({kind}, "{group}")'


LEAKER, IDLER = node("lp.CourierNode(Leaker, 36)", "learner"), node("lp.PyNode(idle, 36)", "actor")


def test_the_example_names_its_leak_in_parameter_copies(tmp_path):
    with started(
        [sys.executable, "-m", "programs.small", f"--distmem_dir={tmp_path}", "--seconds=42"]
    ) as job:
        _, errors = job.communicate(timeout=150)
    report = distmem.load(tmp_path)
    learner = report.node("learner/0")
    assert job.returncode == 0
    assert leaks(report) == alarmed(report) == ["learner/0"]
    assert (learner.event, learner.parameter_count, learner.holder) == (
        "step",
        100_000,
        "self._history",
    )
    assert learner.parameter_copies_per_event == pytest.approx(1, rel=0.05)
    assert "programs/small.py:" in learner.site
    assert f"recording to {tmp_path}" in errors
    assert errors.count("learner/0 LEAK:") == 1
    assert "learner/0 leaks" in errors


def test_a_late_leak_is_called_within_30_seconds(tmp_path):
    late = "def late():\n    time.sleep(15)\n    Leaker(35).run()"
    status, _, report = finish(tmp_path, [late, node("lp.PyNode(late)", "actor"), IDLER])
    assert (status, alarmed(report)) == (0, ["actor/0"])
    started_seconds = report.seconds - report.node("actor/0").watched_seconds
    assert report.alarms[0].seconds - (started_seconds + 15) <= 30
    assert report.node("actor/0").bytes_per_second == pytest.approx(2 * MIB, rel=0.1)


@pytest.mark.parametrize("launch_type", ["local_mt", "test_mt"])
def test_threaded_nodes_share_a_verdict_and_the_holder_tells_them_apart(tmp_path, launch_type):
    status, errors, report = finish(
        tmp_path, [LEAKER, IDLER], f'lp.launch(program, "{launch_type}").wait()'
    )
    (shared,) = report.nodes
    assert (status, shared.name, shared.verdict) == (0, "actor/0+learner/0", "leak")
    assert shared.holder == "learner/0: self.history"
    assert "actor/0+learner/0 leaks" in errors


def test_colocated_nodes_are_named(tmp_path):
    both = "lp.MultiThreadingColocation([lp.PyNode(idle, 36), lp.CourierNode(Leaker, 36)])"
    _, _, report = finish(tmp_path, [node(both, "pair"), IDLER])
    assert leaks(report) == ["pair/0"]
    assert report.nodes[0].members == ["pair/0", "pair/0[0:idle]", "pair/0[1:Leaker]"]
    assert report.nodes[0].holder == "pair/0[1:Leaker]: self.history"


def test_a_node_answers_for_its_child_process(tmp_path):
    child = script(tmp_path, "frames = [b'x' * (MIB // 5) for _ in turns(36)]", "simulator.py")
    parent = node(f"lp.PyNode(lambda: os.system(sys.executable + ' {child}'))", "actor")
    _, _, report = finish(tmp_path, [parent, IDLER])
    assert leaks(report) == alarmed(report) == ["actor/0"]
    assert "simulator.py" in report.nodes[0].process
    assert len(report.nodes) == 2


def test_reverb_filling_is_no_leak_and_has_a_ceiling(tmp_path):
    source = """
import numpy as np, reverb
def tables():
    limiter = reverb.rate_limiters.MinSize(1)
    return [reverb.Table("t", reverb.selectors.Uniform(), reverb.selectors.Fifo(), 2000, limiter)]
def insert(replay):
    replay.server_info()
    for _ in turns(40):
        replay.insert(np.random.randint(0, 256, MIB // 2, np.uint8), {"t": 1.0})
    lp.stop()
replay = program.add_node(lp.ReverbNode(tables), "replay")
"""
    _, errors, report = finish(
        tmp_path,
        [source, node("lp.PyNode(insert, replay)", "actor")],
        flags=["--distmem_limit_mb=1200"],
    )
    replay = report.node("replay/0")
    assert (alarmed(report), replay.verdict, replay.mechanism) == ([], "filling", "buffer")
    assert replay.ceiling_bytes == pytest.approx(
        replay.resident_bytes + (2000 - replay.buffer_items) * MIB / 2, rel=0.1
    )
    assert replay.seconds_to_limit < 200
    assert replay.bytes_per_item == pytest.approx(MIB / 2, rel=0.05)
    low, high = replay.ceiling_bytes_interval
    assert low < replay.ceiling_bytes < high < 1.3 * low
    assert (report.fits, replay.fits) == (False, False) and "will not fit" in report.summary
    assert replay.buffer_items < replay.largest_capacity < 2000
    assert "reaches its 1.17 GiB memory limit" in errors


@pytest.mark.parametrize("terminal", ["current_terminal", "output_to_files"])
def test_a_crash_ends_the_program_as_it_would_without_the_monitor(tmp_path, terminal):
    nodes = [
        "def crash():\n    time.sleep(3)\n    raise KeyError",
        node("lp.PyNode(crash)", "learner"),
        node("lp.PyNode(idle, 6)", "actor"),
    ]
    command = f'lp.launch(program, "local_mp", terminal="{terminal}").wait()'
    logs = {"LAUNCHPAD_LOGGING_DIR": str(tmp_path)}
    with started(
        [sys.executable, script(tmp_path, NODES + "\n".join([*nodes, command]), "plain.py")],
        env=logs,
    ) as plain:
        plain.communicate(timeout=100)
    status, errors, report = finish(tmp_path, nodes, command, env=logs)
    assert status == plain.returncode
    assert report.node("learner/0").fate == "raised KeyError"
    assert report.node("actor/0").status == "ended"
    assert "learner/0 died (raised KeyError), last seen at" in errors


def test_a_killed_node_is_reported_with_its_last_memory(tmp_path):
    source = (
        "def die():\n    kept = b'x' * 300 * MIB\n    time.sleep(4)\n    os.kill(os.getpid(), 9)"
    )
    _, _, report = finish(
        tmp_path, [source, node("lp.PyNode(die)", "learner"), node("lp.PyNode(idle, 8)", "actor")]
    )
    assert report.node("learner/0").status == "died"
    assert report.node("learner/0").resident_bytes > 300 * MIB


@pytest.mark.parametrize("command", [PROCESSES, 'lp.launch(program, "local_mt")'])
def test_ctrl_c_yields_the_report_even_when_launchpad_has_to_kill(tmp_path, command):
    with launch(
        tmp_path,
        [node("lp.PyNode(time.sleep, 200)", "stubborn")],
        command,
        flags=["--lp_termination_notice_secs=2"],
    ) as job:
        until(lambda: distmem.load(tmp_path / "run").node("stubborn/0"))
        os.killpg(job.pid, signal.SIGINT)
        _, errors = job.communicate(timeout=60)
    assert "stubborn/0  undecided" in errors
    assert distmem.load(tmp_path / "run").hosts[0].status == "finished"


@needs("tmux")
def test_under_tmux_the_launchers_terminal_gets_the_alarm_and_the_report(tmp_path):
    tmux = {"TMUX_TMPDIR": str(tmp_path), "SHELL": "/bin/bash", "TMUX": ""}
    command = 'lp.launch(program, "local_mp", terminal="tmux_session")'
    with (
        open(tmp_path / "terminal", "w") as terminal,
        launch(tmp_path, [LEAKER, IDLER], command, env=tmux, stderr=terminal),
    ):
        try:
            until(lambda: "report page" in (tmp_path / "terminal").read_text(), 120)
        finally:
            subprocess.run(["tmux", "kill-server"], env={**os.environ, **tmux})
    assert "learner/0 LEAK:" in (tmp_path / "terminal").read_text()
    assert [(n.name, n.verdict) for n in distmem.load(tmp_path / "run").nodes] == [
        ("learner/0", "leak"),
        ("actor/0", "stable"),
    ]


def test_flags_beat_arguments_and_are_in_force(tmp_path):
    flags = ["--distmem_min_growth_mb=500", "--distmem_limit_mb=9000"]
    _, _, report = finish(tmp_path, [LEAKER], arguments="min_growth_mb=1", flags=flags)
    assert (alarmed(report), report.hosts[0].limit_bytes) == ([], 9000 * MIB)


@pytest.mark.parametrize(
    ("arguments", "flags", "words"),
    [
        ("", ["--distmem_interval_secs=0"], "distmem_interval_secs=0: must be a number from 0.01"),
        ("", ["--distmem_dir=/proc/run"], "cannot make the run directory /proc/run"),
        ("on_limit='halt'", [], "on_limit must be warn or stop, not 'halt'"),
        ("limit=3", [], "limit_mb"),
    ],
)
def test_a_bad_setting_stops_the_launch_before_any_node_starts(tmp_path, arguments, flags, words):
    with launch(
        tmp_path, [node("lp.PyNode(print, 'node ran')", "a")], arguments=arguments, flags=flags
    ) as job:
        output, errors = job.communicate(timeout=60)
    assert job.returncode and words in errors and "node ran" not in output


def test_an_acme_logger_gets_figures_and_a_callback_gets_the_alarm(tmp_path):
    setup = (
        f"from acme.utils import loggers\nfile = open('{tmp_path}/figures.csv', 'a', buffering=1)"
    )
    arguments = "logger=loggers.CSVLogger(file, flush_every=1), on_alarm=lambda n: os.write(2, f'<{n.name} {n.verdict}>'.encode())"
    _, errors, _ = finish(tmp_path, [setup, LEAKER, IDLER], arguments=arguments)
    with open(tmp_path / "figures.csv") as file:
        last = list(csv.DictReader(file))[-1]
    assert errors.count("<learner/0 leak>") == 1
    assert (float(last["learner/0/leak"]), float(last["actor/0/leak"])) == (1, 0)
    assert float(last["learner/0/growth_mb_per_hour"]) == pytest.approx(7200, rel=0.1)


def test_on_limit_stop_ends_the_program_before_the_limit(tmp_path):
    flags = ["--distmem_on_limit=stop", "--distmem_limit_mb=200"]
    status, errors, report = finish(
        tmp_path, [node("lp.CourierNode(Leaker, 140)", "learner")], flags=flags
    )
    assert status == 0
    assert "Stopping the job" in errors and "learner/0 is growing" in errors
    assert 100 * MIB < report.hosts[0].used_bytes < 200 * MIB


def test_a_launch_over_many_machines_says_that_nothing_is_covered(tmp_path):
    command = (
        "node = program.groups['distmem'][0]\n"
        "node._initialize_context(lp.LaunchType.VERTEX_AI, None)\n"
        "node.bind_addresses(label='x')"
    )
    with launch(tmp_path, [IDLER], command) as job:
        _, errors = job.communicate(timeout=60)
    assert "no node is covered" in errors
    assert not (tmp_path / "run").exists()


def test_the_monitor_opens_no_tcp_port(tmp_path):
    with launch(tmp_path, [IDLER]) as job:
        until(lambda: distmem.load(tmp_path / "run").nodes)
        family = [psutil.Process(job.pid), *psutil.Process(job.pid).children(True)]
        assert [c for process in family for c in process.net_connections("inet")] == []
