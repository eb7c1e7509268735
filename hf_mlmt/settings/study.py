"""The settings of a study, which is many runs that are compared."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.settings.declaration import COUNT, KEPT_SHARE, SEED, WEIGHT_BUDGET, Language, Range, Section, setting
from hf_mlmt.settings.model import DEFAULT_KEEP, as_groups, as_sharing
from hf_mlmt.settings.plans import parse_plan

StudyName = Literal["transfer", "agreement", "related", "clusters", "sharing", "specialize", "helpers", "shrink"]


class CustomCondition(Section):
    """One entry of `study.custom`. Its keys mean what they do under `model`, but a plan may also be a file's name."""

    sharing: str | list[str] | None = None
    groups: list[list[str]] | None = None
    plan: dict[str, dict[str, int | str]] | str | None = None

    _parts = field_validator("sharing", mode="before")(as_sharing)
    _groups = field_validator("groups", mode="before")(as_groups)

    @field_validator("plan", mode="before")
    @classmethod
    def _plan(cls, value: object) -> object:
        return value if value is None or isinstance(value, str) else parse_plan(value)


class StudySettings(Section):
    name: StudyName = setting("The study to run.", ...)
    seeds: Annotated[list[int], Field(min_length=1)] | None = setting(
        "The seeds, as in `1,2,3`. By default `training.seed`.", range=SEED
    )
    split: Literal["dev", "test"] = setting("The split to score. Use `dev` while choosing settings.", "test")
    engine: Literal["torch", "ctranslate2"] = setting("What translates. CTranslate2 cannot run GNMT.", "torch")
    tuning: dict[str, Any] = setting(
        "Training settings and dropouts of the runs that start from a parent, as in `study.tuning.max_steps=500`.", {}
    )
    store: str | None = setting("The folder for the runs. By default `study-runs`, beside the output.")
    comparable: bool = setting("Whether the data is the papers' own.", False)
    languages: list[Language] | None = setting(
        "The languages to score, and in `transfer` and `helpers` to train on. By default all. Not for `sharing`."
    )
    conditions: list[str] | None = setting("The conditions to compare. By default all.")
    custom: dict[str, CustomCondition] | None = setting(
        "For `sharing` and `specialize`: more conditions, by name, each with `sharing`, `groups` or a `plan`."
    )
    owners: Literal["targets", "sources"] = setting(
        "With `sources`, custom plans are compared on the pairs into the pivot.", "targets"
    )
    parent: str | None = setting("A model's folder or Hub id, used as it is in place of the parents that are trained.")
    encoder: str | None = setting("For `transfer`: a text encoder's folder or Hub id, as a further parent.")
    encoder_layers: int = setting("The layers of `encoder` that are kept.", 6, range=COUNT)
    trained_layers: int = setting("How many of those, the last ones, `load_encoder` trains.", 2, range=COUNT)
    parents: list[Literal["one_way", "two_way"]] = setting("For `transfer` and `clusters`.", ["one_way", "two_way"])
    directions: list[Literal["into", "out_of"]] = setting("For `transfer` and `helpers`.", ["into", "out_of"])
    groups: Literal["analysis", "paper"] = setting(
        "For `related`, `clusters` and `specialize`: `paper` takes the groups in its appendix.", "analysis"
    )
    k: int | None = setting(
        "The number of clusters, at most one less than that of the languages. By default the best by silhouette.",
        range=Range(2, 10_000),
    )
    sentences: int | None = setting(
        "Sentences of each pair, for head importance and for measuring a plan. By default, until that is reliable.",
        range=COUNT,
    )
    sets: list[list[str]] | None = setting("For `sharing`: the sets of targets, as in `de+tr,de+nl`. By default all.")
    sharing: str | list[str] = setting("For `specialize`: the strategy.", "key_query")
    budget: float | None = setting(
        "For `specialize`: compare plans that add this share of weights, in place of whole copies.", range=WEIGHT_BUDGET
    )
    keep: float = setting("For `shrink`: the share of the layers' weights that stays.", DEFAULT_KEEP, range=KEPT_SHARE)
    trials: float | None = setting(
        "For `helpers`: the minutes of trials per pair. Without it, the advice is from the text alone.",
        range=Range(0.001, 1e6),
    )

    @field_validator("seeds", "languages", "conditions", "parents", "directions", mode="before")
    @classmethod
    def _comma_separated(cls, value: object) -> object:
        if value is None or isinstance(value, list):
            return value
        return [part.strip() for part in str(value).split(",")]

    @field_validator("custom", mode="before")
    @classmethod
    def _named_conditions(cls, value: object) -> object:
        if value is None:
            return None
        if not isinstance(value, dict) or not all(isinstance(condition, dict) for condition in value.values()):
            raise UserError("Give each condition a name and its settings, as in `{mine: {sharing: [encoder, ffn]}}`.")
        for name, condition in value.items():
            if not re.fullmatch(r"[\w+-]+", str(name)):
                raise UserError(f"'{name}' cannot name a condition. Use letters, digits, _, + and -.")
            for key in condition:
                if key not in CustomCondition.model_fields:
                    raise unknown("key", key, CustomCondition.model_fields, f"in the condition '{name}'")
            if not condition.get("plan") and condition.get("sharing") is None:
                raise UserError(f"The condition '{name}' needs `sharing` or a `plan`.")
        return value

    _sets = field_validator("sets", mode="before")(as_groups)
    _parts = field_validator("sharing", mode="before")(as_sharing)
