"""The settings that say which text is used, and how it is read and sampled."""

from os import PathLike, fspath
from typing import Literal

from pydantic import field_validator

from hf_mlmt.settings.declaration import Language, OnResume, Pairs, Range, Section, setting
from hf_mlmt.settings.sources import Source


class DataSettings(Section):
    # A resumed run compares the sentences themselves, so the settings that only name them may change.
    source: list[str | Source] = setting(
        "Where the parallel text is: one source or a list. The same as `--data`.", [], on_resume=OnResume.MAY_CHANGE
    )
    weights: list[float] | None = setting(
        "For each source, how many times a sentence counts in sampling. By default once.", range=Range(1e-6, 1e6)
    )
    pairs: Pairs | None = setting(
        "The directions, as in `gl:en,en:all`. The same as `--pairs`.", on_resume=OnResume.MAY_CHANGE
    )
    temperature: float = setting(
        "Pairs are drawn in proportion to their size to the power 1 / temperature.",
        2.0,
        range=Range(0.1, 1e12),
        for_trainer=True,
    )
    balanced: bool = setting(
        "Whether every batch has equally many sentences of each target language.", False, for_trainer=True
    )
    max_length: int = setting(
        "Pairs with more tokens on a side, with the tag and `</s>`, are dropped and counted. ByT5 gets 1,024.",
        256,
        range=Range(3, 65_535),  # lengths are kept in 16 bits
        for_trainer=True,
    )
    detokenize: Literal["auto"] | bool = setting("Whether tokenised text is turned into natural text.", "auto")
    encoding: str | None = setting("The encoding of text files that are not UTF-8 and have no byte-order mark.")
    columns: list[str] | None = setting("The languages of a table whose header does not name them, in order.")
    keep_slipped: bool | None = setting("Whether lines that seem to have slipped against each other are kept.")
    keep_noisy: bool | None = setting("Whether pairs that seem to be no translations are trained on.", for_trainer=True)
    monolingual: dict[Language, str] | list[str] | None = setting(
        "Files of text in a target language, to back-translate. For shrinking, text in a source language.",
        on_resume=OnResume.MAY_CHANGE,
    )
    keep_parent: bool | None = setting(
        "Whether fine-tuning also uses the parent's data. By default it does if that is found, but not in a study."
    )
    held_out_by: Literal["content", "row"] | None = setting(
        "How a missing dev split is chosen. An older run records `row` here, to keep its own.", on_resume=OnResume.KEPT
    )
    reader_version: int | None = setting(
        "An older run records its format version here, to keep its sentences as they were read.",
        range=Range(1, 2),
        on_resume=OnResume.KEPT,
    )

    @field_validator("source", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        entries = value if isinstance(value, list | tuple) else [value]
        return [_as_source(entry) for entry in entries]

    @field_validator("monolingual", mode="before")
    @classmethod
    def _files(cls, value: object) -> object:
        return [fspath(value)] if isinstance(value, str | PathLike) else value

    @field_validator("weights", "columns", mode="before")
    @classmethod
    def _comma_separated(cls, value: object) -> object:
        if value is None or isinstance(value, list | tuple):
            return value
        return str(value).split(",")


def _as_source(entry: object) -> object:
    if isinstance(entry, dict):
        return Source.model_validate(entry)
    if isinstance(entry, PathLike):
        return fspath(entry)
    return entry
