"""Datasets on the Hub, streamed. What a commit holds is remembered, so that a run resumes without the network."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import datasets

from hf_mlmt.data.cache import Facts, remembered
from hf_mlmt.data.readers.records.by_id import rows_by_id
from hf_mlmt.data.readers.records.fields import Records
from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import ReadOptions, Table, short_reason
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code
from hf_mlmt.settings.pairs import ALL, Pair
from hf_mlmt.settings.sources import TED, Source, as_options
from hf_mlmt.settings.varieties import closest_in_corpus

PARQUET_REVISION = "refs/convert/parquet"
_COMMIT = re.compile(r"[0-9a-f]{40}")
_COMMIT_IN_ADDRESS = re.compile(rf"@({_COMMIT.pattern})/")
_LANGUAGE_CONFIG = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")  # An example is deu_Latn.


@dataclass(frozen=True)
class _Part:
    """One split of one config of a dataset."""

    config: str | None
    split: str
    place: str
    records: Records
    files: object  # The addresses and the versions of its files serve as its fingerprint.
    languages: list[str] | None  # The dataset may declare the languages of its `translation` column.
    entry: Source  # The entry has the commit that is read.


def read_hub(source: Source, options: ReadOptions) -> list[Table]:
    """Read `ted`, `owner/name` or `owner/name:config`. Of configs that are named like `de-en`, read those asked for.

    Each table's entry has the commit that was read, and its label is the dataset's name for the split.
    """
    if source.path == "ted":
        parts = _parts(source, TED, [None], source.revision or PARQUET_REVISION)
        return _tables_of(parts, options)
    name, _, config = str(source.path).partition(":")
    if config:
        return _tables_of(_parts(source, name, [config], source.revision), options)

    listing = _at_commit([name], source.revision, partial(_list_configs, name, source.revision))
    language_configs = _language_configs(listing["configs"], options)
    configs = language_configs or _pair_configs(name, listing["configs"], options)
    parts = _parts(source, name, configs, source.revision)
    if parts:  # Only now is the commit known, under which a resumed run will look for the listing.
        _at_commit([name], parts[-1].entry.revision, listing.copy)
    if language_configs:
        return _joined_by_split(name, parts)
    return _tables_of(parts, options)


def _parts(source: Source, name: str, configs: Sequence[str | None], revision: str | None) -> list[_Part]:
    """Return each split of each config. The first config pins the commit, so that all come from the same one."""
    parts = []
    for config in configs:
        description = _at_commit([name, config], revision, partial(_describe_config, name, config, revision))
        revision = description["commit"] or revision
        _at_commit([name, config], revision, description.copy)
        for split, contents in description["splits"].items():
            part = _Part(
                config=config,
                split=split,
                place=f"{name} ({description['config']}, {split})",
                records=partial(_stream_records, name, config, revision, split),
                files=contents["files"],
                languages=contents["languages"],
                entry=source.model_copy(update={"revision": revision}),
            )
            parts.append(part)
    return parts


def _tables_of(parts: Sequence[_Part], options: ReadOptions) -> list[Table]:
    """Return the tables of parts that each hold all their languages."""
    return [table for part in parts for table in _read_part(part, options)]


def _read_part(part: _Part, options: ReadOptions) -> list[Table]:
    tables = read_records(part.place, part.records, options, lambda languages: part.files, "row", part.languages)
    return [replace(table, labels=(part.split,), entry=part.entry) for table in tables]


def _joined_by_split(name: str, parts: Sequence[_Part]) -> list[Table]:
    """Return a table for each split, from parts that hold one language each."""
    by_split: dict[str, list[_Part]] = {}
    for part in parts:
        by_split.setdefault(part.split, []).append(part)
    return [_joined(name, split, sides) for split, sides in by_split.items()]


def _joined(name: str, split: str, parts: Sequence[_Part]) -> Table:
    sides = {str(language_code(str(part.config))): part for part in parts}
    return Table(
        name=f"{name} ({split})",
        origins={language: part.place for language, part in sides.items()},
        rows=rows_by_id({language: (part.place, part.records) for language, part in sides.items()}),
        fingerprint=lambda languages: [sides[language].files for language in languages],
        unit="sentence",
        entry=parts[0].entry,
        labels=(split,),
    )


def _language_configs(configs: list[str], options: ReadOptions) -> list[str]:
    """Return the configs that are asked for, of a dataset that has one for each language, as FLORES+ has."""
    by_language = {str(language_code(config)): config for config in configs if _LANGUAGE_CONFIG.fullmatch(config)}
    if len(by_language) < 2 or any("-" in config for config in configs):
        return []
    if ALL in options.asked_languages:
        return list(by_language.values())
    wanted = {closest_in_corpus(language, by_language) for language in options.asked_languages}
    return [config for language, config in by_language.items() if language in wanted]


def _pair_configs(name: str, configs: list[str], options: ReadOptions) -> list[str]:
    """Return the only config, or those whose names end in a pair that is asked for, or else the config `all`."""
    if len(configs) == 1:
        return configs
    chosen: dict[object, str] = {}
    for config in configs:
        words = config.split("-")
        languages = [code for code in map(language_code, words[-2:]) if code]
        if len(languages) != 2 or not any(_serves(languages, pair) for pair in options.pairs):
            continue
        if options.rules.reads_one_hub_config_per_pair:
            # iwslt2017 and FLORES have a config for each direction, with the same sentences.
            chosen.setdefault((*words[:-2], frozenset(languages)), config)
        else:
            chosen[config] = config
    if chosen:
        return list(chosen.values())
    if "all" in configs:
        return ["all"]
    raise UserError(f"Name one of the configs of {name}, as in {name}:{configs[0]}. It has: {', '.join(configs)}.")


def _serves(languages: list[str], pair: Pair) -> bool:
    return all(side == ALL or closest_in_corpus(side, languages) for side in pair)


def _at_commit(key: list[str | None], revision: str | None, look_up: Callable[[], Facts]) -> Facts:
    """Look facts up, and remember them if the revision is a commit. A branch may move, but a commit never changes."""
    if _COMMIT.fullmatch(revision or ""):
        return remembered(["hub", *key, revision], look_up)
    return look_up()


def _list_configs(name: str, revision: str | None) -> Facts:
    try:
        return {"configs": datasets.get_dataset_config_names(name, revision=revision)}
    except Exception as error:  # Datasets has no common base class for network, access and format errors.
        raise _unreadable(name, error) from None


def _describe_config(name: str, config: str | None, revision: str | None) -> Facts:
    """Return a config's name, the commit that it is read from, and the files and the languages of each split."""
    try:
        builder = datasets.load_dataset_builder(name, config, revision=revision)
        streams = builder.as_streaming_dataset()
    except Exception as error:
        raise _unreadable(name, error) from None
    splits = {}
    commit = None
    for split, stream in streams.items():
        files = builder.config.data_files[split]
        translation_feature = (stream.features or {}).get("translation")
        splits[str(split)] = {
            # The addresses name the commit, and the metadata gives each file's version.
            "files": [list(files), repr(files.origin_metadata)],
            "languages": getattr(translation_feature, "languages", None),
        }
        if commit is None:
            match = _COMMIT_IN_ADDRESS.search(files[0])
            commit = match[1] if match else None
    return {"config": builder.config.name, "commit": commit, "splits": splits}


def _stream_records(name: str, config: str | None, revision: str | None, split: str) -> Iterator[tuple[int, object]]:
    try:
        builder = datasets.load_dataset_builder(name, config, revision=revision)
        yield from enumerate(builder.as_streaming_dataset()[split], 1)
    except Exception as error:
        raise _unreadable(name, error, "Run the command again when the Hub can be reached.") from None


def _unreadable(name: str, error: Exception, advice: str = "It is no file or folder either.") -> UserError:
    reason = short_reason(error)
    if "scripts are no longer supported" in reason:
        return UserError(
            f"The dataset {name} is loaded by a script, and Datasets no longer runs those. Download its files and give "
            f"their folder, or read the Parquet copy that the Hub keeps of many such datasets:"
            f"{as_options([Source(path=name, revision=PARQUET_REVISION)])}"
        )
    if name == TED:
        advice = "If you have the archive ted_talks.tar.gz or its TSV files, give their path instead."
    return UserError(f"Cannot read the dataset {name} from the Hub: {reason}. {advice}")
