"""Corpora in the shapes in which they are published: each is read, or gets an entry that reads it."""

import gzip
import json
import random
import re
import shlex

import pytest
import yaml

from hf_mlmt import load_corpus
from hf_mlmt.data.monolingual import monolingual_files, monolingual_sample
from hf_mlmt.errors import UserError
from hf_mlmt.settings.data import DataSettings
from tests import toy
from tests.data.formats import jsonl
from tests.data.layouts import texts, write

PAIRS = [
    ("The cat is asleep.", "Die Katze schläft."),
    ("We drink tea.", "Wir trinken Tee."),
    ("It snows.", "Es schneit."),
]


def table(form, header=""):
    return header + "".join(form.format(n=n + 7, en=en, de=de) + "\n" for n, (en, de) in enumerate(PAIRS))


def read(source, split="test", pairs="en:de"):
    return texts(load_corpus(source, pairs)[split])


def chat(english, german, role="role", content="content", names=("user", "assistant")):
    turns = zip(["system", *names], ["Translate.", english, german], strict=True)
    return [{role: name, content: text} for name, text in turns]


@pytest.mark.parametrize(
    "files",
    [
        {"Pairs in English-German - 2020.tsv": table("{n}\t{en}\t{n}01\t{de}")},
        {"a.csv": table("{n},{de},{en}", ",Deutsch,Englisch\n")},
        {"a.csv": table("{n};{en};{de};news", "id;source;target;domain\n")},
        {"x/a.txt": table("deu\teng\t{de}\t{en}")},
        {"de_en.tsv": table("{de}\t{en}"), "en_fi.tsv": "cat\tkissa\ntea\ttee\n"},
        {"a.jsonl": jsonl({"key": f"k{n}", "left": en, "right": de} for n, (en, de) in enumerate(PAIRS))},
        {"a.jsonl": jsonl({"messages": chat(*pair)} for pair in PAIRS)},
        {"a.jsonl": jsonl({"conversations": chat(*pair, "from", "value", ("human", "gpt"))} for pair in PAIRS)},
    ],
)
def test_the_suggested_entry_gives_the_sentences(files, tmp_path):
    with pytest.raises(UserError) as refused:
        load_corpus(write(tmp_path / "corpus", files), "en:de")
    [entry] = [yaml.safe_load(shlex.split(line)[0]) for line in re.findall(r"--data ('.*')", str(refused.value))]
    assert read(entry | {"split": "test"}) == PAIRS


def test_no_entry_is_suggested_for_a_table_with_one_column_of_text(tmp_path):
    with pytest.raises(UserError) as refused:
        load_corpus(write(tmp_path, {"a.tsv": table("{n}\t{en}")}), "en:de")
    assert "--data" not in str(refused.value)


@pytest.mark.parametrize("form", ["{n}\t{de}", "doc_{n}\t{de}", "eng\t{de}"])
def test_a_side_of_numbers_or_codes_is_refused(form, tmp_path):
    with pytest.raises(UserError, match="column 1 holds numbers or codes"):
        load_corpus({"path": write(tmp_path, {"a.tsv": table(form)}) / "a.tsv", "columns": {"en": 1, "de": 2}}, "en:de")


def test_merged_verses_are_joined_on_both_sides(tmp_path):
    english, german = (
        ["One.", "Two.", "Three.", "Four.", "", "Six."],
        ["Eins. Zwei.", "<range>", "Drei.", "Vier. Fünf.", "<range>", "Sechs."],
    )
    files = {"corpus/eng-engABC.txt": english, "corpus/deu-deu1900.txt": german, "metadata/vref.txt": ["GEN 1:1"] * 6}
    folder = write(tmp_path, {name: "\n".join(lines) + "\n" for name, lines in files.items()})
    assert read({"path": folder, "split": "test"}) == [
        ("One. Two.", "Eins. Zwei."),
        ("Three.", "Drei."),
        ("Six.", "Sechs."),
    ]


def test_a_paratext_project_is_refused_as_usfm(tmp_path):
    files = {
        f"{side}/{name}": "\\v 1 Text" for side in ("EN", "DE") for name in ("01GEN.SFM", "custom.vrs", "custom.sty")
    }
    with pytest.raises(UserError, match="Found no parallel text.*USFM"):
        load_corpus(write(tmp_path, files), "en:de")


def test_rows_that_name_their_languages_as_smol_does(tmp_path):
    languages = {"sl": "en", "tl": "de"}
    files = {
        "test/a.jsonl": jsonl([languages | {"src": "A cat.", "trg": "Eine Katze."}]),
        "test/b.jsonl": jsonl([languages | {"src": "tea", "trgs": ["Tee", "Aufguss"]}]),
        "test/c.jsonl": jsonl([languages | {"srcs": ["Yes.", "No."], "trgs": ["Ja.", "Nein."]}]),
    }
    assert [german for _, german in read(write(tmp_path, files))] == ["Eine Katze.", "Tee", "Aufguss", "Ja.", "Nein."]


def test_a_file_for_each_language_is_joined_by_id(tmp_path):
    rows = [[{"id": n + 9, "iso_15924": "Latn", "text": pair[side]} for n, pair in enumerate(PAIRS)] for side in (0, 1)]
    folder = write(tmp_path, {"devtest/eng_Latn.jsonl": jsonl(rows[0]), "devtest/deu_Latn.jsonl": jsonl(rows[1][::-1])})
    assert read(folder) == read({"path": folder / "devtest/eng_Latn.jsonl", "split": "test"}) == PAIRS


def test_a_dictionary_has_not_slipped_and_is_no_noise(mlmt, tmp_path):
    rng = random.Random(0)

    def word():
        return "".join(rng.choices("aeioukltnrs", k=rng.randint(3, 12)))

    entries = [(word(), "; ".join(word() for _ in range(rng.randint(1, 9)))) for _ in range(600)]
    folder = write(
        tmp_path, {f"train.{name}": "".join(f"{one[n]}\n" for one in entries) for n, name in enumerate(["en", "de"])}
    )
    assert len(read(folder, "train")) + len(read(folder, "dev")) == 600
    assert mlmt("data", "--data", folder, "--pairs", "en:de", "--dropped").out == ""


def test_regional_columns_answer_to_their_language(tmp_path):
    first, second, third = ({"en": english, "de": german} for english, german in PAIRS)
    files = {
        "test.a.jsonl": jsonl([first]),
        "test.b.jsonl": jsonl([{"en-GB": second["en"], "de": second["de"]}, {"en-US": third["en"], "de": third["de"]}]),
        "test.c.csv": "en-AU,de\nGood day.,Guten Tag.\n",
    }
    assert read(write(tmp_path, files)) == [*PAIRS, ("Good day.", "Guten Tag.")]


def test_a_source_marked_as_train_gives_up_no_rows_beside_a_dev_set(corpus, tmp_path):
    extra = {"path": write(tmp_path, {"a.tsv": table("{en}\t{de}", "en\tde\n")}), "split": "train"}
    both = load_corpus([corpus, extra], "en:de")
    assert set(PAIRS) <= set(texts(both["train"])) and len(both["dev"]) == 20
    assert len(load_corpus(extra, "en:de")["dev"]) == 1


def test_a_run_that_began_in_format_version_2_keeps_its_sentences(corpus, mlmt, tmp_path):
    more = write(tmp_path / "more", {"a.tsv": table("{en}\t{de}", "en\tde\n")})
    extra = f"{{path: {more}, split: train}}"
    command = ["train", "--data", corpus, "--data", extra, "--pairs", "en:de", "--out", run := tmp_path / "run"]
    mlmt(*(command := [*command, *toy.SETTINGS, "training.max_steps=2"]), "data.reader_version=2")
    facts = json.loads((run / "request.json").read_text())
    for part in ("request", "resolved"):
        del facts[part]["data.reader_version"]
    (run / "request.json").write_text(json.dumps(facts))
    assert "done already" in mlmt(*command).err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("news.de.gz", gzip.compress(table("{de}").encode(), mtime=0)),
        ("news.jsonl", jsonl({"id": n, "text": de} for n, (_, de) in enumerate(PAIRS))),
        ("news.de.csv", table("{n},{de}", "number,sentence\n")),
        ("both.tsv", table("{en}\t{de}", "English\tde-DE\n")),
    ],
)
def test_monolingual_text_goes_through_the_readers(name, content, tmp_path):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    data = DataSettings(monolingual=tmp_path / name)
    found = monolingual_sample(monolingual_files(data, ["de"])["de"], "de", 10, data)
    assert sorted(found) == sorted(german for _, german in PAIRS)


def test_the_command_shows_what_training_will_drop(mlmt, tmp_path):
    folder = toy.write_corpus(tmp_path, [("train", 200), ("dev", 5)])
    for language, line in {"en": "one two", "de": "eins " * 60}.items():
        (folder / f"train.{language}").write_text((folder / f"train.{language}").read_text() + line + "\n")
    for language in ("nl", "ru"):
        (folder / f"train.{language}").unlink()
    shown = mlmt("data", "--data", folder, "--pairs", "en:de")
    assert "1 of very different lengths" in shown.out and "line 201 (of very different lengths): one two" in shown.err
    assert json.loads(mlmt("data", "--data", folder, "--pairs", "en:de", "--dropped").out)["source"] == "one two"
    assert "different" not in mlmt("data", "--data", folder, "--pairs", "en:de", "data.keep_noisy=true").out
