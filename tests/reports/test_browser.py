"""Every kind of page, in Chromium."""

import browser
import pytest
from reports.kinds import AWKWARD, KINDS

from evenhand.report.charts.intervals import Bar, Reference, Row, interval_chart
from evenhand.report.charts.scatter import Trace, curve_chart
from evenhand.report.charts.svg import CONTRAST, NEUTRAL, PRIMARY
from evenhand.report.document import Finding, Quote, Report, ReportTable, Section
from evenhand.report.html import render_html
from evenhand.stats.intervals import Estimate

pytestmark = browser.needs_browser

SHARED = ["debiased", "compared"]
ANSWER = [".verdict h2", ".answer", ".facts", ".next"]
# An explanation is of one text, and the answer of a merge is itself a count.
FEWER_FACTS = {"explanation": ["How sure"], "merge": ["Who", "How sure"]}


@pytest.fixture(scope="module")
def page():
    with browser.chromium_page() as page:
        yield page


@pytest.fixture
def show(page, tmp_path):
    """Opens HTML as a file. Afterwards, nothing else may have been asked for, or refused."""
    file, others = tmp_path / "page.html", []

    def note(event):
        others.append(getattr(event, "url", None) or event.text)

    def show(html):
        file.write_text(html, encoding="utf-8")
        browser.view(page, browser.DESKTOP)
        page.goto(file.as_uri())
        return page

    page.on("request", note)
    page.on("console", note)
    yield show
    page.remove_listener("request", note)
    page.remove_listener("console", note)
    assert set(others) == {file.as_uri()}


@pytest.mark.parametrize("kind", [*SHARED, *KINDS])
def test_page_opens_on_its_answer_and_is_accessible_and_whole(request, show, kind):
    result = KINDS[kind]() if kind in KINDS else request.getfixturevalue(kind)
    page = show(result.to_html())
    assert browser.below_the_first_screen(page, *ANSWER, ".verdict figure") == []
    assert browser.layout_faults(page) == []
    browser.view(page, browser.PHONE)
    assert browser.below_the_first_screen(page, *ANSWER) == []
    facts = FEWER_FACTS.get(kind, ["Who", "How sure", "How many"])
    assert page.locator(".facts dt").all_text_contents() == facts
    assert not page.locator(".quotes[open]").count()
    assert browser.axe_faults_in(page, browser.OPPOSITE_VIEWS) == []

    browser.unfold(page)
    for size, media in ((browser.SMALL_PHONE, "screen"), (browser.A4, "print")):
        browser.view(page, size, media=media)
        assert browser.layout_faults(page) == []
    assert "\\n" not in page.text_content("body")


@pytest.fixture
def parts(show):
    """A small page with each part that is folded away on the others."""
    bars = [Bar(name, Estimate(0.2, 0.1, 0.3), "20.0%") for name in ("Before", "After")]
    rows = [Row(name, bars, note="over-flagged") for name in AWKWARD]
    chart = interval_chart("Rates", rows, reference=Reference("Limit", 0.15))
    same = [Trace(style.shape, style, (0.8, 0.1)) for style in (NEUTRAL, PRIMARY, CONTRAST)]
    cells = ["north", "✓ kept", "✗ broken", *["12.3% (10.0 to 14.5)"] * 11]
    table = ReportTable("Wide", ["Group", *"abcdefghijklm"], [cells] * 2, "A note.")
    kinds = ["kept", "removed", "added", "skipped", "used", "dropped", "needed", "for", "against"]
    quote = Quote([(kind, f"{kind}\nword") for kind in kinds], ["Row 1"], [("Then", "نص")])
    sections = [
        Section("Evidence", quotes=[quote], is_open=True),
        Section("Method", [], [chart, curve_chart("Curves", same, "FPR")], [table], gist="A gist."),
    ]
    finding = Finding("Failed", "bad", "a clause", answer="No.", who="العرب 12% of all")
    steps = ["Run `evenhand gate`.", "Rest."]
    return show(render_html(Report("Parts", "", sections, finding, ["Few."], steps, "Mind.")))


def test_folded_parts_are_accessible_and_whole_too(parts):
    browser.unfold(parts)
    assert browser.axe_faults_in(parts) == []
    assert browser.layout_faults(parts) == []
    assert parts.inner_text("blockquote").startswith("kept\nword")


def test_charts_follow_the_theme_on_screen_and_print_on_white(parts):
    colours = """(text) =>
        [getComputedStyle(document.documentElement).backgroundColor, getComputedStyle(text).fill]"""
    seen = []
    for theme, media in (("light", "screen"), ("dark", "screen"), ("dark", "print")):
        browser.view(parts, browser.DESKTOP, theme, media)
        seen.append(parts.locator("svg text").first.evaluate(colours))
    light, dark, printed = seen
    assert (light[0], printed) == ("rgb(255, 255, 255)", light)
    assert not set(light) & set(dark)


def test_keyboard_opens_a_section_and_reaches_its_table(parts):
    focused, reached = parts.locator(":focus"), []
    for _ in range(7):
        parts.keyboard.press("Tab")
        assert focused.evaluate("(e) => getComputedStyle(e).outlineWidth") == "3px"
        reached.append(focused.get_attribute("aria-label") or focused.inner_text().split()[0])
        if reached[-1] == "Method":
            assert not parts.locator("table").first.is_visible()
            parts.keyboard.press("Enter")
    assert reached == ["1", "What", "The", "Evidence", "Content", "Method", "Wide"]


def test_print_opens_the_sections_but_no_text_that_was_not_asked_for(parts):
    def are_shown():
        return [
            parts.evaluate(f"document.querySelector('{tag}').checkVisibility()") for tag in tags
        ]

    tags = "table", "blockquote"
    assert are_shown() == [False, False]
    browser.view(parts, browser.A4, media="print")
    assert are_shown() == [True, False]
    parts.get_by_text("Content warning").click()
    assert are_shown() == [True, True]


def test_a_figure_stays_to_the_right_of_an_arabic_name(parts):
    name_ends, figure_starts = parts.locator(".facts dd").evaluate(
        """(e) => {
            const range = document.createRange();
            range.setStart(e.lastChild, e.lastChild.data.indexOf("12"));
            range.setEnd(e.lastChild, e.lastChild.data.indexOf("%"));
            return [e.firstChild.getBoundingClientRect().right, range.getBoundingClientRect().left];
        }"""
    )
    assert name_ends < figure_starts


def test_the_checks_find_planted_faults(parts):
    browser.unfold(parts)
    parts.evaluate(
        """() => {
            const $ = (selector) => document.querySelector(selector);
            $(".answer").style.cssText = "color: #ccc; min-width: 200vw; height: 100vh";
            $("table").style.width = "3000px";
            $(".row > span").style.cssText = "white-space: nowrap; width: 0; translate: -50px";
            $(".axis text").setAttribute("x", $(".axis text + text").getAttribute("x"));
            const [first, second] = document.querySelectorAll(".marker:has(title)");
            ["x", "y"].forEach((name) => second.setAttribute(name, first.getAttribute(name)));
        }"""
    )
    assert browser.below_the_first_screen(parts, ".verdict h2", ".next", ".no") == [".next", ".no"]
    assert [fault.split(":")[0] for fault in browser.axe_faults(parts)] == ["color-contrast"]
    assert {fault.split(":")[0] for fault in browser.layout_faults(parts)} == {
        "the page scrolls sideways",
        "a table is clipped",
        "text leaves its chart",
        "overlap",
        "marks overlap",
    }
