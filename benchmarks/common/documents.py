"""Documents of every format, made of some texts without the product's code. The tests use them too."""

import csv
import html
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import openpyxl
import yaml
from babel.messages import Catalog, pofile

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

Texts = Sequence[str]


def xliff_1(units: str) -> str:
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        f'<file source-language="en" datatype="plaintext" original="a"><body>{units}</body></file></xliff>'
    )


def xliff_2(units: str) -> str:
    return (
        '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en">'
        f'<file id="f">{units}</file></xliff>'
    )


def docx(body: str, **parts: str) -> bytes:
    """Return a Word document with this body, and with other parts by their kinds."""

    def listing(targets: Iterable[tuple[str, str]]) -> str:
        links = [f'<Relationship Id="{kind}" Type="{RELATIONSHIPS}/{kind}" Target="{name}"/>' for kind, name in targets]
        namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{namespace}">{"".join(links)}</Relationships>'

    namespaces = f'xmlns:w="{WORD}" xmlns:r="{RELATIONSHIPS}"'
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", listing([("officeDocument", "word/document.xml")]))
        archive.writestr("word/document.xml", f"<w:document {namespaces}><w:body>{body}</w:body></w:document>")
        archive.writestr("word/_rels/document.xml.rels", listing((kind, f"{kind}.xml") for kind in parts))
        archive.writestr("word/media/a.png", b"\x89PNG")
        for kind, inner in parts.items():
            archive.writestr(f"word/{kind}.xml", f"<w:{kind} {namespaces}>{inner}</w:{kind}>")
    return buffer.getvalue()


def word_run(text: str, properties: str = "") -> str:
    formatting = f"<w:rPr>{properties}</w:rPr>" if properties else ""
    return f'<w:r>{formatting}<w:t xml:space="preserve">{html.escape(text)}</w:t></w:r>'


def xlsx(rows: Iterable[Sequence[object]]) -> bytes:
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def table_rows(texts: Texts) -> list[list[str]]:
    return [["id", "text", "price"], *([f"A{number}", text, "5"] for number, text in enumerate(texts))]


def _each(template: str, texts: Texts, escape: Callable[[str], str] = html.escape) -> str:
    return "".join(template.format(text=escape(text), number=number) for number, text in enumerate(texts, 1))


def _markdown(template: str, texts: Texts) -> str:
    return _each(template, texts, lambda text: re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text))


def _catalogue(texts: Texts) -> bytes:
    catalog = Catalog("de", fuzzy=False)
    for number, text in enumerate(texts):
        catalog.add(text, context=str(number))
    buffer = io.BytesIO()
    pofile.write_po(buffer, catalog, width=30)
    return buffer.getvalue()


def _paragraphs(texts: Texts) -> bytes:
    """Word often divides a text into runs that look the same."""
    return docx("".join(f"<w:p>{word_run(text[:3])}{word_run(text[3:])}</w:p>" for text in texts))


def _delimited(separator: str, texts: Texts) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows(table_rows(texts))
    return buffer.getvalue()


def _strings(texts: Texts) -> dict[str, object]:
    return {"menu": {f"key {number}": text for number, text in enumerate(texts)}, "count": 3}


def _yaml(style: str | None, texts: Texts) -> str:
    return yaml.safe_dump(_strings(texts), default_style=style, allow_unicode=True)


def _subtitles(texts: Texts) -> str:
    lines = ["[Events]"]
    for minutes, text in enumerate(texts):
        time = f"{minutes // 60}:{minutes % 60:02}"
        lines.append(f"Dialogue: 0,{time}:00.00,{time}:02.00,Default,,0,0,0,,{text}")
    return "\n".join(lines) + "\n"


_WRITERS: dict[str, Callable[[Texts], str | bytes]] = {
    "a.html": lambda texts: "<!DOCTYPE html>\n<body>\n" + _each("<p>{text}</p>\n", texts) + "</body>",
    "attributes.html": partial(_each, "<img src=a.png alt='{text}'>\n"),
    "a.md": partial(_markdown, "{text}\n\n"),
    "headings.md": partial(_markdown, "## {text}\n"),
    "list.md": partial(_markdown, "> - {text}\n"),
    "table.md": lambda texts: "| 1 |\n| --- |\n" + _markdown("| {text} |\n", texts),
    "a.po": _catalogue,
    "a.xlf": lambda texts: xliff_1(_each('<trans-unit id="{number}"><source>{text}</source></trans-unit>', texts)),
    "2.xlf": lambda texts: xliff_2(
        _each('<unit id="u{number}"><segment><source>{text}</source></segment></unit>', texts)
    ),
    "a.docx": _paragraphs,
    "a.csv": partial(_delimited, ","),
    "semicolons.csv": partial(_delimited, ";"),
    "a.tsv": partial(_delimited, "\t"),
    "a.xlsx": lambda texts: xlsx(table_rows(texts)),
    "a.json": lambda texts: json.dumps(_strings(texts), indent=1),
    "a.yaml": partial(_yaml, None),
    "quoted.yaml": partial(_yaml, "'"),
    "literal.yaml": partial(_yaml, "|"),
    "folded.yaml": partial(_yaml, ">"),
    "a.ass": _subtitles,
    "a.usfm": lambda texts: "\\id GEN\n\\c 1\n\\p\n" + _each("\\v {number} {text}\n", texts, str),
}
NAMES = list(_WRITERS)  # The usual form of each format is named `a`.


def document_of(name: str, texts: Texts) -> bytes:
    """Return the file of this name, with a segment for each text."""
    content = _WRITERS[name](texts)
    return content.encode() if isinstance(content, str) else content
