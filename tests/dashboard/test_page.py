"""The page, in headless Chromium."""

import json

import pytest
from bench_runs import bench_run, sweeps
from selenium.common import UnexpectedAlertPresentException

pytestmark = pytest.mark.slow

RULES = ["sort(S(d)) -> S(d), S(d) if d != dim", "neg(R) -> R", "gather(S(d), S(d)) -> S(d) if d != dim"]
MARKUP = "</script></title><!--<img src=x onerror=window.hit=1><script>window.hit=1</script>{data}&lt;" + "w" * 90
CHARTS = "[...document.querySelectorAll('canvas')].map((canvas) => Chart.getChart(canvas))"
UNFOLD = """
for (const each of document.querySelectorAll("details")) each.open = true;
await new Promise((go) => setTimeout(go, 100));
"""


def texts(tab, selector):
    return tab.evaluate(f"[...document.querySelectorAll({selector!r})].map((each) => each.textContent)")


def enter(tab, control, value):
    tab.execute_script(f"""
        const control = document.getElementById({control!r});
        control.value = {value!r};
        for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind));
    """)


def click(tab, selector):
    tab.execute_script(f"document.querySelector({selector!r}).click(); await new Promise((go) => setTimeout(go, 100))")


def lines(tab, description):
    """The points of each line in a chart, by its label."""
    return tab.evaluate(f"""Object.fromEntries({CHARTS}.find((chart) => chart.canvas.ariaLabel === {description!r})
        .data.datasets.map((line) => [line.label, line.data.map(({{x, y}}) => [x, Math.round(100 * y) / 100])]))""")


def campaign(report, name="rules-sort"):
    usual = {"runs": 9, "seconds": 2, "corpus": 3, "peak_megabytes": 4}
    targets = [{"name": name, "features": [[1, 10], [5, 30]]}, {"name": "plan", "features": [[2, 7]]}]
    return json.dumps(report | {"seconds": 8, "targets": [each | usual for each in targets]})


@pytest.fixture
def full(dashboard, spmdcheck, data):
    spmdcheck.write(".spmdcheck/fuzz.json", campaign(dashboard.check("check.json", *RULES)))
    dashboard.save("mutate.json", "mutate", "--rule", "neg(R) -> R", "--cases", 100)
    spmdcheck.write(".spmdcheck/audit.json", (data / "audit_torch.json").read_text())
    spmdcheck.write(".spmdcheck/cut.json", '{"format": 1, "results": [')
    for day, time in ((2, 2), (3, 4)):
        spmdcheck.write(f".spmdcheck/{day}.json", bench_run(day, sweeps("gather/a", 1) + sweeps("sort/b", time)))
    spmdcheck.write(".spmdcheck/1.json", bench_run(1, sweeps("sort/b", 8), machine="another"))
    dashboard.data()
    return dashboard.page


def test_the_top_says_what_is_broken_slower_and_skipped_and_leads_there(tab, full):
    tab.open(full)
    assert texts(tab, ".headline h2") == ["3 broken", "10 slower", "1 file skipped"]
    assert texts(tab, "#skipped code")[0].startswith(".spmdcheck/cut.json:1:")
    assert texts(tab, "#broken code")[0] == RULES[2]
    click(tab, "#broken li a")
    assert texts(tab, ".fault:target .cell.wrong") == ["2", "2"]
    assert texts(tab, ".fault:target dl .command code")[0].startswith("spmdcheck check .spmdcheck/failures/gather-")
    colours = "[...document.querySelectorAll('.fault:target .cell.owned')].map((c) => getComputedStyle(c).background)"
    assert len(set(tab.evaluate(colours))) == 2

    click(tab, "#slower li a")
    assert lines(tab, "Over commits")["spmdcheck"] == [[0, 4], [1, 2]]
    assert (tab.take_requests(), tab.take_errors()) == ([full.resolve().as_uri()], [])


def test_the_matrix_filters(tab, full):
    tab.open(full)
    shown = lambda: texts(tab, "#rules tbody code")  # noqa: E731
    assert shown() == RULES[::-1]
    enter(tab, "filter", "S(D) dim")
    assert (shown(), texts(tab, ".ops button")) == ([RULES[2], RULES[0]], ["gather", "sort"])
    enter(tab, "verdict", "holds")
    assert shown() == [RULES[0]]
    enter(tab, "filter", "")
    enter(tab, "cover", "without uneven")
    assert shown() == [RULES[1]]
    enter(tab, "cover", "any")
    click(tab, ".ops button:last-child")
    assert shown() == [RULES[0]]
    enter(tab, "filter", "nothing has this")
    assert (shown(), tab.take_errors()) == ([], [])


def test_it_says_what_is_proved(tab, dashboard):
    rules = ("neg(P(max)) -> P(min)", "bucketize(P(max), R) -> P(max)", "neg(P(max)) -> P(max)")
    dashboard.save("prove.json", "prove", *(f"--rule={rule}" for rule in rules))
    dashboard.data()
    tab.open(dashboard.page)
    text = tab.evaluate("document.body.textContent")
    for part in (
        "holds, proved",
        "proved for every size",
        "not proved: the solver",
        "neg(P(max)) -> P(min), which is proved",
    ):
        assert part in text


def test_the_charts_hold_the_figures_of_one_machine(tab, full):
    tab.open(full)
    sizes = lines(tab, "By size")
    assert sizes["spmdcheck"] == [[10_000, 4], [100_000, 8.89], [1_000_000, 8], [4_000_000, 7.11]]
    assert (sizes["PyTorch"][2], sizes["memory limit"][2]) == ([1_000_000, 5.33], [1_000_000, 10])
    assert [y for _, y in lines(tab, "By collision pattern")["spmdcheck"]] == [8, 2.67, 4, 10]
    assert lines(tab, "By ranks")["gather first"] == [[1, 2.83], [2, 2]]
    [together] = lines(tab, "Coverage of each campaign").values()
    assert together == [[0, 0], [1, 10], [2, 17], [5, 37], [8, 37]]
    enter(tab, "machine", "another · cpu · 2 threads")
    assert lines(tab, "Over commits")["spmdcheck"] == [[0, 1]]
    assert tab.evaluate(f"Object.keys(Chart.instances).length === {CHARTS}.length")
    assert tab.take_errors() == []


def test_it_follows_the_systems_theme_until_the_button_is_pressed(tab, full):
    def shades():
        style = "getComputedStyle(document.body)"
        colours = tab.evaluate(f"[{style}.backgroundColor, {style}.color]")
        page, text = (int(each[4:].split(",")[0]) for each in colours)
        return page < 60, text < 60, tab.evaluate(f"{CHARTS}[0].data.datasets[0].borderColor")

    tab.open(full, dark=True)
    dark = shades()
    click(tab, "#theme")
    light = shades()
    assert (dark[:2], light[:2]) == ((True, False), (False, True))
    assert dark[2] != light[2]


def test_a_wrong_kernel_has_no_figure_and_no_point(tab, dashboard, spmdcheck):
    [failure] = spmdcheck.check("--rule", RULES[2])
    spmdcheck.write(".spmdcheck/run.json", bench_run(1, sweeps("gather/a", 1), [failure]))
    dashboard.data()
    tab.open(dashboard.page)
    assert set(texts(tab, "#speed td.number")) == {"withheld", ""}
    labels = tab.evaluate(f"{CHARTS}.flatMap((chart) => chart.data.datasets.map((line) => line.label))")
    assert set(labels) == {"PyTorch", "memory limit"}
    assert (texts(tab, "#broken h2"), tab.take_errors()) == (["1 broken"], [])


def test_markup_in_any_text_stays_text_and_fits_a_narrow_screen(tab, dashboard, spmdcheck, data):
    [claim] = [each["counterexample"] for each in spmdcheck.check("--rule", RULES[2])]
    path = spmdcheck.write("<b>claims.json", json.dumps(claim | {"label": MARKUP}))
    report = dashboard.save("<i>check.json", "check", "--no-fix", path)
    report["results"][0] |= dict.fromkeys(["rule", "message", "saved", "fix"], MARKUP) | {"notes": [MARKUP]}
    report["results"].append({"file": MARKUP, "line": 1, "rule": "", "op": MARKUP, "verdict": "holds", "checks": 1})
    spmdcheck.write(".spmdcheck/fuzz.json", campaign(report, MARKUP))
    audit = json.loads((data / "audit_torch.json").read_text()) | {"version": MARKUP}
    audit["findings"][0] |= dict.fromkeys(["op", "message", "example", "reproducer"], MARKUP)
    audit["findings"][0]["tensors"]["inputs"][0]["name"] = MARKUP
    spmdcheck.write(".spmdcheck/audit.json", json.dumps(audit))
    mutant = dict.fromkeys(["file", "change", "original", "mutant"], MARKUP) | {"line": 1, "fate": "missed"}
    spmdcheck.write(".spmdcheck/mutate.json", json.dumps({"format": 1, "mutants": [mutant]}))
    for day in (1, 2, 3):
        timings = sweeps(MARKUP, day) + sweeps("__proto__", 1)
        run = bench_run(day, timings, machine=MARKUP + str(day > 1), commit=MARKUP + str(day), build=MARKUP)
        spmdcheck.write(f".spmdcheck/{day}.json", run)
    spmdcheck.write(".spmdcheck/<img src=x>.json", "{")
    dashboard.data("--title", MARKUP)

    for width in (380, 800, 1280):
        tab.open(dashboard.page, width)
        tab.execute_script(UNFOLD)
        assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert tab.evaluate("[window.hit, document.images.length, document.scripts.length]") == [None, 0, 3]
    assert texts(tab, "title, h1") == [MARKUP, MARKUP]
    for section in ("broken", "slower", "rules", "faults", "speed", "fuzzing", "mutation", "audits", "sources"):
        assert MARKUP in texts(tab, f"#{section}")[0], section
    assert (tab.take_requests(), tab.take_errors()) == ([dashboard.page.resolve().as_uri()], [])


def test_on_a_narrow_screen_no_table_needs_scrolling_and_every_chart_is_painted(tab, full):
    tab.open(full, 380)
    tab.execute_script(UNFOLD)
    boxes = "[document.documentElement, ...document.querySelectorAll('.scroll, .chart, .cell:not(.wrong)')]"
    assert tab.evaluate(f"{boxes}.filter((each) => each.scrollWidth > each.clientWidth).length") == 0
    painted = f"{CHARTS}.map(({{ctx, width, height}}) => ctx.getImageData(0, 0, width, height).data.some(Boolean))"
    assert tab.evaluate(painted) == [True] * 8


def test_a_request_an_error_and_a_dialog_would_be_seen(tab, tmp_path):
    page = tmp_path / "faulty.html"
    page.write_text("<img src=absent.png><script>console.debug('logged'); throw Error('thrown')</script>")
    tab.open(page)
    assert tab.take_requests() == [page.as_uri(), (tmp_path / "absent.png").as_uri()]
    errors = "\n".join(tab.take_errors())
    assert all(word in errors for word in ("absent.png", "logged", "thrown"))

    page.write_text("<script>alert('shown')</script>")
    tab.open(page)
    with pytest.raises(UnexpectedAlertPresentException):
        texts(tab, "body")
