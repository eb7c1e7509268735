"""The target vocabulary: those of the encoder's subwords that the targets use, and bytes for any other text.

A name is then split alike on both sides, and each subword's vector can start from what the encoder knows of it.
"""

import math
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from tokenizers import Encoding, Tokenizer, models
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.vocabulary.editing import UNREACHABLE_SCORE
from hf_mlmt.checkpoints.vocabulary.texts import word_counts
from hf_mlmt.data.cache import BATCH_ROWS
from hf_mlmt.data.vocabulary import BOS, BYTE_TOKENS, EOS, PAD, SPACE_MARK, UNK, lossless_tokenizer_options
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.tokenizer import MlmtTokenizer

# These are subwords whatever the text has, so that a special token which is typed can be spelled out.
_ALWAYS_KEPT = SPACE_MARK + string.ascii_letters + string.digits + string.punctuation
_RARE = 0.5  # the count of a character that the text has only within longer subwords
_FIRST_IDS = 4  # The special tokens have these.


@dataclass(frozen=True)
class UsedSubwords:
    """The encoder's subwords in a text, each spelled as the text has it, with SentencePiece's mark for a space.

    Attributes:
        counts: How often each is used. Every character of the text is among them too.
        encoder_ids: The encoder's id of each that it knows.
    """

    counts: dict[str, float]
    encoder_ids: dict[str, int]

    @staticmethod
    def of(source: PreTrainedTokenizerBase, sentences: Iterable[str]) -> "UsedSubwords":
        """Split sentences with the encoder's tokenizer, and count the subwords."""
        counts: Counter[str] = Counter()
        characters: Counter[str] = Counter()
        encoder_ids = {}
        words = iter(word_counts(sentences).items())
        while batch := list(islice(words, BATCH_ROWS)):
            texts = [f" {word}" for word, _ in batch]
            encodings = source.backend_tokenizer.encode_batch(texts, add_special_tokens=False)
            for (word, count), encoding in zip(batch, encodings, strict=True):
                characters.update(dict.fromkeys(word, count))
                for subword, token in _as_spelled(word, encoding):
                    if token != source.unk_token_id:
                        counts[subword] += count
                        encoder_ids[subword] = token
        rare = dict.fromkeys([*(character for character, _ in characters.most_common()), *_ALWAYS_KEPT], _RARE)
        # A character that the encoder lacks is as frequent as the text has it.
        unknown = {text: count for text, count in characters.items() if source.unk_token_id in source.encode(text)}
        for character in rare.keys() - encoder_ids.keys():
            if (token := source.backend_tokenizer.token_to_id(character)) is not None:
                encoder_ids[character] = token
        return UsedSubwords(rare | unknown | dict(counts), encoder_ids)

    def most_useful(self, count: int) -> list[str]:
        """List up to so many subwords: the characters, which take at most half of the places, and the most frequent."""
        by_count = sorted(self.counts, key=lambda subword: -self.counts[subword])
        characters = [subword for subword in by_count if len(subword) == 1][: count // 2]
        return list(dict.fromkeys([*_ALWAYS_KEPT, *characters, *by_count]))[:count]

    def vectors(self, subwords: Sequence[str], embedding: Tensor) -> tuple[Tensor, Tensor]:
        """Return the positions of those subwords that the encoder knows, and its vector for each of them."""
        known = [position for position, subword in enumerate(subwords) if subword in self.encoder_ids]
        ids = [self.encoder_ids[subwords[position]] for position in known]
        return torch.tensor(known, dtype=torch.long), embedding[ids].float()


def _as_spelled(word: str, encoding: Encoding) -> Iterator[tuple[str, int]]:
    """Yield each subword of a word with its id. The offsets keep what a tokenizer normalizes, such as capitals."""
    text = SPACE_MARK + word
    start = 0
    for subword, token, (_, end) in zip(encoding.tokens, encoding.ids, encoding.offsets, strict=True):
        if subword == SPACE_MARK:
            end = 1  # Its offsets would be those of the first letter.
        if end > start:
            yield text[start:end], token
            start = end


def two_sided_tokenizer(
    source: PreTrainedTokenizerBase, used: UsedSubwords, tags: list[str], vocab_size: int
) -> MlmtTokenizer:
    """Return a tokenizer with at most `vocab_size` target subwords, among them the special tokens, tags and bytes."""
    special_tokens = [UNK, BOS, EOS]
    # `generate` finds a source's padding by the config's one id for it.
    if source.pad_token_id >= _FIRST_IDS:
        raise UserError(f"A text encoder's padding must have an id under {_FIRST_IDS}, and not {source.pad_token_id}.")
    special_tokens.insert(source.pad_token_id, PAD)
    reserved = [*special_tokens, *tags, *(f"<0x{byte:02X}>" for byte in range(BYTE_TOKENS))]
    fewest = len(reserved) + len(_ALWAYS_KEPT)
    if vocab_size < fewest:
        raise UserError(
            f"model.vocab_size={vocab_size} is too small: the 256 bytes, the tags, the special tokens and the ASCII "
            f"characters leave no room. Use at least {fewest}."
        )
    total = sum(used.counts.values())
    scores = dict.fromkeys(reserved, UNREACHABLE_SCORE)
    for subword in used.most_useful(vocab_size - len(reserved)):
        scores.setdefault(subword, math.log(used.counts[subword] / total))
    backend = Tokenizer(models.Unigram(list(scores.items()), special_tokens.index(UNK), byte_fallback=True))
    return MlmtTokenizer(source, **lossless_tokenizer_options(backend, tags))
