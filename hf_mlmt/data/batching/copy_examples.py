"""Training examples that teach a model to copy stand-ins.

When a model translates, a stand-in such as `X1` takes the place of each placeholder, address and piece of code, and
has to come out unchanged. So in some training examples, a word and its translation are both replaced by one stand-in.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from tokenizers.models import WordPiece
from tokenizers.pre_tokenizers import ByteLevel
from transformers import PreTrainedTokenizerBase

from hf_mlmt.data.batching.batches import STAND_IN_STREAM, BatchPlan
from hf_mlmt.data.batching.encoded import EncodedBitext, Example
from hf_mlmt.data.batching.flat import as_run
from hf_mlmt.data.sampling import spread
from hf_mlmt.model.text.masking import STAND_IN
from hf_mlmt.model.text.sides import source_side

SAMPLE_PAIRS = 5000  # So many sentence pairs of a bitext show which subwords translate each other.
MIN_DICE = 0.3
MIN_COOCCURRENCES = 3
MAX_SENTENCE_SHARE = 0.08  # A subword that is in more of the sentences is likely a function word.
MAX_WORD_SUBWORDS = 6  # A longer word is likely a phrase in a script without spaces, so one subword is replaced.
STAND_IN_NUMBERS = range(1, 10)
MAX_STAND_INS = 4  # A sentence has at most so many.
CHANCE_OF_NO_MORE = 0.6  # After each stand-in, a sentence has this chance of getting no further one.

_Span = tuple[int, int]  # the position of a word's first token, and the position after its last


class _StandIn(NamedTuple):
    """The token ids of one stand-in, which depend on whether a space comes before it."""

    after_space: list[int]
    attached: list[int]


class _Words:
    """Finds and replaces whole words among one side's ids."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, encode: Callable[[list[str]], list[list[int]]]) -> None:
        subwords = dict(enumerate(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))))
        subwords = {token: subword for token, subword in subwords.items() if subword}
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if backend and isinstance(backend.model, WordPiece):
            self._starts = {token for token, subword in subwords.items() if not subword.startswith("##")}
        else:
            space = "Ġ" if backend and isinstance(backend.pre_tokenizer, ByteLevel) else "▁"
            self._starts = {token for token, subword in subwords.items() if subword.startswith(space)}
        self.text = {token for token, subword in subwords.items() if _is_text(subword)}
        self._continuations = self.text - self._starts
        self._stand_ins = {number: _encode_stand_in(encode, number) for number in STAND_IN_NUMBERS}

    def around(self, ids: list[int], position: int) -> _Span:
        """Return the word that has the token at a position."""
        start = position
        while start > 0 and ids[start] not in self._starts and ids[start - 1] in self.text:
            start -= 1
        stop = position + 1
        while stop < len(ids) and ids[stop] in self._continuations:
            stop += 1
        if stop - start > MAX_WORD_SUBWORDS:
            return position, position + 1
        return start, stop

    def replace(self, ids: list[int], words: list[_Span], numbers: list[int]) -> None:
        """Put the stand-ins with these numbers in the words' places."""
        # Going from the end keeps the positions of the remaining words valid.
        for (start, stop), number in sorted(zip(words, numbers, strict=True), reverse=True):
            stand_in = self._stand_ins[number]
            ids[start:stop] = stand_in.after_space if ids[start] in self._starts else stand_in.attached


class CopyExamples:
    """Puts stand-ins into about `share` of the sentence pairs. The seed and a batch's number decide how.

    With a text encoder, the source decides instead. A sentence then has the same states each time that it is drawn.
    A sentence pair stays as it is if it would get more than `max_length` tokens on a side.
    """

    def __init__(self, plan: BatchPlan, tokenizer: PreTrainedTokenizerBase, share: float, max_length: int) -> None:
        self.plan = plan
        self.share = share
        self.max_length = max_length
        source = source_side(tokenizer)
        self._follows_source = source is not tokenizer
        self._source = _Words(source, lambda texts: source(texts, add_special_tokens=False)["input_ids"])
        self._target = self._source
        if source is not tokenizer:
            self._target = _Words(
                tokenizer, lambda texts: tokenizer(text_target=texts, add_special_tokens=False)["input_ids"]
            )
        self._links: dict[int, dict[int, int]] = {}  # The links of each bitext are found when they are first needed.
        self._rng = np.random.RandomState(0)  # It is seeded for each batch, which is faster than making a new one.

    def sides(self, batch: np.ndarray, number: int) -> list[memoryview]:
        """Return `BatchPlan.sides` of the plan's batch with this number, some of them with stand-ins."""
        sides = self.plan.sides(batch)
        if self._follows_source:
            checksums = np.array([zlib.crc32(source) for source in sides[::2]])
            chances = checksums / 2**32
        else:
            self._rng.seed([self.plan.seed, STAND_IN_STREAM, number])
            chances = self._rng.random_sample(len(batch))
        for row in np.flatnonzero(chances < self.share).tolist():
            if self._follows_source:
                self._rng.seed(checksums[row])
            bitext_index = batch.item(row, 0)
            bitext = self.plan.bitexts[bitext_index]
            if bitext_index not in self._links:
                self._links[bitext_index] = self._find_links(bitext)
            source = sides[2 * row].tolist()
            target = sides[2 * row + 1].tolist()
            self._put_stand_ins(source, target, self._links[bitext_index])
            if max(len(bitext.marks.source(source)), len(bitext.marks.target(target))) <= self.max_length:
                sides[2 * row] = as_run(source)
                sides[2 * row + 1] = as_run(target)
        return sides

    def _find_links(self, bitext: EncodedBitext) -> dict[int, int]:
        positions = spread(len(bitext), min(len(bitext), SAMPLE_PAIRS))
        links = _linked_subwords([bitext.example(position) for position in positions]).items()
        return {
            source: target for source, target in links if source in self._source.text and target in self._target.text
        }

    def _put_stand_ins(self, source: list[int], target: list[int], links: dict[int, int]) -> None:
        word_pairs = self._linked_words(source, target, links)
        count = min(len(word_pairs), self._rng.geometric(CHANCE_OF_NO_MORE), MAX_STAND_INS)
        self._rng.shuffle(word_pairs)
        # The numbers are in no order, or the model would learn to count the stand-ins instead of copying them.
        numbers = list(STAND_IN_NUMBERS)
        self._rng.shuffle(numbers)
        self._source.replace(source, [source_word for source_word, _ in word_pairs[:count]], numbers[:count])
        self._target.replace(target, [target_word for _, target_word in word_pairs[:count]], numbers[:count])

    def _linked_words(self, source: list[int], target: list[int], links: dict[int, int]) -> list[tuple[_Span, _Span]]:
        """Return the words that translate each other, going by linked subwords that occur once on their side."""
        translations: dict[_Span, _Span] = {}
        for token in filter(links.__contains__, source):
            if target.count(links[token]) != 1 or source.count(token) != 1:
                continue
            source_word = self._source.around(source, source.index(token))
            target_word = self._target.around(target, target.index(links[token]))
            if source_word not in translations and target_word not in translations.values():
                translations[source_word] = target_word
        return list(translations.items())


def _is_text(subword: str) -> bool:
    """Return whether a subword has letters, unlike punctuation, a language tag, a byte or the end of a sentence."""
    return any(map(str.isalpha, subword)) and not subword.endswith((">", "<"))


def _encode_stand_in(encode: Callable[[list[str]], list[list[int]]], number: int) -> _StandIn:
    text = STAND_IN.format(number)
    # Only some tokenizers put a space before a text. So both forms are encoded behind a digit, which is then cut off.
    after_space, behind_digit, digit = encode(["0 " + text, "0" + text, "0"])
    return _StandIn(after_space[len(digit) :], behind_digit[len(digit) :])


def _linked_subwords(examples: Sequence[Example]) -> dict[int, int]:
    """Link source subwords one to one with the target subwords that they occur with most, the surest links first."""
    vocabulary_size = 1 + max(max(*example.source, *example.target) for example in examples)
    sources = _occurrences([example.source for example in examples], vocabulary_size)
    targets = _occurrences([example.target for example in examples], vocabulary_size)
    cooccurrences = (sources.T @ targets).tocoo()
    # These have an entry for each two subwords that are ever in one sentence pair.
    source_counts = sources.sum(axis=0)[cooccurrences.row]
    target_counts = targets.sum(axis=0)[cooccurrences.col]
    dice = 2 * cooccurrences.data / (source_counts + target_counts)
    is_rare = np.maximum(source_counts, target_counts) <= MAX_SENTENCE_SHARE * len(examples)
    candidates = np.flatnonzero((dice >= MIN_DICE) & (cooccurrences.data >= MIN_COOCCURRENCES) & is_rare)

    links: dict[int, int] = {}
    linked_targets: set[int] = set()
    for index in candidates[np.argsort(-dice[candidates], kind="stable")]:
        source = int(cooccurrences.row[index])
        target = int(cooccurrences.col[index])
        if source not in links and target not in linked_targets:
            links[source] = target
            linked_targets.add(target)
    return links


def _occurrences(sentences: Sequence[Sequence[int]], vocabulary_size: int) -> sparse.csr_array:
    """Return `[sentences, vocabulary]`, with a 1 for each token that a sentence has."""
    distinct_tokens = [np.unique(ids) for ids in sentences]
    row_starts = np.cumsum([0, *map(len, distinct_tokens)])
    columns = np.concatenate(distinct_tokens)
    return sparse.csr_array((np.ones(len(columns)), columns, row_starts), shape=(len(sentences), vocabulary_size))
