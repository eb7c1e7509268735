"""Dropping the rows of a table in which one side has slipped against the other."""

from dataclasses import astuple
from functools import partial

import numpy as np
import pyarrow.compute as pc

from hf_mlmt.data.cache import Facts, remembered
from hf_mlmt.data.filters.slippage import Slip, find_slips
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.data.split import Bitext, Split
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair

SLIPPED = "slipped"  # This is the reason under which rows are dropped.


def slips_in(sentences: Sentences, pair: Pair) -> list[Slip]:
    """Return the stretches of a table's rows that are mispaired. Both directions of a pair get the same."""
    pair = pair.sorted()
    facts = remembered([sentences.key, pair, "slips"], partial(_find_slips_in, sentences, pair))
    return [Slip(*values) for values in facts["slips"]]


def without_slipped(bitext: Bitext) -> Bitext:
    """Return a bitext without its mispaired rows."""
    is_slipped = np.zeros(bitext.sentences.row_count, dtype=bool)
    for slip in slips_in(bitext.sentences, bitext.pair):
        is_slipped[slip.first : slip.last + 1] = True
    return bitext.without(is_slipped[bitext.rows], SLIPPED)


def describe_slip(sentences: Sentences, pair: Pair, slip: Slip) -> str:
    """Say where two sides have slipped, and by how much."""
    source, target = pair.sorted()
    if slip.shift > 0:
        cause = f"the lengths fit better if {target} is {slip.shift} behind {source}"
    elif slip.shift < 0:
        cause = f"the lengths fit better if {source} is {-slip.shift} behind {target}"
    else:
        cause = f"the lengths of {source} and {target} have nothing to do with each other, as if one was shuffled"
    reaches_the_end = slip.last == sentences.row_count - 1
    end = "the end" if reaches_the_end else f"{sentences.unit} {sentences.numbers[slip.last]}"
    return f"The sides have slipped near {sentences.place(slip.first)}. From there to {end}, {cause}."


def refuse_if_mostly_slipped(split: Split) -> None:
    """Refuse a bitext that has mostly slipped. Dropping so much is a waste, if mending one line may be enough."""
    for bitext in split.bitexts:
        if bitext.dropped[SLIPPED] > len(bitext.rows) and not bitext.is_held_out:
            first_slip = slips_in(bitext.sentences, bitext.pair)[0]
            raise UserError(
                f"{describe_slip(bitext.sentences, bitext.pair, first_slip)} Most of this text is mispaired, so mend "
                "it or leave it out. If its pairs are right, set data.keep_slipped=true."
            )


def _find_slips_in(sentences: Sentences, pair: Pair) -> Facts:
    source_lengths = _lengths_in_characters(sentences, pair.src)
    target_lengths = _lengths_in_characters(sentences, pair.tgt)
    rows = np.flatnonzero((source_lengths > 0) & (target_lengths > 0))
    slips = find_slips(source_lengths[rows], target_lengths[rows])
    if sentences.is_dictionary(pair, rows):  # Its lengths are unrelated even where its pairs are right.
        slips = [slip for slip in slips if slip.shift != 0]
    return {"slips": [astuple(slip.renumbered(rows)) for slip in slips]}


def _lengths_in_characters(sentences: Sentences, language: str) -> np.ndarray:
    return pc.utf8_length(sentences.column(language)).fill_null(0).to_numpy()
