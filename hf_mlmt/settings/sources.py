"""The entry of `data.source` that spells a source of parallel text out, so that nothing about it is guessed."""

import shlex
from collections.abc import Iterable
from os import PathLike, fspath

import yaml
from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from hf_mlmt.errors import unknown
from hf_mlmt.settings.pairs import parse_language

TED = "neulab/ted_multi"  # This is the dataset that the source `ted` stands for.
SPLITS = ("train", "dev", "test")
_SPLIT_NAMES = {
    "training": "train",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "tst": "test",
    "devtest": "test",
}


def parse_split(name: str) -> str:
    """Return `train`, `dev` or `test`, also for their other usual names."""
    split = _SPLIT_NAMES.get(name.lower(), name.lower())
    if split not in SPLITS:
        raise unknown("split", name, SPLITS)
    return split


class Source(BaseModel):
    """One entry of `data.source`. What it leaves out is discovered.

    Attributes:
        path: A file, a folder, an archive or a dataset on the Hub.
        files: The file of each language, for aligned text. An entry has either this or `path`.
        columns: The name of each language's column, or its number from 1.
        header: Whether the first row is a header, if the columns are given by number.
        sheet: The sheet to read from a workbook.
        split: `train`, `dev` or `test`.
        encoding: The encoding of the files, in place of `data.encoding`.
        revision: The branch, tag or commit of a dataset on the Hub.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    path: str | None = None
    files: dict[str, str] | None = None
    columns: dict[str, int | str] | None = None
    header: bool | None = None
    sheet: str | None = None
    split: str | None = None
    encoding: str | None = None
    revision: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: object) -> object:
        if isinstance(value, dict):
            for key in value:
                if key not in cls.model_fields:
                    raise unknown("key", key, cls.model_fields, "in a source")
        return value

    @field_validator("path", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        return fspath(value) if isinstance(value, PathLike) else value

    @field_validator("files", "columns", mode="before")
    @classmethod
    def _parse_languages(cls, value: object) -> object:
        if value is None:
            return None
        if not isinstance(value, dict) or len(value) < 2:
            raise ValueError("`files` and `columns` each name two languages or more, as in {en: a.txt, de: b.txt}")
        places = {parse_language(str(language)): cls._path_as_text(place) for language, place in value.items()}
        # This counts fewer also if two keys are spellings of one language.
        distinct_places = {str(place) for place in places.values()}
        if len(distinct_places) < len(value):
            raise ValueError(f"each language needs a file or a column of its own, and is named once; got {value}")
        return places

    @field_validator("split")
    @classmethod
    def _parse_split(cls, value: str | None) -> str | None:
        return parse_split(value) if value else value

    @model_validator(mode="after")
    def _check_consistency(self) -> "Source":
        if (self.path is None) == (self.files is None):
            raise ValueError("a source needs either `path` or `files`")
        if self.files and (self.columns or self.sheet or self.revision):
            raise ValueError("`columns`, `sheet` and `revision` go with `path`, not with `files`")
        if any(isinstance(column, int) and column < 1 for column in (self.columns or {}).values()):
            raise ValueError("columns are counted from 1")
        return self

    def paths(self) -> list[str]:
        """Return the one path, or each language's file."""
        return list(self.files.values()) if self.files else [str(self.path)]

    def __str__(self) -> str:
        """Return the entry on one line, as `--data` and a recipe take it."""
        entry = self.model_dump(exclude_none=True)
        return yaml.safe_dump(entry, default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**20).strip()


def as_source(source: str | Source) -> Source:
    """Return a source as an entry. A bare name becomes an entry that has only a path."""
    return Source(path=source) if isinstance(source, str) else source


def as_options(sources: Iterable[Source]) -> str:
    """Return the entries as options to paste into a command, one on each line."""
    lines = [f"\n    --data {shlex.quote(str(source))}" for source in sources]
    return " \\".join(lines)
