"""A key for each sentence: a number that its copies share, whatever their case, spacing and punctuation."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Features, Value

from hf_mlmt.data.cache import Columns, cached
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.data.split import Bitext
from hf_mlmt.storage.digests import digest

# Keys ignore escapes, the Penn Treebank's brackets, punctuation, symbols, spaces and invisible characters.
_IGNORED = r"&#?\w+;|-[lr][rs]b-|[\pP\pS\pZ\p{Cf}]"


def text_hash(text: str) -> int:
    """Return a 64-bit hash of a text."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def keys_of(texts: pa.Array) -> np.ndarray:
    """Return each sentence's key, which is 0 if the sentence is missing or blank."""
    words = pc.replace_substring_regex(pc.utf8_lower(texts), _IGNORED, "")
    # A sentence that is all punctuation is hashed as it is, or it would pass for a blank one.
    hashed_texts = pc.if_else(pc.equal(words, ""), texts, words).to_pylist()
    return np.array([text_hash(text) if text else 0 for text in hashed_texts], dtype=np.uint64)


def column_keys(sentences: Sentences, language: str) -> np.ndarray:
    """Return the key of each row's sentence in one language."""

    def batches() -> Iterator[Columns]:
        for chunk in sentences.column(language).chunks:
            yield {"key": keys_of(chunk)}

    dataset = cached(digest(sentences.key, language, "keys"), Features(key=Value("uint64")), batches)
    return dataset.data["key"].to_numpy()


def side_keys(bitext: Bitext) -> np.ndarray:
    """Return the keys of the sources and of the targets, as `[2, rows]`."""
    return np.stack([column_keys(bitext.sentences, language)[bitext.rows] for language in bitext.pair])


def is_among(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    """Mark the keys that are among `sorted_keys`. Unlike `np.isin`, this sorts nothing again."""
    return np.searchsorted(sorted_keys, keys, "right") > np.searchsorted(sorted_keys, keys, "left")
