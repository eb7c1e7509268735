"""Fitting a model's vocabulary to a corpus: trimming what its languages do not use, and growing what they lack."""

import json
import logging
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.pieces import NewPiece, algorithm_of, as_cut, edited, vocabulary_of
from hf_mlmt.checkpoints.remapping import ids_in_settings, remap
from hf_mlmt.data.cache import BATCH_ROWS
from hf_mlmt.model.text import encode_texts

log = logging.getLogger(__name__)

Texts = Mapping[str, Sequence[str]]  # sentences in each language
Word = tuple[str, ...]  # its pieces
# A vocabulary that was made for a language gives 3.5 to 5 bytes per piece, in any script.
FEWEST_BYTES_PER_PIECE = 3.0
MOST_SENTENCES, FEWEST_USES, MOST_NEW_PIECES = 50_000, 10, 8000  # for learning one language's pieces
COMMON_SHARE = 0.05  # of the vocabulary, by rank, is kept for words that the corpus lacks
_SPACES = ("\u2581", "\u0120")  # as SentencePiece and byte-level BPE write them
_NO_LETTER = re.compile(f"[{re.escape(string.punctuation + string.digits)}]")
_RESERVED = re.compile("<.+>|__.+__|>>.+<<")
_FIRST_SYMBOL = 0x10000


def lost_characters(checkpoint: Checkpoint, texts: Iterable[str]) -> Counter[str]:
    """Count the characters that the tokenizer would turn into `<unk>`."""
    vocabulary = vocabulary_of(checkpoint.tokenizer)
    has_bytes = "<0x80>" in vocabulary or algorithm_of(checkpoint.tokenizer) == "bytes"
    return Counter() if has_bytes else _missing_characters(checkpoint, texts)


def with_characters(checkpoint: Checkpoint, counts: Counter[str]) -> Checkpoint:
    """Add a piece for each character. One with an accent starts as its bare letter."""
    if not counts:
        return checkpoint
    vocabulary, characters = vocabulary_of(checkpoint.tokenizer), sorted(counts)
    bare = {one: vocabulary.get(unicodedata.normalize("NFD", one)[0]) for one in characters}
    spelled = {one: [bare[one]] if bare[one] is not None else _bytes_of(one, vocabulary) for one in characters}
    log.info(f"The vocabulary gains {len(characters):,} characters that it lacked: {' '.join(characters[:20])}")
    added = [NewPiece(one, share=1e-5) for one in characters]
    return remap(checkpoint, edited(checkpoint.tokenizer, added=added), spelled)  # type: ignore[arg-type]


def grown(checkpoint: Checkpoint, texts: Texts, others: Iterable[str] = ()) -> Checkpoint:
    """Add the characters that are missing, and longer pieces for each language that is cut into very short ones.

    No piece is added that would change how the other languages are cut. `others` only gives its characters.
    """
    if algorithm_of(checkpoint.tokenizer) == "bytes":
        return checkpoint
    everything = [*(text for sentences in texts.values() for text in sentences), *others]
    common = {one: n for one, n in _missing_characters(checkpoint, everything).items() if n >= FEWEST_USES}
    checkpoint = with_characters(checkpoint, lost_characters(checkpoint, everything) | Counter(common))
    words, is_poor = {}, {}
    for language, sentences in texts.items():
        sample = sentences[:: len(sentences) // MOST_SENTENCES + 1]
        rows = list(_pieces(checkpoint, sample, are_targets=True))
        words[language], count = (
            Counter(word for row in rows for word in _words(row)),
            sum(len(row) - 1 for row in rows),
        )
        is_poor[language] = sum(len(text.encode()) for text in sample) < FEWEST_BYTES_PER_PIECE * count
    prefixes = map(checkpoint.tokenizer.convert_ids_to_tokens, (checkpoint.config.prefixes or {}).values())
    taken = [*(word for name in texts if not is_poor[name] for word in words[name]), *map(tuple, prefixes)]
    neighbours = {pair for word in taken for pair in pairwise(word)}
    vocabulary, spelled = vocabulary_of(checkpoint.tokenizer), {}
    added: list[NewPiece] = []
    for language in filter(is_poor.get, texts):
        before = len(added)
        for piece, word in _learned(words[language], neighbours):
            if piece.text not in vocabulary and piece.text not in spelled:
                added.append(piece)
                spelled[piece.text] = [vocabulary[part] for part in word]
        if len(added) > before:
            log.info(f"The vocabulary cuts {language} into short pieces, and gains {len(added) - before:,} for it.")
    return remap(checkpoint, edited(checkpoint.tokenizer, added=added), spelled) if added else checkpoint


def trimmed(checkpoint: Checkpoint, texts: Texts) -> Checkpoint:
    """Drop the pieces that the texts do not use. They are cut as before, and every single character stays."""
    tokenizer = checkpoint.tokenizer
    if algorithm_of(tokenizer) == "bytes":
        return checkpoint
    vocabulary, named = vocabulary_of(tokenizer), ids_in_settings(checkpoint)
    sides = [False, True] if hasattr(tokenizer, "spm_target") else [False]
    rows = (row for sentences in texts.values() for side in sides for row in _pieces(checkpoint, sentences, side))
    kept = {piece for row in rows for piece in row}
    alphabet, common = set("".join(kept)), COMMON_SHARE * len(vocabulary)
    kept |= {piece for piece, one in vocabulary.items() if one in named or (one < common and set(piece) <= alphabet)}
    if algorithm_of(tokenizer) == "bpe":  # which reaches a piece through shorter ones
        kept |= {piece[start:stop] for piece in kept for stop in range(len(piece) + 1) for start in range(stop)}
    kept |= {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    dropped = {piece for piece in vocabulary if piece not in kept and len(piece) > 1 and not _RESERVED.fullmatch(piece)}
    log.info(f"The vocabulary keeps {len(vocabulary) - len(dropped):,} of its {len(vocabulary):,} pieces.")
    return remap(checkpoint, edited(tokenizer, dropped), {})


def _missing_characters(checkpoint: Checkpoint, texts: Iterable[str]) -> Counter[str]:
    written: Counter[str] = Counter()
    for text in texts:
        written.update(text)
    vocabulary, missing = vocabulary_of(checkpoint.tokenizer), Counter[str]()
    for character, count in written.items():
        cut = set(as_cut(checkpoint.tokenizer, character))
        missing.update({one: count for one in cut if one not in vocabulary and not one.isspace()})
    return missing


def _bytes_of(character: str, vocabulary: Mapping[str, int]) -> list[int]:
    return [vocabulary[piece] for byte in character.encode() if (piece := f"<0x{byte:02X}>") in vocabulary]


def _pieces(checkpoint: Checkpoint, sentences: Sequence[str], are_targets: bool) -> Iterator[list[str]]:
    pieces = {one: piece for piece, one in vocabulary_of(checkpoint.tokenizer).items()}
    for start in range(0, len(sentences), BATCH_ROWS):
        batch = sentences[start : start + BATCH_ROWS]
        for ids in encode_texts(checkpoint.tokenizer, checkpoint.config, batch, are_targets):
            yield [pieces[one] for one in ids]


def _words(pieces: Iterable[str]) -> Iterator[Word]:
    """Yield the runs of pieces that may be joined, which end at spaces, digits and punctuation."""
    word: list[str] = []
    for piece in pieces:
        if word and (piece.startswith(_SPACES) or _NO_LETTER.search(piece)):
            yield tuple(word)
            word = []
        if not _NO_LETTER.search(piece):
            word.append(piece)


def _learned(words: Counter[Word], avoided: set[tuple[str, str]]) -> Iterator[tuple[NewPiece, Word]]:
    """Go on with BPE from where the vocabulary stops. Yields each new piece with the old ones that spell it."""
    pieces, total = sorted({piece for word in words for piece in word}), sum(len(w) * n for w, n in words.items())
    symbols = {piece: chr(_FIRST_SYMBOL + number) for number, piece in enumerate(pieces)}
    encoded = {"".join(map(symbols.__getitem__, word)): count for word, count in words.items()}
    learner, wanted = Tokenizer(models.BPE()), min(MOST_NEW_PIECES, round(total**0.5))
    learner.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    trainer = trainers.BpeTrainer(vocab_size=len(pieces) + wanted, min_frequency=FEWEST_USES, show_progress=False)
    learner.train_from_iterator((f"{word} " * count for word, count in encoded.items()), trainer)
    uses: Counter[str] = Counter()
    for word, count in encoded.items():
        uses.update(dict.fromkeys(learner.encode(word).tokens, count))
    reachable = set(symbols.values())
    for left, right in json.loads(learner.to_str())["model"]["merges"]:
        first, second = (tuple(pieces[ord(symbol) - _FIRST_SYMBOL] for symbol in part) for part in (left, right))
        is_elsewhere = set(pairwise(parts := first + second)) <= avoided
        if {left, right} <= reachable and not is_elsewhere:
            reachable.add(left + right)
            share = max(uses[left + right], 1) / total
            yield NewPiece("".join(parts), share, ("".join(first), "".join(second))), parts
