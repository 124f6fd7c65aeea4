"""Verdicts on series whose truth is known."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from distmem.analysis import forecast
from distmem.analysis.replay import judge
from distmem.collection.nodes import Gauge, Node
from distmem.recording.history import COLUMNS
from distmem.recording.traces import to_rows
from distmem.settings import Settings
from tests.helpers import MIB, judged

BASE = 500 * MIB
seeds = st.integers(0, 2**32 - 1)


def noise(seed, count, size):
    return np.random.default_rng(seed).uniform(0, size, count)


@given(seeds, st.floats(2, 200), st.integers(0, 90))
def test_a_steady_leak_is_called_within_30_seconds_at_its_rate(seed, mib_per_second, onset):
    t = np.arange(onset + 70)
    node = judged(
        BASE + np.maximum(t - onset, 0) * mib_per_second * MIB + noise(seed, len(t), 4 * MIB)
    )
    assert len(node.alarm_seconds) == 1
    assert 0 < node.alarm_seconds[0] - onset <= 30
    assert node.assessment.leak.per_second == pytest.approx(mib_per_second * MIB, rel=0.1)


@given(seeds, st.floats(1, 500))
def test_noise_is_no_leak(seed, mib):
    assert not judged(BASE + noise(seed, 300, mib * MIB)).alarm_seconds


@given(st.floats(3, 18), st.floats(10, 900), seeds)
def test_a_level_sawtooth_is_no_leak(period, mib, seed):
    t = np.arange(300) + noise(seed, 300, 0.5)
    assert not judged(BASE + t % period / period * mib * MIB).alarm_seconds


@given(st.lists(st.tuples(st.integers(1, 200), st.floats(1, 900)), max_size=3))
def test_a_few_steps_up_are_no_leak(steps):
    t = np.arange(220)
    assert not judged(BASE + sum((t >= at) * mib * MIB for at, mib in steps) + 0 * t).alarm_seconds


@given(st.integers(2, 19), st.floats(1, 100))
def test_start_up_is_no_leak(seconds, mib_per_second):
    node = judged(BASE + np.minimum(np.arange(120), seconds) * mib_per_second * MIB)
    assert (node.alarm_seconds, node.assessment.verdict) == ([], "stable")


@given(st.integers(5, 600), st.floats(10, 200))
def test_a_staircase_is_a_leak_at_its_mean_rate(period, mib):
    t = np.arange(max(9 * period, 80))
    node = judged(BASE + t // period * mib * MIB)
    assert (len(node.alarm_seconds), node.assessment.verdict) == (1, "leak")
    assert node.assessment.leak.per_second == pytest.approx(mib * MIB / period, rel=0.1)


@given(st.integers(5, 60), st.floats(0.1, 0.5))
def test_a_rising_sawtooth_ends_as_a_leak(period, kept):
    t = np.arange(14 * period)
    node = judged(BASE + (t % period * (1 - kept) + t * kept) * 10 * MIB)
    assert node.assessment.verdict == "leak"
    assert node.assessment.leak.per_second == pytest.approx(kept * 10 * MIB, rel=0.15)


@given(st.integers(30, 100), st.booleans())
def test_a_first_fill_is_withdrawn_and_not_raised_again(seconds, is_emptied):
    t = np.arange(6 * seconds)
    node = judged(BASE + (t % seconds if is_emptied else np.minimum(t, seconds)) * 3 * MIB)
    assert len(node.alarm_seconds) == 1
    assert node.assessment.verdict != "leak"


@pytest.mark.parametrize(("mib_per_hour", "minutes"), [(300, 8), (20, 240)])
def test_slow_leaks_are_called_in_time(mib_per_hour, minutes):
    t = np.arange(minutes * 60)
    assert judged(BASE + t * mib_per_hour * MIB / 3600 + noise(0, len(t), 20 * MIB)).alarm_seconds


def test_a_wandering_backlog_is_seldom_a_leak():
    def backlog(seed):
        moves = np.random.default_rng(seed).normal(0, 9 * MIB, 110)
        return BASE + np.array(list(itertools.accumulate(moves, lambda x, move: 0.7 * x + move)))

    assert sum(bool(judged(backlog(seed)).alarm_seconds) for seed in range(40)) == 0


def test_a_slow_leak_is_found_and_kept_through_evaluations_and_a_new_phase():
    t = np.arange(0, 12 * 3600, 10)
    healthy = BASE + 250 * MIB * (t % 9000 > 7500) + 150 * MIB * (t > 3000)
    healthy = healthy + noise(0, len(t), 10 * MIB)
    leaking = healthy + t * 20 * MIB / 3600
    assert not judged(healthy, healthy, step_seconds=10).alarm_seconds
    node = judged(leaking, leaking, step_seconds=10)
    assert (len(node.alarm_seconds), node.assessment.verdict) == (1, "leak")
    assert node.alarm_seconds[0] < 4 * 3600
    assert node.assessment.leak.per_second == pytest.approx(20 * MIB / 3600, rel=0.1)


@given(st.integers(60, 130), st.floats(30, 200), st.integers(8, 18))
@example(60, 80.0, 15)
@example(68, 136.0, 17)
def test_a_step_up_among_teeth_is_no_leak(at, mib, period):
    t = np.arange(180)
    live = BASE + t % period * 8 * MIB + (t >= at) * mib * MIB
    assert not judged(live, live).alarm_seconds


def test_an_allocators_new_highs_are_no_leak_from_outside():
    t = np.arange(110)
    highs = sum((t >= at) * mib * MIB for at, mib in ((8, 14), (15, 9), (21, 16), (29, 11)))
    assert not judged(BASE + highs).alarm_seconds


def test_a_late_leak_in_a_long_series_is_dated_closely():
    t = np.arange(8000)
    assert 0 < judged(BASE + np.maximum(t - 7003, 0) * 2 * MIB).alarm_seconds[0] - 7003 <= 30


def test_growth_under_either_threshold_is_no_leak():
    ramp = BASE + np.arange(100) * MIB
    assert not judged(ramp, min_growth_mb=200).alarm_seconds
    assert not judged(ramp, min_rate_mb_per_hour=4000).alarm_seconds


def test_rare_dips_between_steps_do_not_hide_a_leak():
    t = np.arange(34)
    live = BASE + t * 2 * MIB - (t % 13 == 12) * 90 * MIB
    assert judged(live + 100 * MIB, live).alarm_seconds


def test_the_median_of_heavy_noise_is_no_leak():
    mib = (
        "27 27 33 85 38 29 32 101 56 45 86 117 32 42 56 58 89 89 108 64 64 55 114 95 98 28 60 97 97"
    )
    live = BASE + np.array(mib.split(), float) * MIB
    assert not judged(live, live).alarm_seconds


def test_a_container_found_late_under_noise_is_judged_on_what_it_already_held():
    t = np.arange(95.0)
    live = BASE + t * 0.42 * MIB + noise(3, len(t), 48 * MIB)
    samples, readings = to_rows(1, t, live, live)
    readings[50:, COLUMNS["readings"].index("gauge0")] = t[50:] * 20
    node = Node(1, "worker", 0, gauges=[Gauge("history", 0, 0.021 * MIB, ["history"])])
    node = judge(node, samples, readings, Settings())
    assert "held" in node.assessment.growths


def test_a_rollout_that_is_emptied_does_not_blur_the_rate_of_a_list_beside_it():
    t = np.arange(110.0)
    survivors, rollout = t * 20, t % 8.7 * 20
    live = BASE + (survivors + 4 * rollout) * MIB / 10
    samples, readings = to_rows(1, t, live, live)
    first = COLUMNS["readings"].index("gauge0")
    readings[:, first], readings[:, first + 1] = survivors, rollout
    gauges = [Gauge("survivors", 0, MIB / 10), Gauge("rollout", 0, 4 * MIB / 10)]
    node = Node(1, "worker", 0, gauges=gauges)
    node = judge(node, samples, readings, Settings())
    assert node.assessment.leak.per_second == pytest.approx(2 * MIB, rel=0.01)


def test_resident_growth_with_level_live_bytes_is_slack():
    node = judged(BASE + np.arange(100) * 3 * MIB, np.full(100, BASE / 2))
    assert (node.assessment.verdict, node.alarm_seconds) == ("slack", [])
    assert node.assessment.slack_bytes == pytest.approx(BASE / 2 + 297 * MIB, rel=0.03)


def test_memory_freed_at_exit_does_not_withdraw_a_leak():
    node = judged(np.concatenate([BASE + np.arange(60) * 3 * MIB, [BASE, BASE / 2, BASE / 2]]))
    assert node.assessment.verdict == "leak"
    assert node.assessment.leak.per_second == pytest.approx(3 * MIB, rel=0.02)


@given(st.floats(1, 1e4), st.lists(st.tuples(st.floats(0.1, 100), st.floats(1, 1e4)), min_size=1))
def test_the_limit_is_reached_when_the_demands_add_up_to_the_headroom(headroom, demands):
    seconds = forecast.seconds_to_limit(headroom, demands)
    if seconds is None:
        assert sum(room for _, room in demands) <= headroom * (1 + 1e-9)
    else:
        assert sum(min(rate * seconds, room) for rate, room in demands) == pytest.approx(headroom)


@pytest.mark.parametrize(("drift", "alarms"), [(0.03, 0), (0.2, 1)])
def test_a_full_tables_items_may_drift_in_size_as_they_are_replaced(drift, alarms):
    inserts = np.arange(900) * 30.0
    items = np.minimum(inserts, 10_000)
    live = BASE + 140_000 * (items + drift * np.clip(inserts - 10_000, 0, 10_000))
    samples, readings = to_rows(1, inserts / 30, live, live)
    columns = COLUMNS["readings"]
    readings[:, columns.index("gauge0")], readings[:, columns.index("event0")] = items, inserts
    node = Node(1, "replay", 0, events=["insert"], gauges=[Gauge("table", 10_000)])
    node = judge(node, samples, readings, Settings())
    assert len(node.alarm_seconds) == alarms


def test_a_buffer_that_is_freed_at_exit_was_still_filling():
    t = np.arange(46.0)
    items = np.where(t < 45, 300 * t, 6000)
    samples, readings = to_rows(1, t, BASE + items * 10_000, BASE + items * 10_000)
    readings[:, COLUMNS["readings"].index("gauge0")] = items
    node = Node(1, "actor", 0, gauges=[Gauge("episodes", 150_000, 10_000)])
    assessment = judge(node, samples, readings, Settings()).assessment
    assert (assessment.verdict, assessment.fillings[0].items) == ("filling", 300 * 44)
