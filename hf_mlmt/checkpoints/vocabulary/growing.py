"""Adding longer subwords for the languages that a vocabulary splits into very short ones."""

import json
import logging
import math
import re
import string
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.vocabulary.editing import NewSubword, edited
from hf_mlmt.checkpoints.vocabulary.losses import FEWEST_USES, with_common_characters
from hf_mlmt.checkpoints.vocabulary.remapping import remap
from hf_mlmt.checkpoints.vocabulary.subwords import (
    CONTINUATION,
    algorithm_of,
    has_model_per_side,
    vocabulary_of,
    without_continuation,
)
from hf_mlmt.checkpoints.vocabulary.texts import SPACE_MARKS, Text, in_lines, in_subwords, word_counts

log = logging.getLogger(__name__)

# A word is held as the subwords that the old vocabulary splits it into.
Word = tuple[str, ...]

# A vocabulary that was made for a language gives 3.5 to 5 bytes per subword, in any script.
FEWEST_BYTES_PER_SUBWORD = 3.0
# These two limits hold for each language.
MOST_SENTENCES = 50_000
MOST_NEW_SUBWORDS = 8000
# New subwords that another language would use are withdrawn, in at most this many rounds.
MOST_ROUNDS = 3
_DIGIT_OR_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation + string.digits)}]")
_FIRST_SYMBOL = 0x10000


@dataclass(frozen=True)
class _Sample:
    """Some sentences of a text, and how the old vocabulary splits them."""

    text: Text
    words: Counter[Word]
    bytes_per_subword: float


def grown(
    checkpoint: Checkpoint,
    texts: Sequence[Text],
    languages: Collection[str],
    fewest_bytes: float = FEWEST_BYTES_PER_SUBWORD,
) -> Checkpoint:
    """Add longer subwords for each of `languages` whose own have under `fewest_bytes`. Others are split as before."""
    if not languages or algorithm_of(checkpoint.tokenizer) == "bytes":
        return checkpoint
    checkpoint = with_common_characters(checkpoint, [text for text in texts if text.language in languages])
    to_grow = []
    to_keep = []
    for text in _distinct_texts(checkpoint, texts):
        sample = _sample_of(checkpoint, text)
        if text.language in languages and sample.bytes_per_subword < fewest_bytes:
            to_grow.append(sample)
        else:
            to_keep.append(sample)

    vocabulary = vocabulary_of(checkpoint.tokenizer)
    protected = _adjacent_subwords(checkpoint, to_keep)
    added: dict[str, NewSubword] = {}
    spellings = {}
    for sample in to_grow:
        side = frozenset([sample.text.is_target])
        for subword, old_subwords in _learn_subwords(sample.words, protected):
            if subword.text in added:
                earlier = added[subword.text]
                added[subword.text] = replace(earlier, sides=earlier.sides | side)
            elif subword.text not in vocabulary:
                added[subword.text] = replace(subword, sides=side)
                spellings[subword.text] = [vocabulary[old] for old in old_subwords]
    if not added:
        return checkpoint

    larger = _with_harmless_subwords(checkpoint, added, [sample.text for sample in to_keep])
    gained = len(vocabulary_of(larger.tokenizer)) - len(vocabulary)
    names = ", ".join(dict.fromkeys(sample.text.language for sample in to_grow))
    log.info(f"The vocabulary splits {names} into short subwords, and gains {gained:,} longer ones.")
    return remap(checkpoint, larger.tokenizer, spellings)


def _distinct_texts(checkpoint: Checkpoint, texts: Sequence[Text]) -> list[Text]:
    """Keep one text for each language, or one for each of its sides if the sides are split differently."""
    sides_differ = has_model_per_side(checkpoint.tokenizer)
    by_language_and_side = {(text.language, sides_differ and text.is_target): text for text in texts}
    return list(by_language_and_side.values())


def _sample_of(checkpoint: Checkpoint, text: Text) -> _Sample:
    step = len(text.sentences) // MOST_SENTENCES + 1
    sentences = text.sentences[::step]
    rows = list(in_subwords(checkpoint, sentences, text.is_target))
    is_wordpiece = algorithm_of(checkpoint.tokenizer) == "wordpiece"
    words = Counter(word for row in rows for word in _words(row, is_wordpiece))
    byte_count = sum(len(sentence.encode()) for sentence in sentences)
    subword_count = sum(len(row) - 1 for row in rows)  # The end token does not count.
    bytes_per_subword = byte_count / subword_count if subword_count else math.inf
    return _Sample(text._replace(sentences=sentences), words, bytes_per_subword)


def _words(subwords: Iterable[str], is_wordpiece: bool) -> Iterator[Word]:
    """Yield the runs of subwords that may be joined. A run ends at a space, a digit or punctuation."""
    word: list[str] = []
    for subword in subwords:
        is_joinable = not _DIGIT_OR_PUNCTUATION.search(without_continuation(subword) if is_wordpiece else subword)
        begins_word = not subword.startswith(CONTINUATION) if is_wordpiece else subword.startswith(SPACE_MARKS)
        if word and (begins_word or not is_joinable):
            yield tuple(word)
            word = []
        if is_joinable:
            word.append(subword)


def _adjacent_subwords(checkpoint: Checkpoint, samples: Sequence[_Sample]) -> set[tuple[str, str]]:
    """Return the pairs of subwords that are adjacent in the samples' words, or in one of the model's prefixes."""
    adjacent: set[tuple[str, str]] = set()
    for ids in (checkpoint.config.prefixes or {}).values():
        adjacent.update(pairwise(checkpoint.tokenizer.convert_ids_to_tokens(ids)))
    for sample in samples:
        for word in sample.words:
            adjacent.update(pairwise(word))
    return adjacent


def _learn_subwords(words: Counter[Word], protected: set[tuple[str, str]]) -> Iterator[tuple[NewSubword, Word]]:
    """Continue BPE from where the vocabulary stops, and yield each new subword with the old ones that spell it.

    A merge is left out if it would join only `protected` pairs, since another language might then use it.
    """
    # BPE starts from single characters, so each old subword is written as one symbol.
    old_subwords = sorted({subword for word in words for subword in word})
    symbol_of = {subword: chr(_FIRST_SYMBOL + number) for number, subword in enumerate(old_subwords)}
    subword_of = {symbol: subword for subword, symbol in symbol_of.items()}
    words_in_symbols = {"".join(symbol_of[subword] for subword in word): count for word, count in words.items()}

    total = sum(len(word) * count for word, count in words.items())
    wanted = min(MOST_NEW_SUBWORDS, round(total**0.5))
    bpe = _train_bpe(words_in_symbols, len(old_subwords) + wanted)
    uses: Counter[str] = Counter()
    for symbols, count in words_in_symbols.items():
        uses.update(dict.fromkeys(bpe.encode(symbols).tokens, count))

    reachable = set(subword_of)
    for left, right in json.loads(bpe.to_str())["model"]["merges"]:
        first = tuple(subword_of[symbol] for symbol in left)
        second = tuple(subword_of[symbol] for symbol in right)
        joined = first + second
        may_occur_elsewhere = set(pairwise(joined)) <= protected
        if left in reachable and right in reachable and not may_occur_elsewhere:
            reachable.add(left + right)
            frequency = max(uses[left + right], 1) / total
            yield NewSubword(_as_one(joined), frequency, (_as_one(first), _as_one(second))), joined


def _as_one(subwords: Word) -> str:
    return subwords[0] + "".join(map(without_continuation, subwords[1:]))


def _train_bpe(counts: dict[str, int], vocabulary_size: int) -> Tokenizer:
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    trainer = trainers.BpeTrainer(vocab_size=vocabulary_size, min_frequency=FEWEST_USES, show_progress=False)
    bpe.train_from_iterator((f"{word} " * count for word, count in counts.items()), trainer)
    return bpe


def _with_harmless_subwords(
    checkpoint: Checkpoint, added: dict[str, NewSubword], unchanged: Sequence[Text]
) -> Checkpoint:
    """Return the old model with a new tokenizer. It has those new subwords that the `unchanged` texts would not use."""
    unchanged = [text._replace(sentences=in_lines(word_counts(text.sentences))) for text in unchanged]
    for _ in range(MOST_ROUNDS + 1):
        larger = checkpoint._replace(tokenizer=edited(checkpoint.tokenizer, added=list(added.values())))
        used: set[str] = set()
        for text in unchanged:
            for row in in_subwords(larger, text.sentences, text.is_target):
                used.update(row)
        if used.isdisjoint(added):
            break
        added = {spelling: subword for spelling, subword in added.items() if spelling not in used}
    return larger
