import base64
import hashlib
from dataclasses import replace

import pytest
from reports.markup import parse
from reports.results import MARKUP, SHOWN

from evenhand.data.groups.dialect import NOTICE
from evenhand.papers.obfuscation.presets import sensitivity_chart
from evenhand.report import html
from evenhand.report.table import ReportTable
from evenhand.workflows.audit.page import audit_page
from evenhand.workflows.compare.report import comparison_page
from evenhand.workflows.debias.report import debias_page

PAGES = {
    "audited": audit_page,
    "audited_without_groups": audit_page,
    "audited_topics": audit_page,
    "debiased": debias_page,
    "debiased_topics": debias_page,
    "compared": comparison_page,
    "compared_topics": comparison_page,
}


@pytest.fixture(scope="module", params=PAGES)
def result(request):
    return request.getfixturevalue(request.param), PAGES[request.param]


@pytest.fixture(scope="module")
def source(result):
    run, page = result
    return page(run)


@pytest.fixture(scope="module")
def page(source):
    return parse(source)


def test_verdict_comes_first(page):
    assert page.all("section")[0] is page.one(class_="verdict")


def test_markup_in_the_data_stays_text(page):
    assert SHOWN in page.one("body").text
    assert not page.all("u")


def test_right_to_left_override_is_spelled_out(source):
    assert "\x07" not in source


def test_nothing_is_run_or_fetched(page):
    assert not {node.tag for node in page.all()} & {"script", "link", "img", "iframe", "object"}
    names = {name for node in page.all() for name in node.attributes}
    assert not [name for name in names if name in ("src", "href") or name.startswith("on")]
    assert "url(" not in page.one("style").text
    assert "@import" not in page.one("style").text


def test_policy_allows_the_pages_own_style_and_nothing_else(page):
    (policy,) = [m.attributes["content"] for m in page.all("meta") if "http-equiv" in m.attributes]
    digest = base64.b64encode(hashlib.sha256(page.one("style").text.encode()).digest()).decode()
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
    assert not [node for node in page.all() if "style" in node.attributes]


def test_no_undefined_figure_leaks(page):
    drawn = [value for node in page.all() for value in node.attributes.values() if value]
    words = " ".join([page.one("body").text, *drawn]).replace(",", " ").split()
    assert not {word.rstrip("%.") for word in words} & {"nan", "inf", "None"}


def test_run_can_be_traced(result, page):
    provenance, facts = result[0].provenance, page.section("How this was made").rows()
    assert facts["Data SHA-256"] == [provenance.data_sha256]
    assert facts.get("Seed") == (None if provenance.seed is None else ["0"])
    assert f"numpy {provenance.versions['numpy']}" in facts["Versions"][0]


def test_dialect_notice_stands_beside_the_groups(audited, debiased, compared):
    shown = {
        "harmless texts flagged": [
            audit_page(audited.warned([NOTICE])),
            debias_page(replace(debiased, warnings=(NOTICE,))),
        ],
        "rate by group": [comparison_page(replace(compared, warnings=(NOTICE,)))],
    }
    for heading, pages in shown.items():
        assert all(NOTICE in parse(page).section(heading).text for page in pages)
    assert NOTICE not in parse(audit_page(audited)).text


def test_warnings_follow_the_verdict(debiased):
    page = parse(debias_page(replace(debiased, warnings=("Few rows.", MARKUP))))
    assert [item.text for item in page.all("section")[1].all("li")] == ["Few rows.", SHOWN]


def test_document_keeps_its_words_as_text_and_its_figures_as_drawings():
    table = ReportTable(MARKUP, [MARKUP, "b"], [[MARKUP, MARKUP]], MARKUP)
    figure = sensitivity_chart(MARKUP, [0, 10], [0.2, 0.1], [0.01, 0.01])
    page = parse(html.document_page(MARKUP, [MARKUP], [table], [figure]))
    assert (page.one("h1").text, page.rows()) == (SHOWN, {SHOWN: [SHOWN]})
    assert len(page.one("figure").all(class_="marker")) == 2
    assert not page.all("u")


def test_notebook_frame_holds_the_whole_page_in_a_sandbox(audited):
    page = audit_page(audited)
    frame = parse(html.notebook_view(page)).one("iframe")
    assert frame.attributes["srcdoc"] == page
    assert frame.attributes["sandbox"] is None
