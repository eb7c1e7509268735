"""Gettext, XLIFF, JSON and YAML."""

import io
import json
import shutil
import subprocess

import pytest
import yaml
from babel.messages import pofile
from lxml import etree

from benchmarks.common.documents import xliff_1, xliff_2
from hf_mlmt import load_corpus
from tests.documents.translating import read, texts, translated

CATALOGUE = """msgid ""
msgstr ""
"Content-Type: text/plain; charset=UTF-8\\n"

#: main.c:10
#, c-format
msgid "open %s"
msgstr ""

msgid "save"
msgstr "zapisz"

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#~ msgid "old"
#~ msgstr ""
"""


def test_a_catalogue_keeps_its_translations_and_marks_the_new_ones():
    catalog = pofile.read_po(io.BytesIO(translated("a.po", CATALOGUE, str.upper, target="pl")))
    assert (catalog.locale.language, catalog.num_plurals, list(catalog.obsolete)) == ("pl", 3, ["old"])
    assert [(message.string, message.fuzzy) for message in catalog if message.id] == [
        ("OPEN %s", True),
        ("zapisz", False),
        (("%d FILE", "%d FILES", "%d FILES"), True),
    ]


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
def test_msgfmt_accepts_a_translation_with_a_percent_sign(tmp_path):
    content = translated("a.po", CATALOGUE, lambda text: f"{text} 100% sure", target="pl")
    command = ["msgfmt", "--check", "--use-fuzzy", "--output-file", tmp_path / "a.mo", "-"]
    assert subprocess.run(command, input=content, capture_output=True).returncode == 0
    assert b"100%% sure" in content


def test_xliff_1_gets_targets_for_review():
    units = """
    <trans-unit id="1"><source>see <g id="1">ports</g> of <x id="2"/></source><note>a note</note></trans-unit>
    <trans-unit id="2"><source>save</source><target>sichern</target></trans-unit>
    <trans-unit id="3" translate="no"><source>Acme</source></trans-unit>
    <trans-unit id="4"><source>open</source><target state="new">open</target></trans-unit>"""
    root = etree.fromstring(translated("a.xlf", xliff_1(units), str.upper))
    targets = root.findall(".//{*}target")
    assert root[0].get("target-language") == "de"
    assert [("".join(target.itertext()), target.get("state")) for target in targets] == [
        ("SEE PORTS OF ", "needs-review-translation"),
        ("sichern", None),
        ("OPEN", "needs-review-translation"),
    ]
    assert [(code.get("id"), code.text) for code in targets[0]] == [("1", "PORTS"), ("2", None)]


def test_xliff_2_gets_targets_for_review_which_training_reads(tmp_path):
    units = '<unit id="u"><segment><source>see <pc id="1">ports</pc> now</source></segment></unit>'
    (file := tmp_path / "test.xlf").write_bytes(translated("a.xlf", xliff_2(units), str.upper))
    root = etree.parse(file).getroot()
    assert (root.get("trgLang"), root.find(".//{*}segment").get("subState")) == ("de", "mlmt:needs-review")
    assert root.find(".//{*}target/{*}pc").text == "PORTS"
    assert load_corpus(file, "en:de")["test"].texts([0]) == (["see ports now"], ["SEE PORTS NOW"])


def test_json_keeps_its_keys_notes_and_layout(shouted):
    given = (
        '{ "@@locale":"en",\n\t"hi": ["hello {name}", 3, null],  "@hi": {"description": "a note"}, "id": "btn_save"}'
    )
    assert shouted("a.arb", given) == given.replace("hello", "HELLO").replace('"en"', '"de"')


def test_each_plural_form_is_a_whole_sentence():
    strings = json.dumps({"a": "you have {n, plural, one {# file} other {# files}} here"})
    assert texts("a.json", strings) == ["you have {#} file here", "you have {#} files here"]
    forms = "one {YOU HAVE # FILE HERE}" + "".join(
        f" {key} {{YOU HAVE # FILES HERE}}" for key in ("few", "many", "other")
    )
    assert json.loads(translated("a.json", strings, str.upper, target="pl")) == {"a": f"{{n, plural, {forms}}}"}


def test_yaml_keeps_its_comments_anchors_and_styles(shouted):
    given = "# a note\nen:\n  a: &x hello %{name}  # why\n  b: *x\n  c: 'it is'\n  d: |\n    two\n    rows\n  e: yes\n"
    expected = (
        "# a note\nde:\n  a: &x HELLO %{name}  # why\n  b: *x\n  c: 'IT IS'\n  d: |\n    TWO\n    ROWS\n  e: yes\n"
    )
    assert shouted("a.yml", given) == expected


@pytest.mark.parametrize("translation", ["no", "12", "~", "2020-01-01"])
def test_a_yaml_string_stays_a_string(translation):
    assert yaml.safe_load(read("a.yaml", "a: hello\n").with_translations([translation])) == {"a": translation}
