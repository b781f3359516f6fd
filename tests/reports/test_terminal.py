import subprocess
import sys

import pytest
from reports.results import MARKUP, SHOWN, audit_run, judged

import evenhand
from evenhand.report import terminal
from evenhand.report.document import Report, ReportTable, Section
from evenhand.report.formats import points


def table_text(*parts):
    return terminal.as_text(
        terminal.render_terminal(Report("", sections=[Section(tables=[ReportTable(*parts)])]))
    )


def words(view):
    return " ".join(terminal.as_text(view).split())


def test_audit_is_a_table_then_the_finding_then_the_next_steps():
    run = audit_run(a=(10, 100, 50, 50), b=(40, 100, 48, 50))
    *_, verdict, steps = terminal.as_text(run).split("\n\n")
    assert "b (over-flagged) 150 40.0% (30.9 to 49.8) 96.0%" in words(run)
    assert verdict.startswith('Gap found. Harmless texts in the group "b"')
    assert steps.startswith("Next steps")


def test_many_groups_are_cut_short_and_counted():
    text = words(audit_run(**{f"g{n}": (n, 50, 1, 1) for n in range(30)}))
    assert all(f"g{n} " in text for n in (29, 12, 0))
    assert "g9 " not in text
    assert "20 of the 30 groups" in text


def test_debias_shows_each_rate_before_and_after(debiased):
    before = {"a": (80, 200, 180, 200), "b": (20, 200, 180, 200)}
    text = words(judged(debiased, before, before | {"a": (30, 200, 178, 200)}))
    assert "a 40.0% (33.5 to 46.9) 15.0% (10.7 to 20.6) 90.0% 89.0%" in text
    assert "Improved: the worst FPR fell from 40.0% to 15.0%" in text


def test_classes_are_shown_without_a_positive_class(audited_topics):
    text = words(audited_topics)
    assert "Class TPR gap" in text
    assert "False positive" not in text


def test_comparison_shows_failures(compared_topics):
    assert "cda-label 1 of 1 cda-label needs" in words(compared_topics)


def test_counts_include_the_rows_in_no_group():
    text = " ".join(repr(evenhand.assign_groups(groups=["x", "y", "y", None])).split())
    assert text.endswith("y 2 50.0% x 1 25.0% (none) 1 25.0%")


def test_markup_stays_text_in_every_part_of_a_table():
    assert table_text(MARKUP, [MARKUP], [[MARKUP]], MARKUP).count(SHOWN) == 4


def test_escape_codes_and_emoji_codes_stay_text_in_the_verdict():
    run = audit_run(**{"\x1b[2J:smile:[/]": (40, 100, 5, 5), "b": (10, 100, 5, 5)})
    assert r'"\x1b[2J:smile:[/]" is over-flagged' in words(run)


def test_wide_table_goes_on_below_without_cutting_a_figure():
    cells = [f"1{n}.0% (10.0 to 20.0)" for n in range(8)]
    text = table_text("", ["Group", *"abcdefgh"], [["name " * 30, *cells]])
    assert all(cell in text for cell in cells)
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("share", "written"), [(0, "0.0"), (0.0002, "0.02"), (0.9999, "99.99"), (-1e-12, "0.0")]
)
def test_figure_is_not_rounded_to_none_or_all(share, written):
    assert points(share) == written


def test_printing_an_audit_imports_no_slow_library():
    audit = "evenhand.audit([0, 0, 1, 1], [0, 1, 1, 0], ['a', 'b', 'a', 'b'])"
    code = f"import sys, evenhand; repr({audit}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, text=True
    )
    assert not {"jinja2", "scipy", "sklearn", "torch", "markupsafe"} & set(loaded.stdout.split())
