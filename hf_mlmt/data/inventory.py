"""What the sources of a corpus hold: their tables, the pairs that these serve, and what is left unread."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product

from hf_mlmt.data.discovery.proposals import describe_unread
from hf_mlmt.data.discovery.shared_side import joined_tables
from hf_mlmt.data.readers.table import ReadOptions, Table, Unread
from hf_mlmt.data.sources import files_of, is_on_hub, open_source
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import ALL, Pair, parse_pairs
from hf_mlmt.settings.sources import Source, as_source
from hf_mlmt.storage.reading_rules import ReadingRules, reading_rules

log = logging.getLogger(__name__)

# If no pairs are asked for, the tables are opened for these, and the default is chosen from their languages.
_PAIRS_OF_ANY_DEFAULT = (Pair(ALL, ALL), Pair(ALL, "en"))


@dataclass(frozen=True)
class Inventory:
    """The contents of all sources of a corpus. A source is known by its position in `data.source`.

    Attributes:
        tables: Each table, after the position of its source.
        unread: The files, sheets and columns that are left out.
        pairs: The language pairs, with any wildcard expanded.
        revisions: The commit of each source that is on the Hub.
        rules: The rules by which the sources are read.
    """

    tables: list[tuple[int, Table]]
    unread: list[Unread]
    pairs: list[Pair]
    revisions: dict[int, str]
    rules: ReadingRules

    @staticmethod
    def of(settings: DataSettings) -> "Inventory":
        """Open every source. Only the beginning of a file is read, unless its languages cannot be told from that."""
        sources = _checked_sources(settings)
        patterns = None if settings.pairs is None else parse_pairs(settings.pairs)
        options = ReadOptions(
            pairs=patterns or _PAIRS_OF_ANY_DEFAULT,
            encoding=settings.encoding,
            column_languages=tuple(settings.columns) if settings.columns else None,
            claimed_files=files_of(entry for entry in settings.source if isinstance(entry, Source)),
            rules=reading_rules(settings.reader_version, settings.held_out_by),
        )
        tables_with_sources = []
        unread = []
        revisions = {}
        for position, source in enumerate(sources):
            found = open_source(source, options)
            unread += found.unread
            for table in found.tables:
                tables_with_sources.append((position, table))
                if table.entry and table.entry.revision and is_on_hub(source):
                    revisions[position] = table.entry.revision

        tables_with_sources += joined_tables(tables_with_sources, patterns or ())
        tables = [table for _, table in tables_with_sources]
        unread = _all_unread(unread, tables)
        try:
            pairs = _expand_pairs(patterns, tables, sources)
        except UserError as error:
            raise UserError(f"{error} {describe_unread(unread, options.pairs)}".rstrip()) from None
        if ALL in options.asked_languages:
            unread += _left_out_by_wildcard(tables, pairs)
        return Inventory(tables_with_sources, unread, pairs, revisions, options.rules)

    def served(self, table: Table) -> list[Pair]:
        """Return the pairs that a table has sentences for."""
        return [pair for pair in self.pairs if table.serves(pair)]

    def is_read(self, table: Table) -> bool:
        """Return whether a table serves a pair, by itself or joined with another."""
        return bool(self.served(table)) or any(table in joined.joins for _, joined in self.tables)

    def uses(self, language: str) -> bool:
        """Return whether a language is on either side of some pair."""
        return any(language in pair for pair in self.pairs)

    def sources_with(self, split: str, pair: Pair) -> set[int]:
        """Return the positions of the sources that have a table for this split and pair."""
        return {source for source, table in self.tables if table.split == split and table.serves(pair)}

    def describe_unread(self) -> str:
        """Say what was left unread, and how it might be read."""
        return describe_unread(self.unread, self.pairs)

    def report_unread(self) -> None:
        """Warn of what was left out, apart from routine things such as a README."""
        description = self.describe_unread()
        if description:
            log.warning(f"Not read: {description}")


def no_other_side(table: Table) -> UserError:
    """Return the error for one side of an aligned text that stands alone."""
    return UserError(
        f"{table.name} has no other side: no file beside it has the same name with another language. If there is one, "
        "name both, as in --data '{files: {en: a.txt, de: b.txt}, split: train}'."
    )


def _checked_sources(settings: DataSettings) -> list[Source]:
    sources = [as_source(entry) for entry in settings.source]
    if not sources:
        raise UserError("No data was given. Use --data, or data.source in a recipe.")
    if settings.weights is not None and len(settings.weights) != len(sources):
        raise UserError(
            f"data.weights has {len(settings.weights)} values for {len(sources)} sources; it needs one each."
        )
    return sources


def _all_unread(beside_tables: Sequence[Unread], tables: Sequence[Table]) -> list[Unread]:
    """Return what is unread beside the tables and inside them, each once."""
    inside_tables = [part for table in tables for part in table.unread]
    distinct = {str(part): part for part in [*beside_tables, *inside_tables]}
    read_sheets = {table.name for table in tables if table.sheet}  # One entry may read a sheet that another leaves.
    return [part for part in distinct.values() if part.place not in read_sheets]


def _left_out_by_wildcard(tables: Sequence[Table], pairs: Sequence[Pair]) -> list[Unread]:
    reason = "may be no language, so `all` leaves it out; if it is one, name its pair"
    used_languages = {language for pair in pairs for language in pair}
    unread = []
    for table in tables:
        for language in sorted(table.doubtful - used_languages):
            unread.append(Unread(f"{table.name}, {table.origins[language]}", reason))
    return unread


def _expand_pairs(patterns: list[Pair] | None, tables: Sequence[Table], sources: Sequence[Source]) -> list[Pair]:
    """Return the pairs that the patterns stand for in these tables. A pattern that stands for none is an error."""
    where = "in " + ", ".join(path for source in sources for path in source.paths())
    if not tables:
        raise UserError(f"Found no parallel text {where}.")
    if all(len(table.languages) == 1 for table in tables):
        raise no_other_side(tables[0])
    sure_languages, doubtful_languages = _languages_of(tables)
    if not patterns:
        last_language = (sure_languages or doubtful_languages)[-1]
        patterns = [Pair(ALL, "en" if "en" in sure_languages else last_language)]
    # Many tables have the same languages, and one of each kind is enough to ask.
    distinct_tables = list({(table.languages, table.direction): table for table in tables}.values())

    pairs = []
    for pattern in patterns:
        for language in pattern:
            if language not in (ALL, *sure_languages, *doubtful_languages):
                raise unknown("language", language, sorted(sure_languages), where, also=doubtful_languages)
        served = _served_pairs(pattern, sorted(sure_languages), distinct_tables)
        if not served:
            raise unknown("pair", pattern, _similar_pairs(pattern, distinct_tables), where)
        pairs += served
    return list(dict.fromkeys(pairs))


def _languages_of(tables: Sequence[Table]) -> tuple[list[str], list[str]]:
    """Return the languages that some table surely has, in the order of the tables, and the others, sorted."""
    sure = []
    doubtful: set[str] = set()
    for table in tables:
        sure += [language for language in table.languages if language not in table.doubtful]
        doubtful |= table.doubtful
    return list(dict.fromkeys(sure)), sorted(doubtful.difference(sure))


def _served_pairs(pattern: Pair, all_languages: list[str], tables: Sequence[Table]) -> list[Pair]:
    sources = all_languages if pattern.src == ALL else [pattern.src]
    targets = all_languages if pattern.tgt == ALL else [pattern.tgt]
    candidates = [Pair(source, target) for source, target in product(sources, targets) if source != target]
    return [pair for pair in candidates if any(table.serves(pair) for table in tables)]


def _similar_pairs(pattern: Pair, tables: Sequence[Table]) -> list[str]:
    """Return the pairs in the tables that have a language of the pattern, for a message."""
    similar = set()
    for table in tables:
        for source, target in permutations(table.languages, 2):
            if source in pattern or target in pattern:
                similar.add(str(Pair(source, target)))
    return sorted(similar)
