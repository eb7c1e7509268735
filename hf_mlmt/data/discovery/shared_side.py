"""Finding the sentence pairs of two languages that each come only with a third: those that share their third side."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hf_mlmt.data.readers.columns import is_missing
from hf_mlmt.data.readers.table import Rows, Table
from hf_mlmt.model.text.cleaning import clean
from hf_mlmt.settings.pairs import ALL, Pair

log = logging.getLogger(__name__)


class _Side(NamedTuple):
    """A table that has one language of a pair together with the shared language."""

    table: Table
    language: str
    shared: str

    def sentences(self) -> Iterator[tuple[int, str, str]]:
        """Yield each complete row's number, its shared sentence and its own."""
        for number, (shared, own) in self.table.rows([self.shared, self.language]):
            if shared and own and clean(shared) and not is_missing(shared):
                yield number, clean(shared), own


def joined_tables(tables: Sequence[tuple[int, Table]], asked: Sequence[Pair]) -> list[tuple[int, Table]]:
    """Return tables for the pairs that are asked for by name, and that only a shared language gives.

    Each table comes after the position of its source. Only tables of the same split are joined.
    """
    all_tables = [table for _, table in tables]
    joined = []
    for pair in dict.fromkeys(asked):
        if ALL in pair or any(table.serves(pair) for table in all_tables):
            continue
        shared = _shared_language(all_tables, pair)
        if shared is None:
            continue
        for position, table in tables:
            others = [other for other in all_tables if other.split == table.split and _has(other, pair.tgt, shared)]
            if others and _has(table, pair.src, shared):
                sides = [_Side(other, pair.tgt, shared) for other in others]
                candidate = _joined(_Side(table, pair.src, shared), sides, pair)
                if next(candidate.rows(pair), None):
                    joined.append((position, candidate))
        if any(table.serves(pair) for _, table in joined):
            log.info(f"No file has {pair}, so its sentence pairs are those that share their side in {shared}.")
    return joined


def _has(table: Table, *languages: str) -> bool:
    return set(languages) <= set(table.languages) - table.doubtful


def _shared_language(tables: Sequence[Table], pair: Pair) -> str | None:
    """Return the language that most tables have together with a language of the pair, if both come with it."""
    partners = []
    for language in pair:
        its_tables = [table for table in tables if language in table.languages]
        partners.append([other for table in its_tables for other in table.languages if _has(table, other)])
    common = sorted(set(partners[0]) & set(partners[1]) - set(pair))
    return max(common, key=lambda language: (language == "en", sum(map(language.__eq__, partners[0]))), default=None)


def _joined(source: _Side, targets: Sequence[_Side], pair: Pair) -> Table:
    def rows(languages: Sequence[str]) -> Rows:
        waiting: dict[str, deque[str]] = {}
        for target in targets:
            for _, shared, own in target.sentences():
                waiting.setdefault(shared, deque()).append(own)
        for number, shared, own in source.sentences():
            # A sentence that comes several times on both sides is paired in its order.
            if waiting.get(shared):
                cells = {pair.src: own, pair.tgt: waiting[shared].popleft()}
                yield number, [cells[language] for language in languages]

    def fingerprint(languages: Sequence[str]) -> object:
        sides = [source, *targets]
        return [[side.table.fingerprint([side.shared, side.language]), side.table.encoding] for side in sides]

    target_names = " and ".join(target.table.name for target in targets)
    target_origins = " and ".join(target.table.origins[pair.tgt] for target in targets)
    return Table(
        name=f"{source.table.name} (joined with {target_names})",
        origins={pair.src: source.table.origins[pair.src], pair.tgt: target_origins},
        rows=rows,
        fingerprint=fingerprint,
        unit=source.table.unit,
        direction=pair,
        split=source.table.split,
        joins=(source.table, *(target.table for target in targets)),
    )
