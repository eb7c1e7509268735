"""Making a tokenizer carry all of a corpus. What it loses is found by encoding the text and decoding it again."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.vocabulary.editing import BOTH_SIDES, NewSubword, edited
from hf_mlmt.checkpoints.vocabulary.remapping import remap
from hf_mlmt.checkpoints.vocabulary.subwords import (
    algorithm_of,
    normalized,
    unknown_subwords,
    vocabulary_of,
    without_continuation,
)
from hf_mlmt.checkpoints.vocabulary.texts import SPACE_MARKS, Text, encoded, in_lines, word_counts
from hf_mlmt.model.text.ids import as_source, decode_texts, encode_texts

log = logging.getLogger(__name__)

# A subword that the tokenizer could do without is added only if the text has it this often.
FEWEST_USES = 10
# A subword that was missing is taken to be this rare.
_FREQUENCY_OF_MISSING = 1e-5
# The zero-width joiners are invisible, but are part of the spelling of Persian, Sinhala and other languages.
_JOINERS = "\u200c\u200d"
_MOST_IN_MESSAGE = 20


def without_losses(checkpoint: Checkpoint, texts: Sequence[Text]) -> tuple[Checkpoint, Counter[str]]:
    """Change a model so that its tokenizer makes no `<unk>` of these texts, and keeps the targets' symbols and joiners.

    A word that lost nothing is split as before.

    Returns:
        The changed model, and for each language the number of words that had a missing character.
    """
    damaged_words: Counter[str] = Counter()
    if algorithm_of(checkpoint.tokenizer) == "bytes":
        return checkpoint, damaged_words
    counted_texts = [(text, word_counts(text.sentences)) for text in texts]

    target_characters: set[str] = set()
    for text, words in counted_texts:
        if text.is_target:
            target_characters.update("".join(words))
    rewritten = sorted(character for character in target_characters if _is_wrongly_rewritten(checkpoint, character))
    if rewritten:
        log.info(f"The tokenizer no longer rewrites or drops {_for_message(rewritten)}")
        checkpoint = remap(checkpoint, edited(checkpoint.tokenizer, not_normalized=rewritten), {})

    missing: dict[str, bool] = {}
    for text, words in counted_texts:
        unknown = _unknown_in(checkpoint, in_lines(words), text.is_target)
        missing |= unknown
        lost = {subword for subword in unknown if len(subword) == 1}
        if lost:
            damaged_words[text.language] += sum(count for word, count in words.items() if not lost.isdisjoint(word))
    return with_subwords(checkpoint, missing), damaged_words


def with_common_characters(checkpoint: Checkpoint, texts: Sequence[Text]) -> Checkpoint:
    """Add to the vocabulary each common character that the tokenizer spells in bytes."""
    vocabulary = vocabulary_of(checkpoint.tokenizer)
    falls_back_on_bytes = "<0x80>" in vocabulary
    if not falls_back_on_bytes:
        return checkpoint
    counts: Counter[str] = Counter()
    for text in texts:
        counts |= Counter("".join(text.sentences))
    common: set[str] = set()
    for character, count in counts.items():
        if count >= FEWEST_USES:
            common.update(normalized(checkpoint.tokenizer, character))
    in_bytes = {character for character in common if character not in vocabulary and not character.isspace()}
    return with_subwords(checkpoint, dict.fromkeys(in_bytes, False))


def _is_wrongly_rewritten(checkpoint: Checkpoint, character: str) -> bool:
    """Return whether a character is a symbol or a joiner that does not survive encoding and decoding.

    Other forms of a letter or of punctuation stay normalized, since the model has learned them that way.
    """
    if character not in _JOINERS and not _is_symbol_with_other_normal_form(character):
        return False
    ids = encode_texts(checkpoint.tokenizer, checkpoint.config, [f"a{character}a"], are_targets=True)
    [decoded] = decode_texts(checkpoint.tokenizer, checkpoint.config, ids)
    return character not in decoded


def _is_symbol_with_other_normal_form(character: str) -> bool:
    """Return whether a character is like ² or ™, and not merely the full-width or half-width form of another."""
    category = unicodedata.category(character)
    is_symbol = category == "No" or category.startswith("S")
    is_width_variant = unicodedata.east_asian_width(character) in ("F", "H")
    return is_symbol and not is_width_variant and unicodedata.normalize("NFKC", character) != character


def _unknown_in(checkpoint: Checkpoint, lines: Sequence[str], is_target: bool) -> dict[str, bool]:
    """Return `unknown_subwords` of all the lines."""
    unknown: dict[str, bool] = {}
    for line, ids in zip(lines, encoded(checkpoint, lines, is_target), strict=True):
        if checkpoint.tokenizer.unk_token_id in ids:
            text = line if is_target else as_source(checkpoint.config, line)
            unknown |= unknown_subwords(checkpoint.tokenizer, text, is_target)
    return unknown


def with_subwords(checkpoint: Checkpoint, lacks_only_id: Mapping[str, bool]) -> Checkpoint:
    """Add the mapping's keys. One that lacks only an id joins no SentencePiece model, so no text is split anew."""
    if not lacks_only_id:
        return checkpoint
    subwords = sorted(lacks_only_id)
    added = []
    for subword in subwords:
        sides = frozenset() if lacks_only_id[subword] else BOTH_SIDES
        added.append(NewSubword(subword, _FREQUENCY_OF_MISSING, sides=sides))
    log.info(f"The vocabulary gains {len(added):,} characters or subwords that it lacked: {_for_message(subwords)}")
    vocabulary = vocabulary_of(checkpoint.tokenizer)
    spellings = {subword: _nearest_ids(subword, vocabulary) for subword in subwords}
    return remap(checkpoint, edited(checkpoint.tokenizer, added=added), spellings)


def _nearest_ids(subword: str, vocabulary: Mapping[str, int]) -> list[int]:
    """Return the ids whose embeddings a new subword starts from: its letters without accents, or else its bytes."""
    characters = without_continuation(subword).lstrip("".join(SPACE_MARKS))
    letters = []
    for character in characters:
        without_accent = unicodedata.normalize("NFD", character)[0]
        letters.append(character if character in vocabulary else without_accent)
    byte_tokens = [f"<0x{byte:02X}>" for byte in characters.encode()]
    return _known_ids(letters, vocabulary) or _known_ids(byte_tokens, vocabulary)


def _known_ids(subwords: Iterable[str], vocabulary: Mapping[str, int]) -> list[int]:
    return [vocabulary[subword] for subword in subwords if subword in vocabulary]


def _for_message(subwords: Sequence[str]) -> str:
    """List the first subwords, and write those that are invisible as code points."""
    shown = []
    for subword in subwords[:_MOST_IN_MESSAGE]:
        if subword.isprintable():
            shown.append(subword)
        else:
            shown.extend(f"U+{ord(character):04X}" for character in subword)
    return " ".join(shown)
