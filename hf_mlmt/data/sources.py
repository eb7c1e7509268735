"""From one entry of `data.source` to its tables, each with its split and the language codes that were asked for."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hf_mlmt.data.discovery.folder import Findings, discover
from hf_mlmt.data.discovery.proposals import ROLES
from hf_mlmt.data.discovery.regions import with_codes_asked_for
from hf_mlmt.data.discovery.split_names import Guess, guess_split, outer_label
from hf_mlmt.data.readers import archive
from hf_mlmt.data.readers.columns import holds_only_codes
from hf_mlmt.data.readers.formats import READERS, has_reader, read_sides
from hf_mlmt.data.readers.hub import HUB_ID, read_hub
from hf_mlmt.data.readers.phrasebook import read_phrasebook
from hf_mlmt.data.readers.table import ReadOptions, Table, Unread
from hf_mlmt.errors import UserError
from hf_mlmt.settings.pairs import ALL, Pair
from hf_mlmt.settings.sources import Source, as_options

log = logging.getLogger(__name__)

BUILT_IN = ("phrasebook", "ted")
MOST_NAMED = 8


def is_on_hub(source: Source) -> bool:
    """Return whether the source is a dataset on the Hub. `owner/name` is a path if the folder `owner` exists."""
    if source.path is None or source.path == "ted" or source.revision:
        return source.path is not None
    path = Path(source.path)
    return bool(HUB_ID.fullmatch(source.path)) and not Path(path.parts[0]).exists() and not has_reader(path)


def files_of(sources: Iterable[Source]) -> frozenset[Path]:
    """Return the files that these entries name one by one."""
    paths = (archive.located(Path(path).expanduser()) for source in sources for path in source.paths())
    return frozenset(path.resolve() for path in paths if path.is_file())


def open_source(source: Source, options: ReadOptions) -> Findings:
    """Return an entry's tables. What it does not spell out is discovered, and what stays unsure is an error."""
    options = replace(
        options,
        encoding=source.encoding or options.encoding,
        named=source.columns,
        header=source.header,
        sheet=source.sheet,
    )
    if source.path in BUILT_IN and Path(source.path).exists():
        log.warning(f"'{source.path}' is the built-in corpus. For the one in this folder, write ./{source.path}")
    if source.path == "phrasebook":
        found = Findings([replace(table, labels=(table.split,)) for table in read_phrasebook()])
    else:
        found = Findings(read_hub(source, options)) if is_on_hub(source) else _on_disk(source, options)
    if not options.rules.reads_smol_rows:
        found.tables = [table for table in found.tables if not table.is_smol]
    if options.rules.refuses_columns_of_codes and (source.columns or options.columns):
        _refuse_keys(found.tables, options)
    tables, unread = _with_splits(found.tables, source, options)
    tables, other_varieties = with_codes_asked_for(tables, options, ", ".join(source.paths()))
    unread = [*found.unread, *unread, *other_varieties]
    return Findings([replace(table, encoding=options.encoding) for table in tables], unread)


def _on_disk(source: Source, options: ReadOptions) -> Findings:
    typed = [Path(path).expanduser() for path in source.paths()]
    paths = [archive.located(path) for path in typed]
    for name, path in zip(source.paths(), paths, strict=True):
        if not (path.is_file() if source.files else path.exists()):
            raise UserError(
                f"No such {'file' if source.files else 'file or folder'}: {name}. Data is a folder, a file, "
                f"an archive, a Hub dataset (owner/name), or one of: {', '.join(BUILT_IN)}."
            )
    if source.files:
        table = read_sides(dict(zip(source.files, paths, strict=True)), options)
        found = Findings([replace(table, entry=source, labels=(paths[0].name,))])
    else:
        own = options if paths[0].is_dir() else replace(options, spelled_out=options.spelled_out - {paths[0].resolve()})
        found = discover(paths[0], own)
        if options.columns and not _has_pairs(found):
            found = discover(paths[0], replace(own, forces_columns=True))
        if not _has_pairs(found) and not any(file.is_relative_to(paths[0].resolve()) for file in own.spelled_out):
            _refuse_if_empty(found, source, options.pairs)
    outer = outer_label(typed[0]) if options.rules.takes_split_from_outer_folder else ()
    return Findings([replace(table, labels=(*outer, *table.labels)) for table in found.tables], found.unread)


def _refuse_keys(tables: Sequence[Table], options: ReadOptions) -> None:
    """Refuse a column of numbers or codes that the user has taken for a language."""
    asked = set(options.named or (language for pair in options.pairs for language in pair))
    for table in tables:
        if languages := [language for language in table.languages if language in asked]:
            rows = [row for _, row in islice(table.rows(languages), 200)]
            for language, cells in zip(languages, zip(*rows, strict=True), strict=False):
                if holds_only_codes(cells):
                    raise UserError(
                        f"{table.name}, {table.origins[language]} holds numbers or codes, such as "
                        f"'{next(filter(None, cells))}', and no sentences in {language}. Name the columns of text."
                    )


def _has_pairs(found: Findings) -> bool:
    return any(len(table.languages) > 1 for table in found.tables)


def _refuse_if_empty(found: Findings, source: Source, pairs: Sequence[Pair]) -> None:
    """Lone sides are left to the corpus, which knows whether they are needed."""
    if not found.tables or any(one.proposal and one.proposal.files for one in found.unread):
        formats = f"hf_mlmt reads aligned text (train.en with train.de), SGML, and {', '.join(READERS)} files."
        raise UserError(
            f"Found no parallel text in {source.path}. {describe_unread(found.unread, pairs, source) or formats}"
        )


def describe_unread(unread: Sequence[Unread], pairs: Sequence[Pair], source: Source | None = None) -> str:
    """Say why each part was left out, with the entries that may read them."""
    notable = [one for one in unread if not one.is_routine]
    notable.sort(key=lambda one: one.proposal is None)
    text = " ".join(f"{one}." for one in notable[:MOST_NAMED])
    text += f" And {len(notable) - MOST_NAMED} more." if len(notable) > MOST_NAMED else ""
    pair = pairs[0] if pairs and ALL not in pairs[0] else Pair("SOURCE_LANGUAGE", "TARGET_LANGUAGE")
    proposals = {str(entry := _filled_in(one.proposal, pair, source)): entry for one in notable if one.proposal}
    if proposals:
        # data.columns names the first columns, of all tables alike.
        layouts = {tuple(entry.columns.items()) for entry in proposals.values() if entry.columns}
        has_table = len(layouts) == 1 and [column for _, column in layouts.pop()] == [1, 2]
        text += (
            f" To say what is what, {'name the languages in order with data.columns, or ' * has_table}check and use:"
        )
        text += as_options(list(proposals.values())[:MOST_NAMED])
    return text


def _filled_in(proposal: Source, pair: Pair, source: Source | None) -> Source:
    """A proposal knows which side is which, and if not their languages, the pair that was asked for gives them."""
    key = "files" if proposal.files else "columns"
    sides = getattr(proposal, key)
    sides = dict(zip(pair, sides.values(), strict=True)) if tuple(sides) == ROLES else sides
    split = (source and source.split) or guess_split(Path(proposal.paths()[0]).parts[-2:]).split
    return proposal.model_copy(update={key: sides, "split": split})


def _with_splits(tables: list[Table], source: Source, options: ReadOptions) -> tuple[list[Table], list[Unread]]:
    if split_of := options.rules.split_from_labels:
        names = [split_of(table.labels[archive.is_archive(Path(source.paths()[0])) :]) for table in tables]
        guesses = [Guess(name or "train", is_named=bool(name)) for name in names]
    else:
        has_train = any(guess_split(table.labels) == Guess("train") for table in tables)
        guesses = [guess_split(table.labels, has_train) for table in tables]
    kept, unread, unsure = [], [], []
    # A split that is spelled out picks from a source that has several by name, and else goes for all of it.
    picks = Guess(source.split or "") in guesses
    for table, guess in zip(tables, guesses, strict=True):
        is_named = guess.is_named and not guess.doubt
        if picks and is_named and guess.split != source.split:
            unread.append(
                Unread(table.name, f"is named as {guess.split}, and its source's split is {source.split}", True)
            )
        elif not source.split and not is_named and is_on_hub(source) and len(tables) > 1:
            unread.append(Unread(table.name, "is neither train, dev nor test"))
        else:
            kept.append(replace(table, split=source.split or guess.split))
            unsure += [(kept[-1], guess.doubt)] if guess.doubt and not source.split and len(table.languages) > 1 else []
    if unsure:
        raise _unsure(unsure, kept, source)
    return kept, unread


def _unsure(unsure: list[tuple[Table, str]], tables: list[Table], source: Source) -> UserError:
    doubts = "; ".join(f"{table.name} ('{word}')" for table, word in unsure[:MOST_NAMED])
    paths = {path for table, _ in unsure if table.entry for path in table.entry.paths()}
    # An entry stands for its whole file, so a workbook needs one for each sheet.
    affected = [table for table in tables if table.entry and paths & set(table.entry.paths())]
    spelled = source.model_dump(include={"columns", "header", "encoding"}, exclude_none=True)
    entries = [table.entry.model_copy(update=spelled | {"split": table.split}) for table in affected if table.entry]
    return UserError(
        f"The name does not say for sure whether this is held-out text: {doubts}. Set each split to train, dev or "
        "test, and add this to the command:"
        f"{as_options({str(entry): entry for entry in entries}.values())}"
    )
