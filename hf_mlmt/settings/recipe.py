"""The settings. One that is left at None follows the corpus and the budget. `ranges.py` limits the numbers."""

from os import PathLike, fspath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from hf_mlmt.settings.pairs import parse_groups, parse_language, parse_pairs
from hf_mlmt.settings.ranges import check_ranges
from hf_mlmt.settings.sources import Source

FORMAT_VERSION = 2
RECIPE = "recipe.yaml"  # beside a trained model
# Training settings that say where a run is shown or sent, not what is trained.
DESTINATIONS = ("run_name", "push_to_hub", "hub_model_id", "hub_private_repo", "hub_revision")
_SWITCHES = ("balanced", "detokenize", "comparable", "keep_slipped")
Language = Annotated[str, AfterValidator(parse_language)]
Side = Literal["encoder", "decoder"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _no_boolean_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        return str(value).lower() if isinstance(value, bool) and info.field_name not in _SWITCHES else value

    @model_validator(mode="after")
    def _in_range(self) -> "Section":
        check_ranges(type(self).__name__.removesuffix("Settings").lower(), dict(self))
        return self

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class DataSettings(Section):
    source: list[str | Source] = []
    weights: list[float] | None = None
    pairs: str | None = None
    temperature: float = 2.0
    balanced: bool = False
    max_length: int = 256
    detokenize: Literal["auto"] | bool = "auto"
    encoding: str | None = None
    columns: list[str] | None = None
    keep_slipped: bool | None = None
    # These two are set for runs of format version 1, which keep the data that they had.
    held_out_by: Literal["content", "row"] | None = None
    reader_version: int | None = None

    @field_validator("source", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        listed = value if isinstance(value, list | tuple) else [value]
        return [
            Source.model_validate(one) if isinstance(one, dict) else fspath(one) if isinstance(one, PathLike) else one
            for one in listed
        ]

    @field_validator("weights", "columns", mode="before")
    @classmethod
    def _comma_separated(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, list | tuple) else str(value).split(",")

    @field_validator("pairs", mode="before")
    @classmethod
    def _one_spelling(cls, value: Any) -> Any:
        return ",".join(map(str, parse_pairs(value))) if isinstance(value, str | list) else value


class ModelSettings(Section):
    architecture: Literal["transformer", "gnmt"] = "transformer"
    sharing: str | list[str] = "full"
    groups: list[list[str]] | None = None
    vocab_size: int | None = None
    dropout: float | None = None
    attention_dropout: float | None = None
    activation_dropout: float | None = None
    size: Literal["tiny", "small", "base"] | None = None
    positions: Literal["rotary", "sinusoids"] = "rotary"
    d_model: int | None = None
    encoder_layers: int | None = None
    decoder_layers: int | None = None
    encoder_ffn_dim: int | None = None
    decoder_ffn_dim: int | None = None
    encoder_attention_heads: int | None = None
    decoder_attention_heads: int | None = None
    new_language: Language | None = None
    like: Language | None = None

    @field_validator("sharing", mode="before")
    @classmethod
    def _parts(cls, value: Any) -> Any:
        return parse_sharing(value) if isinstance(value, str) else value

    @field_validator("groups", mode="before")
    @classmethod
    def _groups(cls, value: Any) -> Any:
        return parse_groups(value) if isinstance(value, str | list) else value


class TrainingSettings(Section):
    """Keys that are not listed here go to `Seq2SeqTrainingArguments`."""

    model_config = ConfigDict(extra="allow")

    max_steps: int | None = None
    epochs: float | None = None
    minutes: float | None = None
    batch_tokens: int | None = None
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: float | None = None
    copy_learning_rate: float | None = None
    noam_factor: float | None = None
    label_smoothing: float = 0.1
    ema_decay: float | None = None
    patience: int = 5
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    seed: int = 42
    init_from: str | None = None
    load: Side | Literal["both", "none"] = "both"
    freeze: Side | Literal["none", "old"] = "none"
    save_steps: int | None = None
    eval_steps: int | None = None
    eval_sentences: int | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "TrainingSettings":
        if self.init_from is None and (self.load, self.freeze) != ("both", "none"):
            raise ValueError("training.load and training.freeze need a checkpoint in training.init_from")
        if self.freeze != "none" and self.load not in (self.freeze, "both"):
            raise ValueError(f"training.freeze={self.freeze} would freeze random weights; load that side too")
        for rate in ("learning_rate", "copy_learning_rate"):
            if self.noam_factor and getattr(self, rate):
                raise ValueError(f"training.noam_factor sets the rate; leave training.{rate} out")
        return self


class StudySettings(Section):
    """Beside `name`, `seeds`, `split`, `engine`, `tuning` and `store`, each key serves only some studies."""

    name: Literal["transfer", "agreement", "related", "clusters", "sharing", "specialize"]
    seeds: Annotated[list[int], Field(min_length=1)] | None = None
    split: Literal["dev", "test"] = "test"
    engine: Literal["torch", "ctranslate2"] = "torch"
    tuning: dict[str, Any] = {}
    store: str | None = None
    comparable: bool = False
    languages: list[Language] | None = None
    conditions: list[str] | None = None
    parents: list[Literal["one_way", "two_way"]] = ["one_way", "two_way"]
    directions: list[Literal["into", "out_of"]] = ["into", "out_of"]
    groups: Literal["analysis", "paper"] = "analysis"
    k: int | None = None
    sentences: int | None = None
    sets: list[list[str]] | None = None
    sharing: str | list[str] = "key_query"

    @field_validator("seeds", "languages", "conditions", "parents", "directions", mode="before")
    @classmethod
    def _comma_separated(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, list) else [part.strip() for part in str(value).split(",")]

    @field_validator("sets", mode="before")
    @classmethod
    def _sets(cls, value: Any) -> Any:
        return parse_groups(value) if isinstance(value, str | list) else value

    @field_validator("sharing", mode="before")
    @classmethod
    def _parts(cls, value: Any) -> Any:
        return parse_sharing(value) if isinstance(value, str) else value


class Recipe(Section):
    format_version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    study: StudySettings | None = None

    def flat(self) -> dict[str, Any]:
        """The settings that have a value, as `section.key`."""
        sections = {"data": self.data, "model": self.model, "training": self.training}
        return {f"{name}.{key}": value for name, section in sections.items() for key, value in section.given().items()}

    def updated(self, **sections: dict[str, Any]) -> "Recipe":
        merged = self.model_dump(exclude_unset=True)
        return Recipe.model_validate(
            merged | {name: merged.get(name, {}) | values for name, values in sections.items()}
        )


def parse_sharing(text: str) -> str | list[str]:
    """A strategy's name, or parts separated by commas."""
    return [part.strip() for part in text.split(",") if part.strip()] if "," in text else text
