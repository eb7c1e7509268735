"""Folders as real corpora have them. Each is read whole, or refused with the entries that read it."""

import csv
import io
import json
import shlex
import zipfile

import pytest

from hf_mlmt import load_corpus
from tests import toy
from tests.data.layouts import DE, EN, PAIRS, dumped, texts, tmx, write


def as_csv(*rows):
    csv.writer(out := io.StringIO()).writerows(rows)
    return out.getvalue()


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, lines in files.items():
            archive.writestr(name, "\n".join(lines) + "\n")
    return out.getvalue()


def segments(lines):
    return "\n".join(f'<seg id="{number}">{line}</seg>' for number, line in enumerate(lines, 1))


def xliff_1(pairs):
    units = "".join(f'<trans-unit id="{a}"><source>{a}</source><target>{b}</target></trans-unit>' for a, b in pairs)
    return f'<xliff version="1.2"><file source-language="en" target-language="de"><body>{units}</body></file></xliff>'


def xliff_2(pairs):
    units = "".join(
        f'<unit id="{a}"><segment><source>{a}</source><target>{b}</target></segment></unit>' for a, b in pairs
    )
    namespace = 'xmlns="urn:oasis:names:tc:xliff:document:2.0"'
    return f'<xliff {namespace} version="2.0" srcLang="en" trgLang="de"><file id="f">{units}</file></xliff>'


PO = 'msgid ""\nmsgstr "Language: de\\n"\n\n' + "".join(f'msgid "{a}"\nmsgstr "{b}"\n\n' for a, b in PAIRS)
READ_WHOLE = {
    "languages in cells": {
        "test.csv": as_csv(
            ["id", "sourceLang", "targetLang", "sourceString", "targetString"],
            *([number, "en", "de", *pair] for number, pair in enumerate(PAIRS)),
        )
    },
    "region codes in one file of two": {"test-1.tmx": tmx(PAIRS[:1]), "test-2.tmx": tmx(PAIRS[1:], ["en-US", "de-DE"])},
    "a table of metadata": {
        "devtest/eng_Latn.devtest": EN,
        "devtest/deu_Latn.devtest": DE,
        "metadata_devtest.tsv": [("URL", "domain"), ("a", "b")],
    },
    "Akan and Twi": {
        f"{code}_Latn.devtest": lines
        for code, lines in {"eng": EN, "deu": DE, "aka": DE[::-1], "twi": EN[::-1]}.items()
    },
    "orig and ref": {"test.orig.eng": EN, "test.ref.deu": DE},
    "sources and references": {"sources/wmttest2031.en-de.src.en": EN, "references/wmttest2031.en-de.ref.A.de": DE},
    "a step after the language": {"test.en-de.en.bpe.txt": EN, "test.en-de.de.bpe.txt": DE},
    "a JSON array": {"test.json": json.dumps([{"translation": {"en": a, "de": b}} for a, b in PAIRS], indent=1)},
    "SGML": {
        "newstest2031-ende-src.en.sgm": f'<srcset srclang="any"><doc docid="x">\n{segments(EN)}\n</doc></srcset>',
        "newstest2031-ende-ref.de.sgm": f'<refset trglang="de"><doc docid="x">\n{segments(DE)}\n</doc></refset>',
    },
    "WMT's XML": {
        "wmttest2031.en-de.xml": f'<dataset id="x"><doc id="x" origlang="en"><src lang="en"><p>{segments(EN)}</p></src>'
        f'<ref lang="de" translator="A"><p>{segments(DE)}</p></ref></doc></dataset>'
    },
    "XLIFF 1": {"test.xlf": xliff_1(PAIRS)},
    "XLIFF 2": {"test.xliff": xliff_2(PAIRS)},
    "gettext": {"test/de.po": PO + 'msgid "Not yet."\nmsgstr ""\n\n#, fuzzy\nmsgid "Unsure."\nmsgstr "Falsch."\n'},
    "an archive": {"news.test.zip": zipped({"test.en": EN, "test.de": DE})},
    "an archive beside its content": {"all.zip": zipped({"test.en": EN, "test.de": DE}), "test.en": EN, "test.de": DE},
}
NEED_CONFIRMING = {
    "src and trg": {"test.src": EN, "test.trg": DE},
    "src, trg and id": {"test.src": EN, "test.trg": DE, "test.id": [("eng", "deu")] * 3},
    "OpenNMT": {"src-test.txt": EN, "tgt-test.txt": DE},
    "source and target in JSON": {"test.json": json.dumps([{"source": a, "target": b} for a, b in PAIRS])},
    "Anki": {"test/deu.txt": [(*pair, "CC-BY") for pair in PAIRS]},
    "an unclear word": {"news-eval.en": EN, "news-eval.de": DE, "train.tsv": [("en", "de"), ("Yes.", "Ja.")]},
}


def proposed(message):
    return shlex.split(message[message.index("\n    --data") :].replace("\\\n", " "))


@pytest.mark.parametrize("name", READ_WHOLE)
def test_a_layout_gives_its_pairs_and_nothing_else(name, mlmt, tmp_path):
    assert (
        dumped(mlmt, "--data", write(tmp_path / "c", READ_WHOLE[name]), "--pairs", "en:de", "--split", "test") == PAIRS
    )


@pytest.mark.parametrize("name", NEED_CONFIRMING)
def test_where_discovery_is_unsure_it_stops_with_entries_that_work(name, mlmt, tmp_path):
    folder, asked = write(tmp_path / "it's mine", NEED_CONFIRMING[name]), ["--pairs", "en:de", "--split", "test"]
    assert dumped(mlmt, *proposed(mlmt("data", "--data", folder, *asked, code=2).err), *asked) == PAIRS


@pytest.mark.parametrize("header", [[], [("src", "trg")], [("Source", "Translation")]])
def test_named_columns_skip_a_header_and_no_sentence(header, mlmt, tmp_path):
    rows = [("Hello.", "Hola."), ("No", "No"), ("So", "Ya")]
    write(tmp_path, {"test.tsv": [*header, *rows]})
    assert dumped(mlmt, "--data", tmp_path, "--pairs", "en:es", "data.columns=en,es") == rows


def test_a_spreadsheets_quotes_are_not_text(tmp_path):
    write(tmp_path, {"test.tsv": 'en\tde\r\n"Yes, Tom."\t"Ja, Tom."\r\n"A ""no""."\t"Ein ""Nein""."\r\n'})
    assert texts(load_corpus(tmp_path, "en:de")["test"]) == [("Yes, Tom.", "Ja, Tom."), ('A "no".', 'Ein "Nein".')]


def test_a_column_of_keys_is_not_indonesian_but_one_of_sentences_is(tmp_path):
    for cells, pairs in [(["title", "body_1", "menu.open"], ["en:de"]), (["Ini buku."] * 3, ["en:de", "en:id"])]:
        write(tmp_path, {"test.csv": as_csv(["id", "en", "de"], *zip(cells, EN, DE, strict=True))})
        assert list(map(str, load_corpus(tmp_path, "en:all").pairs)) == pairs


def test_the_listing_has_every_file_and_column(mlmt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = [("english", "balinese", "toba_batak", "comment"), *((a, b, b, "fine") for a, b in PAIRS)]
    files = {"test.tsv": table, "train.en": EN, "train.de": DE, "photo.png": b"\x89PNG", "README.md": "Hello"}
    write(tmp_path / "c", files)
    out = mlmt("data", "--data", "c", "--pairs", "en:all").out
    assert [name for name in (*files, *table[0]) if name not in out] == []


def test_training_reports_what_is_left_unread(mlmt, tmp_path):
    write(toy.write_corpus(tmp_path / "c"), {"more.ods": b"PK"})
    settings = [*toy.SETTINGS, "training.max_steps=1"]
    err = mlmt("train", "--data", tmp_path / "c", "--pairs", "en:de", "--out", tmp_path / "run", *settings).err
    assert "more.ods" in err and "Save it as .xlsx" in err


def test_names_that_begin_like_a_licence_or_a_readme_are_data(tmp_path):
    names = ["license_terms.tsv", "readme_lines.tsv", "zoo.tsv"]
    write(tmp_path, {name: [("en", "de"), pair] for name, pair in zip(names, PAIRS, strict=True)})
    write(tmp_path, {"dev.tsv": [("en", "de"), ("Yes.", "Ja.")]})
    assert texts(load_corpus(tmp_path, "en:de")["train"]) == PAIRS


@pytest.mark.parametrize(
    "names", [("train", "devset", "testset"), ("train", "dev", "newstestB2031"), ("train/a", "dev/a", "test/a")]
)
def test_held_out_files_are_not_trained_on(names, tmp_path):
    for name, (english, german) in zip(names, PAIRS, strict=True):
        write(tmp_path, {f"{name}.en": [english], f"{name}.de": [german]})
    corpus = load_corpus(sorted(path for path in tmp_path.iterdir() if path.is_dir()) or tmp_path, "en:de")
    assert [texts(corpus[split]) for split in ("train", "dev", "test")] == [[pair] for pair in PAIRS]


def test_a_split_word_in_a_title_is_asked_about(mlmt, tmp_path):
    names = ["crash_test_dummies.tsv", "songs.tsv", "val_thorens_map.tsv"]
    write(tmp_path, {name: [("en", "de"), pair] for name, pair in zip(names, PAIRS, strict=True)})
    err = mlmt("data", "--data", tmp_path, code=2).err
    assert names[0] in err and names[2] in err and names[1] not in err
    dev = write(tmp_path.with_name(f"{tmp_path.name}-more"), {"dev.tsv": [("en", "de"), ("Yes.", "Ja.")]})
    assert texts(load_corpus([{"path": tmp_path, "split": "train"}, dev], "en:de")["train"]) == PAIRS


def test_a_text_beside_its_tokenised_copy_is_refused(mlmt, tmp_path):
    for language, lines in {"en": EN, "de": DE}.items():
        tokens = [line.lower().replace(".", " .").replace(",", " ,") for line in lines]
        write(tmp_path, {f"raw/test.{language}": lines, f"tok/test.lc.{language}": tokens})
    err = mlmt("data", "--data", tmp_path, "--dump", code=2).err
    assert "raw" in err and "tok" in err and "the same text" in err


def test_twi_is_not_akan(tmp_path):
    corpus = load_corpus(write(tmp_path, READ_WHOLE["Akan and Twi"]), "en:twi,en:aka")
    assert [target for _, target in texts(corpus["test"])] == EN[::-1] + DE[::-1]


def test_tmx_keeps_private_use_codes_and_words_apart(tmp_path):
    unit = ["Sit<ph>&lt;br/&gt;</ph>down, <bpt i='1'>b</bpt>now<ept i='1'>b</ept>.", "Setzen Sie sich.", "Setz dich."]
    write(tmp_path, {"test.tmx": tmx([unit], ["en", "de-DE-x-formal", "de-DE-x-informal"])})
    corpus = load_corpus(tmp_path, "en:de-DE-x-formal,en:de-DE-x-informal")
    assert texts(corpus["test"]) == [("Sit down, now.", unit[1]), ("Sit down, now.", unit[2])]


def test_a_recipe_spells_out_files_columns_and_splits(mlmt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviewed = as_csv(["Reviewed in May"], ["Source", "de", "Final"], *([a, "draft", b] for a, b in PAIRS))
    recipe = """data:
      pairs: en:de
      source:
        - {files: {en: test.fr, de: b.trg}, split: dev}
        - {path: train.csv, columns: {en: source, de: Final}, split: test}
    """
    write(tmp_path, {"test.fr": EN[:2], "b.trg": DE[:2], "train.csv": reviewed, "recipe.yaml": recipe})
    assert dumped(mlmt, "--config", "recipe.yaml", "--split", "dev") == PAIRS[:2]
    assert dumped(mlmt, "--config", "recipe.yaml", "--split", "test") == PAIRS
    err = mlmt("data", "--data", "{path: train.csv, columns: {en: Source, de: Finale}}", code=2).err
    assert "train.csv has no column" in err


def test_a_dump_reads_back(mlmt, corpus, tmp_path):
    asked = ["--pairs", "en:de,de:en,en:ru", "--split", "test", "--dump"]
    dump = mlmt("data", "--data", corpus, *asked).out
    assert mlmt("data", "--data", write(tmp_path, {"test.jsonl": dump}), *asked).out == dump


def test_the_working_folder_is_read_without_its_runs(mlmt, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(toy.write_corpus(tmp_path))
    before = dumped(mlmt, "--data", ".", "--pairs", "en:de", "--split", "train")
    mlmt("train", "--data", ".", "--pairs", "en:de", "--out", "runs/a", *toy.SETTINGS, "training.max_steps=1")
    mlmt("evaluate", trained, "--data", ".", "--pairs", "en:de", "--output", "runs/scores")
    write(tmp_path, {"runs/a/out.en": EN, "runs/a/out.de": DE})
    assert dumped(mlmt, "--data", ".", "--pairs", "en:de", "--split", "train") == before
