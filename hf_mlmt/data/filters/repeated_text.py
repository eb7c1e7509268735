"""Noticing that a folder has one text twice, such as raw and tokenised."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa

from hf_mlmt.data.content_keys import keys_of
from hf_mlmt.data.split import Bitext
from hf_mlmt.errors import UserError
from hf_mlmt.settings.sources import as_options

SAMPLE, SAME_SHARE = 200, 0.8


def refuse_copies(bitexts: Sequence[Bitext]) -> None:
    """Stop if two tables of a source begin with the same sentences in two spellings. Exact copies are duplicates."""
    groups = defaultdict(list)
    for bitext in bitexts:
        if len(bitext.rows):
            groups[bitext.source, bitext.pair].append(bitext)
    for group in (group for group in groups.values() if len(group) > 1):
        starts = {bitext: bitext.texts(np.arange(min(SAMPLE, len(bitext.rows)))) for bitext in group}
        keys = {
            bitext: set(zip(*(keys_of(pa.array(side)) for side in starts[bitext]), strict=True)) for bitext in group
        }
        for one, other in combinations(group, 2):
            if len(keys[one] & keys[other]) >= SAME_SHARE * max(len(keys[one]), len(keys[other])):
                exact = set(zip(*starts[one], strict=True)) & set(zip(*starts[other], strict=True))
                if (
                    len(exact) < len(keys[one] & keys[other])
                    or one.sentences.detokenized != other.sentences.detokenized
                ):
                    raise _twice(one, other)


def _twice(*copies: Bitext) -> UserError:
    tables = [bitext.sentences.table for bitext in copies]
    entries = [table.entry.model_copy(update={"split": table.split}) for table in tables if table.entry]
    return UserError(
        f"{tables[0].name} and {tables[1].name} hold the same text, in another case or tokenisation. Move one out of "
        f"the folder, or name the files to read, with one of these:{''.join(as_options([entry]) for entry in entries)}"
    )
