"""Word documents and tables."""

import io
import zipfile

import openpyxl
import pytest

from benchmarks.common.documents import docx, word_run, xlsx
from hf_mlmt.errors import UserError
from tests import made_up
from tests.documents.readers import word_part
from tests.documents.translating import read, texts, translated


def test_a_runs_format_follows_its_words():
    runs = (
        word_run("see ")
        + word_run("po", "<w:b/>")
        + "<w:proofErr/>"
        + word_run("rts", "<w:b/>")
        + word_run(" and ships")
    )
    body = word_part(
        translated("a.docx", docx(f'<w:p><w:pPr><w:jc w:val="end"/></w:pPr>{runs}</w:p>'), made_up.backwards)
    )
    found = [(run.findtext("{*}t"), run.find(".//{*}b") is not None) for run in body.iter("{*}r")]
    assert found == [("ships and ", False), ("ports", True), (" see", False)]
    assert body.find(".//{*}jc") is not None


def test_all_that_people_read_in_word_is_translated():
    def field(step):
        return f'<w:r><w:fldChar w:fldCharType="{step}"/></w:r>'

    page = (
        field("begin")
        + "<w:r><w:instrText>page</w:instrText></w:r>"
        + field("separate")
        + word_run("iv")
        + field("end")
    )
    body = f'<w:p>{word_run("see ")}<w:hyperlink r:id="a">{word_run("this")}</w:hyperlink></w:p>'
    body += f"<w:tbl><w:tr><w:tc><w:p>{word_run('a cell')}</w:p></w:tc></w:tr></w:tbl>"
    body += f'<w:p><w:pPr><w:pStyle w:val="SourceCode"/></w:pPr>{word_run("make all")}</w:p>'
    content = translated("a.docx", docx(body, footer=f"<w:p>{word_run('sheet ')}{page}</w:p>"), str.upper)
    assert list(word_part(content).itertext()) == ["SEE ", "THIS", "A CELL", "make all"]
    assert word_part(content).findtext(".//{*}hyperlink//{*}t") == "THIS"
    assert list(word_part(content, "footer").itertext()) == ["SHEET ", "page", "iv"]
    assert zipfile.ZipFile(io.BytesIO(content)).read("word/media/a.png") == b"\x89PNG"


@pytest.mark.parametrize(
    "table",
    [
        'id,text,price\nA1,"a port, old",12\nB2,a book,30\n',
        'Our list\n\nid;text;price\nA1;a port, old;12\n;;\nB2;"a book";30',
        "A1|a port, old|12\nB2|a book|30\n",
        'id, text, price\r\nA1, "a port, old", 12\r\nB2, a book, 30\r\n',
    ],
)
def test_the_one_column_with_text_is_found(shouted, table):
    assert shouted("a.csv", table) == table.replace("a port, old", "A PORT, OLD").replace("a book", "A BOOK")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('1\t"two\nrows"\t5\n2\t"a\ttab"\t5\n', ["two\nrows", "a\ttab"]),
        ('1\t"it opens\t5\n2\tit ends"\t5\n', ['"it opens', 'it ends"']),
    ],
)
def test_in_tsv_quotation_marks_join_lines_only_if_the_rows_need_that(rows, expected):
    assert texts("a.tsv", f"id\ttext\tprice\n{rows}", columns=["text"]) == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [(["TEXT"], ["it is old"]), (["2"], ["the port"]), (["all"], ["the port", "it is old"])],
)
def test_columns_are_named_or_numbered(columns, expected):
    rows = [["id", "title", "text"], ["7", "the port", "it is old"]]
    assert texts("a.csv", "\n".join(map(",".join, rows)), columns=columns) == expected
    assert texts("a.xlsx", xlsx(rows), columns=columns) == expected
    with pytest.raises(UserError, match="no column 'body'. It starts with: id, title, text"):
        read("a.xlsx", xlsx(rows), columns=["body"])


def test_a_string_that_another_column_shares_changes_only_in_its_own():
    rows = [["key", "text", "sum"], ["the port", "the port", "=1+2"], ["a", '="a formula"', 4]]
    content = translated("a.xlsx", xlsx(rows), str.upper, columns=["text"])
    rows[1][1] = "THE PORT"
    assert list(map(list, openpyxl.load_workbook(io.BytesIO(content)).active.values)) == rows
