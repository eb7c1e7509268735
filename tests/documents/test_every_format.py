"""What holds in every format: a copy changes nothing, a translation stays text, and a bad file is named."""

import io
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import tables
from benchmarks.common.documents import NAMES, document_of, xlsx
from hf_mlmt.errors import UserError
from tests.documents.readers import rendered, texts_in
from tests.documents.translating import read, translated

WORDS = ["the", "old", "port", "Muñoz", "東京", "don't", "5", "1,250", '"so"', "(yes)", "a&b", "x<y", "end.", "a;b"]
SOURCES = st.lists(st.lists(st.sampled_from(WORDS), max_size=8).map(lambda words: " ".join(["One", "day", *words])))
SIGNS = [*"<>&\"'`*_~[]()#|\\=+-@!:;,%{} ", "<b>", "&amp;", "]]>", "<!--", "1.", "---", "=A1", "null", "é", "a", "word"]
TRANSLATIONS = st.lists(st.sampled_from(SIGNS), min_size=1, max_size=7).map(
    lambda signs: " ".join("".join(signs).split())
)
# These formats cannot escape their signs, so a translation gets others that look like them.
LOOKALIKES = {"a.ass": str.maketrans("{}\\", "()∖"), "a.usfm": str.maketrans("\\|", "∖¦")}


def is_distinct(translation):
    """A blank leaves the source, and the reader of CSV cannot tell a typed apostrophe from one that stops a formula."""
    return translation and not translation.startswith(("'=", "'+", "'-", "'@"))


def columns(name):
    return {"columns": ["text"]} if name.endswith(("sv", "xlsx")) else {}


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=10)
@given(sources=SOURCES.map(lambda sources: ["The first line", *sources[:4]]))
def test_a_model_that_copies_returns_the_same_document(name, sources):
    content = document_of(name, sources)
    assert len(read(name, content, **columns(name)).segments) == len(sources)
    copied = translated(name, content, str, **columns(name))
    assert texts_in(name, copied) == sources
    assert name.endswith((".po", ".xlf")) or copied == content


@pytest.mark.parametrize("name", NAMES)
@given(translations=st.lists(TRANSLATIONS.filter(is_distinct), min_size=2, max_size=2))
def test_a_translation_never_becomes_markup(name, translations):
    document = read(name, document_of(name, ["The first line", "The second line"]), **columns(name))
    expected = [translation.translate(LOOKALIKES.get(name, {})) for translation in translations]
    assert texts_in(name, document.with_translations(translations)) == expected


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=pytest.mark.slow, id=str(page.relative_to(tables.ROOT))) for page in tables.pages()],
)
def test_a_model_that_copies_returns_the_manual(page):
    assert translated(page.name, page.read_bytes(), str) == page.read_bytes()


@pytest.mark.parametrize("page", ["README.md", "docs/documents.md"])
def test_only_the_words_of_the_manual_change(page):
    content = (tables.ROOT / page).read_bytes()
    document = read(page, content)
    changed = document.with_translations([f"New {segment.text}" for segment in document.segments])
    before = rendered(content)
    after = rendered(changed)
    assert [(node.tag, node.items()) for node in after.iter()] == [(node.tag, node.items()) for node in before.iter()]
    assert after.text_content().count("New ") - before.text_content().count("New ") == len(document.segments)
    assert after.text_content().replace("New ", "").split() == before.text_content().replace("New ", "").split()


@pytest.mark.parametrize("name", [name for name in NAMES if not name.endswith("x")])
def test_line_endings_and_a_byte_order_mark_stay(name):
    def from_windows(content):
        return b"\xef\xbb\xbf" + content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")

    content = document_of(name, ["The first line", "The second line"])
    expected = from_windows(translated(name, content, str.upper))
    assert b"SECOND LINE" in expected
    assert translated(name, from_windows(content), str.upper) == expected


def bomb():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        archive.writestr("word/document.xml", b"")
        archive.infolist()[0].file_size = 2**30
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.html", "\n" + "<div>" * 200, "a.html, line 2 is nested more than 100 deep"),
        ("a.html", "<p>" + "word " * 200_001, "more than 1,000,000 characters"),
        ("a.md", ">" * 200 + " deep", "nested more than 100 deep"),
        ("a.md", b"one\n\xe9", "line 2 is not valid utf-8"),
        ("a.xlf", "<xliff>\n<file>\n</xliff>", "line 3"),
        ("a.xlf", "<html/>", "is XML, but not XLIFF"),
        ("a.xlf", '<!DOCTYPE x [<!ENTITY a "b">]><xliff>&a;</xliff>', "entit"),
        ("a.xlf", "<xliff>" + "<group>" * 200 + "</group>" * 200 + "</xliff>", "100"),
        ("a.xlf", '<xliff><file target-language="fr"/></xliff>', "into fr, but the target is de"),
        ("a.po", 'msgid ""\nmsgstr "Language: fr\\n"\n', "into fr, but the target is de"),
        ("a.po", 'msgid "a"\nmsgstr ""\n\nmsgid "b"\n', "line 4"),
        ("a.json", '{\n"a": "b",\n}', "is not valid JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"a": "{n, plural, one {a file}"}', "braces or forms are not valid"),
        ("a.yaml", "a: b\n  c: d\n", "line 2 is not valid YAML"),
        ("a.yaml", "[" * 200 + "]" * 200, "nested more than 50 deep"),
        ("a.csv", 'id,text\n1,"open\n2,b\n', "line"),
        ("a.csv", "id,text\n1,one two\n2,three, four\n", "line 3"),
        ("a.csv", "title,text\nThe port,It is old\n", "several columns with text: title, text"),
        ("a.docx", "no zip", "Cannot unpack a.docx"),
        ("a.docx", bomb(), "unpack"),
        ("a.docx", xlsx([["a"]]), "holds no document"),
        ("a.ass", "[Events]\nDialogue: 0,soon,later,a,,0,0,0,,Hi\n", "line 2 has 'soon'"),
        ("a.usfm", "\\c 1\n\\v 1 One\\f + \\ft two\n\\v 2 Three", "line 2 opens a note"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_one_error_with_its_place(name, content, message):
    with pytest.raises(UserError, match=message) as raised:
        read(name, content)
    assert name in str(raised.value)
