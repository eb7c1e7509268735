"""Making a tokenizer carry all of a corpus. What it loses is found by encoding the text, and decoding it."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.pieces import NewPiece, algorithm_of, as_cut, edited, unknown_pieces, vocabulary_of
from hf_mlmt.checkpoints.remapping import remap
from hf_mlmt.checkpoints.vocabulary.texts import SPACE_MARKS, Text, encoded, in_lines, word_counts
from hf_mlmt.model.text.ids import as_source, decode_texts, encode_texts

log = logging.getLogger(__name__)

FEWEST_USES = 10  # of a new piece that the tokenizer could do without
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling of Persian, Sinhala and others


def without_losses(checkpoint: Checkpoint, texts: Sequence[Text]) -> tuple[Checkpoint, Counter[str]]:
    """Return a model whose tokenizer makes no `<unk>` of these texts, and keeps the targets' symbols and joiners.

    A word that lost nothing is cut as before. The counts are of each language's words with a missing character.
    """
    losses: Counter[str] = Counter()
    if algorithm_of(checkpoint.tokenizer) == "bytes":
        return checkpoint, losses
    words = [word_counts(text.sentences) for text in texts]
    written = {
        character for text, own in zip(texts, words, strict=True) if text.is_target for character in "".join(own)
    }
    if rewritten := sorted(character for character in written if _is_rewritten(checkpoint, character)):
        log.info(f"The tokenizer no longer rewrites or drops {' '.join(map(_shown, rewritten[:20]))}")
        checkpoint = remap(checkpoint, edited(checkpoint.tokenizer, not_normalized=rewritten), {})
    missing: dict[str, bool] = {}
    for text, own in zip(texts, words, strict=True):
        unknown = _unknown(checkpoint, in_lines(own), text.is_target)
        missing |= unknown
        if lost := {piece for piece in unknown if len(piece) == 1}:
            losses[text.language] += sum(count for word, count in own.items() if not lost.isdisjoint(word))
    return _with_pieces(checkpoint, missing), losses


def with_common_characters(checkpoint: Checkpoint, texts: Sequence[Text]) -> Checkpoint:
    """Give a piece to each common character that the tokenizer spells in bytes."""
    vocabulary = vocabulary_of(checkpoint.tokenizer)
    counts: Counter[str] = Counter()
    for text in texts if "<0x80>" in vocabulary else ():
        counts |= Counter("".join(text.sentences))
    common = "".join(as_cut(checkpoint.tokenizer, character) for character, n in counts.items() if n >= FEWEST_USES)
    spelled = {character for character in common if character not in vocabulary and not character.isspace()}
    return _with_pieces(checkpoint, dict.fromkeys(spelled, False))


def _is_rewritten(checkpoint: Checkpoint, character: str) -> bool:
    """Other forms of a letter or of punctuation stay normalised, since the model has learned them so."""
    category = unicodedata.category(character)
    is_symbol = (category == "No" or category.startswith("S")) and unicodedata.east_asian_width(character) not in "FH"
    if character not in _JOINERS and not (is_symbol and unicodedata.normalize("NFKC", character) != character):
        return False
    tokenizer, config = checkpoint.tokenizer, checkpoint.config
    return (
        character not in decode_texts(tokenizer, config, encode_texts(tokenizer, config, [f"a{character}a"], True))[0]
    )


def _unknown(checkpoint: Checkpoint, lines: Sequence[str], is_target: bool) -> dict[str, bool]:
    found: dict[str, bool] = {}
    for line, ids in zip(lines, encoded(checkpoint, lines, is_target), strict=True):
        if checkpoint.tokenizer.unk_token_id in ids:
            given = line if is_target else as_source(checkpoint.config, line)
            found |= unknown_pieces(checkpoint.tokenizer, given, is_target)
    return found


def _with_pieces(checkpoint: Checkpoint, pieces: Mapping[str, bool]) -> Checkpoint:
    """`pieces` says of each whether it is a gap, which needs only an id, and must not change how any text is cut."""
    if not pieces:
        return checkpoint
    vocabulary = vocabulary_of(checkpoint.tokenizer)
    added = [NewPiece(piece, 1e-5, sides=frozenset([] if pieces[piece] else [False, True])) for piece in sorted(pieces)]
    shown = " ".join(_shown(piece.text) for piece in added[:20])
    log.info(f"The vocabulary gains {len(added):,} characters or pieces that it lacked: {shown}")
    spelled = {piece: _nearest_ids(piece, vocabulary) for piece in pieces}
    return remap(checkpoint, edited(checkpoint.tokenizer, added=added), spelled)


def _nearest_ids(piece: str, vocabulary: Mapping[str, int]) -> list[int]:
    """Return the pieces that a new one starts from: its letters without their accents, or else its bytes."""
    characters = piece.lstrip("".join(SPACE_MARKS))
    bare = (
        character if character in vocabulary else unicodedata.normalize("NFD", character)[0] for character in characters
    )
    in_bytes = (f"<0x{byte:02X}>" for byte in characters.encode())
    return [vocabulary[old] for old in bare if old in vocabulary] or [
        vocabulary[old] for old in in_bytes if old in vocabulary
    ]


def _shown(piece: str) -> str:
    return piece if piece.isprintable() else " ".join(f"U+{ord(character):04X}" for character in piece)
