import pytest

from hf_mlmt import load_corpus
from hf_mlmt.errors import UserError
from tests.toy import write_corpus


def test_wildcards_expand_to_the_pairs_that_exist(corpus, tmp_path):
    assert ",".join(map(str, load_corpus(corpus, "all:en,en:all,de:en").pairs)) == "de:en,nl:en,ru:en,en:de,en:nl,en:ru"
    for language in ("en", "gl"):
        (tmp_path / f"train.{language}").write_text("text\n")
    assert ",".join(map(str, load_corpus([corpus, tmp_path], "gl:all").pairs)) == "gl:en"
    with pytest.raises(UserError, match="Unknown pair 'gl:de'.*gl:en"):
        load_corpus([corpus, tmp_path], "gl:de")


def test_an_empty_side_drops_its_pair_and_shifts_nothing(tmp_path):
    (tmp_path / "test.en").write_text("a\n\nc\nd\n")
    (tmp_path / "test.de").write_text("A\nB\n \nD\n")
    split = load_corpus(tmp_path, "en:de")["test"]
    assert [(row["src"], row["tgt"]) for row in split] == [("a", "A"), ("d", "D")]
    assert split.dropped() == {"empty": 2}


def test_sources_add_up_and_can_be_read_by_position(corpus, tmp_path):
    split = load_corpus([corpus, write_corpus(tmp_path, [("train", 7), ("dev", 1)])], "en:de")["train"]
    rows = list(split)
    assert len(rows) == 407
    assert split.texts([405, 3]) == ([rows[405]["src"], rows[3]["src"]], [rows[405]["tgt"], rows[3]["tgt"]])


def test_the_phrasebook_has_twelve_targets_and_no_source_twice():
    corpus = load_corpus("phrasebook", "en:all")
    assert len(corpus.pairs) == 12
    sources = [row["src"] for split in corpus.splits for row in corpus[split].of(corpus.pairs[0])]
    assert len(sources) == len(set(sources)) == 3000


def test_the_real_ted_format_reads(real_data):
    corpus = load_corpus(real_data / "ted_tsv", "all:en")
    assert len(corpus.pairs) == 58
    rows = list(corpus.available("train"))
    assert rows
    assert not any("NULL" in row["src"] or "&apos;" in row["src"] + row["tgt"] for row in rows)
