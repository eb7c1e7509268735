"""For each format, a writer of some texts and a reader that finds them again. Neither uses the product's code."""

import csv
import html
import io
import json
import re
import zipfile
from collections.abc import Callable
from typing import NamedTuple

import lxml.html
import openpyxl
import yaml
from babel.messages import Catalog, pofile
from lxml import etree
from markdown_it import MarkdownIt

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Format(NamedTuple):
    write: Callable[[list[str]], str | bytes]
    read: Callable[[bytes], list[str]]
    fills_targets: bool = False  # Its translations stand beside their sources.


def plain_texts(elements):
    """Return each element's text. One that holds markup fails."""
    assert [list(element) for element in elements] == [[] for _ in elements]
    return [element.text or "" for element in elements]


def write_html(texts):
    return "<!DOCTYPE html>\n<body>\n" + "".join(f"<p>{html.escape(text)}</p>\n" for text in texts) + "</body>"


def read_html(content):
    return plain_texts(lxml.html.document_fromstring(content.decode()).body)


def write_attributes(texts):
    return "".join(f"<img src=a.png alt='{html.escape(text)}'>\n" for text in texts)


def read_attributes(content):
    images = lxml.html.fragments_fromstring(content.decode())
    assert all(image.keys() == ["src", "alt"] for image in images)
    return [image.get("alt") for image in images]


def in_markdown(template, path, head=""):
    def write(texts):
        return head + "".join(template.format(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)) for text in texts)

    return Format(write, lambda content: plain_texts(rendered(content).findall(path)))


def rendered(markdown):
    return lxml.html.fragment_fromstring(MARKDOWN.render(markdown.decode()), create_parent=True)


def write_po(texts):
    catalog = Catalog("de", fuzzy=False)
    for number, text in enumerate(texts):
        catalog.add(text, context=str(number))
    pofile.write_po(buffer := io.BytesIO(), catalog, width=30)
    return buffer.getvalue()


def read_po(content):
    return [message.string for message in pofile.read_po(io.BytesIO(content), abort_invalid=True) if message.id]


def xliff_1(units):
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        f'<file source-language="en" datatype="plaintext" original="a"><body>{units}</body></file></xliff>'
    )


def xliff_2(units):
    return (
        '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en">'
        f'<file id="f">{units}</file></xliff>'
    )


def in_xliff(around, unit):
    def write(texts):
        return around("".join(unit.format(number, html.escape(text)) for number, text in enumerate(texts)))

    return Format(write, lambda content: plain_texts(etree.fromstring(content).findall(".//{*}target")), True)


def docx(body, **parts):
    """Return a Word document with this body, and with other parts by their kinds."""

    def listing(targets):
        links = [f'<Relationship Id="{kind}" Type="{RELATIONSHIPS}/{kind}" Target="{name}"/>' for kind, name in targets]
        namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{namespace}">{"".join(links)}</Relationships>'

    namespaces = f'xmlns:w="{WORD}" xmlns:r="{RELATIONSHIPS}"'
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", listing([("officeDocument", "word/document.xml")]))
        archive.writestr("word/document.xml", f"<w:document {namespaces}><w:body>{body}</w:body></w:document>")
        archive.writestr("word/_rels/document.xml.rels", listing((kind, f"{kind}.xml") for kind in parts))
        archive.writestr("word/media/a.png", b"\x89PNG")
        for kind, inner in parts.items():
            archive.writestr(f"word/{kind}.xml", f"<w:{kind} {namespaces}>{inner}</w:{kind}>")
    return buffer.getvalue()


def word_run(text, properties=""):
    formatting = f"<w:rPr>{properties}</w:rPr>" if properties else ""
    return f'<w:r>{formatting}<w:t xml:space="preserve">{html.escape(text)}</w:t></w:r>'


def word_part(content, name="document"):
    return etree.fromstring(zipfile.ZipFile(io.BytesIO(content)).read(f"word/{name}.xml"))


def write_docx(texts):
    return docx("".join(f"<w:p>{word_run(text[:3])}{word_run(text[3:])}</w:p>" for text in texts))


def read_docx(content):
    return ["".join(paragraph.itertext()) for paragraph in word_part(content).iter("{*}p")]


def as_rows(texts):
    return [["id", "text", "price"], *([f"A{number}", text, "5"] for number, text in enumerate(texts))]


def of_rows(rows):
    assert [[first, last] for first, _, last in rows] == [[first, last] for first, _, last in as_rows(rows[1:])]
    return [row[1] for row in rows[1:]]


def delimited(separator):
    def write(texts):
        csv.writer(buffer := io.StringIO(), delimiter=separator).writerows(as_rows(texts))
        return buffer.getvalue()

    def read(content):
        cells = of_rows(list(csv.reader(io.StringIO(content.decode(), newline=""), delimiter=separator)))
        assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
        return [re.sub(r"^'(?=[=+@-])", "", cell) for cell in cells]

    return Format(write, read)


def xlsx(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def read_xlsx(content):
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    assert {cell.data_type for row in sheet for cell in row} == {"s"}
    return of_rows(list(sheet.values))


def nested(dump, load):
    def write(texts):
        return dump({"menu": {f"key {number}": text for number, text in enumerate(texts)}, "count": 3})

    return Format(write, lambda content: list(load(content)["menu"].values()))


def in_yaml(style):
    return nested(lambda strings: yaml.safe_dump(strings, default_style=style, allow_unicode=True), yaml.safe_load)


def write_ass(texts):
    times = (f"0:0{minute}:00.00,0:0{minute}:02.00" for minute in range(10))
    return "[Events]\n" + "".join(f"Dialogue: 0,{next(times)},Default,,0,0,0,,{text}\n" for text in texts)


def read_ass(content):
    return [line.split(",", 9)[9] for line in content.decode().splitlines()[1:]]


def write_usfm(texts):
    return "\\id GEN\n\\c 1\n\\p\n" + "".join(f"\\v {number} {text}\n" for number, text in enumerate(texts, 1))


def read_usfm(content):
    return [verse.split(" ", 1)[1].removesuffix("\n") for verse in content.decode().split("\\v ")[1:]]


FORMATS = {
    "a.html": Format(write_html, read_html),
    "attributes.html": Format(write_attributes, read_attributes),
    "paragraphs.md": in_markdown("{}\n\n", "*"),
    "headings.md": in_markdown("## {}\n", "h2"),
    "list.md": in_markdown("> - {}\n", "blockquote/ul/li"),
    "table.md": in_markdown("| {} |\n", "table/tbody/tr/td", head="| 1 |\n| --- |\n"),
    "a.po": Format(write_po, read_po, True),
    "1.xlf": in_xliff(xliff_1, '<trans-unit id="{}"><source>{}</source></trans-unit>'),
    "2.xlf": in_xliff(xliff_2, '<unit id="u{}"><segment><source>{}</source></segment></unit>'),
    "a.docx": Format(write_docx, read_docx),
    "a.csv": delimited(","),
    "semicolons.csv": delimited(";"),
    "a.tsv": delimited("\t"),
    "a.xlsx": Format(lambda texts: xlsx(as_rows(texts)), read_xlsx),
    "a.json": nested(json.dumps, json.loads),
    "plain.yaml": in_yaml(None),
    "quoted.yaml": in_yaml("'"),
    "literal.yaml": in_yaml("|"),
    "folded.yaml": in_yaml(">"),
    "a.ass": Format(write_ass, read_ass),
    "a.usfm": Format(write_usfm, read_usfm),
}
