"""One verdict across hosts: Slurm's tasks, torchrun's ranks and a Ray cluster."""

import os
import shutil
import sys
import time

import numpy as np
import pytest

import distmem
from benchmarks.simulation import simulate
from distmem.recording import jobs, store
from tests import cluster
from tests.helpers import DISTMEM, alarmed, as_root, cli, environment, leaks, script, started, until

RANKED = """
kept = []
for _ in turns(36):
    kept.append(b"x" * (MIB // 5) * (os.environ.get("RANK", os.environ.get("SLURM_PROCID")) == "1"))
"""


def test_slurm_tasks_on_one_host_make_one_report(tmp_path):
    def task(rank):
        variables = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_PROCID": str(rank)}
        return started(
            [*DISTMEM, "run", "--dir", tmp_path / "run", "--", sys.executable, job], env=variables
        )

    job = script(tmp_path, RANKED)
    with task(0) as first, task(1) as second, task(2) as third:
        assert [each.wait(90) for each in (first, second, third)] == [0, 0, 0]
    report = distmem.load(tmp_path / "run")
    assert [node.name for node in report.nodes] == ["rank1/job.py", "rank0/job.py", "rank2/job.py"]
    assert (leaks(report), report.job, len(report.hosts)) == (["rank1/job.py"], "slurm-77.0", 1)
    assert report.nodes[0].siblings == "none of its 2 siblings leaks"


def test_recordings_copied_together_merge_whatever_their_clocks_said(tmp_path):
    for host, skew in (("a", 0), ("b", 86_400), ("c", -3600)):
        path = simulate(tmp_path / host, 3, 600, host, save_seconds=12, skew_seconds=skew)
        (tmp_path / "all" / host).mkdir(parents=True)
        shutil.copy(path, tmp_path / "all" / host)
    report = distmem.load(tmp_path / "all")
    assert sorted(leaks(report)) == ["actor/0@a", "actor/0@b", "actor/0@c"]
    assert len({node.name for node in report.nodes}) == 9
    assert "actor/0@b" in cli("top", tmp_path / "all").stdout


@as_root
@pytest.mark.heavy
def test_two_torchrun_hosts_name_the_leaking_rank(tmp_path):
    job = script(
        tmp_path,
        "import torch.distributed as d\nd.init_process_group('gloo')\n" + RANKED + "d.barrier()",
    )
    with cluster.hosts(2) as hosts:
        torchrun = f"{environment('torch')} -m torch.distributed.run --nnodes 2 --master_addr {hosts[0].address}"
        run = f"GLOO_SOCKET_IFNAME=eth0 {' '.join(DISTMEM)} run --dir {tmp_path}/run --"
        for process in [
            host.start(f"{run} {torchrun} --node_rank {rank} {job}")
            for rank, host in enumerate(hosts)
        ]:
            assert process.wait(200) == 0, process.stderr.read()
    report = distmem.load(tmp_path / "run")
    assert [(node.name, node.host, node.holder) for node in report.leaks] == [
        ("rank1/job.py", "host1", "kept")
    ]
    assert [host.name for host in report.hosts] == ["host0", "host1"]


@as_root
@pytest.mark.heavy
def test_a_ray_cluster_names_the_leaking_actor_through_a_partition_and_a_lost_host(tmp_path):
    python, run = environment("torch"), tmp_path / "run"
    # By default, Ray itself gives up a node that is cut off for 30 s.
    # The cluster gets a token of its own, since `ray start` makes none.
    start = f"export RAY_AUTH_TOKEN={os.urandom(16).hex()} RAY_USAGE_STATS_ENABLED=0 RAY_health_check_failure_threshold=12; {os.path.dirname(python)}/ray start --object-store-memory=200000000"
    with cluster.hosts(3) as hosts, open(tmp_path / "log", "w") as log:
        head = f"{hosts[0].address}:6379"
        driver = hosts[0].start(
            f"{start} --head --num-cpus=0 --include-dashboard=false --node-ip-address={hosts[0].address} && "
            f"{python} -m programs.ray_actors --address={head} --seconds=600 --collectors=2 --distmem_dir={run}",
            stdout=log,
            stderr=log,
        )
        until(lambda: distmem.load(run).node("learner"))
        for host in hosts[1:]:  # They join after the job has started.
            host.start(
                f"{start} --num-cpus=1 --address={head} --node-ip-address={host.address} --block",
                stdout=log,
                stderr=log,
            )
        leak = until(lambda: distmem.load(run).leaks[0].holder and distmem.load(run).leaks[0], 120)
        (victim,) = [host for host in hosts[1:] if host.name == leak.host]

        def samples():
            recording = next(
                r for r in map(store.read, jobs.files_of(run)) if r.job.host == victim.name
            )
            return recording.histories["samples"].series(
                next(n.id for n in recording.nodes.values() if n.pid == leak.pid)
            )

        cut_at = samples().seconds[-1]
        victim.cut_off(30)
        until(lambda: samples().seconds[-1] > cut_at + 35)
        assert np.diff(samples().seconds).max() < 4
        victim.kill()
        until(lambda: "is lost" in (tmp_path / "log").read_text(), 120)
        time.sleep(1)
        report = distmem.load(run)
        assert driver.poll() is None
    assert leaks(report) == alarmed(report) == [leak.name]
    assert leak.name.startswith("Collector/")
    assert (report.nodes[0].holder, report.nodes[0].status) == ("self._episodes", "lost")
    assert {host.name: host.status for host in report.hosts if host.status != "running"} == {
        victim.name: "lost"
    }
    assert f"{leak.name} on {victim.name} LEAK" in (tmp_path / "log").read_text()


@pytest.mark.heavy
def test_distmem_run_names_rays_actors_and_sees_a_restart(tmp_path):
    source = """
        import ray
        ray.init(num_cpus=2, include_dashboard=False)
        @ray.remote(num_cpus=0, max_restarts=1)
        class Worker:
            def pid(self):
                return os.getpid()
        first, named = Worker.remote(), Worker.options(name="critic").remote()
        pid = ray.get([first.pid.remote(), named.pid.remote()])[0]
        time.sleep(4)
        os.kill(pid, 9)
        time.sleep(10)
    """
    cli(
        "run",
        "--dir",
        tmp_path / "run",
        "--",
        environment("torch"),
        script(tmp_path, source),
        env={"RAY_USAGE_STATS_ENABLED": "0"},
    )
    report = distmem.load(tmp_path / "run")
    assert report.node("Worker/0#2").restart_of == "Worker/0"
    assert report.node("critic").restart_of is None
