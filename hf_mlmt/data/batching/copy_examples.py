"""Training examples in which a word and its translation are both a stand-in, so that a model learns to copy those.

When it translates, a stand-in takes the place of each placeholder, address and piece of code.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import sparse
from transformers import PreTrainedTokenizerBase

from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.encoded import EncodedBitext, Example
from hf_mlmt.data.sampling import spread
from hf_mlmt.model.text.masking import STAND_IN

COUNTED_SENTENCES = 5000  # of each bitext, to find which pieces translate each other
LEAST_DICE, FEWEST_MEETINGS = 0.3, 3
MOST_SENTENCE_SHARE = 0.08  # a piece that is in more sentences is likely a function word
LONGEST_WORD = 6  # pieces; in a script without spaces, a single piece is replaced
NUMBERS, MOST_PER_SENTENCE = range(1, 10), 4
_Word = tuple[int, int]  # its first piece, and the one after its last


def linked_pieces(examples: Sequence[Example], size: int) -> dict[int, int]:
    """Map source pieces to the target pieces that they occur with most, where that holds both ways."""

    def occurrences(rows: list[Sequence[int]]) -> sparse.csr_array:
        distinct = [np.unique(row) for row in rows]
        starts = np.cumsum([0, *map(len, distinct)])
        return sparse.csr_array((np.ones(starts[-1]), np.concatenate(distinct), starts), (len(rows), size))

    sources, targets = occurrences([one.source for one in examples]), occurrences([one.target for one in examples])
    in_sources, in_targets, met = sources.sum(0), targets.sum(0), (sources.T @ targets).tocoo()
    dice = 2 * met.data / (in_sources[met.row] + in_targets[met.col])
    is_rare = np.maximum(in_sources[met.row], in_targets[met.col]) <= MOST_SENTENCE_SHARE * len(examples)
    likely = np.flatnonzero((dice >= LEAST_DICE) & (met.data >= FEWEST_MEETINGS) & is_rare)
    links: dict[int, int] = {}
    taken: set[int] = set()
    for index in likely[np.argsort(-dice[likely], kind="stable")]:
        if (source := int(met.row[index])) not in links and (target := int(met.col[index])) not in taken:
            links[source] = target
            taken.add(target)
    return links


class CopyExamples:
    """Changes about `share` of the sentences. What becomes of a batch depends only on the seed and its number."""

    def __init__(self, plan: BatchPlan, tokenizer: PreTrainedTokenizerBase, share: float, most_tokens: int) -> None:
        self.plan, self.share, self.most_tokens, self._links = plan, share, most_tokens, cache(self._find_links)
        self._pieces = dict(enumerate(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))))
        self._stand_ins = {}  # by their number, and whether a space comes before them
        for number in NUMBERS:
            spaced, glued, before = tokenizer(
                [STAND_IN.format(number), "0" + STAND_IN.format(number), "0"], add_special_tokens=False
            )["input_ids"]
            self._stand_ins[number] = {True: spaced, False: glued[len(before) :]}

    def examples(self, batch: np.ndarray, number: int) -> list[Example]:
        """Return the sentences of the plan's batch with this number."""
        examples, rng = self.plan.examples(batch), np.random.RandomState([self.plan.seed, 2, number])
        for row in np.flatnonzero(rng.random_sample(len(examples)) < self.share):
            changed = self._with_stand_ins(examples[row], self._links(self.plan.bitexts[batch[row, 0]]), rng)
            examples[row] = changed if changed.length <= self.most_tokens else examples[row]
        return examples

    def _find_links(self, bitext: EncodedBitext) -> dict[int, int]:
        examples = [bitext.example(row) for row in spread(len(bitext), min(len(bitext), COUNTED_SENTENCES))]
        links = linked_pieces(examples, 1 + max(max(*one.source, *one.target) for one in examples))
        return {source: target for source, target in links.items() if self._is_text(source) and self._is_text(target)}

    def _with_stand_ins(self, example: Example, links: dict[int, int], rng: np.random.RandomState) -> Example:
        source, target = list(example.source), list(example.target)
        words: dict[_Word, _Word] = {}
        for piece in source:
            if piece in links and source.count(piece) == target.count(links[piece]) == 1:
                own, other = self._word(source, source.index(piece)), self._word(target, target.index(links[piece]))
                if other not in words.values():
                    words.setdefault(own, other)
        count = min(len(words), rng.geometric(0.6), MOST_PER_SENTENCE)
        chosen = [list(words.items())[index] for index in rng.permutation(len(words))[:count]]
        # The numbers are in no order, or the model would count the stand-ins instead of copying them.
        numbers = rng.permutation(NUMBERS)[:count].tolist()
        for side, ids in enumerate((source, target)):
            for (start, end), number in sorted(
                zip((pair[side] for pair in chosen), numbers, strict=True), reverse=True
            ):
                ids[start:end] = self._stand_ins[number][self._starts_word(ids[start])]
        return example._replace(source=source, target=target)

    def _word(self, ids: list[int], position: int) -> _Word:
        start, end = position, position + 1
        while start and not self._starts_word(ids[start]) and self._is_text(ids[start - 1]):
            start -= 1
        while end < len(ids) and not self._starts_word(ids[end]) and self._is_text(ids[end]):
            end += 1
        return (start, end) if end - start <= LONGEST_WORD else (position, position + 1)

    def _starts_word(self, piece: int) -> bool:
        return self._pieces.get(piece, "").startswith("▁")

    def _is_text(self, piece: int) -> bool:
        """Return whether a piece has letters, unlike punctuation, a tag, a byte or the end."""
        text = self._pieces.get(piece, "")
        return any(map(str.isalpha, text)) and not text.endswith((">", "<"))
