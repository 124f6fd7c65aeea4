"""Whatever goes wrong, the job is unharmed, the user is told once, and no verdict is false."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

import distmem
from benchmarks import crashes
from distmem.collection.nodes import Node
from distmem.collection.processes import procfs, tree
from distmem.collection.processes.limits import Limit
from distmem.collection.processes.process import Process
from distmem.probe import agent
from distmem.probe.link import reach
from distmem.recording import jobs, store
from tests.helpers import (
    DISTMEM,
    LEAKING,
    MIB,
    alarmed,
    as_root,
    cli,
    leaks,
    monitor_of,
    needs,
    recording_of,
    script,
    started,
    until,
    watch,
    watching,
)


def running(tmp_path):
    return until(lambda: distmem.load(tmp_path / "run").nodes[0])


@pytest.mark.parametrize(
    ("victim", "seconds"),
    [("node", 33), ("monitor", 31.5), ("everything", 34.2), ("everything", 6.7)],
)
def test_a_recording_survives_sigkill(tmp_path, victim, seconds):
    lost_seconds, has_the_verdict = crashes.crash(tmp_path, victim, seconds)
    assert lost_seconds <= crashes.MAX_LOST_SECONDS
    assert has_the_verdict


@pytest.mark.parametrize(
    ("number", "words"), [(signal.SIGKILL, "has died"), (signal.SIGSTOP, "is not responding")]
)
def test_the_job_outlives_its_monitor(tmp_path, number, words):
    with watching(
        tmp_path, "time.sleep(32); print('done'); sys.exit(5)", "--interval_secs=0.1"
    ) as job:
        running(tmp_path)
        monitor_of(job).send_signal(number)
        output, errors = job.communicate(timeout=60)
    assert (job.returncode, output) == (5, "done\n")
    assert errors.count("the monitor") == errors.count(words) == 1


def test_a_slow_monitor_gives_no_false_verdict(tmp_path):
    with watching(tmp_path, "time.sleep(15); kept = b'x' * 300 * MIB; time.sleep(25)") as job:
        running(tmp_path)
        monitor = monitor_of(job)
        for _ in range(3):
            monitor.suspend(), time.sleep(8), monitor.resume(), time.sleep(0.5)
        assert job.wait(60) == 0
    assert alarmed(distmem.load(tmp_path / "run")) == []


def test_alarms_go_on_when_the_run_directory_vanishes(tmp_path):
    with watching(tmp_path, LEAKING.format(seconds=34)) as job:
        running(tmp_path)
        shutil.rmtree(tmp_path / "run")
        _, errors = job.communicate(timeout=90)
    assert (job.returncode, errors.count("cannot write")) == (0, 1)
    assert "job.py leaks" in errors


@as_root
def test_alarms_go_on_when_the_disk_fills_and_the_recording_catches_up(tmp_path):
    source = f"""
        history = []
        for turn in turns(36):
            history.append(b"x" * (MIB // 5))
            if turn == 50:
                os.system("cat /dev/zero > {tmp_path}/disk/filler 2>/dev/null")
        os.remove("{tmp_path}/disk/filler")
    """
    (tmp_path / "disk").mkdir()
    run = f"{' '.join(DISTMEM)} run --dir {tmp_path}/disk -- {sys.executable} {script(tmp_path, source)}"
    shell = f"mount -t tmpfs -o size=1m none {tmp_path}/disk && {run} && cp -r {tmp_path}/disk {tmp_path}/run"
    with started(["unshare", "--mount", "sh", "-c", shell]) as job:
        _, errors = job.communicate(timeout=90)
    assert (job.returncode, errors.count("cannot write")) == (0, 1)
    assert leaks(distmem.load(tmp_path / "run")) == ["job.py"]


@pytest.mark.parametrize(
    "pause",
    [
        "import ctypes; ctypes.PyDLL(None).sleep(60)",
        "os.system(f'kill -STOP {os.getpid()}; sleep 60; kill -CONT {os.getpid()}')",
    ],
    ids=["gil", "suspended"],
)
@pytest.mark.parametrize("leak_bytes", [0, 200_000])
def test_a_minutes_pause_changes_no_verdict(tmp_path, pause, leak_bytes):
    grow = f"[kept.append(b'x' * {leak_bytes}) for _ in turns(%d)]"
    _, report = watch(tmp_path, f"kept = []\n{grow % 32}\n{pause}\n{grow % 10}")
    assert leaks(report) == alarmed(report) == ["job.py"] * bool(leak_bytes)


def test_a_leak_that_holds_the_gil_is_still_found(tmp_path):
    source = """
        import ctypes, functools, itertools, operator
        time.sleep(5)
        nap = functools.partial(ctypes.PyDLL(None).usleep, 100_000)
        kept = list(map(operator.methodcaller("__call__"), [nap, functools.partial(operator.mul, b"x", 300_000)] * 500))
        os._exit(0)
    """
    assert leaks(watch(tmp_path, source)[1]) == ["job.py"]


def test_growth_across_execs_is_no_leak(tmp_path):
    source = """
        turn = int(sys.argv[-1]) if sys.argv[1:] else 1
        kept = b"x" * turn * 15 * MIB
        time.sleep(4)
        if turn < 10:
            os.execv(sys.executable, [sys.executable, sys.argv[0], str(turn + 1)])
    """
    report = watch(tmp_path, source)[1]
    assert (alarmed(report), len(report.nodes)) == ([], 1)


@as_root
def test_a_reused_pid_is_another_node(tmp_path):
    source = """
        for size in range(1, 5):
            with open("/proc/sys/kernel/ns_last_pid", "w") as file:
                file.write("499")
            if not os.fork():
                kept = b"x" * size * 50 * MIB
                time.sleep(8)
                os._exit(0)
            os.wait()
    """
    command = [
        "unshare",
        "--pid",
        "--fork",
        "--mount-proc",
        *DISTMEM,
        "run",
        "--dir",
        tmp_path / "run",
        "--",
        sys.executable,
        script(tmp_path, source),
    ]
    with started(command) as job:
        job.communicate(timeout=90)
    report = distmem.load(tmp_path / "run")
    assert alarmed(report) == []
    assert sorted(node.peak_bytes // (50 * MIB) for node in report.nodes if node.pid == 500) == [
        1,
        2,
        3,
        4,
    ]


def test_a_jumping_wall_clock_changes_nothing(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import random, time\ntime.time = lambda: random.uniform(1e9, 2e9)"
    )
    _, report = watch(
        tmp_path, LEAKING.format(seconds=34), env={"PYTHONPATH": f"{tmp_path}:{os.getcwd()}"}
    )
    assert report.nodes[0].bytes_per_second == pytest.approx(2 * MIB, rel=0.1)


@needs("perl")
def test_a_thousand_processes_under_a_limit_of_1024_descriptors(tmp_path):
    def lower():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    command = ["perl", "-e", "for (2..1000) { last unless fork } sleep 36"]
    done = cli("run", "--dir", tmp_path, "--", *command, preexec_fn=lower)
    report = distmem.load(tmp_path)
    assert (done.returncode, alarmed(report)) == (0, [])
    assert sum(node.verdict == "stable" for node in report.nodes) == 1000


def test_long_and_odd_paths(tmp_path):
    deep = tmp_path.joinpath(*["a ?#%é" * 30] * 6)
    deep.mkdir(parents=True)
    done = cli(
        "run",
        "--dir",
        deep,
        "--",
        sys.executable,
        "-c",
        "import time; time.sleep(4)",
        env={"TMPDIR": str(deep)},
    )
    assert done.returncode == 0
    assert "probe" in distmem.load(deep).nodes[0].evidence


def test_a_job_that_reuses_the_probes_descriptor_is_not_written_to(tmp_path):
    source = """
        import select, socket
        time.sleep(2)
        os.closerange(3, 100)
        ends = [end for _ in range(5) for end in socket.socketpair()]
        print(select.select(ends, [], [], 5)[0], all(os.fstat(end.fileno()) for end in ends))
    """
    assert watch(tmp_path, source)[0].stdout == "[] True\n"


def test_two_jobs_in_one_directory_never_mix(tmp_path):
    flags = ["run", "--dir", tmp_path, "--job"]
    with started(
        [*DISTMEM, *flags, "a", "--", sys.executable, script(tmp_path, "time.sleep(6)", "a.py")]
    ) as first:
        cli(*flags, "b", "--", sys.executable, script(tmp_path, "time.sleep(6)", "b.py"))
        first.wait()
    assert [[node.name for node in distmem.load(tmp_path, job=job).nodes] for job in "ab"] == [
        ["a.py"],
        ["b.py"],
    ]


def test_garbage_and_a_flood_on_the_socket_are_dropped(tmp_path):
    with watching(tmp_path, LEAKING.format(seconds=36)) as job:
        address = psutil.Process(running(tmp_path).pid).environ()[agent.ADDRESS_VARIABLE]
        assert os.stat(address).st_mode & 0o777 == 0o700
        pipe = os.pipe()
        for packet in (os.urandom(50_000), b"\0" * 60_000, b"", b"goodbye\0\0X", b"goodbye") * 100:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as flood:
                reach(address, flood.connect)
                socket.send_fds(flood, [packet], [*pipe, *pipe]) if packet else None
        until(lambda: monitor_of(job).num_fds() < 30)
        assert monitor_of(job).memory_info().rss < 100 * MIB
        _, errors = job.communicate(timeout=90)
    assert "Traceback" not in errors
    assert [
        (node.name, node.verdict, node.fate) for node in distmem.load(tmp_path / "run").nodes
    ] == [("job.py", "leak", None)]


@as_root
def test_another_user_cannot_reach_the_monitor(tmp_path):
    with watching(tmp_path, "time.sleep(60)"):
        address = psutil.Process(running(tmp_path).pid).environ()[agent.ADDRESS_VARIABLE]
        done = subprocess.run(
            ["stat", f"{address}/socket"],
            user=65534,
            capture_output=True,
            text=True,
            env={"LC_ALL": "C"},
        )
    assert "Permission denied" in done.stderr


def test_workers_that_come_and_go_are_forgotten(tmp_path):
    source = """
        for _ in range(30):
            for _ in range(5):
                os.fork() or (time.sleep(0.8), os._exit(0))
            for _ in range(5):
                os.wait()
    """
    report = watch(tmp_path, source, "--interval_secs=0.1")[1]
    assert 10 < len(report.nodes) <= tree.MAX_PLAIN_ENDED + 12  # And as many as ran at once.


def test_samples_agree_with_proc_and_shared_pages_count_once(tmp_path):
    source = """
        import mmap
        inherited, shared = b"x" * 200 * MIB, mmap.mmap(-1, 100 * MIB)
        all(os.fork() for _ in range(3))
        own, _ = b"y" * 30 * MIB, [shared.write(b"z" * MIB) for _ in range(100)]
        time.sleep(90)
    """
    with watching(tmp_path, source):
        until(lambda: distmem.load(tmp_path / "run").seconds > 15)
        recording = store.read(jobs.files_of(tmp_path / "run")[0])
        total = expected = 0
        for node in recording.nodes.values():
            samples, rollup = (
                recording.histories["samples"].series(node.id),
                procfs.read(f"/proc/{node.pid}/smaps_rollup"),
            )
            process = psutil.Process(node.pid)
            assert samples["resident"][-1] == pytest.approx(process.memory_info().rss, abs=MIB)
            assert samples["anonymous"][-1] == pytest.approx(
                procfs.figure(rollup, b"Anonymous:") * 1024, abs=MIB
            )
            assert (samples["threads"][-1], samples["shared_memory"][-1]) == (
                process.num_threads(),
                pytest.approx(100 * MIB, abs=MIB),
            )
            total += samples["footprint"][-1]
            expected += sum(
                procfs.figure(rollup, label) * 1024 for label in (b"Pss_Anon:", b"Pss_Shmem:")
            )
    assert total == pytest.approx(expected, rel=0.03)
    assert total < 500 * MIB


def test_forks_that_wait_for_their_own_rollup_still_count_their_shares(tmp_path):
    source = """
        inherited = b"x" * 200 * MIB
        if all(os.fork() for _ in range(3)):
            print(flush=True)
        time.sleep(90)
    """
    with started([sys.executable, script(tmp_path, source)]) as job:
        job.stdout.readline()
        parent = Process(Node(1, "", job.pid), procfs.stat(job.pid), None)
        parent.read_memory(False)
        for child in psutil.Process(job.pid).children():
            parent.children.add(Process(Node(2, "", child.pid), procfs.stat(child.pid), parent))
        parent.read_rollup()
        for process in (parent, *parent.children):
            process.read_memory(False)
            process.row()
    total = sum(process.footprint for process in (parent, *parent.children))
    assert total == pytest.approx(210 * MIB, rel=0.05)


@pytest.mark.parametrize(
    ("entry", "mount", "limit", "usage", "prefix"),
    [
        ("0::/job/step", "cgroup2 cgroup2 rw", "memory.max", "memory.current", ""),
        (
            "4:memory:/job/step\n0::/",
            "cgroup cgroup rw,memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_",
        ),
    ],
    ids=["v2", "v1"],
)
def test_the_limit_is_the_tightest_cgroups_less_its_page_cache(
    tmp_path, entry, mount, limit, usage, prefix
):
    files = {
        "proc/meminfo": "MemTotal: 1000 kB\nMemAvailable: 400 kB",
        "proc/7/cgroup": entry,
        "proc/self/mountinfo": f"30 20 0:26 / {tmp_path}/cg rw shared:4 - {mount}",
        f"cg/job/step/{limit}": str(2**62) if prefix else "max",
        f"cg/job/{limit}": "500000",
        f"cg/job/{usage}": "300000",
        "cg/job/memory.stat": f"{prefix}inactive_file 70000\n{prefix}active_file 30000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    limits = [Limit(pid, flag, tmp_path / "proc") for pid, flag in ((7, None), (8, None), (7, 2))]
    assert [(each.source, each.bytes, each.used_bytes(5)) for each in limits] == [
        ("cgroup", 500_000, 200_000),
        ("host", 1_024_000, 614_400),
        ("limit_mb", 2 * MIB, 5),
    ]


def test_the_oom_killers_victim_is_told_from_the_node_that_grew(tmp_path, cgroup):
    source = """
        import multiprocessing
        def large():
            kept = b"x" * 230 * MIB
            time.sleep(200)
        victim = multiprocessing.Process(target=large, name="large")
        victim.start()
        history = []
        for _ in turns(100):
            history.append(b"x" * (MIB // 5))
            if not victim.is_alive():
                break
        time.sleep(2)
    """
    _, report = watch(
        tmp_path, source, preexec_fn=lambda: (cgroup / "cgroup.procs").write_text("0")
    )
    assert (report.hosts[0].limit_source, report.hosts[0].limit_bytes) == ("cgroup", 400 * MIB)
    assert report.hosts[0].used_bytes == pytest.approx(400 * MIB, rel=0.05)
    assert report.outcome == "oom-killed"
    assert "job.py leaked" in report.summary and "230 MiB in large().kept" in report.summary


def test_no_snapshot_is_taken_where_it_might_bring_the_job_to_its_limit(tmp_path, cgroup):
    source = "rows = [os.urandom(400) for _ in range(520_000)]\n" + LEAKING.format(seconds=30)
    done, report = watch(
        tmp_path, source, preexec_fn=lambda: (cgroup / "cgroup.procs").write_text("0")
    )
    late = [each for each in recording_of(tmp_path / "run").snapshots.of(1) if each.seconds > 15]
    assert (done.returncode, late) == (0, [])
    assert report.hosts[0].seconds_to_limit < 60


def test_a_dying_process_keeps_its_limit(cgroup):
    with started(["sh", "-c", f"echo 0 > {cgroup}/cgroup.procs; echo; sleep 60"]) as job:
        outer = Limit(os.getpid(), None)
        job.stdout.readline()
        inner = Limit(job.pid, None)
        assert (outer.has_tightened(job.pid), inner.bytes) == (True, 400 * MIB)
        os.killpg(job.pid, signal.SIGKILL)
        until(lambda: psutil.Process(job.pid).status() == psutil.STATUS_ZOMBIE)
        assert not inner.has_tightened(job.pid)
