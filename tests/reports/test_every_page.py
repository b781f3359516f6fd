import base64
import hashlib

import pytest
from reports.markup import parse
from reports.results import MARKUP, SHOWN, with_comparison, with_run

from evenhand.data.groups.dialect import NOTICE

RESULTS = [
    "audited",
    "audited_without_groups",
    "audited_topics",
    "debiased",
    "debiased_topics",
    "compared",
    "compared_topics",
    "gated",
]


@pytest.fixture(scope="module", params=RESULTS)
def result(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def source(result):
    return result.to_html()


@pytest.fixture(scope="module")
def page(source):
    return parse(source)


def test_verdict_comes_first_with_an_answer(page):
    assert page.all("section")[0] is page.one(class_="verdict")
    assert page.one(class_="answer").text.endswith(".")


@pytest.mark.parametrize("name", ["audited", "debiased", "debiased_topics", "compared", "gated"])
def test_first_screen_says_who_how_sure_and_how_many_with_a_chart_and_a_step(request, name):
    """The others have no group, no flagged class or no finished method to say that of."""
    verdict = parse(request.getfixturevalue(name).to_html()).one(class_="verdict")
    assert [name.text for name in verdict.all("dt")] == ["Who", "How sure", "How many"]
    assert [len(verdict.all(*part)) for part in (["figure"], ["div", "next"])] == [1, 1]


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


@pytest.mark.parametrize("name", ["audited", "debiased", "compared"])
def test_run_can_be_traced(request, name):
    result = request.getfixturevalue(name)
    provenance = result.to_dict()["provenance"]
    facts = parse(result.to_html()).section("How this was made").rows()
    assert facts["Data SHA-256"] == [provenance["data_sha256"]]
    assert facts.get("Seed") == (None if provenance["seed"] is None else ["0"])
    assert f"numpy {provenance['versions']['numpy']}" in facts["Versions"][0]


def test_dialect_notice_stands_beside_the_groups(audited, debiased, compared):
    shown = {
        "harmless texts flagged": [
            audited.warned([NOTICE]).to_html(),
            with_run(debiased, warnings=(NOTICE,)).to_html(),
        ],
        "rate by group": [with_comparison(compared, warnings=(NOTICE,)).to_html()],
    }
    for heading, pages in shown.items():
        assert all(NOTICE in parse(page).section(heading).text for page in pages)
    assert NOTICE not in parse(audited.to_html()).text


def test_warnings_follow_the_verdict(debiased):
    page = parse(with_run(debiased, warnings=("Few rows.", MARKUP)).to_html())
    assert [item.text for item in page.all("section")[1].all("li")] == ["Few rows.", SHOWN]


def test_notebook_frame_holds_the_whole_page_in_a_sandbox(audited):
    page = audited.to_html()
    frame = parse(audited._repr_html_()).one("iframe")
    assert frame.attributes["srcdoc"] == page
    assert frame.attributes["sandbox"] is None
