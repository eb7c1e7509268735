"""Longer pieces for the languages that a vocabulary cuts into very short ones."""

import json
import logging
import re
import string
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.pieces import NewPiece, algorithm_of, edited, has_model_per_side, vocabulary_of
from hf_mlmt.checkpoints.remapping import remap
from hf_mlmt.checkpoints.vocabulary.losses import FEWEST_USES, with_common_characters
from hf_mlmt.checkpoints.vocabulary.texts import SPACE_MARKS, Text, cut, in_lines, word_counts

log = logging.getLogger(__name__)

Word = tuple[str, ...]  # its pieces
# A vocabulary that was made for a language gives 3.5 to 5 bytes per piece, in any script.
FEWEST_BYTES_PER_PIECE = 3.0
MOST_SENTENCES, MOST_NEW_PIECES = 50_000, 8000  # for learning one language's pieces
MOST_ROUNDS = 3  # of taking back the new pieces that another language would use
_NO_LETTER = re.compile(f"[{re.escape(string.punctuation + string.digits)}]")
_FIRST_SYMBOL = 0x10000


def grown(checkpoint: Checkpoint, texts: Sequence[Text], languages: Collection[str]) -> Checkpoint:
    """Add longer pieces for each of `languages` that is cut into very short ones. The others are cut as before."""
    if not languages or algorithm_of(checkpoint.tokenizer) == "bytes":
        return checkpoint
    checkpoint = with_common_characters(checkpoint, [text for text in texts if text.language in languages])
    is_by_side = has_model_per_side(checkpoint.tokenizer)
    poor: dict[tuple[str, bool], Counter[Word]] = {}
    covered = []
    taken = [
        tuple(checkpoint.tokenizer.convert_ids_to_tokens(ids)) for ids in (checkpoint.config.prefixes or {}).values()
    ]
    for text in {(text.language, text.is_target and is_by_side): text for text in texts}.values():
        sample = text.sentences[:: len(text.sentences) // MOST_SENTENCES + 1]
        rows = list(cut(checkpoint, sample, text.is_target))
        words = Counter(word for row in rows for word in _words(row))
        size = sum(len(sentence.encode()) for sentence in sample)
        if text.language in languages and size < FEWEST_BYTES_PER_PIECE * sum(len(row) - 1 for row in rows):
            poor[text.language, text.is_target] = words
        else:
            covered.append(text._replace(sentences=sample))
            taken += words
    neighbours = {pair for word in taken for pair in pairwise(word)}
    vocabulary = vocabulary_of(checkpoint.tokenizer)
    added: dict[str, NewPiece] = {}
    spelled = {}
    for (_, is_target), words in poor.items():
        for piece, word in _learned(words, neighbours):
            if known := added.get(piece.text):
                added[piece.text] = replace(known, sides=known.sides | {is_target})
            elif piece.text not in vocabulary:
                added[piece.text] = replace(piece, sides=frozenset([is_target]))
                spelled[piece.text] = [vocabulary[part] for part in word]
    if not added:
        return checkpoint
    larger = _with_harmless(checkpoint, added, covered)
    gained = len(vocabulary_of(larger.tokenizer)) - len(vocabulary)
    names = ", ".join(dict.fromkeys(language for language, _ in poor))
    log.info(f"The vocabulary cuts {names} into short pieces, and gains {gained:,} longer ones.")
    return remap(checkpoint, larger.tokenizer, spelled)


def _with_harmless(checkpoint: Checkpoint, added: dict[str, NewPiece], covered: Sequence[Text]) -> Checkpoint:
    """Return the model beside a tokenizer with those of the new pieces that the covered texts are not cut into."""
    covered = [text._replace(sentences=in_lines(word_counts(text.sentences))) for text in covered]
    for _ in range(MOST_ROUNDS + 1):
        larger = checkpoint._replace(tokenizer=edited(checkpoint.tokenizer, added=list(added.values())))
        used = {piece for text in covered for row in cut(larger, text.sentences, text.is_target) for piece in row}
        if used.isdisjoint(added):
            break
        added = {text: piece for text, piece in added.items() if text not in used}
    return larger


def _words(pieces: Iterable[str]) -> Iterator[Word]:
    """Yield the runs of pieces that may be joined, which end at spaces, digits and punctuation."""
    word: list[str] = []
    for piece in pieces:
        if word and (piece.startswith(SPACE_MARKS) or _NO_LETTER.search(piece)):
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
