"""Datasets on the Hub, streamed."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import datasets

from hf_mlmt.data.readers.records import read_records
from hf_mlmt.data.readers.table import Table, split_named
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code
from hf_mlmt.settings.pairs import ALL, Pair

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[^/\\]+)?")
TED, TED_REVISION = "neulab/ted_multi", "refs/convert/parquet"


def read_ted() -> list[Table]:
    advice = "If you have the archive ted_talks.tar.gz or its TSV files, give their path instead."
    return _read(TED, None, TED_REVISION, advice)


def read_hub(source: str, pairs: Sequence[Pair]) -> list[Table]:
    """`owner/name`, or `owner/name:config`. Of configs that are named like `de-en`, those asked for are read."""
    name, _, config = source.partition(":")
    advice = "It is no file or folder either."
    if config:
        return _read(name, config, None, advice)
    try:
        configs = datasets.get_dataset_config_names(name)
    except Exception as error:  # Datasets has no common base for network, access and format errors
        raise _unreadable(name, error, advice) from None
    chosen = configs if len(configs) == 1 else [config for config in configs if _serves(config, pairs)]
    if not chosen:
        raise UserError(f"Name one of the configs of {name}, as in {name}:{configs[0]}. It has: {', '.join(configs)}.")
    return [table for config in chosen for table in _read(name, config, None, advice)]


def _serves(config: str, pairs: Sequence[Pair]) -> bool:
    sides = [language_code(side) for side in config.split("-")[-2:]]
    return len(sides) == 2 and None not in sides and any(set(pair) <= {*sides, ALL} for pair in pairs)


def _read(name: str, config: str | None, revision: str | None, advice: str) -> list[Table]:
    try:
        builder = datasets.load_dataset_builder(name, config, revision=revision)
        streams = builder.as_streaming_dataset()
    except Exception as error:
        raise _unreadable(name, error, advice) from None
    tables = []
    for split, stream in streams.items():
        if ours := split_named(split):
            files = builder.config.data_files[split]
            # The addresses name the commit, and the metadata each file's version.
            fingerprint = [list(files), repr(files.origin_metadata)]
            languages = getattr((stream.features or {}).get("translation"), "languages", None)
            codes = [code for language in languages if (code := language_code(language))] if languages else None
            place = f"{name} ({builder.config.name}, {split})"
            records = partial(_records, stream, place)
            tables.append(read_records(place, records, ours, partial(_constant, fingerprint), "row", codes))
    return tables


def _constant(fingerprint: object, _: Sequence[str]) -> object:
    return fingerprint


def _records(stream: Any, place: str) -> Iterator[tuple[int, Any]]:
    try:
        yield from enumerate(stream, 1)
    except Exception as error:
        raise _unreadable(place, error, "Run the command again.") from None


def _unreadable(name: str, error: Exception, advice: str) -> UserError:
    reason = str(error).partition("\n")[0].rstrip(".")
    return UserError(f"Cannot read the dataset {name} from the Hub: {reason}. {advice}")
