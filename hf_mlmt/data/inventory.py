"""What the sources of a corpus hold: its tables, its pairs, and what is left unread."""

import logging
from dataclasses import dataclass, replace

from hf_mlmt.data.readers.table import ReadOptions, Table, Unread
from hf_mlmt.data.sources import describe_unread, files_of, is_on_hub, open_source
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import ALL, Pair, parse_pairs
from hf_mlmt.settings.sources import Source, as_source
from hf_mlmt.storage.reading_rules import reading_rules

log = logging.getLogger(__name__)

_DOUBTFUL = "may be no language, so `all` leaves it out; if it is one, name its pair"


@dataclass(frozen=True)
class Inventory:
    tables: list[tuple[int, Table]]  # each with the position of its source
    unread: list[Unread]
    pairs: list[Pair]
    revisions: dict[int, str]  # the commit of each source that is on the Hub

    @staticmethod
    def of(settings: DataSettings) -> "Inventory":
        """Open every source. Only the beginning of a file is read, unless its languages cannot be told from that."""
        sources, weights = [as_source(one) for one in settings.source], settings.weights
        if not sources:
            raise UserError("No data was given. Use --data, or data.source in a recipe.")
        if weights is not None and len(weights) != len(sources):
            raise UserError(f"data.weights has {len(weights)} values for {len(sources)} sources; it needs one each.")
        patterns = None if settings.pairs is None else parse_pairs(settings.pairs)
        options = ReadOptions(
            pairs=patterns or [Pair(ALL, ALL), Pair(ALL, "en")],
            encoding=settings.encoding,
            columns=tuple(settings.columns) if settings.columns else None,
            spelled_out=files_of(one for one in settings.source if isinstance(one, Source)),
            rules=reading_rules(settings.reader_version),
        )
        found = [open_source(source, options) for source in sources]
        tables = [(position, table) for position, one in enumerate(found) for table in one.tables]
        unread = [*(part for one in found for part in one.unread), *(part for _, t in tables for part in t.unread)]
        names = {table.name for _, table in tables if table.sheet}  # another entry may read a sheet that one leaves
        unread = [part for part in {str(part): part for part in unread}.values() if part.place not in names]
        try:
            pairs = _expand(patterns, [table for _, table in tables], sources)
        except UserError as error:
            raise UserError(f"{error} {describe_unread(unread, options.pairs)}".rstrip()) from None
        entries = {position: table.entry for position, table in tables if is_on_hub(sources[position])}
        revisions = {position: entry.revision for position, entry in entries.items() if entry and entry.revision}
        inventory = Inventory(tables, unread, pairs, revisions)
        has_wildcard = any(ALL in pattern for pattern in options.pairs)
        return replace(inventory, unread=unread + inventory._doubtful()) if has_wildcard else inventory

    def served(self, table: Table) -> list[Pair]:
        """Return the pairs that a table has sentences for."""
        return [pair for pair in self.pairs if table.serves(pair)]

    def describe_unread(self) -> str:
        """Say what was left unread, and how it might be read."""
        return describe_unread(self.unread, self.pairs)

    def report_unread(self) -> None:
        """Warn of what was left out, apart from routine things such as a README."""
        if text := self.describe_unread():
            log.warning(f"Not read: {text}")

    def _doubtful(self) -> list[Unread]:
        return [
            Unread(f"{table.name}, {table.origins[name]}", _DOUBTFUL)
            for _, table in self.tables
            for name in sorted(table.doubtful)
            if all(name not in pair for pair in self.pairs)
        ]


def no_other_side(table: Table) -> UserError:
    """Return the error for one side of an aligned text that stands alone."""
    return UserError(
        f"{table.name} has no other side: no file beside it has the same name with another language. If there is one, "
        "name both, as in --data '{files: {en: a.txt, de: b.txt}, split: train}'."
    )


def _expand(patterns: list[Pair] | None, tables: list[Table], sources: list[Source]) -> list[Pair]:
    where = f"in {', '.join(path for source in sources for path in source.paths())}"
    sure = list(dict.fromkeys(name for table in tables for name in table.languages if name not in table.doubtful))
    doubtful = sorted({name for table in tables for name in table.doubtful} - set(sure))
    if not tables:
        raise UserError(f"Found no parallel text {where}.")
    if all(len(table.languages) == 1 for table in tables):
        raise no_other_side(tables[0])
    patterns = patterns or [Pair(ALL, "en" if "en" in sure else [*doubtful, *sure][-1])]
    shapes = list({(table.languages, table.direction): table for table in tables}.values())
    pairs: list[Pair] = []
    for pattern in patterns:
        for language in pattern:
            if language not in (ALL, *sure, *doubtful):
                raise unknown("language", language, sorted(sure), where, also=doubtful)
        sides = [sorted(sure) if side == ALL else [side] for side in pattern]
        candidates = (Pair(a, b) for a in sides[0] for b in sides[1] if a != b)
        if not (found := [pair for pair in candidates if any(table.serves(pair) for table in shapes)]):
            choices = {
                f"{a}:{b}" for t in shapes for a in t.languages for b in t.languages if a != b and {a, b} & set(pattern)
            }
            raise unknown("pair", pattern, sorted(choices), where)
        pairs += found
    return list(dict.fromkeys(pairs))
