"""Reading the bitexts of one split as its files have them, before any rows are held out or filtered."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from hf_mlmt.data.filters.repeated_text import refuse_repeated_text
from hf_mlmt.data.inventory import Inventory, no_other_side
from hf_mlmt.data.sentences import Sentences, read_sentences
from hf_mlmt.data.split import Bitext
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import Pair

log = logging.getLogger(__name__)


def read_bitexts(inventory: Inventory, split: str, settings: DataSettings) -> list[Bitext]:
    """Return a bitext for each table of a split and each pair that the table serves."""
    bitexts = []
    for source, table in inventory.tables:
        if table.split != split:
            continue
        if len(table.languages) == 1 and inventory.uses(table.languages[0]):
            raise no_other_side(table)
        pairs = inventory.served(table)
        if not pairs:
            continue
        languages = sorted({language for pair in pairs for language in pair})
        sentences = read_sentences(table, languages, settings.detokenize, inventory.rules)
        weight = settings.weights[source] if settings.weights else 1.0
        bitexts += [_bitext(pair, sentences, source, weight) for pair in pairs]
    if inventory.rules.refuses_repeated_text:
        refuse_repeated_text(bitexts)
    if settings.detokenize == "auto":
        _report_detokenized(split, bitexts)
    return bitexts


def _bitext(pair: Pair, sentences: Sentences, source: int, weight: float) -> Bitext:
    """Return the rows that have text on both sides."""
    shorter_side = np.minimum(sentences.lengths(pair.src), sentences.lengths(pair.tgt))
    counts = {"untranslated": int((shorter_side < 0).sum()), "empty": int((shorter_side == 0).sum())}
    dropped = Counter({reason: count for reason, count in counts.items() if count > 0})
    rows = np.flatnonzero(shorter_side > 0).astype(np.uint32)
    return Bitext(pair, sentences, rows, source, weight, dropped)


def _report_detokenized(split: str, bitexts: Sequence[Bitext]) -> None:
    tables = list(dict.fromkeys(bitext.sentences for bitext in bitexts if bitext.sentences.detokenized))
    if not tables:
        return
    languages = sorted({language for sentences in tables for language in sentences.detokenized})
    places = tables[0].name
    if len(tables) > 1:
        places += f" and {len(tables) - 1} more"
    log.info(
        f"The {split} text in {', '.join(languages)} is tokenised ({places}), and is turned into natural text. "
        "data.detokenize=false keeps it as it is."
    )
