"""A number for each sentence that is the same for its copies, whatever their case, spacing and punctuation."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Features, Value

from hf_mlmt.data.cache import cached
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.data.split import Bitext
from hf_mlmt.storage.digests import digest

_IGNORED = r"&#?\w+;|-[lr][rs]b-|[\pP\pS\pZ\p{Cf}]"


def text_hash(text: str) -> int:
    """Return a 64-bit hash of a text."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def keys_of(texts: pa.Array) -> np.ndarray:
    """Return each sentence's key, which is 0 if it is missing or blank."""
    bare = pc.replace_substring_regex(pc.utf8_lower(texts), _IGNORED, "")
    wording = pc.if_else(pc.equal(bare, ""), texts, bare).to_pylist()
    return np.array([text_hash(text) if text else 0 for text in wording], dtype=np.uint64)


def column_keys(sentences: Sentences, language: str) -> np.ndarray:
    """Return the key of each row's sentence in one language."""

    def batches() -> Iterator[dict[str, Any]]:
        for chunk in sentences.dataset.data.column(language).chunks:
            yield {"key": keys_of(chunk)}

    return (
        cached(digest(sentences.key, language, "keys"), Features(key=Value("uint64")), batches).data["key"].to_numpy()
    )


def side_keys(bitext: Bitext) -> np.ndarray:
    """Return the keys of the sources and of the targets, as `[2, rows]`."""
    return np.stack([column_keys(bitext.sentences, language)[bitext.rows] for language in bitext.pair])
