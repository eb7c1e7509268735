"""Noticing that a source has one text twice, such as raw and tokenised."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa

from hf_mlmt.data.content_keys import keys_of
from hf_mlmt.data.split import Bitext
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.sources import as_options

COMPARED_PAIRS = 200
MIN_COMMON_SHARE = 0.8  # Two bitexts are one text if this share of their first sentence pairs agree.


@dataclass(frozen=True)
class _Beginning:
    """The first sentence pairs of a bitext, as they are written and by their keys."""

    bitext: Bitext
    texts: set[tuple[str, str]]
    keys: set[tuple[int, int]]

    @staticmethod
    def of(bitext: Bitext) -> "_Beginning":
        sources, targets = bitext.texts(np.arange(min(COMPARED_PAIRS, len(bitext.rows))))
        source_keys = keys_of(pa.array(sources))
        target_keys = keys_of(pa.array(targets))
        texts = set(zip(sources, targets, strict=True))
        return _Beginning(bitext, texts, set(zip(source_keys, target_keys, strict=True)))


def refuse_repeated_text(bitexts: Sequence[Bitext]) -> None:
    """Refuse two tables of one source that begin with the same sentences, written in two ways.

    Exact copies pass. They are reported with the other duplicates.
    """
    groups: dict[tuple[int, Pair], list[Bitext]] = defaultdict(list)
    for bitext in bitexts:
        if len(bitext.rows) > 0:
            groups[bitext.source, bitext.pair].append(bitext)
    for group in groups.values():
        if len(group) == 1:
            continue
        beginnings = [_Beginning.of(bitext) for bitext in group]
        for first, second in combinations(beginnings, 2):
            if _is_same_text_written_otherwise(first, second):
                raise _repeated(first.bitext, second.bitext)


def _is_same_text_written_otherwise(first: _Beginning, second: _Beginning) -> bool:
    common_keys = first.keys & second.keys
    if len(common_keys) < MIN_COMMON_SHARE * max(len(first.keys), len(second.keys)):
        return False
    common_texts = first.texts & second.texts
    # The texts may agree only because one of them was detokenised.
    differ_in_tokenization = first.bitext.sentences.detokenized != second.bitext.sentences.detokenized
    return len(common_texts) < len(common_keys) or differ_in_tokenization


def _repeated(first: Bitext, second: Bitext) -> UserError:
    choices = ""
    for table in (first.sentences.table, second.sentences.table):
        if table.entry:
            choices += as_options([table.entry.model_copy(update={"split": table.split})])
    return UserError(
        f"{first.sentences.name} and {second.sentences.name} hold the same text, in another case or tokenisation. "
        f"Move one out of the folder, or name the files to read, with one of these:{choices}"
    )
