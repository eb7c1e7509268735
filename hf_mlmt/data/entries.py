"""The entries of a glossary or a translation memory. Unlike a corpus, they are not cleaned, filtered or cached."""

from collections.abc import Sequence

from hf_mlmt.data.inventory import Inventory
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import base_language
from hf_mlmt.settings.loading import data_settings
from hf_mlmt.settings.pairs import Pair

Entries = list[tuple[str, str]]


def read_entries(source: str, pairs: Sequence[Pair]) -> dict[Pair, Entries]:
    """Return the sources and targets of those pairs that a source of `--data` has. It must have one of them.

    If only one pair is asked for, a table without a header is taken to have its two languages, in their order.
    """
    if len(pairs) == 1:
        return {pairs[0]: _entries_of(source, pairs[0], columns=list(pairs[0]))}
    offered = set(map(_without_varieties, Inventory.of(data_settings(source=[source], pairs="all:all")).pairs))
    entries = {pair: _entries_of(source, pair) for pair in pairs if _without_varieties(pair) in offered}
    if not entries:
        raise UserError(f"{source} has none of these pairs: {', '.join(map(str, pairs))}.")
    return entries


def _entries_of(source: str, pair: Pair, columns: list[str] | None = None) -> Entries:
    inventory = Inventory.of(data_settings(source=[source], pairs=str(pair), columns=columns))
    [pair] = inventory.pairs
    entries = []
    for _, table in inventory.tables:
        if table.serves(pair):
            for _, (source_text, target_text) in table.rows(pair):
                if source_text and source_text.strip() and target_text and target_text.strip():
                    entries.append((source_text.strip(), target_text.strip()))
    if not entries:
        raise UserError(f"{source} has no entry with text in both {pair.src} and {pair.tgt}.")
    return entries


def _without_varieties(pair: Pair) -> Pair:
    return Pair(base_language(pair.src), base_language(pair.tgt))
