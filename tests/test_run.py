"""`distmem run` and `distmem watch` leave a job as it was, and see all of it."""

import os
import pty
import signal
import subprocess
import sys

import pytest

import distmem
from distmem.collection.processes import naming
from tests.helpers import (
    DISTMEM,
    LEAKING,
    MIB,
    VERSIONS,
    cli,
    leaks,
    monitor_of,
    one_line_error,
    python_of,
    script,
    until,
    watch,
    watching,
)


def test_input_output_and_exit_status_pass_through(tmp_path):
    done, report = watch(
        tmp_path, "print(sys.stdin.read().upper()); time.sleep(2); sys.exit(7)", input="abc"
    )
    assert (done.returncode, done.stdout) == (7, "ABC\n")
    assert report.nodes[0].fate == "exit status 7"


def test_death_by_a_signal_passes_through(tmp_path):
    assert watch(tmp_path, "os.kill(os.getpid(), 11)")[0].returncode == -11


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_arrives_once(tmp_path, send, number):
    source = f"""
        import signal
        signal.signal({number:d}, lambda *_: print("got", flush=True))
        print("ready", flush=True)
        time.sleep(3)
    """
    with watching(tmp_path, source) as job:
        job.stdout.readline()
        send(job.pid, number)
        assert (job.stdout.read(), job.wait()) == ("got\n", 0)


def slow_monitor(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import time\nif b'monitor.main' in open('/proc/self/cmdline', 'rb').read(): time.sleep(6)"
    )
    return {"PYTHONPATH": f"{tmp_path}:{os.getcwd()}"}


def test_a_job_shorter_than_the_monitors_start_is_still_seen(tmp_path):
    source = "kept = b'x' * 100 * MIB; time.sleep(4); sys.exit(7)"
    (node,) = watch(tmp_path, source, env=slow_monitor(tmp_path))[1].nodes
    assert (node.name, node.fate) == ("job.py", "exit status 7")
    assert node.peak_bytes > 100 * MIB


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_while_the_monitor_starts_reaches_the_job(tmp_path, send):
    with watching(tmp_path, "time.sleep(200)", env=slow_monitor(tmp_path)) as job:
        monitor_of(job)
        send(job.pid, signal.SIGTERM)
        assert job.wait(60) == -signal.SIGTERM


def test_the_job_keeps_its_terminal_and_its_signal_state(tmp_path):
    command = ["sh", "-c", "grep -E 'Sig(Blk|Ign)' /proc/self/status; test -t 0"]
    main, terminal = pty.openpty()
    plain = subprocess.run(command, stdin=terminal, capture_output=True, text=True)
    watched = cli("run", "--dir", tmp_path, "--", *command, stdin=terminal)
    os.close(main), os.close(terminal)
    assert (watched.returncode, watched.stdout) == (0, plain.stdout)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_probe_works_in_a_python_without_distmem(tmp_path, version):
    (tmp_path / "sitecustomize.py").write_text("import os; os.environ['CUSTOMIZED'] = 'yes'")
    source = """
        import threading
        if not os.fork():
            os._exit(0)
        def train():
            history = []
            for _ in turns(38):
                history.append(b"x" * (MIB // 5))
        train()
        print(os.environ["CUSTOMIZED"], len(os.listdir("/proc/self/task")), "distmem" in sys.modules)
    """
    path = f"{tmp_path}:{os.getcwd()}"
    done, report = watch(tmp_path, source, python=python_of(version), env={"PYTHONPATH": path})
    assert done.stdout == "yes 1 False\n"
    assert "Warning" not in done.stderr
    (node,) = report.leaks
    assert (node.name, node.holder, node.site) == (
        "job.py",
        "train().history",
        f"{tmp_path}/job.py:16",
    )


def test_every_kind_of_descendant_is_found_and_named(tmp_path):
    ranked = script(tmp_path, "time.sleep(7)", "ranked.py")
    daemon = script(tmp_path, "time.sleep(7)", "daemon.py")
    source = f"""
        import multiprocessing, subprocess
        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                context = multiprocessing.get_context(method)
                context.Process(target=time.sleep, args=[7], name=method + "ed").start()
            subprocess.Popen([sys.executable, "{ranked}"], env={{**os.environ, "RANK": "3"}})
            subprocess.Popen(["sh", "-c", "sleep 1; exec sleep 9"])
            subprocess.run(["setsid", "--fork", sys.executable, "{daemon}"])
            time.sleep(14)
    """
    nodes = {node.name: node for node in watch(tmp_path, source)[1].nodes}
    for name in ("job.py", "forked", "spawned", "forkservered", "rank3/ranked.py", "daemon.py"):
        assert "probe" in nodes[name].evidence
    assert [n.evidence for n in nodes.values() if n.name.startswith("sleep")] == [["samples"]]


def test_a_process_is_named_right_even_in_the_middle_of_its_exec():
    for _ in range(200):
        with subprocess.Popen(["alias"], executable="/bin/cat", stdin=subprocess.PIPE) as child:
            assert naming.program(child.pid) == ("alias", False)


def test_a_daemon_that_outlives_the_command_is_watched_to_its_end(tmp_path):
    daemon = script(tmp_path, LEAKING.format(seconds=34))
    done = cli(
        "run",
        "--dir",
        tmp_path / "run",
        "--",
        "sh",
        "-c",
        f"{sys.executable} {daemon} >/dev/null 2>&1 &",
        timeout=25,
    )
    assert "still watching" in done.stderr
    until(lambda: distmem.load(tmp_path / "run").hosts[0].status == "finished")
    assert leaks(distmem.load(tmp_path / "run")) == ["job.py"]


@pytest.mark.parametrize(
    ("source", "flags", "status"),
    [
        (LEAKING.format(seconds=34), [], 3),
        (LEAKING.format(seconds=34), ["--ignore=history"], 0),
        (LEAKING.format(seconds=34), ["--ignore=job.py"], 0),
        ("time.sleep(30)", [], 0),
        ("time.sleep(2)", [], 4),
        ("sys.exit(9)", [], 9),
    ],
    ids=["leak", "ignored holder", "ignored node", "healthy", "short", "failed"],
)
def test_the_gate(tmp_path, source, flags, status):
    done, report = watch(tmp_path, source, "--fail_on_leak", *flags)
    assert done.returncode == status
    assert bool(report.alarms) == (status == 3)
    assert [node.verdict for node in report.nodes if node.ignored] == ["leak"] * len(flags)


@pytest.mark.parametrize("command", ["run", "watch", "top", "report", "sweep"])
def test_each_command_has_an_example_and_answers_a_mistake_in_one_line(command):
    assert f"  distmem {command} " in cli(command, "--help").stdout.partition("example")[2]
    one_line_error(cli(command))
    one_line_error(cli(command, "--limit_mb", "lots", "x"), "--limit_mb", "lots")


def test_other_mistakes(tmp_path):
    one_line_error(cli("watch", 2**22 + 5), "no process")
    one_line_error(cli("report", tmp_path), "holds no distmem recording")
    one_line_error(cli("top", tmp_path / "gone"), "No such file")
    done = subprocess.run(
        [*DISTMEM, "run", "--", "no-such-program"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (
        127,
        "distmem: cannot run no-such-program: no such command\n",
    )
