"""`distmem watch` on jobs that know nothing of distmem, and who may read whom."""

import sys

import pytest

import distmem
from tests.helpers import DISTMEM, LEAKING, MIB, alarmed, as_root, leaks, python_of, script, started

NO_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
PRIVATE = "import ctypes; ctypes.CDLL(None).prctl(4, 0)\n"  # As under a strict ptrace_scope.


def watched(tmp_path, source, python=sys.executable, prefix=()):
    with started([python, "-I", script(tmp_path, source)]) as job:
        with started([*prefix, *DISTMEM, "watch", job.pid, "--dir", tmp_path / "run"]) as watcher:
            errors = watcher.communicate(timeout=120)[1]
        assert job.wait() == 0 and "Traceback" not in errors
    return errors, distmem.load(tmp_path / "run")


@pytest.mark.parametrize("version", ["3.9", "3.15"])
def test_it_names_the_holder_and_its_line(tmp_path, version):
    (node,) = watched(tmp_path, LEAKING.format(seconds=45), python_of(version))[1].nodes
    assert (node.verdict, node.mechanism, node.holder) == ("leak", "container", "history")
    assert node.site == f"{tmp_path}/job.py:12"
    assert node.bytes_per_second == pytest.approx(2 * MIB, rel=0.1)


def test_it_knows_a_buffer_from_a_leak(tmp_path):
    source = LEAKING.format(seconds=40).replace("[]", "__import__('collections').deque(maxlen=900)")
    report = watched(tmp_path, source)[1]
    assert (alarmed(report), report.nodes[0].buffer, report.nodes[0].buffer_capacity) == (
        [],
        "history",
        900,
    )


@as_root
def test_without_permission_it_says_how_to_get_it_and_judges_from_proc(tmp_path):
    errors, report = watched(tmp_path, PRIVATE + LEAKING.format(seconds=40), prefix=NO_PRIVILEGE)
    assert (leaks(report), report.nodes[0].holder) == (["job.py"], None)
    assert "ptrace_scope" in report.notes[0] and "/proc alone" in report.notes[0]
    assert errors.index("ptrace_scope") < errors.index("LEAK")


def test_a_version_that_it_does_not_know_is_named_and_judged_from_proc(tmp_path):
    errors, report = watched(tmp_path, LEAKING.format(seconds=40), python_of("3.8"))
    assert (leaks(report), report.nodes[0].holder) == (["job.py"], None)
    assert "Python 3.8 or older is a version that this distmem cannot read" in errors


@as_root
def test_run_needs_no_permission(tmp_path):
    source = PRIVATE + LEAKING.format(seconds=40)
    command = [*NO_PRIVILEGE, *DISTMEM, "run", "--dir", tmp_path / "run", "--", sys.executable]
    with started([*command, script(tmp_path, source)]) as job:
        job.communicate(timeout=120)
    report = distmem.load(tmp_path / "run")
    assert (report.nodes[0].holder, report.notes) == ("history", [])


def test_segments_that_are_never_unlinked_are_pinned_on_their_maker(tmp_path):
    source = """
        import multiprocessing
        from multiprocessing.shared_memory import SharedMemory
        def publish(every):
            for turn in turns(60):
                if every and turn % every == 0:
                    segment = SharedMemory(create=True, size=MIB)
                    segment.buf[:] = b"x" * MIB
                    segment.close()
        SharedMemory(create=True, size=1).unlink()  # Starts the tracker that they share.
        for name, every in (("maker", 4), ("bystander", 0)):
            multiprocessing.Process(target=publish, args=[every], name=name).start()
    """
    report = watched(tmp_path, source)[1]
    assert (alarmed(report), report.nodes[0].mechanism) == (["maker"], "shared-memory")
    assert report.nodes[0].bytes_per_second == pytest.approx(2.5 * MIB, rel=0.15)


def test_a_hinted_buffer_is_followed_though_nothing_calls_its_size_function(tmp_path):
    source = """
        import distmem
        def collect():
            history = []
            distmem.track_buffer("replay", lambda: len(history), 900)
            while True:
                yield history.append(b"x" * (MIB // 5))
        steps = collect()
        for _ in turns(40):
            next(steps)
    """
    report = watched(tmp_path, source)[1]
    assert (alarmed(report), report.nodes[0].buffer) == ([], "replay")
