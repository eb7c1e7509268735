"""Opening one entry of `data.source` as tables, each with its split and the language codes that were asked for."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hf_mlmt.data.discovery.folder import Findings, discover
from hf_mlmt.data.discovery.proposals import describe_unread
from hf_mlmt.data.discovery.regions import in_other_varieties, with_codes_asked_for
from hf_mlmt.data.discovery.split_names import outer_label
from hf_mlmt.data.discovery.table_splits import with_splits
from hf_mlmt.data.readers.archive import on_disk
from hf_mlmt.data.readers.columns import SAMPLE_ROWS, holds_only_codes
from hf_mlmt.data.readers.formats import READERS, has_reader, read_sides
from hf_mlmt.data.readers.phrasebook import read_phrasebook
from hf_mlmt.data.readers.table import ReadOptions, Table
from hf_mlmt.errors import UserError
from hf_mlmt.settings.sources import Source

log = logging.getLogger(__name__)

BUILT_IN = ("phrasebook", "ted")
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[^/\\]+)?")


def is_on_hub(source: Source) -> bool:
    """Return whether the source is a dataset on the Hub. `owner/name` is a path if the folder `owner` exists."""
    if source.path is None:
        return False
    if source.path == "ted" or source.revision:
        return True
    path = Path(source.path)
    return bool(HUB_ID.fullmatch(source.path)) and not Path(path.parts[0]).exists() and not has_reader(path)


def files_of(sources: Iterable[Source]) -> frozenset[Path]:
    """Return the files that these entries name one by one, and not through a folder."""
    paths = [on_disk(Path(name).expanduser()) for source in sources for name in source.paths()]
    return frozenset(path.resolve() for path in paths if path.is_file())


def open_source(source: Source, options: ReadOptions) -> Findings:
    """Return an entry's tables. What the entry does not spell out is discovered, and what stays unsure is an error."""
    options = replace(
        options,
        encoding=source.encoding or options.encoding,
        named_columns=source.columns,
        header=source.header,
        sheet=source.sheet,
    )
    found = _find_tables(source, options)
    tables = [table for table in found.tables if options.rules.reads_smol_rows or not table.is_smol]
    if options.rules.refuses_columns_of_codes and (options.named_columns or options.column_languages):
        _refuse_columns_of_codes(tables, options)
    in_splits = with_splits(tables, source, options, is_on_hub(source))
    tables = with_codes_asked_for(in_splits.tables, options, ", ".join(source.paths()))
    unread = [*found.unread, *in_splits.unread, *in_other_varieties(tables, options)]
    return Findings([replace(table, encoding=options.encoding) for table in tables], unread)


def _find_tables(source: Source, options: ReadOptions) -> Findings:
    if source.path in BUILT_IN and Path(source.path).exists():
        log.warning(f"'{source.path}' is the built-in corpus. For the one in this folder, write ./{source.path}")
    if source.path == "phrasebook":
        return Findings([replace(table, labels=(table.split,)) for table in read_phrasebook()])
    if is_on_hub(source):
        from hf_mlmt.data.readers.hub import read_hub  # It imports Datasets, which no other reader needs.

        return Findings(read_hub(source, options))
    return _find_on_disk(source, options)


def _find_on_disk(source: Source, options: ReadOptions) -> Findings:
    typed_paths = [Path(name).expanduser() for name in source.paths()]
    paths = [on_disk(path) for path in typed_paths]
    _refuse_missing(source, paths)
    if source.files:
        table = read_sides(dict(zip(source.files, paths, strict=True)), options)
        found = Findings([replace(table, entry=source, labels=(paths[0].name,))])
    else:
        found = _discover(paths[0], source, options)
    label = outer_label(typed_paths[0]) if options.rules.takes_split_from_outer_folder else None
    if label:
        found.tables = [replace(table, labels=(label, *table.labels)) for table in found.tables]
    return found


def _refuse_missing(source: Source, paths: Sequence[Path]) -> None:
    expected = "file" if source.files else "file or folder"
    for name, path in zip(source.paths(), paths, strict=True):
        exists = path.is_file() if source.files else path.exists()
        if not exists:
            raise UserError(
                f"No such {expected}: {name}. Data is a folder, a file, an archive, a Hub dataset (owner/name), "
                f"or one of: {', '.join(BUILT_IN)}."
            )


def _discover(path: Path, source: Source, options: ReadOptions) -> Findings:
    """Discover the tables at an entry's path, and refuse a path that has no parallel text."""
    # An entry that names a file reads it, though it has claimed it from the other entries.
    options = replace(options, claimed_files=options.claimed_files - {path.resolve()})
    found = discover(path, options)
    if options.column_languages and not _has_parallel_text(found):
        found = discover(path, replace(options, forces_column_languages=True))
    if _has_parallel_text(found):
        return found

    is_read_by_other_entries = any(file.is_relative_to(path.resolve()) for file in options.claimed_files)
    proposes_aligned_text = any(part.proposal and part.proposal.files for part in found.unread)
    # Sides that stand alone are left to the corpus, which knows whether they are needed.
    if is_read_by_other_entries or (found.tables and not proposes_aligned_text):
        return found
    explanation = describe_unread(found.unread, options.pairs, source.split)
    if not explanation:
        explanation = f"hf_mlmt reads aligned text (train.en with train.de), SGML, and {', '.join(READERS)} files."
    raise UserError(f"Found no parallel text in {source.path}. {explanation}")


def _has_parallel_text(found: Findings) -> bool:
    return any(len(table.languages) > 1 for table in found.tables)


def _refuse_columns_of_codes(tables: Sequence[Table], options: ReadOptions) -> None:
    """Refuse a column of numbers or codes that the user has taken for a language."""
    asked = options.named_columns or options.asked_languages
    for table in tables:
        languages = [language for language in table.languages if language in asked]
        if not languages:
            continue
        sample = [row for _, row in islice(table.rows(languages), SAMPLE_ROWS)]
        for position, language in enumerate(languages):
            cells = [row[position] for row in sample]
            if holds_only_codes(cells):
                example = next(cell for cell in cells if cell)
                raise UserError(
                    f"{table.name}, {table.origins[language]} holds numbers or codes, such as '{example}', and no "
                    f"sentences in {language}. Name the columns of text."
                )
