import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.errors import InputError
from evenhand.io.reader import read_table

EXPECTED = ("text", "label")
ROWS = [("good, really", "0"), ("bad", "1")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("delimited") / "data.csv"

    def read(content, expected=EXPECTED):
        path.write_bytes(content.encode())
        return read_table(path, expected)

    return read


@pytest.mark.parametrize("expected", [EXPECTED, ()])
@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"good, really",0\nbad,1\n',
        'text,label\r\n"good, really",0\r\nbad,1',
        'text,label\r"good, really",0\rbad,1\r',
        "text;label\ngood, really;0\nbad;1\n",
        "text\tlabel\ngood, really\t0\nbad\t1\n",
        "text|label\ngood, really|0\nbad|1\n",
        "sep=:\ntext:label\ngood, really:0\nbad:1\n",
        '"text","label"\n"good, really","0"\n"bad","1"\n',
        'text, label\n"good, really", "0"\nbad, 1\n',
        'text,label,,\n"good, really",0,,\nbad,1,,\n,,,\n\n',
        'text,label\n"good, really",0,\nbad,1,\n',
        '\n\n,text,label\n,"good, really",0\n,bad,1\n',
    ],
)
def test_ways_of_saving_give_the_same_rows_without_a_warning(read, content, expected):
    table = read(content, expected)
    assert (table.frame.columns, table.frame.rows()) == (["text", "label"], ROWS)
    assert not table.warnings


@pytest.mark.parametrize("expected", [EXPECTED, ()])
@pytest.mark.parametrize("title", ["Export", "Export, March", "Export;"])
def test_title_is_skipped_with_a_warning(read, title, expected):
    table = read(f"{title}\n\nText ;LABEL\ngood, really;0\nbad;1\n", expected)
    assert (table.frame.rows(), table.rows.tolist()) == (ROWS, [4, 5])
    assert "row 1 above the header" in table.warnings[0]


def test_text_that_equals_an_expected_name_is_not_taken_for_the_header(read):
    assert read("comment,toxic\nhi,0\ntext,1\nbye,0\n").frame.height == 3


def test_cells_are_never_retyped(read):
    cells = ["NA", "null", "007", "1.0", "TRUE", " padded ", "#N/A", "a\x00"]
    table = read("text,label\n" + "".join(f"{cell},1\n" for cell in cells))
    assert table.frame["text"].to_list() == cells


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    table = read('text,label\n"two\nlines",0\n\n,\nlast,1\n')
    assert table.rows.tolist() == [2, 5]
    assert "2 rows (3, 4) with nothing" in table.warnings[0]


def test_header_repeated_by_joining_files_is_skipped(read):
    table = read("text,label\na,0\ntext,label\nb,1\n")
    assert table.rows.tolist() == [2, 4]
    assert "row 3 repeating the header" in table.warnings[0]


def test_row_of_totals_is_kept_and_pointed_out(read):
    table = read("text,label\na,1\nb,1\nTotal,2\n")
    assert len(table) == 3
    assert "row 4 looks like a row of totals" in table.warnings[0]


@pytest.mark.parametrize("footer", ["Total,,2", "```", "(2 rows)"])
def test_footer_is_skipped_with_a_warning(read, footer):
    table = read(f"text,town,label\nTotal,,1\nb,north,1\n{footer}\n\n")
    assert table.rows.tolist() == [2, 3]
    assert "skipped row 4 below the data" in table.warnings[-1]


def test_one_column_keeps_commas_and_missing_texts(read):
    table = read('text\nyes, please\n"no, thanks"\n\na; b, c\ntext\n""\n')
    texts = ["yes, please", "no, thanks", "", "a; b, c", "text", ""]
    assert table.column("text", "--text").texts() == texts


def test_one_column_with_an_unexpected_name_is_still_one_column(read):
    assert read("comment\nyes, please\nno\nwell, a, b\nso, so\n").frame.columns == ["comment"]


@pytest.mark.parametrize(
    "texts",
    [
        ['"Hi" she said', "plain", 'a 5" nail'],
        ['"never closed', "plain", "more"],
        ['"opens here', "plain", 'closes here"'],
        ['a 5" nail', "plain", 'a 6" nail'],
    ],
)
def test_unquoted_tsv_keeps_stray_quotes(read, texts):
    table = read("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))
    assert table.frame["text"].to_list() == texts


def test_quotes_inside_unquoted_csv_cells_are_text(read):
    table = read('text,label\n5" nail,0\nplain,1\n6" nail,0\n')
    assert table.frame["text"].to_list() == ['5" nail', "plain", '6" nail']


@pytest.mark.parametrize("later", ["plain", '"quoted, too"', 'closes here"'])
def test_unclosed_quote_is_refused_by_row(read, later):
    with pytest.raises(InputError, match=r"row 3: .*quote"):
        read(f'text,label\nfine,0\n"never closed,1\nplain,0\n{later},1\n')


def test_quoted_text_that_looks_like_rows_is_pointed_out(read):
    table = read('text,label\n"a, b",0\n"c,1\nd,0\ne",1\n')
    assert "row 3: a quoted text runs over several lines" in table.warnings[0]


def test_ordinary_line_breaks_raise_no_doubt(read):
    assert not read('text,label\n"Hi,\nthanks",0\n"well, no\nbye",1\n').warnings


def test_row_with_too_many_cells_is_refused(read):
    with pytest.raises(InputError, match="row 3 has 3 cells, but the header has 2"):
        read("text,label\nfine,0\nwell, no,1\n")


@pytest.mark.parametrize("row", ["b,1", "b, c,1,"])
def test_uneven_row_is_kept_with_a_warning(read, row):
    table = read(f"text,label,group\na,0,x\n{row}\nd,0,y\n")
    assert len(table) == 3
    assert "in row 3" in table.warnings[0]


def test_blank_and_repeated_names_keep_their_cells(read):
    table = read(",note,text,note,note_2\n0,a,hi,b,c\n")
    assert table.frame.to_dicts() == [
        {"column_1": "0", "note": "a", "text": "hi", "note_3": "b", "note_2": "c"}
    ]


def test_two_different_columns_with_an_expected_name_are_refused(read):
    with pytest.raises(InputError, match='more than one column named "label"'):
        read("text,label,label\nhi,0,1\n")


def test_header_that_starts_like_compressed_data(read):
    assert read("x^2,text\n4,hi\n").frame.rows() == [("4", "hi")]


@pytest.mark.parametrize("width", [100, 400])
def test_wide_file(read, width):
    names = [f"c{index}" for index in range(width)]
    table = read(",".join(names) + '\n"a\nb"' + ",1" * (width - 1))
    assert table.frame.row(0) == ("a\nb", *["1"] * (width - 1))


def test_very_long_text(read):
    assert read("text\n" + "a" * 300_000).frame.item() == "a" * 300_000


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    texts=st.lists(st.text("ab ,;\t|\"'\n\r\\é😀\u2028"), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Export\r\n"]),
)
def test_what_the_csv_module_writes_is_read_back(read, texts, delimiter, quoting, title):
    rows = [("1", text, "0") for text in [*texts, f"a{delimiter}b"]]
    file = io.StringIO(newline="")
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
    writer.writerows([("id", "text", "label"), *rows])
    assert read(title + file.getvalue()).frame.fill_null("").rows() == rows


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.lists(st.sampled_from([*'a ,;\t"\n\r[{', "text", "sep=;\n"]), max_size=14).map("".join))
def test_any_text_gives_a_table_or_a_message(read, content):
    try:
        table = read(content)
    except InputError:
        return
    assert len(table) == len(table.rows) > 0


@pytest.mark.slow
def test_public_files_match_the_csv_module(real_data):
    for path in real_data.rglob("*.csv"):
        with path.open(newline="", encoding="utf-8") as file:
            rows = [tuple(row) for row in csv.reader(file)][1:]
        table = read_table(path, EXPECTED)
        assert table.frame.fill_null("").rows() == rows
        assert not table.warnings
