"""Which texts a tokenizer can carry. That is found by encoding a text and decoding it again."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import regex

from ..languages import LanguageSettings
from .ids import encode_texts
from .sides import TextTokenizer, source_side

REMEMBERED_TEXTS = 50_000
# Normalising a symbol changes its meaning, as from 10⁶ to 106, unless it only makes a full-width symbol narrow.
_MAY_BE_NORMALISED = regex.compile(r"[^\p{S}\p{No}]+|[\uff00-\uffef]")
_INVISIBLE = regex.compile(r"[\s\p{Cf}\ufe0e\ufe0f]+")


class Coverage:
    """Tells which texts reach a model with their meaning. A tokenizer may change spaces, case and forms of letters."""

    def __init__(self, tokenizer: TextTokenizer, config: LanguageSettings) -> None:
        self.tokenizer = tokenizer
        self.config = config
        self._source = source_side(tokenizer)
        self.unknown_id = self._source.unk_token_id
        self.reads = lru_cache(REMEMBERED_TEXTS)(self._reads)

    def _reads(self, text: str) -> bool:
        """Return whether a short text survives being encoded as a source."""
        [ids] = encode_texts(self.tokenizer, self.config, [text])
        return self.has_read(text, ids)

    def has_read(self, text: str, ids: Sequence[int]) -> bool:
        """Return whether the ids that a text was encoded as still say all of it."""
        if self.unknown_id in ids:
            return False
        decoded = str(self._source.decode(list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False))
        return decoded == text or _comparable(decoded) == _comparable(text)


def _comparable(text: str) -> str:
    """Remove the differences that a tokenizer is allowed to make."""
    normalised = _MAY_BE_NORMALISED.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return _INVISIBLE.sub("", normalised).casefold()
