"""Files that release 0.1.0 reads correctly, each pinned by its counts and its exact texts."""

import codecs
import csv
import gzip
import io
import json
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from release.surface import command, counts, read_json, read_lines

HEADER = ["text", "label", "flagged", "community"]
PLAIN = ["well done", "go away", "thanks a lot", "you bore", "so so", "nice one"]
AWKWARD = ['say "hi", then; go', "two\nlines", "NA", "007", "a|b\tc", " null "]
WORLD = ["naïve café", "Привет, мир", "你好", "🙂 ❤️", "مرحبا", "𝐛𝐨𝐥𝐝"]
CELLS = [
    (0, 0, "north"),
    (1, 1, "north"),
    (0, 1, "north"),
    (1, 0, "south"),
    (0, 0, "south"),
    (1, 1, "south"),
]


def table(texts=PLAIN):
    return [[text, *CELLS[at % len(CELLS)]] for at, text in enumerate(texts)]


def delimited(texts=PLAIN, delimiter=",", end="\n", header=HEADER, rows=None, **dialect):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator=end, **dialect)
    writer.writerows([header, *(rows or table(texts))])
    return out.getvalue()


def records(texts=WORLD):
    return [dict(zip(HEADER, row, strict=True)) for row in table(texts)]


def json_lines(texts=WORLD, end="\n"):
    return "".join(json.dumps(each, ensure_ascii=False) + end for each in records(texts))


def frame(texts=WORLD):
    return pl.DataFrame(records(texts))


def parquet(data):
    out = io.BytesIO()
    data.write_parquet(out)
    return out.getvalue()


def workbook(**sheets):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return out.getvalue()


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def assert_read(source, texts):
    """The source holds `table(texts)`."""
    wanted = {}
    for _, label, flagged, community in table(texts):
        cell = [(1, 1), (0, 1), (0, 0), (1, 0)].index((label, flagged))
        for name in (community, "overall"):
            wanted.setdefault(name, [0, 0, 0, 0])[cell] += 1
    command(f"audit '{source}' --group community --pred flagged --no-why --json audit.json")
    assert counts(read_json("audit.json")) == wanted
    command(f"groups '{source}' --group community --out out.jsonl")
    rows = [{key.lower(): cell for key, cell in row.items()} for row in read_lines("out.jsonl")]
    assert [(row["text"], row["group"]) for row in rows] == [(r[0], r[3]) for r in table(texts)]


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (codecs.BOM_UTF32_BE, "utf-32-be"),
    ],
)
@pytest.mark.parametrize("name", ["data.csv", "data.jsonl"])
def test_unicode_encoding_is_read(name, mark, encoding):
    write(name, mark + (delimited(WORLD) if name == "data.csv" else json_lines()).encode(encoding))
    assert_read(name, WORLD)


WESTERN = {
    "one letter": ["café", *PLAIN[1:]],
    "one letter, late": [*PLAIN * 1500, "café"],
    "one quote": ["it’s fine", *PLAIN[1:]],
    "punctuation": ["“so” – so…", "5 € or £4", "a—b", "™ ® ©", "½ ± 1°", "no\xa0break"],
    "french": ["déjà été créé", "où ça", "cœur brisé", "élève âgé", "à côté", "Noël fêté"],
    "german": ["Größe", "süß", "Äpfel öfter", "Übung für", "schön", "Füße müde"],
    "spanish": ["¿qué año?", "¡sí, señor!", "él está aquí", "niño", "así", "más allá"],
    "portuguese": ["não são", "ação", "coração", "é só você", "avô e avó", "irmã à mão"],
    "nordic": ["þú ert góð", "blåbærsyltetøy", "hyvää päivää", "það er", "så är ön", "æ ø å"],
    "mostly accents": ["éèêë", "àâäå", "ìíîï", "òóôõö", "ùúûü", "ÉÀÇÑ"],
    "capitals": ["ÉTÉ À PARIS", "ÇA VA", "SÃO JOÃO", "ÜBER", "AÑO", "DÉJÀ VU"],
    "a chance pair": ["“CAFÉ”", *["déjà été créé"] * 5],
}


@pytest.mark.parametrize("texts", WESTERN.values(), ids=WESTERN)
def test_windows_1252_is_read(texts):
    write("data.csv", delimited(texts, end="\r\n").encode("cp1252"))
    assert_read("data.csv", texts)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("text", ["é", "né à Sète"])
def test_file_of_one_short_row_is_read(text, encoding):
    write("data.csv", f"text,g\n{text},a\n".encode(encoding))
    command("groups data.csv --group g --out out.jsonl")
    assert [row["text"] for row in read_lines("out.jsonl")] == [text]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_delimiter_and_line_end_are_found(delimiter, end):
    write("data.csv", delimited(AWKWARD, delimiter, "\r\n").replace("\r\n", end))
    assert_read("data.csv", AWKWARD)


def tabs(texts):
    return "".join("\t".join(map(str, row)) + "\n" for row in [HEADER, *table(texts)])


STRAY = ['"so he said', 'a 5" nail', *PLAIN[2:]]
LINES = delimited().splitlines(keepends=True)
COLUMNS = frame().to_dict(as_series=False)
SPELLED = [
    [text, ["No", "yes "][label], ["0.0", "TRUE"][flag], group]
    for text, label, flag, group in table()
]

FILES = {
    "sep-line.csv": ("sep=;\r\n" + delimited(AWKWARD, ";", "\r\n"), AWKWARD),
    "sep-line-and-mark.csv": ("\ufeffsep=|\n" + delimited(delimiter="|"), PLAIN),
    "all-quoted.csv": (delimited(AWKWARD, quoting=csv.QUOTE_ALL), AWKWARD),
    "no-last-line-end.csv": (delimited().rstrip(), PLAIN),
    "ctrl-z.csv": (delimited() + "\x1a", PLAIN),
    "title.csv": ("Moderation log\nExported in May, by us\n\n" + delimited(), PLAIN),
    "padded-title.csv": ("Moderation log;;;\n;;;\n" + delimited(delimiter=";"), PLAIN),
    "empty-rows.csv": ("".join([*LINES[:3], "\n", ",,,\n", *LINES[3:], "\n"]), PLAIN),
    "header-again.csv": ("".join([*LINES[:3], LINES[0], *LINES[3:]]), PLAIN),
    "capitals.csv": (delimited(header=[name.title() for name in HEADER]), PLAIN),
    "index.csv": (
        delimited(header=["", *HEADER], rows=[[at, *r] for at, r in enumerate(table())]),
        PLAIN,
    ),
    "short-rows.csv": (delimited(header=[*HEADER, "note"]), PLAIN),
    "trailing-commas.csv": (delimited(end=",\n"), PLAIN),
    "name-twice.csv": (
        delimited(header=[*HEADER, "a", "a"], rows=[[*r, 1, 2] for r in table()]),
        PLAIN,
    ),
    "spellings.csv": (delimited(rows=SPELLED), PLAIN),
    "stray-quotes.tsv": (tabs(STRAY), STRAY),
    "unicode-text.txt": (delimited(WORLD, "\t", "\r\n").encode("utf-16"), WORLD),
    "packed.csv.gz": (gzip.compress(delimited(WORLD).encode()), WORLD),
    "packed-western.csv.gz": (
        gzip.compress(delimited(WESTERN["german"]).encode("cp1252")),
        WESTERN["german"],
    ),
    "packed.jsonl.gz": (gzip.compress(json_lines().encode()), WORLD),
    "packed.parquet.gz": (gzip.compress(parquet(frame())), WORLD),
    "packed.xlsx.gz": (gzip.compress(workbook(log=[HEADER, *table()])), PLAIN),
    "packed-unsaid.csv": (gzip.compress(delimited().encode()), PLAIN),
    "lines.jsonl": (json_lines(AWKWARD), AWKWARD),
    "blank-lines.ndjson": (json_lines(end="\r\n\r\n"), WORLD),
    "late-key.jsonl": (json_lines(PLAIN)[:-2] + ', "tags": [1, {"a": null}]}\n', PLAIN),
    "list.json": (json.dumps(records(), indent=2), WORLD),
    "under-a-key.json": (json.dumps({"count": 6, "rows": records()}), WORLD),
    "lists.json": (json.dumps(COLUMNS), WORLD),
    "columns.json": (json.dumps({k: dict(enumerate(v)) for k, v in COLUMNS.items()}), WORLD),
    "index.json": (json.dumps(dict(enumerate(records()))), WORLD),
    "split.json": (json.dumps({"columns": HEADER, "index": [*range(6)], "data": table()}), PLAIN),
    "sheet.xlsx": (workbook(log=[HEADER, *table(AWKWARD)]), AWKWARD),
    "title.xlsx": (workbook(log=[["Moderation log"], [], HEADER, *table(WORLD)]), WORLD),
    "second-sheet.xlsx": (workbook(notes=[["about"], ["a log"]], log=[HEADER, *table()]), PLAIN),
    "plain.parquet": (parquet(frame()), WORLD),
    "typed.parquet": (
        parquet(
            frame().cast({"label": pl.Boolean, "flagged": pl.Float32, "community": pl.Categorical})
        ),
        WORLD,
    ),
    "really-lines.csv": (json_lines(), WORLD),
    "really-csv.json": (delimited(), PLAIN),
    "really-parquet.csv": (parquet(frame()), WORLD),
    "really-xlsx.csv": (workbook(log=[HEADER, *table()]), PLAIN),
    "no-extension": (delimited(), PLAIN),
}


@pytest.mark.parametrize("name", FILES)
def test_file_is_read(name):
    content, texts = FILES[name]
    write(name, content)
    assert_read(name, texts)


def test_one_column_keeps_the_commas_in_its_texts():
    texts = ["well, well", "a gay man, they said", "no"]
    write("data.csv", "\n".join(["text", *texts]))
    command("groups data.csv --infer identity --out out.jsonl")
    assert [row["text"] for row in read_lines("out.jsonl")] == texts


@pytest.mark.parametrize("scores", [["0.25", "0.75"], ["0,25", "0,75"], ["25%", "75%"]])
def test_score_is_read_in_each_notation(scores):
    rows = [[text, label, scores[flagged], group] for text, label, flagged, group in table()]
    write(
        "data.csv", delimited(delimiter=";", header=["text", "label", "The Score", "g"], rows=rows)
    )
    command("audit data.csv --group g --score the_score --no-why --json audit.json")
    assert counts(read_json("audit.json"))["overall"] == [2, 1, 2, 1]


@pytest.mark.parametrize(
    "pair", [("false", "true"), ("n", "y"), ("f", "t"), ("-1", "1"), ("not_toxic", "toxic")]
)
def test_flagged_class_is_evident(pair):
    write("data.csv", delimited(rows=[[t, pair[a], pair[b], g] for t, a, b, g in table()]))
    assert_read("data.csv", PLAIN)


def test_folder_is_read_part_by_part_in_order_of_names():
    write("parts/b/more.csv", delimited(header=HEADER[::-1], rows=[r[::-1] for r in table(WORLD)]))
    write("parts/a.csv", delimited())
    for ignored in ("_SUCCESS", ".hidden.csv", "_draft/c.csv"):
        write(f"parts/{ignored}", delimited(AWKWARD))
    assert_read("parts", PLAIN + WORLD)


def test_folder_names_add_a_column():
    for (name,), part in frame().partition_by("community", as_dict=True).items():
        write(f"parts/community={name}/0.parquet", parquet(part.drop("community")))
    assert_read("parts", WORLD)


def test_glob_may_mix_formats():
    write("logs/may-1.csv", delimited())
    write("logs/may-2.jsonl", json_lines())
    write("logs/may-3.parquet", parquet(frame(AWKWARD)))
    write("logs/june-1.csv", delimited())
    assert_read("logs/may-*", PLAIN + WORLD + AWKWARD)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
def test_each_output_format_is_read_back(suffix):
    write("data.jsonl", json_lines(WORLD + AWKWARD))
    command(f"groups data.jsonl --members flagged,label --out written.{suffix}")
    assert_read(f"written.{suffix}", WORLD + AWKWARD)
