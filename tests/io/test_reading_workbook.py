import openpyxl
import pytest

from evenhand.errors import InputError
from evenhand.io.reader import read_table


@pytest.fixture
def read(tmp_path):
    def read(hidden=(), **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return read_table(tmp_path / "data.xlsx", ("text", "label"))

    return read


def test_text_cells_are_not_retyped(read):
    texts = ["007", "NA", "null", "1.50", " padded ", "two\nlines"]
    assert read(data=[["text"], *zip(texts)]).frame["text"].to_list() == texts


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        ([1, "NA"], ["1", "NA"]),
        ([1, True], ["1", "true"]),
        ([7, "007"], ["7", "007"]),
        ([1] * 1500 + ["other"], ["1"] * 1500 + ["other"]),
    ],
)
def test_column_of_mixed_cells_is_text(read, cells, texts):
    assert read(data=[["group"], *zip(cells)]).frame["group"].to_list() == texts


def test_numbers_and_truth_values_stay_exact(read):
    rows = [(0.500000000001, 1, True), (1e-12, 0, False)]
    table = read(data=[["score", "label", "flag"], *rows])
    assert repr(table.frame.rows()) == repr(rows)


@pytest.mark.parametrize("above", [[[], [], []], [[], ["Export"], []]])
def test_rows_are_numbered_as_excel_shows_them(read, above):
    table = read(data=[*above, [None, "Text", "Label"], [None, "a", 1], [], [None, "b", 0]])
    assert (table.frame.rows(), table.rows.tolist()) == ([("a", 1), ("b", 0)], [5, 7])


def test_sheet_with_the_expected_columns_is_chosen_and_named(read):
    table = read(notes=[["About", "Date"], ["x", "y"]], data=[["text", "label"], ["a", 1]])
    assert table.frame.rows() == [("a", 1)]
    assert 'read the sheet "data" and not notes' in table.warnings[0]


def test_visible_sheet_is_preferred(read):
    table = read(hidden=["old"], old=[["text"], ["stale"]], new=[["text"], ["fresh"]])
    assert table.frame.item() == "fresh"


@pytest.mark.parametrize(("rows", "message"), [([], "empty sheets"), ([["text"]], "no rows")])
def test_workbook_without_rows_is_refused(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(data=rows)
