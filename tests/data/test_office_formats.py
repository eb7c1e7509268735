"""xlsx, TMX and IWSLT's files."""

import datetime
import io

import openpyxl
import pytest

from hf_mlmt import load_corpus
from hf_mlmt.errors import UserError
from tests.data.formats import read, segments, tmx, write, xlsx

PAIRS = [("Yes & no.", "Ja & nein."), ("Green.", "Grün.")]
EN, DE = zip(*PAIRS, strict=True)


def test_sheets_name_their_splits_and_one_without_a_header_is_reported(tmp_path, caplog):
    notes = [["Sent by the agency"]]
    train = [["Glossary"], [], ["No", "English", "German"], [1, "One\ntwo", "Eins", None, "check"], [], [2, "Alone"]]
    write(
        tmp_path,
        {"book.xlsx": xlsx(Notes=notes, Blank=[], Words=train, Test=[("de", "en"), *zip(DE, EN, strict=True)])},
    )
    assert read(tmp_path) == PAIRS
    corpus = load_corpus(tmp_path, "all:en")
    assert [(row["src"], row["tgt"]) for row in corpus["train"]] == [("Eins", "One two")]
    assert corpus["train"].dropped() == {"empty": 1}
    assert "sheet 'Notes' has no header" in caplog.text


def test_a_cell_that_is_not_text_is_read_as_it_is_shown(tmp_path):
    cells = [(7, "000", "007"), (2020, "General", "2020"), (0.1 + 0.2, "General", "0.3"), (0.25, "0%", "25%")]
    cells += [(True, "General", "TRUE"), (datetime.date(2020, 1, 2), "yyyy-mm-dd", "2020-01-02")]
    book = openpyxl.Workbook()
    for row in [("en", "de"), *(("a", value) for value, _, _ in cells), ("a", "#REF!")]:
        book.active.append(row)
    for number, (_, shown_as, _) in enumerate(cells, 2):
        book.active.cell(number, 2).number_format = shown_as
    book.save(content := io.BytesIO())
    assert [de for _, de in read(write(tmp_path, {"test.xlsx": content.getvalue()}))] == [text for *_, text in cells]


MARKED = '<bpt i="1">&lt;b></bpt>Yes<ept i="1">&lt;/b></ept> <hi>&#38;</hi><ph>{1}</ph> <!-- x -->no.'
MEMORIES = {
    "regions": tmx(PAIRS, ("EN-US", "de-DE")),
    "version 1.1": tmx(PAIRS).replace("xml:lang", "lang"),
    "namespace": tmx(PAIRS).replace("<tmx", '<tmx xmlns="urn:tmx"'),
    "declared encoding": tmx(PAIRS, encoding="windows-1252").encode("cp1252"),
    "UTF-16": tmx(PAIRS, encoding="UTF-16").encode("utf-16"),
    "cdata": tmx(PAIRS, quote=lambda text: f"<![CDATA[\n{text}\n]]>"),
    "inline codes": tmx([(MARKED, "Ja &amp; nein."), PAIRS[1]], quote=str),
    "notes": tmx(PAIRS).replace("<seg>", '<prop type="x">y</prop><note>z</note><seg>'),
    "CR endings": tmx(PAIRS).replace("\n", "\r"),
}


@pytest.mark.parametrize("form", MEMORIES)
@pytest.mark.parametrize("name", ["test.tmx", "test.xml"])
def test_translation_memories(name, form, tmp_path):
    assert read(write(tmp_path, {name: MEMORIES[form]})) == PAIRS


def test_a_named_encoding_outranks_a_wrong_declaration(tmp_path):
    assert read(write(tmp_path, {"test.tmx": tmx(PAIRS, encoding="UTF-16")}), encoding="utf-8") == PAIRS


@pytest.mark.parametrize(
    ("marked", "text"),
    [
        ("first<ph>&lt;br/></ph>second", "first second"),
        ("Stop.<ph/><ph/>Go (<ph>{1}</ph>on)<ph/>.", "Stop. Go (on)."),
        ('un<bpt i="1">b</bpt>usual<ept i="1">/b</ept>ly', "unusually"),
        ("日本<ph/>語", "日本語"),
    ],
)
def test_an_inline_code_joins_no_words_and_parts_none(marked, text, tmp_path):
    assert read(write(tmp_path, {"test.tmx": tmx([(marked, "Ja")], quote=str)})) == [(text, "Ja")]


def test_private_use_codes_stay_apart(tmp_path):
    languages = ("en-US", "de-DE", "de-DE-x-formal", "de-DE-x-kids")
    write(tmp_path, {"test.tmx": tmx([("Come in.", "Komm rein.", "Kommen Sie herein.", "Rein da.")], languages)})
    assert read(tmp_path) == [("Come in.", "Komm rein.")]
    assert read(tmp_path, "en:de-DE-x-formal") == [("Come in.", "Kommen Sie herein.")]
    assert load_corpus(tmp_path, "en:all").targets == ["de-de", "de-de-x-formal", "de-de-x-kids"]


def test_a_unit_may_lack_a_language_or_have_it_twice(tmp_path):
    units = tmx([("Yes", "Ja", "Jawohl")], ("en", "de", "de")).replace("</body>", '<tu><tuv lang="en"/></tu></body>')
    split = load_corpus(write(tmp_path, {"test.tmx": units}), "en:de")["test"]
    assert [row["tgt"] for row in split] == ["Ja", "Jawohl"]
    assert split.dropped() == {"untranslated": 1}


def test_a_region_stands_for_its_language_only_when_it_is_the_only_one(tmp_path):
    write(tmp_path, {"test.tmx": tmx([("Bus", "Ônibus", "Autocarro")], ("en-GB", "pt-BR", "pt-PT"))})
    assert read(tmp_path, "en:pt-br") == read(tmp_path, "en-gb:pt_BR") == [("Bus", "Ônibus")]
    with pytest.raises(UserError, match="Unknown language 'pt'.*pt-br, pt-pt"):
        read(tmp_path, "en:pt")


def talk(*sentences):
    return "".join(
        f"{line}\n" for line in ['<doc docid="1">', "<url>x</url>", "<title>T</title>", *sentences, "</doc>"]
    )


def test_an_iwslt_release(tmp_path, caplog):
    files = {"train.tags.de-en.en": talk(EN[0]) + "\n" + talk(EN[1]), "train.en": "<transcript>\nAlone\n"}
    files["train.tags.de-en.de"] = talk(DE[0], "<reviewer>x</reviewer>") + talk(DE[1])
    for split in ("dev2010", "tst2012"):
        files[f"IWSLT17.TED.{split}.de-en.en.xml"] = segments(EN)
        files[f"IWSLT17.TED.{split}.de-en.de.xml"] = segments(DE[::-1], [2, 1])
    write(tmp_path / "de-en", files)
    for split in ("train", "dev", "test"):
        assert sorted(read(tmp_path, split=split)) == sorted(PAIRS)
    assert "train.en" in caplog.text
    assert sorted(read(tmp_path / "de-en/IWSLT17.TED.tst2012.de-en.de.xml")) == sorted(PAIRS)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test.xlsx": "not a workbook"}, "Cannot read .*test.xlsx as an xlsx workbook"),
        ({"test.xlsx": xlsx(Sheet=[])}, "test.xlsx is empty"),
        ({"test.xlsx": xlsx(Sheet=PAIRS)}, "sheet 'Sheet' has no header.*data.columns"),
        ({"test.tmx": tmx(PAIRS)[:-20]}, "test.tmx, line 5 is not valid XML"),
        ({"test.tmx": tmx(PAIRS, quote=str)}, "test.tmx, line 4 is not valid XML"),
        ({"test.tmx": tmx(PAIRS, encoding="UTF-16")}, "line 1 is not valid XML.*data.encoding"),
        ({"test.tmx": tmx([])}, "test.tmx is empty"),
        ({"test.tmx": tmx(PAIRS).encode("cp1252")}, "line 5 is not valid utf-8.*data.encoding"),
        ({"test.tmx": tmx(PAIRS, ("en", "target"))}, "line 4: xml:lang='target' is not a language"),
        ({"test.tmx": tmx([("a&nbsp;b", "c")], quote=str)}, "line 4 has the entity &nbsp;"),
        ({"test.en.xml": segments(EN), "test.de.xml": segments(DE, [1, 3])}, "lacks segment . of document 69"),
        ({"test.en.xml": segments(EN), "test.de.xml": segments(DE, [1, 1])}, "line 6 has segment 1 .* a second time"),
        (
            {"train.tags.en": talk("a", "b") + talk("c"), "train.tags.de": talk("a") + talk("b", "c")},
            "more sentences on one side.*de, line 9 and .*en, line 5",
        ),
    ],
)
def test_a_bad_file_is_named_with_its_fault(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path, files), split="train" if "train.tags.en" in files else "test")
