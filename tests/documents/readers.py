"""Finding the texts in each of the benchmarks' documents again, with other readers than the product's."""

import csv
import io
import json
import re
import zipfile
from functools import partial

import lxml.html
import openpyxl
import yaml
from babel.messages import pofile
from lxml import etree
from markdown_it import MarkdownIt

from benchmarks.common.documents import table_rows

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def rendered(markdown):
    return lxml.html.fragment_fromstring(MARKDOWN.render(markdown.decode()), create_parent=True)


def word_part(content, name="document"):
    return etree.fromstring(zipfile.ZipFile(io.BytesIO(content)).read(f"word/{name}.xml"))


def _plain_texts(elements):
    """Return each element's text. One that holds markup fails."""
    assert [list(element) for element in elements] == [[] for _ in elements]
    return [element.text or "" for element in elements]


def _attributes(content):
    images = lxml.html.fragments_fromstring(content.decode())
    assert all(image.keys() == ["src", "alt"] for image in images)
    return [image.get("alt") for image in images]


def _markdown(path, content):
    return _plain_texts(rendered(content).findall(path))


def _catalogue(content):
    return [message.string for message in pofile.read_po(io.BytesIO(content), abort_invalid=True) if message.id]


def _text_column(rows):
    texts = [row[1] for row in rows[1:]]
    assert list(map(list, rows)) == table_rows(texts)
    return texts


def _delimited(separator, content):
    cells = _text_column(list(csv.reader(io.StringIO(content.decode(), newline=""), delimiter=separator)))
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    return [re.sub(r"^'(?=[=+@-])", "", cell) for cell in cells]


def _workbook(content):
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    assert {cell.data_type for row in sheet for cell in row} == {"s"}
    return _text_column(list(sheet.values))


_READERS = {
    "attributes.html": _attributes,
    "a.md": partial(_markdown, "*"),
    "headings.md": partial(_markdown, "h2"),
    "list.md": partial(_markdown, "blockquote/ul/li"),
    "table.md": partial(_markdown, "table/tbody/tr/td"),
    "semicolons.csv": partial(_delimited, ";"),
    "html": lambda content: _plain_texts(lxml.html.document_fromstring(content.decode()).body),
    "po": _catalogue,
    "xlf": lambda content: _plain_texts(etree.fromstring(content).findall(".//{*}target")),
    "docx": lambda content: ["".join(paragraph.itertext()) for paragraph in word_part(content).iter("{*}p")],
    "csv": partial(_delimited, ","),
    "tsv": partial(_delimited, "\t"),
    "xlsx": _workbook,
    "json": lambda content: list(json.loads(content)["menu"].values()),
    "yaml": lambda content: list(yaml.safe_load(content)["menu"].values()),
    "ass": lambda content: [line.split(",", 9)[9] for line in content.decode().splitlines()[1:]],
    "usfm": lambda content: [verse.split(" ", 1)[1].removesuffix("\n") for verse in content.decode().split("\\v ")[1:]],
}


def texts_in(name, content):
    """Return the texts of a document, or its translations if they stand beside their sources."""
    return (_READERS.get(name) or _READERS[name.partition(".")[2]])(content)
