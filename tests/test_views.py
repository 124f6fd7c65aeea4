"""The page in real Chromium, and the live view in a real terminal."""

import json
import shutil
import subprocess

import pytest
from playwright import sync_api

from benchmarks.simulation import simulate
from tests.helpers import DISTMEM, LEAKING, cli, needs, until, watching
from tests.test_recording import FORMATS

HOSTILE = "</script><img src=x onerror=window.hit=1><b>[red]\x1b]0;x\x07\x9b2J%{x}"


@pytest.fixture
def open_page(tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        problems = []
        page.on("pageerror", problems.append)
        page.on(
            "request",
            lambda request: request.url.startswith("file:") or problems.append(request.url),
        )

        def show(html):
            (tmp_path / "page.html").write_text(html)
            page.goto((tmp_path / "page.html").as_uri(), timeout=120_000)
            page.wait_for_selector(".legendtext")
            return page

        yield show
        assert problems == []


def legend(page, chart):
    return page.locator(f"#{chart} .legendtext").all_text_contents()


@pytest.mark.heavy
def test_the_page_leads_with_the_verdict_and_zooms(open_page):
    page = open_page(cli("report", FORMATS[0], "--format=html").stdout)
    assert page.inner_text("h1").startswith("learner/0 leaks")
    assert legend(page, "overview") == ["learner/0", "actor/0", "actor/1", "timer/0"]
    assert {"live data", "buffers", "slack", "projection to the limit"} <= set(
        legend(page, "inside")
    )
    assert set(page.locator("#inside .annotation-text").all_text_contents()) == {"onset", "alarm"}
    assert "one parameter copy each" in legend(page, "event")
    span = "document.getElementById('overview').layout.xaxis.range.reduce((a, b) => b - a)"
    before, area = page.evaluate(span), page.locator("#overview .nsewdrag")
    area.drag_to(
        area, force=True, source_position={"x": 100, "y": 50}, target_position={"x": 300, "y": 150}
    )
    assert page.evaluate(span) < before / 2
    page.click("text=timer/0 >> nth=0")
    assert page.is_hidden("#event")


@pytest.mark.heavy
def test_a_thousand_siblings_fold_into_a_band_with_the_outlier_apart(tmp_path, open_page):
    html = cli(
        "report", simulate(tmp_path / "run", 1000, 600, save_seconds=12), "--format=html"
    ).stdout
    assert legend(open_page(html), "overview") == ["actor/0", "actor/1-999 (median, range)"]
    assert len(html) < 10e6


@pytest.mark.heavy
def test_markup_and_escapes_stay_text_everywhere(tmp_path, open_page):
    source = f"""
        import multiprocessing
        def work():
            kept = globals()[{HOSTILE!r}] = []
            [kept.append(b"x" * (MIB // 5)) for _ in turns(32)]
        multiprocessing.Process(target=work, name={HOSTILE!r}).start()
    """
    with watching(tmp_path, source) as job:
        outputs = [job.communicate(timeout=90)[1], cli("top", tmp_path / "run").stdout]
    outputs += [
        cli("report", tmp_path / "run", f"--format={form}").stdout for form in ("text", "json")
    ]
    for output in outputs:
        assert "<b>[red]" in output
        assert not set(output) & set("\x1b\x07\x9b")
    assert json.loads(outputs[-1])["nodes"][0]["holder"] == HOSTILE
    page = open_page(cli("report", tmp_path / "run", "--format=html").stdout)
    assert page.inner_text("h1").count("<img src=x") == 2
    assert legend(page, "overview")[0].startswith(
        "</script><img src=x onerror=window.hit=1><b>[red]"
    )
    assert page.evaluate("[window.hit, document.images.length]") == [None, 0]


@needs("tmux")
def test_top_is_live_at_80_columns_and_plain_in_a_pipe(tmp_path):
    tmux = ["tmux", "-u", "-S", str(tmp_path / "tmux")]

    def screen():
        return subprocess.check_output([*tmux, "capture-pane", "-p"], text=True)

    with watching(tmp_path, "os.fork() or time.sleep(99)\n" + LEAKING.format(seconds=99)):
        until(lambda: cli("top", tmp_path / "run").returncode == 0)
        command = (
            f"LC_ALL=C.UTF-8 {' '.join(DISTMEM)} top {tmp_path}/run; echo left with $?; sleep 60"
        )
        subprocess.run([*tmux, "new-session", "-d", "-x80", "-y24", command], check=True)
        try:
            rows = (
                until(lambda: " LEAK " in screen() and screen())
                .partition("history\n")[2]
                .splitlines()
            )
            assert (
                rows[0].startswith("job.py ")
                and "MiB/s" in rows[0]
                and "▁" in rows[0]
                and "█" in rows[0]
            )
            subprocess.run([*tmux, "send-keys", "q"], check=True)
            until(lambda: "left with 0" in screen())
        finally:
            subprocess.run([*tmux, "kill-server"])
        piped = cli("top", tmp_path / "run").stdout
    assert piped.isascii() and "\x1b" not in piped and "LEAK" in piped
