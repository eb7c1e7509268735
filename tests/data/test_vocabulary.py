import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from hf_mlmt import load_corpus
from hf_mlmt.data.vocabulary import to_tokenizer, train_sentencepiece
from hf_mlmt.errors import UserError


def canonical(text):
    return " ".join(unicodedata.normalize("NFC", text).split())


def round_trip(tokenizer, lines):
    return [canonical(line) for line in tokenizer.batch_decode(tokenizer(lines)["input_ids"], skip_special_tokens=True)]


@pytest.fixture(scope="module")
def tokenizer(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    load_corpus(corpus, "en:all").train_tokenizer(400).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"])))
def test_any_text_comes_back(tokenizer, text):
    assert round_trip(tokenizer, [text]) == [canonical(text)]


def test_special_spellings_stay_text(tokenizer):
    line = ">>de<< one </s> <pad> <0x41> ▁x a▁ （１），ﬁ ."
    assert round_trip(tokenizer, [line]) == [line]
    assert [index for index in tokenizer(line)["input_ids"] if index in tokenizer.all_special_ids] == [3]
    assert tokenizer.convert_tokens_to_ids(["<pad>", "</s>", ">>de<<", ">>nl<<", ">>ru<<"]) == [0, 3, 4, 5, 6]


def test_ids_equal_sentencepieces():
    corpus = load_corpus("phrasebook", "en:ru,en:ja")
    pieces = train_sentencepiece([row["tgt"] for row in corpus["train"]], 700, [">>ru<<"])
    lines = [row[side] for row in corpus["test"] for side in ("src", "tgt")]
    assert to_tokenizer(pieces, [">>ru<<"])(lines, add_special_tokens=False)["input_ids"] == pieces.encode(lines)


def test_a_large_script_cannot_overflow_a_small_vocabulary():
    lines = ["".join(chr(0x4E00 + (line * 7 + n) % 3000) for n in range(20)) for line in range(500)]
    tokenizer = to_tokenizer(train_sentencepiece(lines, 400, []), [])
    assert len(tokenizer) <= 400
    assert round_trip(tokenizer, lines) == lines


def test_too_small_a_vocabulary_is_refused(corpus):
    with pytest.raises(UserError, match="at least 277"):
        load_corpus(corpus, "en:de").train_tokenizer(200)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "pairs"), [("multi30k", "en:de"), ("ted", "ja:en,ar:en,be:en")])
def test_every_line_of_ntrex_comes_back(real_data, name, pairs):
    tokenizer = load_corpus(real_data / name, pairs).train_tokenizer(4000)
    files = sorted((real_data / "ntrex").glob("test.*"))
    assert len(files) == 57
    for file in files:
        lines = file.read_bytes().decode().removesuffix("\n").split("\n")
        assert round_trip(tokenizer, lines) == [canonical(line) for line in lines], file.name
