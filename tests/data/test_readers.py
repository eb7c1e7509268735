import gzip
import io
import shutil
import tarfile
import unicodedata

import datasets
import pytest
from datasets import Dataset, DatasetDict, Features, Translation, TranslationVariableLanguages
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt import load_corpus
from hf_mlmt.data.lines import MAX_LINE, read_lines
from hf_mlmt.errors import UserError
from tests.data.formats import jsonl, read, write

PAIRS = [('"Well, it is open.', "„Nun, es ist offen."), ("NA", "007"), ("Green; blue", "Grün; blau")]
EN, DE = ("".join(f"{text}\n" for text in side) for side in zip(*PAIRS, strict=True))
TSV = "en\tde\n" + "".join(f"{en}\t{de}\n" for en, de in PAIRS)
CSV = 'en,de\n"""Well, it is open.","„Nun,\nes ist offen."\nNA,007\nGreen; blue,Grün; blau\n'
RECORDS = [{"en": en, "de": de} for en, de in PAIRS]


LAYOUTS = {
    "plain": {"test.en": EN, "test.de": DE},
    "pair folders": {"de-en/test.en": EN, "de-en/test.de": DE},
    "pair in the name": {"test.en-de.en": EN, "test.en-de.de": DE},
    "language first": {"de_to_en/en.test": EN, "de_to_en/de.test": DE},
    "txt": {"test.en.txt": EN, "test.de.txt": DE},
    "underscore": {"test_en.txt": EN, "test_de.txt": DE},
    "split folder": {"test/English.txt": EN, "test/deu_Latn.txt": DE, "README.md": "About"},
    "gzip": {"test.en.gz": gzip.compress(EN.encode()), "test.de": DE},
    "unpacked by a browser": {"test.en.gz": EN, "test.de": DE},
    "marks": {"test.en": EN.encode("utf-8-sig"), "test.de": DE.encode("utf-16")},
    "endings": {"test.en": EN.replace("\n", "\r\n"), "test.de": DE.replace("\n", "\r")},
    "last line": {"test.en": EN.rstrip(), "test.de": DE + "\n\n"},
    "decomposed": {"test.en": EN, "test.de": unicodedata.normalize("NFD", DE)},
    "stray breaks": {
        "test.en": EN.replace("it is open", "it\u2028is\ropen"),
        "test.de": DE.replace("es ist ", "es\x85ist\f"),
    },
    "tsv": {"test.tsv": TSV},
    "tsv with a title": {"test.tsv": "My corpus\n\n" + TSV.replace("en\tde", "English\tDE") + "\t\n"},
    "tsv from a spreadsheet": {"test.tsv": TSV.replace('"Well, it is open.', '"""Well, it is open."')},
    "csv named tsv": {"test.tsv": CSV},
    "csv": {"test.csv": CSV},
    "semicolons": {
        "test.csv": 'nr.;en;de\n1;"""Well, it is open.";„Nun, es ist offen.\n2;NA;007\n3;"Green; blue";"Grün; blau"'
    },
    "json": {"test.json": jsonl(RECORDS), "config.json": "{\n}"},
    "flat jsonl": {"test.jsonl": jsonl(RECORDS)},
    "translation jsonl": {"test.jsonl": jsonl({"id": 1, "translation": record} for record in RECORDS)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pairs(layout, tmp_path):
    assert read(write(tmp_path, LAYOUTS[layout])) == PAIRS


def test_one_side_stands_for_both(tmp_path):
    assert read(write(tmp_path, LAYOUTS["plain"]) / "test.de") == PAIRS


def test_datasets_own_formats(tmp_path):
    dataset = Dataset.from_dict({"translation": RECORDS}, Features(translation=Translation(["de", "en"])))
    dataset.to_parquet(tmp_path / "validation-00000-of-00001.parquet")
    assert read(tmp_path / "validation-00000-of-00001.parquet", split="dev") == PAIRS
    DatasetDict(test=dataset).save_to_disk(tmp_path / "saved")
    assert read(tmp_path / "saved") == PAIRS


TED_ROWS = [
    {"en": "It &apos;s here .", "pt-br": "Está aqui .", "gl": "__NULL__"},
    {"en": "Yes , now .", "pt-br": "Sim _ _ NULL _ _", "gl": "Si , agora ."},
]
TED_TSV = "talk_name\ten\tpt-br\tcalv\tgl\n" + "".join(
    "talk\t{en}\t{pt-br}\t\t{gl}\n".format_map(row) for row in TED_ROWS
)
TED_PAIRS = [("Si, agora.", "Yes, now."), ("Está aqui.", "It's here.")]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Hub ids resolve to folders here, which Datasets then reads as it would a repository."""
    asked = []

    def local(function):
        def call(name, *args, revision=None):
            asked.append((name, revision))
            if not (tmp_path / name).exists():
                raise ConnectionError("no such dataset")
            return function(str(tmp_path / name), *args)

        return call

    for name in ("load_dataset_builder", "get_dataset_config_names"):
        monkeypatch.setattr(datasets, name, local(getattr(datasets, name)))
    return asked


def test_ted_as_tsv_archive_and_parquet(tmp_path, hub):
    folder = write(tmp_path / "tsv", {"all_talks_test.tsv": TED_TSV})
    with tarfile.open(tmp_path / "ted_talks.tar.gz", "w:gz") as archive:
        archive.add(folder / "all_talks_test.tsv", "all_talks_test.tsv")
    rows = [{name: text for name, text in row.items() if "NULL" not in text} for row in TED_ROWS]
    features = Features(translations=TranslationVariableLanguages(["en", "gl", "pt-br"]))
    parquet = tmp_path / "neulab/ted_multi/plain_text/test/0000.parquet"
    Dataset.from_dict({"translations": rows}, features).add_column("talk_name", ["talk"] * 2).to_parquet(parquet)
    for source in (folder, tmp_path / "ted_talks.tar.gz", tmp_path / "neulab/ted_multi", "ted"):
        assert read(source, "all:en") == TED_PAIRS
    assert list(set(hub)) == [("neulab/ted_multi", "refs/convert/parquet")]


def test_a_hub_dataset_is_read_by_the_configs_of_its_pairs(tmp_path, hub):
    configs = "".join(
        f"- config_name: {n}\n  data_files:\n  - {{split: test, path: {n}.jsonl}}\n" for n in ("de-en", "en-fr")
    )
    files = {"README.md": f"---\nconfigs:\n{configs}---\n", "en-fr.jsonl": "never read"}
    write(tmp_path / "owner/books", files | {"de-en.jsonl": jsonl({"translation": record} for record in RECORDS)})
    assert read("owner/books") == read("owner/books:de-en") == PAIRS
    with pytest.raises(UserError, match="It has: de-en, en-fr"):
        read("owner/books", "en:ja")
    with pytest.raises(UserError, match="Cannot read the dataset owner/other from the Hub.*no file or folder either"):
        read("owner/other")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "Found no parallel text"),
        ({"test.en": EN, "test.de": ""}, "test.de is empty"),
        ({"test.en": EN + "More\n", "test.de": DE}, "test.de has 3 lines, but .*test.en has 4"),
        ({"test.en": EN, "test.de": "\n" + DE}, "test.de has 4 lines, but .*test.en has 3"),
        ({"test.en": EN}, "test.en has no other side"),
        ({"test.en": EN, "train.en": EN, "train.de": DE}, "test.en has no other side"),
        ({"train.en": EN, "train.de": DE}, "no test split for en:de. It has: train"),
        ({"test.en": EN, "test.fr": DE}, "Unknown language 'de'.*The choices are: en, fr"),
        ({"test.en": EN, "test.de": DE, "test.de.txt": DE}, "both the 'de' side"),
        ({"test.en": EN, "test.de": DE.encode("cp1252")}, "test.de, line 1 is not valid utf-8.*data.encoding"),
        ({"test.en": EN.encode("utf-16-le"), "test.de": DE}, "test.en, line 1 is not valid utf-8.*data.encoding"),
        ({"test.en": EN.encode("utf-16-be"), "test.de": DE}, "test.en, line 1 is not valid utf-8.*data.encoding"),
        ({"test.json": '[{"en": "a", "de": "b"}, {"en": ]'}, "test.json, item 2 is not valid JSON"),
        (
            {"test.po": 'msgid "a"\nmsgstr "b"\n'},
            "(?s)test.po does not name a language.*columns: {en: msgid, de: msgstr}",
        ),
        ({"test.po": 'msgid "a"\nnonsense\n'}, "test.po, line 2 is not valid"),
        ({"test.po": 'msgid "a"\nmsgstr "bc\n'}, "test.po, line 2 does not end with the quotation mark"),
        ({"test.csv": "src_lang,tgt_lang,src,tgt\nen,??,a,b\n"}, "line 2: 'tgt_lang' holds '.*', which is not a lang"),
        ({"test.en": EN, "test.de.gz": gzip.compress(DE.encode())[:-9]}, "Cannot read .*test.de.gz"),
        ({"test.en": "a" * (MAX_LINE + 5), "test.de": "b"}, "line 1 is longer than"),
        ({"test.tsv": ""}, "test.tsv is empty"),
        ({"test.tsv": "en\tde\n"}, "test.tsv is empty"),
        ({"test.tsv": TSV.partition("\n")[2]}, "no header.*data.columns"),
        ({"test.tsv": TSV + "a\tb\tc\n"}, "line 5 has 3 cells, but the header has 2"),
        ({"test.tsv": TSV + "a\n"}, "line 5 has 1 cells"),
        ({"test.tsv": "en\tEnglish\tde\na\tb\tc\n"}, "two columns for the language 'en'"),
        ({"test.csv": 'en,de\na,b\n"open,c\nd,e\n'}, "line 3 is not valid CSV"),
        ({"test.jsonl": jsonl(RECORDS) + "{oops\n"}, "line 4 is not valid JSON"),
        ({"test.jsonl": jsonl([{"text": "a"}])}, "neither a `translation` column"),
        ({"test.jsonl": jsonl([{"en": ["a"], "de": "b"}])}, "line 1: 'en' holds a list"),
        ({"test.parquet": "not parquet"}, "Cannot read .*test.parquet"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path, files))


def test_settings_settle_what_is_ambiguous(tmp_path):
    write(tmp_path, {"test.tsv": TSV.replace("en\tde", "So\tJa").encode("cp1252")})
    assert read(tmp_path, encoding="cp1252", columns=["en", "de"]) == [("So", "Ja"), *PAIRS]


def test_all_leaves_out_columns_that_only_look_like_languages(tmp_path, caplog):
    write(tmp_path, {"test.tsv": "id\turl\ten\tno\n1\tsomewhere\tYes\tJa\n"})
    assert list(map(str, load_corpus(tmp_path, "all:en").pairs)) == ["no:en"]
    assert "column 'id' may be no language" in caplog.text and "column 'url' may be no" in caplog.text


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_read_as_its_folder(kind, tmp_path):
    folder = write(tmp_path / "in", {"a/test.en.gz": gzip.compress(EN.encode()), "a/test.de": DE, "old.zip": "x"})
    assert read(shutil.make_archive(tmp_path / "corpus", kind, folder)) == PAIRS


def test_a_changed_file_is_never_served_from_the_cache(tmp_path):
    assert read(write(tmp_path, LAYOUTS["plain"])) == PAIRS
    assert read(write(tmp_path, {"test.de": DE.replace("007", "008")}))[1] == ("NA", "008")


def test_nor_is_one_that_changed_while_it_was_read(tmp_path, monkeypatch):
    def meddle(text):
        write(tmp_path, {"test.de": DE.replace("007", "009")})
        return text

    write(tmp_path, {"test.en": EN, "test.de": DE.replace("007", "006")})
    monkeypatch.setattr("hf_mlmt.data.sentences.clean", meddle)
    with pytest.raises(UserError, match="changed while it was being read"):
        read(tmp_path)


def test_the_same_bytes_in_another_format_are_read_again(tmp_path):
    write(tmp_path, dict.fromkeys(["test.csv", "test.tsv"], 'en\tde\n"Yes"\tJa\n'))
    assert [read(tmp_path / name)[0][0] for name in ("test.csv", "test.tsv")] == ["Yes", '"Yes"']


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\r\0\ufeff")), min_size=1),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_only_line_endings_end_lines(lines, ending, encoding):
    content = "".join(line + ending for line in lines).encode(encoding)
    assert list(read_lines(io.BytesIO(content), "text")) == lines
