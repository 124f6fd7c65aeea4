"""The page in real Chromium."""

import json
import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from playwright import sync_api

from benchmarks.simulation import simulate
from distmem.report import html
from tests import staged
from tests.helpers import cli, watching
from tests.staged import GIB, HOSTILE, MIB
from tests.test_recording import FORMATS

pytestmark = pytest.mark.heavy
WIDE, NARROW = {"width": 1200, "height": 900}, {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def tab(browser, directory):
    """Yields what shows a page. No page may raise, or ask for anything outside its file."""
    page = browser.new_page(offline=True, viewport=WIDE)
    problems = []
    page.on("pageerror", problems.append)
    page.on("request", lambda r: r.url.startswith("file:") or problems.append(r.url))

    def show(text):
        (directory / "page.html").write_text(text)
        page.goto((directory / "page.html").as_uri(), timeout=120_000)
        return page

    yield show
    page.close()
    assert problems == []


@pytest.fixture
def open_page(browser, tmp_path):
    yield from tab(browser, tmp_path)


@pytest.fixture(scope="module")
def shared_page(browser, tmp_path_factory):
    for show in tab(browser, tmp_path_factory.mktemp("page")):
        yield show(html.of(*staged.killed()))


@pytest.fixture
def killed(shared_page):
    choose(shared_page, "learner/0")
    return shared_page


def choose(page, name):
    option = page.locator("#choice option", has_text=name)
    page.select_option("#choice", option.get_attribute("value"))
    page.wait_for_function("name => data.nodes[shown].name === name", arg=name)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def rows(page, selector):
    return [
        " ".join(row.split()) for row in page.locator(f"{selector} tr:has(td)").all_inner_texts()
    ]


def legend(page, chart):
    return texts(page, f"#{chart} .legendtext")


def figures(page, selector):
    return dict(zip(texts(page, f"{selector} dt"), texts(page, f"{selector} dd b")))


def plotted(page, chart, expression):
    return page.eval_on_selector(f"#{chart} .plot", f"plot => {expression}")


def traces(page, chart):
    return {trace["name"]: trace for trace in plotted(page, chart, "plot.data")}


def height(page, chart):
    return plotted(page, chart, "plot.layout.yaxis.range[1]")


def zoom(page, chart):
    area = page.locator(f"#{chart} .nsewdrag")
    area.scroll_into_view_if_needed()
    corners = {"source_position": {"x": 100, "y": 120}, "target_position": {"x": 200, "y": 200}}
    area.drag_to(area, force=True, **corners)


def test_a_recorded_leak_leads_with_the_verdict_and_zooms(open_page):
    page = open_page(cli("report", FORMATS[0], "--format=html").stdout)
    assert page.inner_text("h1").startswith("learner/0 leaks")
    assert sorted(legend(page, "overview")) == ["actor/0", "actor/1", "learner/0", "timer/0"]
    assert {"data", "slack", "libraries and files", "projection"} <= set(legend(page, "inside"))
    assert traces(page, "inside")["projection"]["y"][0] == pytest.approx(223, abs=2)
    assert set(texts(page, "#inside .annotation-text")) == {"onset", "alarm"}
    assert "one parameter copy each" in legend(page, "event")
    # This format has no total, so it is the nodes' sum. The host's limit is far above it.
    assert 300 < max(traces(page, "job")["total"]["y"]) < height(page, "job") < 400
    assert texts(page, "#job .annotation-text") == ["↑ limit 23.5 GiB, above this chart"]
    span = "plot.layout.xaxis.range.reduce((a, b) => b - a)"
    before = plotted(page, "overview", span)
    zoom(page, "overview")
    assert plotted(page, "overview", span) < before / 2
    page.click("#verdicts >> text=timer/0")
    page.wait_for_selector("#event", state="hidden")


def test_the_job_has_its_total_its_limit_its_peak_and_its_death(killed):
    assert killed.inner_text("h1").startswith("The job was killed at its 4.00 GiB limit")
    assert figures(killed, "#job-figures") == {
        **{"total": "2.70 GiB", "peak": "3.50 GiB", "limit": "4.00 GiB"},
        **{"fits": "no", "request": "6.00 GiB"},
    }
    assert legend(killed, "job") == ["total", "short peaks", "peak 3.50 GiB", "learner/0 died"]
    assert texts(killed, "#job .annotation-text") == ["limit 4.00 GiB", "learner/0 died"]
    assert 4 < height(killed, "job") < 5
    death = traces(killed, "job")["learner/0 died"]
    assert (death["x"], death["y"]) == ([5], [pytest.approx(3.5, abs=0.05)])


def test_a_node_has_its_parts_its_stack_and_its_holder_as_of_the_end(killed):
    assert rows(killed, "#parts") == [
        "self._history data, 3.0 x parameters 598 MiB 40%",
        "optimizer state optimizer, 2.0 x parameters 400 MiB 27%",
        "parameters 1.0 x parameters 200 MiB 13%",
        "libraries 180 MiB 12%",
        "tokens a new kind 100 MiB 7%",
        "unknown 20.0 MiB 1%",
        "gradients 1.0 x parameters 200 MiB 100%",
    ]
    bars = [bar.bounding_box()["width"] for bar in killed.locator("#parts .bar > div").all()]
    assert bars[4] == pytest.approx(bars[1] / 4, abs=1)
    assert texts(killed, "#stacks li") == staged.STACK
    assert "up 800 MiB = 4.0 x parameters, held by host_copy" in killed.inner_text("#stacks")
    assert figures(killed, "#about")["holder"] == "598 MiB"
    choose(killed, "replay/0")
    assert rows(killed, "#parts") == ["table buffer, 4,100 of 1,000,000 items 399 MiB 100%"]
    assert killed.is_hidden("#stacks")


def test_named_layers_reach_the_resident_line(killed):
    drawn = traces(killed, "inside")
    layers = {name: trace["y"] for name, trace in drawn.items() if trace.get("stackgroup")}
    assert list(layers) == ["libraries and files", "shared memory", "data", "slack", "other"]
    assert set(layers) < set(legend(killed, "inside"))
    assert np.sum(list(layers.values()), 0) == pytest.approx(drawn["resident"]["y"], rel=0.001)


def test_nodes_are_ranked_by_peak_with_each_name_once(killed):
    assert texts(killed, "#ranking a") == [
        *("learner/0", "replay/0", *(f"actor/{n}" for n in range(5, -1, -1))),
        *("evaluator/0", "counter/0", "loader (highest of 3)"),
    ]
    assert rows(killed, "#ranking")[-1].startswith("loader (highest of 3) 33.0 MiB")


def test_reset_returns_to_the_chosen_nodes_axes(killed):
    choose(killed, "actor/0")
    before = height(killed, "inside")
    assert 200 < before < 250
    zoom(killed, "inside")
    assert height(killed, "inside") < 0.7 * before
    killed.click("#inside [data-title='Reset axes']", force=True)
    assert height(killed, "inside") == before


def test_the_picker_and_the_charts_agree_after_back_forward_and_a_reload(open_page):
    page = open_page(html.of(*staged.killed()))

    def agree_on(name, peak):
        page.locator("#inside .legendtext", has_text=f"peak {peak}").wait_for()
        return page.inner_text("#choice option:checked").startswith(name)

    page.click("#verdicts >> text=replay/0")
    assert agree_on("replay/0", "399 MiB")
    sync_api.expect(page.locator("#choice")).to_be_in_viewport()
    choose(page, "counter/0")
    page.go_back()
    assert agree_on("replay/0", "399 MiB")
    page.go_back()
    assert agree_on("learner/0", "2.24 GiB")
    page.go_forward()
    page.click("a[href='#glossary']")
    page.reload()
    assert agree_on("replay/0", "399 MiB")
    page.goto("about:blank")
    page.go_back()
    assert agree_on("replay/0", "399 MiB")


def test_a_far_ceiling_is_marked_at_the_edge_and_flattens_nothing(killed):
    choose(killed, "replay/0")
    assert 399 < height(killed, "inside") < 500
    assert texts(killed, "#inside .annotation-text") == ["↑ ceiling 83.0 GiB, above this chart"]
    killed.click("text=Zoom out to the ceiling")
    assert height(killed, "inside") > 83 * 1024
    killed.click("text=Zoom back in")
    assert height(killed, "inside") < 500


def test_a_line_has_the_colour_of_its_verdict(killed):
    def colour(selector, style):
        return killed.eval_on_selector_all(
            selector, f"all => all.map(e => getComputedStyle(e).{style})"
        )

    badges = dict(
        zip(texts(killed, "#verdicts a"), colour("#verdicts .verdict", "backgroundColor"))
    )
    lines = dict(zip(legend(killed, "overview"), colour("#overview .js-line", "stroke")))
    names = ["learner/0", "replay/0", "evaluator/0", "counter/0"]
    assert [lines[name] for name in names] == [badges[name] for name in names]
    assert lines["loader#31"] == lines["loader#32"] == badges["actor/0-5"]
    assert len(set(badges.values())) == 5
    drawn = traces(killed, "overview")
    assert drawn["loader#31"]["line"]["dash"] != drawn["loader#32"]["line"]["dash"]


def test_a_legend_entry_hides_its_line(killed):
    entry = killed.locator("#overview button", has_text="replay/0")
    entry.click()
    assert traces(killed, "overview")["replay/0"]["visible"] is False
    entry.click()
    assert traces(killed, "overview")["replay/0"]["visible"] is True


def test_every_term_on_the_page_is_defined(killed):
    used = set()
    for name in ("learner/0", "replay/0"):
        choose(killed, name)
        used.update(texts(killed, ".figures dt, .verdict, .status"))
        used.update(legend(killed, "job") + legend(killed, "inside"))
    marks = {term for term in used if term.startswith(("peak ", "learner/0"))}
    assert len(used - marks) > 20
    assert used - marks - set(texts(killed, "#glossary dt")) == {"a new verdict"}


def test_a_phone_gets_wide_plots_and_every_row_with_no_inner_scroller(open_page):
    names = [
        f"a_node_with_a_very_long_name_indeed/{letter * 20}"
        for letter in "abcdefghijklmnopqrstuvwxyz"
    ]
    report, origins = staged.reported(staged.recording({n: np.arange(100, 160) for n in names}))
    report.nodes[0].parts = staged.killed()[0].nodes[0].parts
    page = open_page(html.of(report, origins))
    scrollers = """[...document.querySelectorAll("body *")].filter((each) =>
        getComputedStyle(each).overflowY !== "visible" && each.clientHeight && each.scrollHeight > each.clientHeight + 5).length"""
    assert page.locator("#verdicts tr:visible").count() == 26
    assert page.evaluate(scrollers) == 0
    page.set_viewport_size(NARROW)
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")
    assert page.evaluate(scrollers) == 0
    for chart in ("job", "overview", "inside"):
        box = page.locator(f"#{chart} .nsewdrag").bounding_box()
        assert 280 < box["width"] < 390 and box["height"] > 200


def test_each_host_is_drawn_against_its_own_limit(open_page):
    first = staged.recording({"actor/0": [1000] * 50}, "a", limit=GIB)
    second = staged.recording({"actor/1": [500] * 50}, "b", limit=8 * GIB, has_total=False)
    page = open_page(html.of(*staged.reported(second, first)))
    assert texts(page, "#host option") == ["the whole job", "a", "b"]
    assert traces(page, "job")["total"]["y"] == pytest.approx([1200 / 1024] * 50)
    assert texts(page, "#job .annotation-text") == []
    page.select_option("#host", label="a")
    assert texts(page, "#job .annotation-text") == ["limit 1.00 GiB"]
    assert set(traces(page, "job")["total"]["y"]) == {800}


def test_a_launchpad_nodes_children_are_a_layer_and_a_ranking(open_page):
    recording = staged.recording({"learner/0": [500] * 9, "w#1": [20] * 9, "w#2": [30] * 9})
    for key in (2, 3):
        recording.nodes[key] = replace(recording.nodes[key], owner=1)
    report, origins = staged.reported(recording)
    for child in report.nodes[0].children:
        child.verdict, child.peak_bytes = "stable", {"w#1": 20, "w#2": 30}[child.name] * MIB
    page = open_page(html.of(report, origins))
    assert set(traces(page, "inside")["children"]["y"]) == {50}
    assert rows(page, "#stacks") == ["w (highest of 2) stable 30.0 MiB"]


def test_one_sample_or_none_leaves_out_the_charts(open_page):
    report, origins = staged.reported(staged.recording({"job.py": [100]}))
    page = open_page(html.of(report, origins))
    assert (figures(page, "#about")["resident"], page.locator(".plot").count()) == ("100 MiB", 0)
    page = open_page(html.of(replace(report, nodes=[]), {}))
    assert texts(page, "h2:visible") == ["Terms"]


def test_a_thousand_siblings_fold_into_a_band_with_the_outlier_apart(tmp_path, open_page):
    run = simulate(tmp_path / "run", 1000, 600, save_seconds=12)
    text = cli("report", run, "--format=html").stdout
    page = open_page(text)
    assert legend(page, "overview") == ["actor/0", "actor/1-999 (median, range)"]
    assert len(text) < 10e6
    total = traces(page, "job")["total"]["y"]
    assert min(total) > 0.99 * max(total)
    assert page.locator("#ranking a:visible").count() == 12
    page.click("text=Show the other 988")
    assert len(set(texts(page, "#ranking a"))) == 1000


def test_a_long_run_makes_no_larger_page_and_loses_no_peak():
    pages = []
    for seconds in (2000, 100_000):
        spike = np.where(np.arange(seconds) == 777, 900, 0)
        recording = staged.recording({"job.py": [100]}, has_total=False)
        for second in range(0, seconds, 100):  # Unsealed rows are not thinned.
            rows = np.repeat(recording.histories["samples"].rows(1)[:1], 100, 0)
            rows[:, 1] = 1 + second + np.arange(100)
            rows[:, 2] += spike[second : second + 100] * MIB
            recording.histories["samples"].append(rows)
        pages.append(html.of(*staged.reported(recording)))
        data = json.loads(pages[-1].partition("const data = ")[2].partition(";\n")[0])
        assert (max(data["nodes"][0]["peak"]), max(data["jobs"][0]["peak"])) == (1000, 980)
    assert len(pages[1]) - len(pages[0]) < 5000


def test_markup_stays_text_in_parts_stacks_and_marks(open_page):
    page = open_page(html.of(*staged.hostile()))
    for place in ("#about", "#parts", "#stacks", "#ranking", "#job .legend", "#inside .legend"):
        assert "</script><img src=x onerror=window.hit=1><b>[red]\\x1b" in page.inner_text(place)
    assert texts(page, "#inside .annotation-text")[0].endswith("\\x9b2J%{x} died")
    assert page.evaluate("[window.hit, document.images.length]") == [None, 0]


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
