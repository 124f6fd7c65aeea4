"""The live view: its screens, and its keys in a real terminal."""

import contextlib
import io
import re
import subprocess

import pytest
from rich.cells import cell_len
from rich.console import Console

from benchmarks.simulation import simulate
from distmem.report import top
from tests import staged
from tests.helpers import DISTMEM, LEAKING, cli, needs, until, watching


def printed(group, width=80):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(group)
    return console.file.getvalue()


def shown(screen, *keys, width=80, height=24):
    for key in keys:
        screen.live(width, height)
        screen.press(key)
    return printed(screen.live(width, height), width)


def chosen(text):
    return next((line.split()[1] for line in text.splitlines() if line.startswith("> ")), None)


class Terminal:
    def __init__(self, directory):
        self._tmux = ["tmux", "-u", "-S", str(directory / "tmux")]

    def __call__(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], text=True)

    def showing(self, words):
        return until(lambda: words in (screen := self("capture-pane", "-p")) and screen)


@contextlib.contextmanager
def in_terminal(directory, arguments):
    terminal = Terminal(directory)
    environment = "env -u LINES -u COLUMNS LC_ALL=C.UTF-8"  # Importing readline sets those two.
    command = f"{environment} {' '.join(DISTMEM)} top {arguments}; echo left with $?; sleep 60"
    terminal("new-session", "-d", "-x80", "-y24", command)
    try:
        yield terminal
    finally:
        terminal("kill-server")


def test_the_first_screen_has_the_job_the_peaks_and_the_worst_nodes_parts():
    text = shown(top.Screen(*staged.killed(), is_ascii=True))
    assert "job: total 2.70 GiB, peak 3.50 GiB at 5.0 min, request 6.00 GiB, does not fit" in text
    assert re.search(r"> learner/0 +LEAK +1.46 GiB 2.24 GiB 2.00 MiB/s +died", text)
    assert re.search(r"598 MiB  40% #### +self._history \(data, 3.0 x parameters\)", text)
    assert text.index("actor/5") < text.index("actor/4")
    assert text.isascii()


def test_workers_that_came_and_went_are_listed_once_but_all_in_a_pipe():
    report, origins = staged.killed()
    report.node("loader#31").status = "running"
    screen = top.Screen(report, origins, is_ascii=True)
    assert re.findall(r"loader#\d+", shown(screen, height=60)) == ["loader#33", "loader#31"]
    assert printed(screen.still(80, None)).count("loader#") == 3


def test_enter_shows_all_of_a_node_and_scrolls_to_its_end():
    screen = top.Screen(*staged.killed(), is_ascii=True)
    assert "more lines: press Enter" in shown(screen)
    assert "more lines: scroll down" in shown(screen, "enter", height=16)
    last = shown(screen, "end", height=16)
    assert "save_state (train.py:212)" in last and "gradients" in last
    assert "gradients" not in shown(screen, "up", height=16)
    assert "4,100 of 1,000,000 items" in shown(screen, "enter", "down")


def test_the_choice_follows_its_node_when_the_order_changes():
    screen = top.Screen(*staged.killed(), is_ascii=True)
    assert chosen(shown(screen, "up", "down")) == "replay/0"
    report, origins = staged.killed()
    report.node("replay/0").verdict = "stable"
    report.node("replay/0").peak_bytes = 0
    screen.update(report, origins)
    assert chosen(shown(screen)) == "replay/0"
    report.nodes.remove(report.node("replay/0"))
    screen.update(report, origins)
    assert chosen(shown(screen)) == "learner/0"


@pytest.mark.parametrize("size", [(80, 24), (200, 60), (40, 10), (10, 3), (1, 1)])
def test_every_screen_fits_its_terminal_and_names_stay_text(size):
    wide = staged.reported(staged.recording({"学習" * 40 + "/7": [9] * 5, "b": [1] * 5}))
    empty = staged.killed()
    empty[0].nodes.clear()
    for job in (staged.killed(), staged.hostile(), wide, empty):
        screen = top.Screen(*job, is_ascii=False)
        for key in ("home", "enter", "page down", "left", "end"):
            text = shown(screen, key, width=size[0], height=size[1])
            assert text.count("\n") == size[1]
            assert max(map(cell_len, text.splitlines())) <= size[0]
            assert not set(text) & set("\x1b\x07\x9b")


def test_a_long_name_keeps_its_end_and_markup_is_not_read():
    names = {f"{'rollout_' * 9}worker/{n}": [9] * 5 for n in range(2)}
    text = shown(top.Screen(*staged.reported(staged.recording(names)), is_ascii=True))
    assert "worker/0 stable" in text and "worker/1 stable" in text
    hostile = top.Screen(*staged.hostile(), is_ascii=True).still(200, None)
    assert printed(hostile, 200).count("<b>[red]\\x1b") >= 8


@needs("tmux")
@pytest.mark.heavy
def test_keys_choose_among_a_thousand_nodes_at_80_by_24(tmp_path):
    run = simulate(tmp_path / "run", 1000, 60, save_seconds=12)
    with in_terminal(tmp_path, f"{run} --stay") as terminal:
        page = len(re.findall(r"^[> ] actor/", terminal.showing(" 1 of 1,000 "), re.MULTILINE))
        assert page >= 5
        places = {"j": 2, "Down": 3, "NPage": 3 + page, "k": 2 + page, "PPage": 2, "Up": 1}
        for key, place in {**places, "End": 1000, "Home": 1, "G": 1000}.items():
            terminal("send-keys", key)
            screen = terminal.showing(f" {place:,} of 1,000 ")
            assert f"── {chosen(screen)} ──" in screen and "resident " in screen
        terminal("resize-window", "-x100", "-y40")
        assert until(lambda: terminal("capture-pane", "-p").count(" actor/") > 2 * page)
        terminal("send-keys", "q")
        assert "actor/0-999" in terminal.showing("left with 0")


@needs("tmux")
def test_top_is_live_outlasts_the_run_once_a_node_is_chosen_and_is_plain_in_a_pipe(tmp_path):
    source = f"""
import threading
def wait():
    while not os.path.exists({str(tmp_path / "stop")!r}): time.sleep(0.2)
    os._exit(0)
os.fork() or wait()
threading.Thread(target=wait).start()
"""
    with watching(tmp_path, source + LEAKING.format(seconds=99)):
        until(lambda: cli("top", tmp_path / "run").returncode == 0)
        with in_terminal(tmp_path, tmp_path / "run") as terminal:
            row = terminal.showing(" LEAK ").partition("history\n")[2].splitlines()[0]
            assert row.startswith("> job.py ") and "MiB/s" in row and "▁" in row and "█" in row
            terminal("send-keys", "j")
            assert chosen(terminal.showing(" 2 of 2 ")).startswith("job.py#")
            (tmp_path / "stop").touch()
            assert "q quits" in terminal.showing(": finished")
            terminal("send-keys", "q")
            terminal.showing("left with 0")
    piped = cli("top", tmp_path / "run").stdout
    assert piped.isascii() and "\x1b" not in piped and "LEAK" in piped
