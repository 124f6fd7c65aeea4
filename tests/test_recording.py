import contextlib
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import distmem
from distmem.reader.records import Snapshot
from distmem.recording import history, shelf, store
from tests.helpers import MIB, cli, leaks, one_line_error, recording_of, watch

FORMATS = [Path(__file__).with_name("data") / f"format-{number}.sqlite" for number in (1, 2)]


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(1, 30_000))
def test_thinning_keeps_the_peak_the_floor_and_the_last_minute(seed, count):
    values = np.random.default_rng(seed).integers(1, 10**6, count)
    kept = history.History("job")
    for start in range(0, count, 12):
        part = values[start : start + 12]
        kept.append(
            history.blank(
                "job", len(part), node=0, seconds=start + np.arange(len(part)), peak=part, used=part
            )
        )
        kept.seal()
    series = kept.series(0)
    assert len(series) <= 2200
    assert (np.diff(series.seconds) > 0).all()
    assert series["peak"].max() == values.max()
    assert series["used"][-60:].tolist() == values[-60:].tolist()
    floor = np.minimum.accumulate(values[::-1])[::-1]
    thinned = np.minimum.accumulate(series["used"][::-1])[::-1]
    assert (thinned == floor[series.seconds.astype(int)]).all()


@pytest.mark.parametrize("path", FORMATS, ids=lambda path: path.stem)
def test_a_recording_of_each_format_opens_whole(path):
    report = distmem.load(path)
    assert [node.name for node in report.nodes] == ["learner/0", "actor/0", "actor/1", "timer/0"]
    learner = report.node("learner/0")
    assert (learner.verdict, learner.mechanism, learner.holder) == (
        "leak",
        "container",
        "self._history",
    )
    assert (learner.event, learner.parameter_count) == ("step", 100_000)
    assert learner.parameter_copies_per_event == pytest.approx(1, rel=0.02)
    assert learner.site.startswith("programs/small.py:")
    assert [alarm.node for alarm in report.alarms] == ["learner/0"]
    recording = store.read(path)
    for samples, readings in recording.rows_by_node().values():
        assert len(samples) > 30 and len(readings) > (30 if path == FORMATS[0] else 3)
    assert len(recording.histories["job"].series(0)) > 30
    (again,) = distmem.load(path, min_growth_mb=20).leaks
    assert (again.name, again.holder, again.site) == ("learner/0", learner.holder, learner.site)
    assert "probe" in learner.evidence
    assert leaks(distmem.load(path, min_growth_mb=900)) == []


def _change(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(statement)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1000]), "truncated"),
        (lambda path: path.write_bytes(b""), "not a distmem recording"),
        (lambda path: path.write_bytes(b"\xff\x00" * 5000), "not a distmem recording"),
        (lambda path: _change(path, "PRAGMA application_id = 7"), "not a distmem recording"),
        (lambda path: _change(path, "PRAGMA user_version = 99"), "upgrade distmem"),
        (lambda path: _change(path, "UPDATE records SET body = 'x'"), "damaged"),
    ],
)
@pytest.mark.parametrize("original", FORMATS, ids=lambda path: path.stem)
def test_a_bad_recording_gets_one_line_and_is_left_as_it_was(tmp_path, damage, words, original):
    path = Path(shutil.copy(original, tmp_path))
    damage(path)
    before = path.read_bytes()
    one_line_error(cli("report", tmp_path), words, path.name)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_second_run_keeps_the_first_and_reports_show_the_latest(tmp_path):
    _, first = watch(tmp_path, "kept = b'x' * 200 * MIB; time.sleep(3)", "--job", "first")
    _, second = watch(tmp_path, "time.sleep(3)")
    assert second.nodes[0].peak_bytes < 100 * MIB
    assert distmem.load(tmp_path / "run", job="first") == first
    assert first.nodes[0].peak_bytes > 200 * MIB
    one_line_error(cli("report", tmp_path / "run", "--job", "third"), "first")
    assert len(list((tmp_path / "run").glob("*.html"))) == 2


def test_nothing_secret_is_recorded_and_only_the_owner_may_read(tmp_path):
    source = """
        tokens = {"hunter" + str(2): []}
        for _ in turns(36):
            tokens["hunter2"].append(b"hunter2" * 30_000)
    """
    _, report = watch(tmp_path, source, env={"PASSWORD": "hunter2"})
    assert report.nodes[0].holder == "tokens[*]"
    for path in [tmp_path / "run", *(tmp_path / "run").iterdir()]:
        assert path.stat().st_mode & 0o077 == 0
        assert path.is_dir() or b"hunter2" not in path.read_bytes()
    snapshots = recording_of(tmp_path / "run").snapshots.of(1)
    assert snapshots and "hunter2" not in repr(snapshots)


@pytest.mark.parametrize(
    ("grow", "mechanism", "holder"),
    [
        ("history.append(b'x' * (MIB // 5))", "container", "history"),
        ("dead = [b'x' * (MIB // 5)]; dead.append(dead)", "cyclic-garbage", "unreachable list[*]"),
    ],
)
def test_a_lower_threshold_finds_the_cause_in_the_kept_snapshots(tmp_path, grow, mechanism, holder):
    source = f"import gc; gc.disable(); history = []\nfor _ in turns(50):\n    {grow}"
    assert leaks(watch(tmp_path, source, "--min_growth_mb=900")[1]) == []
    (node,) = distmem.load(tmp_path / "run", min_growth_mb=24).leaks
    assert (node.mechanism, node.holder) == (mechanism, holder)
    assert holder != "history" or node.site == f"{tmp_path}/job.py:11"


def test_columns_are_read_by_name(tmp_path):
    path = Path(shutil.copy(FORMATS[1], tmp_path))
    swap = "replace(replace(CAST(body AS TEXT), '\"threads\"', '\"later\"'), '\"children\"', '\"threads\"')"
    _change(path, f"UPDATE records SET body = CAST({swap} AS BLOB) WHERE kind = 'columns'")
    before, after = (store.read(p).histories["samples"].series(1) for p in (FORMATS[1], path))
    assert after["threads"].tolist() == before["children"].tolist()
    assert not after.has("children")


@given(st.integers(1, 400))
def test_old_snapshots_thin_out_but_the_first_and_the_latest_stay(count):
    kept = shelf.Shelf()
    for seconds in range(count):
        kept.add(1, Snapshot(seconds, False))
    times = [snapshot.seconds for snapshot in kept.of(1)]
    assert len(times) == min(count, shelf.MAX_PER_NODE)
    assert times[0] == 0 and times[-8:] == list(range(count))[-8:]
