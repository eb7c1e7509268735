"""What a tokenizer can carry, found by encoding text and decoding it again."""

import unicodedata
from collections.abc import Sequence

import regex
from transformers import PreTrainedTokenizerBase

from ..config import MlmtConfig
from .ids import encode_texts

# Normalising a symbol changes its meaning, as from 10⁶ to 106, unless it only makes it narrow.
_MAY_BE_NORMALISED = regex.compile(r"[^\p{S}\p{No}]+|[\uff00-\uffef]")
_INVISIBLE = regex.compile(r"[\s\p{Cf}\ufe0e\ufe0f]+")


class Coverage:
    """Which texts reach a model as they are meant. A tokenizer may change spaces, case and the forms of letters."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, config: MlmtConfig) -> None:
        self.tokenizer = tokenizer
        self.config = config
        self.unknown = tokenizer.unk_token_id
        self._known: dict[str, bool] = {}

    def reads(self, text: str) -> bool:
        """Return whether a short text survives as a source."""
        if text not in self._known:
            [ids] = encode_texts(self.tokenizer, self.config, [text])
            self._known[text] = self.has_read(text, ids)
        return self._known[text]

    def has_read(self, text: str, ids: Sequence[int]) -> bool:
        """Return whether the ids that were made of a text still say all of it."""
        if self.unknown in ids:
            return False
        decoded = str(self.tokenizer.decode(list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False))
        return decoded == text or _comparable(decoded) == _comparable(text)


def _comparable(text: str) -> str:
    normalised = _MAY_BE_NORMALISED.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return _INVISIBLE.sub("", normalised).casefold()
