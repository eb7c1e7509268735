"""Dropping the rows of a table in which one side has slipped against the other."""

from dataclasses import astuple
from typing import Any

import numpy as np
import pyarrow.compute as pc

from hf_mlmt.data.cache import remembered
from hf_mlmt.data.filters.slippage import Slip, find_slips
from hf_mlmt.data.sentences import Sentences
from hf_mlmt.data.split import Bitext, Split
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair

SLIPPED = "slipped"


def slips_in(sentences: Sentences, pair: Pair) -> list[Slip]:
    """Return the stretches of the table's rows that are mispaired. Both directions of a pair get the same."""
    sides = sorted(pair)

    def find() -> dict[str, Any]:
        columns = (sentences.dataset.data.column(language) for language in sides)
        lengths = np.stack([pc.utf8_length(column).fill_null(0).to_numpy() for column in columns])
        rows = np.flatnonzero(lengths.min(0) > 0)
        slips = find_slips(*lengths[:, rows])
        if sentences.rules.spares_dictionaries and sentences.has_headwords(pair, rows):
            slips = [slip for slip in slips if slip.shift]
        return {"slips": [astuple(Slip(int(rows[one.first]), int(rows[one.last]), one.shift)) for one in slips]}

    return [Slip(*slip) for slip in remembered([sentences.key, sides, "slips"], find)["slips"]]


def without_slipped(bitext: Bitext) -> Bitext:
    """Return a bitext without its mispaired rows."""
    slipped = np.zeros(len(bitext.sentences.dataset), dtype=bool)
    for slip in slips_in(bitext.sentences, bitext.pair):
        slipped[slip.first : slip.last + 1] = True
    return bitext.without(slipped[bitext.rows], SLIPPED)


def describe_slip(sentences: Sentences, pair: Pair, slip: Slip) -> str:
    """Say where two sides have slipped, and by how much."""
    first, second = sorted(pair)
    late, early = (second, first) if slip.shift > 0 else (first, second)
    cause = f"the lengths fit better if {late} is {abs(slip.shift)} behind {early}"
    if slip.shift == 0:
        cause = f"the lengths of {first} and {second} have nothing to do with each other, as if one was shuffled"
    end = "the end" if slip.last == len(sentences.dataset) - 1 else f"{sentences.unit} {sentences.numbers[slip.last]}"
    return f"The sides have slipped near {sentences.place(slip.first)}. From there to {end}, {cause}."


def refuse_if_mostly_slipped(split: Split) -> None:
    """Stop if most of a text has slipped. Dropping it would waste much, where one line may be all there is to mend."""
    for bitext in split.bitexts:
        if bitext.dropped[SLIPPED] > len(bitext.rows) and not bitext.is_held_out:
            slip = slips_in(bitext.sentences, bitext.pair)[0]
            raise UserError(
                f"{describe_slip(bitext.sentences, bitext.pair, slip)} Most of this text is mispaired, so mend it or "
                "leave it out. If its pairs are right, set data.keep_slipped=true."
            )
