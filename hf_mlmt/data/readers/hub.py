"""Datasets on the Hub, streamed. What a commit holds is remembered, so that a run resumes without the network."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import datasets

from hf_mlmt.data.cache import remembered
from hf_mlmt.data.readers.records.by_id import rows_by_id
from hf_mlmt.data.readers.records.fields import Records
from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import ReadOptions, Table
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code
from hf_mlmt.settings.pairs import ALL, Pair
from hf_mlmt.settings.sources import Source, as_options
from hf_mlmt.settings.varieties import closest_in_corpus

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[^/\\]+)?")
TED, PARQUET_REVISION = "neulab/ted_multi", "refs/convert/parquet"
_COMMIT = re.compile(r"[0-9a-f]{40}")
_ONE_LANGUAGE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")


class _Side(NamedTuple):
    language: str
    place: str
    records: Records
    files: object
    entry: Source


def read_hub(source: Source, options: ReadOptions) -> list[Table]:
    """Read `ted`, `owner/name` or `owner/name:config`. Of configs that are named like `de-en`, those asked for.

    Each table's entry has the commit that was read, and its label is the dataset's name for the split.
    """
    name, _, config = (TED if source.path == "ted" else str(source.path)).partition(":")
    revision = source.revision or (PARQUET_REVISION if source.path == "ted" else None)
    configs: Sequence[str | None] = [config or None]
    names = None
    if not config and source.path != "ted":
        names = _at_commit([name], revision, partial(_config_names, name, revision))
        configs = _of_languages(names["configs"], options) or _chosen(name, names["configs"], options)
    sides: dict[str, list[_Side]] = {}  # by split, for configs that have one language each
    tables = []
    for one in configs:
        facts = _at_commit([name, one], revision, partial(_describe, name, one, revision))
        revision = facts["commit"] or revision  # so that all configs come from one commit
        _at_commit([name, one], revision, facts.copy)
        for split, about in facts["splits"].items():
            place = f"{name} ({facts['config']}, {split})"
            records, fingerprint = partial(_records, name, one, revision, split), partial(_constant, about["files"])
            entry = source.model_copy(update={"revision": revision})
            if names and one and _of_languages(names["configs"], options):
                sides.setdefault(split, []).append(
                    _Side(str(language_code(one)), place, records, about["files"], entry)
                )
                continue
            found = read_records(place, records, options, fingerprint, "row", about["languages"])
            tables += [replace(table, labels=(split,), entry=entry) for table in found]
    if names:
        _at_commit([name], revision, names.copy)
    return tables + [_joined(name, split, own) for split, own in sides.items()]


def _of_languages(configs: list[str], options: ReadOptions) -> list[str]:
    """Return the configs that are asked for, of a dataset that has one for each language, as FLORES+ has."""
    own = {str(language_code(config)): config for config in configs if _ONE_LANGUAGE.fullmatch(config)}
    if len(own) < 2 or any("-" in config for config in configs):
        return []
    asked = {language for pair in options.pairs for language in pair}
    codes = own if ALL in asked else {closest_in_corpus(language, own) for language in asked}
    return [config for code, config in own.items() if code in codes]


def _joined(name: str, split: str, sides: list[_Side]) -> Table:
    files = {side.language: side.files for side in sides}
    return Table(
        name=f"{name} ({split})",
        origins={side.language: side.place for side in sides},
        rows=rows_by_id({side.language: (side.place, side.records) for side in sides}),
        fingerprint=lambda languages: [files[language] for language in languages],
        unit="sentence",
        entry=sides[0].entry,
        labels=(split,),
    )


def _at_commit(key: list[str | None], revision: str | None, find: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """A branch may move, but what was found at a commit holds for good."""
    return remembered(["hub", *key, revision], find) if _COMMIT.fullmatch(revision or "") else find()


def _config_names(name: str, revision: str | None) -> dict[str, Any]:
    try:
        return {"configs": datasets.get_dataset_config_names(name, revision=revision)}
    except Exception as error:  # Datasets has no common base for network, access and format errors
        raise _unreadable(name, error) from None


def _chosen(name: str, configs: list[str], options: ReadOptions) -> list[str]:
    if len(configs) == 1:
        return configs
    by_languages: dict[object, str] = {}
    for config in configs:
        sides = [code for side in config.split("-")[-2:] if (code := language_code(side))]
        if len(sides) == 2 and any(_serves(sides, pair) for pair in options.pairs):
            # iwslt2017 and FLORES have a config for each direction, with the same sentences.
            key = (*config.split("-")[:-2], frozenset(sides)) if options.rules.reads_one_hub_config_per_pair else config
            by_languages.setdefault(key, config)
    if not by_languages and "all" not in configs:
        raise UserError(f"Name one of the configs of {name}, as in {name}:{configs[0]}. It has: {', '.join(configs)}.")
    return list(by_languages.values()) or ["all"]


def _serves(sides: list[str], pair: Pair) -> bool:
    return all(language == ALL or closest_in_corpus(language, sides) for language in pair)


def _describe(name: str, config: str | None, revision: str | None) -> dict[str, Any]:
    try:
        builder = datasets.load_dataset_builder(name, config, revision=revision)
        streams = builder.as_streaming_dataset()
    except Exception as error:
        raise _unreadable(name, error) from None
    splits, commit = {}, None
    for split, stream in streams.items():
        files = builder.config.data_files[split]
        languages = getattr((stream.features or {}).get("translation"), "languages", None)
        # The addresses name the commit, and the metadata each file's version.
        splits[str(split)] = {"files": [list(files), repr(files.origin_metadata)], "languages": languages}
        commit = commit or next(iter(re.findall(rf"@({_COMMIT.pattern})/", files[0])), None)
    return {"config": builder.config.name, "commit": commit, "splits": splits}


def _constant(fingerprint: object, _: Sequence[str]) -> object:
    return fingerprint


def _records(name: str, config: str | None, revision: str | None, split: str) -> Iterator[tuple[int, object]]:
    try:
        yield from enumerate(
            datasets.load_dataset_builder(name, config, revision=revision).as_streaming_dataset()[split], 1
        )
    except Exception as error:
        raise _unreadable(name, error, "Run the command again when the Hub can be reached.") from None


def _unreadable(name: str, error: Exception, advice: str = "It is no file or folder either.") -> UserError:
    reason = str(error).partition("\n")[0].rstrip(".")
    if "scripts are no longer supported" in reason:
        return UserError(
            f"The dataset {name} is loaded by a script, and Datasets no longer runs those. Download its files and give "
            f"their folder, or read the Parquet copy that the Hub keeps of many such datasets:"
            f"{as_options([Source(path=name, revision=PARQUET_REVISION)])}"
        )
    if name == TED:
        advice = "If you have the archive ted_talks.tar.gz or its TSV files, give their path instead."
    return UserError(f"Cannot read the dataset {name} from the Hub: {reason}. {advice}")
