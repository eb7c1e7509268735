"""Markdown, HTML, USFM and ASS: what is translated, and where the markup goes."""

import pytest

from tests import made_up
from tests.documents.translating import read, texts, translated


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("---\ntitle: A port\nlayout: post\n---\n# Old\n", "---\ntitle: A PORT\nlayout: post\n---\n# OLD\n"),
        ("> It was\n> wrapped here.\n", "> IT WAS WRAPPED HERE.\n"),
        ("One line  \nand another", "ONE LINE  \nAND ANOTHER"),
        (
            "Run `make all` now\n\n```sh\nmake all\n```\n\n    code\n",
            "RUN `make all` NOW\n\n```sh\nmake all\n```\n\n    code\n",
        ),
        ('See [this](a.md "a tip") or ![a map](m.png)', 'SEE [THIS](a.md "A TIP") OR ![A MAP](m.png)'),
        ("See [port] now\n\n[port]: p.md\n", "SEE [PORT][port] NOW\n\n[port]: p.md\n"),
        ("| name | size |\n| --- | --: |\n| a \\| b | 12 |\n", "| NAME | SIZE |\n| --- | --: |\n| A \\| B | 12 |\n"),
        ("- [x] done\n1. first[^a]\n\n[^a]: a note\n", "- [x] DONE\n1. FIRST[^a]\n\n[^a]: A NOTE\n"),
        ("> [!NOTE]\n> mind $x^2$ here", "> [!NOTE]\n> MIND $x^2$ HERE"),
        ('<div translate="no">\n\nkeep\n\n</div>\n\ngo', '<div translate="no">\n\nkeep\n\n</div>\n\nGO'),
    ],
)
def test_markdown(shouted, given, expected):
    assert shouted("a.md", given) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ('<html lang="en"><title>a port</title>', '<html lang="de"><title>A PORT</title>'),
        (
            "<style>p { color: red }</style><script>go()</script>",
            "<style>p { color: red }</style><script>go()</script>",
        ),
        ("<p>it was\n  wrapped<br>here<p>next", "<p>IT WAS WRAPPED<br>HERE<p>NEXT"),
        (
            '<a href="a.html" title="a tip">go</a> <img alt=map>',
            '<a href="a.html" title="A TIP">GO</a> <img alt="MAP">',
        ),
        ("<p>run <code>make</code> &amp; see</p><!-- note -->", "<p>RUN <code>make</code> &amp; SEE</p><!-- note -->"),
        ('<p>buy <b translate="no">Acme</b> now</p>', '<p>BUY <b translate="no">Acme</b> NOW</p>'),
        ('<div translate="no">a<p translate="yes">b</p></div>', '<div translate="no">a<p translate="yes">B</p></div>'),
        ('<input name="q" value="find" placeholder="find">', '<input name="q" value="find" placeholder="FIND">'),
        ("<p>hello {{ user.name }} there</p>", "<p>HELLO {{ user.name }} THERE</p>"),
    ],
)
def test_html(shouted, given, expected):
    assert shouted("a.html", given) == expected


def test_a_page_gets_its_direction_and_declares_the_encoding_that_it_has():
    page = '<html lang="en"><meta charset="windows-1252"><p>café'.encode("cp1252")
    expected = '<html lang="ar" dir="rtl"><meta charset="UTF-8"><p>CAFÉ'
    assert translated("a.html", page, str.upper, target="ar").decode() == expected


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("a.md", "see **ports** and [ships](a.md) here", "here [ships](a.md) and **ports** see"),
        ("a.html", "<p>see <b>ports</b> and ships</p>", "<p>ships and <b>ports</b> see</p>"),
        ("a.usfm", "\\v 1 see \\nd him\\nd* and ships", "\\v 1 ships and \\nd him\\nd* see"),
    ],
)
def test_formatting_follows_its_words(name, given, expected):
    assert translated(name, given, made_up.backwards).decode() == expected


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("eins zwei", 'eins zwei<b></b> <a href="x">link</a>'),
        ("</1>eins <1>zwei <2>drei</1> vier</2> <1>", 'eins <b>zwei <a href="x">drei</a></b> vier '),
        ("<1>a</1> <2>b</2> <3>c</3>", '<b>a</b> <a href="x">b</a> &lt;3&gt;c&lt;/3&gt;'),
    ],
)
def test_a_reviewers_wrong_tags_still_give_nested_markup(translation, expected):
    document = read("a.html", 'one <b>bold</b> and <a href="x">link</a> too')
    assert document.segments[0].text == "one <1>bold</1> and <2>link</2> too"
    assert document.with_translations([translation]).decode() == expected


def test_emphasis_inside_a_word_is_written_as_a_tag():
    assert read("a.md", "a _big_ house").with_translations(["ein <1>Groß</1>haus"]).decode() == "ein <em>Groß</em>haus"


def test_a_verse_is_one_segment_and_its_note_another(shouted):
    book = "\\id GEN a book\n\\s the start\n\\c 1\n\\q1\n\\v 1 he went,\\f + \\fr 1:1 \\ft or ran\\f*\n\\q2 and came\n"
    assert texts("a.usfm", book) == ["the start", "or ran", "he went,<1/><2/>and came"]
    assert shouted("a.usfm", book) == (
        "\\id GEN a book\n\\s THE START\n\\c 1\n\\q1\n\\v 1 HE WENT,\\f + \\fr 1:1 \\ft OR RAN\\f*\n\\q2 AND CAME\n"
    )


def test_only_the_dialogue_of_ass_changes(shouted):
    event = "0,0:00:01.00,0:00:03.00,Default,ann,0,0,0,,"
    film = f"[Events]\nComment: {event}a note\nDialogue: {event}{{\\p1}}m 0 0 l 5 5\nDialogue: {event}{{\\an8}}"
    assert shouted("a.ass", film + "it is late,\\Nagain today\n") == film + "IT IS LATE,\\NAGAIN TODAY\n"
