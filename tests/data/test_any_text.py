"""Whatever a sentence holds, every format gives it back, beside its own translation."""

import bz2
import gzip
import lzma
import re
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt.errors import UserError
from tests.data.formats import as_csv, jsonl, parquet, read, segments, tmx, write, xlsx

WORDS = ["NA", "null", "007", '"', "'", ";", ",", "|", "&", "<b>", "]]>", "&amp;", "\\", "#", "e\u0301", "日本", "😀"]
BREAKS = [" ", "\u2028", "\x85", "\f", "\r"]
# It starts with a word, so that it is not blank, nor a header or a formula.
sentences = st.lists(st.sampled_from([*WORDS, *BREAKS]), max_size=8).map(lambda parts: "Say " + "".join(parts))
pairs = st.lists(st.tuples(sentences, sentences), min_size=1, max_size=5)


def side(rows, index):
    return [row[index] for row in rows]


def records(rows):
    return [{"translation": {"en": en, "de": de}} for en, de in rows]


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


def for_excel(rows):
    return [[text.replace("\f", "_x000C_").replace("\r", "_x000D_") for text in row] for row in rows]


TEXT = {
    "aligned": lambda rows: {"test.en": lines(side(rows, 0)), "test.de": lines(side(rows, 1))},
    "tsv": lambda rows: {"test.tsv": lines(map("\t".join, [("en", "de"), *rows]))},
    "csv": lambda rows: {"test.csv": as_csv([("en", "de"), *rows])},
    "semicolons": lambda rows: {"test.csv": as_csv([("Notes",), (), ("EN", "German"), *rows], ";")},
    "jsonl": lambda rows: {"test.jsonl": jsonl(records(rows))},
    "tmx": lambda rows: {"test.tmx": tmx(rows).replace("\f", " ").replace(' encoding="UTF-8"', "")},
    "iwslt": lambda rows: {"tst2010.en.xml": segments(side(rows, 0)), "tst2010.de.xml": segments(side(rows, 1))},
}
BINARY = {
    "xlsx": lambda rows: {"test.xlsx": xlsx(Sheet=[("en", "de"), *for_excel(rows)])},
    "parquet": lambda rows: {"test.parquet": parquet(records(rows))},
}
PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
PACKERS[".zst"] = lambda content: pa.compress(content, "zstd", asbytes=True)


@pytest.mark.parametrize("name", [*TEXT, *BINARY])
@given(pairs, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans(), st.sampled_from(list(PACKERS)))
def test_every_format_gives_the_same_pairs(name, tmp_path_factory, rows, encoding, crlf, suffix):
    files = {}
    for file, content in (TEXT | BINARY)[name](rows).items():
        if name in TEXT:
            content = (re.sub("\r?\n", "\r\n", content) if crlf else content).encode(encoding)
        files[file + suffix] = PACKERS[suffix](content)
    expected = [tuple(unicodedata.normalize("NFC", " ".join(text.split())) for text in row) for row in rows]
    assert read(write(tmp_path_factory.mktemp("any"), files), detokenize=False) == expected


@pytest.mark.parametrize("name", [*TEXT, *BINARY])
@given(st.floats(0, 1), st.integers(0, 20), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_refused_with_a_message(name, tmp_path_factory, where, lost, added):
    file, content = (files := (TEXT | BINARY)[name]([("Yes.", "Ja."), ("No.", "Nein.")])).popitem()
    content = content if isinstance(content, bytes) else content.encode()
    at = int(where * len(content))
    folder = write(tmp_path_factory.mktemp("damaged"), files | {file: content[:at] + added + content[at + lost :]})
    try:
        assert read(folder)
    except UserError as error:
        assert str(folder) in str(error) or "has text on both sides" in str(error)
