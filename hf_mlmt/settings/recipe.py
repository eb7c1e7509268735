"""The settings. One that is left at None follows the corpus and the budget. `ranges.py` limits the numbers."""

from os import PathLike, fspath
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from hf_mlmt.settings.pairs import parse_groups, parse_language, parse_pairs
from hf_mlmt.settings.plans import parse_plan
from hf_mlmt.settings.ranges import check_ranges
from hf_mlmt.settings.sources import Source

FORMAT_VERSION = 2
BUDGETS = ("max_steps", "epochs", "minutes")
RECIPE = "recipe.yaml"  # beside a trained model
# Training settings that say where a run is shown or sent, not what is trained.
DESTINATIONS = ("run_name", "push_to_hub", "hub_model_id", "hub_private_repo", "hub_revision")
_SWITCHES = ("balanced", "detokenize", "comparable", "keep_slipped", "keep_noisy", "keep_parent", "untied")
Language = Annotated[str, AfterValidator(parse_language)]
Side = Literal["encoder", "decoder"]
Optimizer = Literal["muon", "adamw", "scaled_adamw", "adafactor"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
DROPOUTS = ("dropout", "attention_dropout", "activation_dropout")


def _in_one_spelling(pairs: object) -> object:
    return ",".join(map(str, parse_pairs(pairs))) if isinstance(pairs, str | list) else pairs


Pairs = Annotated[str, BeforeValidator(_in_one_spelling)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _no_boolean_for_a_number(cls, value: object, info: ValidationInfo) -> object:
        return str(value).lower() if isinstance(value, bool) and info.field_name not in _SWITCHES else value

    @model_validator(mode="after")
    def _in_range(self) -> "Section":
        check_ranges(type(self).__name__.removesuffix("Settings").lower(), dict(self))
        return self

    def given(self) -> dict[str, Any]:
        """Return the settings that have a value."""
        return self.model_dump(exclude_none=True)


def _setting(default: object, text: str) -> Any:
    return Field(default, description=text)


class DataSettings(Section):
    source: list[str | Source] = _setting([], "Where the parallel text is.")
    weights: list[float] | None = _setting(None, "For each source, how many times a sentence counts in sampling.")
    pairs: Pairs | None = _setting(None, "The directions, as in gl:en,en:all.")
    temperature: float = _setting(2.0, "Pairs are drawn in proportion to their size to the power 1 / temperature.")
    balanced: bool = _setting(False, "Whether every batch has equally many sentences of each target language.")
    max_length: int = _setting(256, "Pairs with more tokens on a side are dropped, and counted.")
    detokenize: Literal["auto"] | bool = _setting("auto", "Whether tokenised text is turned into natural text.")
    encoding: str | None = _setting(None, "Of text files that are not UTF-8 and have no byte-order mark.")
    columns: list[str] | None = _setting(None, "The languages of a table whose header does not name them.")
    keep_slipped: bool | None = _setting(None, "Whether lines that seem to have slipped are kept.")
    keep_noisy: bool | None = _setting(None, "Whether pairs that seem to be no translations are trained on.")
    monolingual: dict[Language, str] | list[str] | None = _setting(None, "Text in target languages, to back-translate.")
    keep_parent: bool | None = _setting(
        None, "Whether a fine-tuning goes on with its parent's data too, if it is found."
    )
    held_out_by: Literal["content", "row"] | None = _setting(None, "Runs of format version 1 held out dev by row.")
    reader_version: int | None = _setting(None, "Is set for a run that keeps the sentences of that format version.")

    @field_validator("source", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        listed = value if isinstance(value, list | tuple) else [value]
        return [
            Source.model_validate(one) if isinstance(one, dict) else fspath(one) if isinstance(one, PathLike) else one
            for one in listed
        ]

    @field_validator("monolingual", mode="before")
    @classmethod
    def _files(cls, value: object) -> object:
        return [fspath(value)] if isinstance(value, str | PathLike) else value

    @field_validator("weights", "columns", mode="before")
    @classmethod
    def _comma_separated(cls, value: object) -> object:
        return value if value is None or isinstance(value, list | tuple) else str(value).split(",")


class ModelSettings(Section):
    architecture: Literal["transformer", "gnmt"] = _setting("transformer", "GNMT is the studies' baseline.")
    sharing: str | list[str] = _setting("full", "A strategy, or the parts that all languages share.")
    groups: list[list[str]] | None = _setting(None, "Targets that share one copy of the other parts.")
    plan: Annotated[dict[str, dict[str, int | str]], BeforeValidator(parse_plan)] | None = _setting(
        None, "What groups of targets own in single parts of single layers."
    )
    budget: float | None = _setting(None, "Measure a plan that adds at most this share of the parent's weights.")
    vocab_size: int | None = _setting(None, "The number of pieces.")
    dropout: float | None = _setting(None, "On the embeddings and on each block's output.")
    attention_dropout: float | None = _setting(None, "On the attention weights.")
    activation_dropout: float | None = _setting(None, "Inside the feed-forward blocks.")
    size: Literal["tiny", "mini", "small", "base"] | None = _setting(None, "Gives the widths and depths left unset.")
    positions: Literal["rotary", "sinusoids"] | None = _setting(None, "How a new model is told the order of tokens.")
    untied: bool | None = _setting(None, "Whether the source and the target have an embedding each.")
    d_model: int | None = _setting(None, "The model's width.")
    encoder_layers: int | None = _setting(None, "The encoder's depth.")
    decoder_layers: int | None = _setting(None, "The decoder's depth.")
    encoder_ffn_dim: int | None = _setting(None, "The width of the encoder's feed-forward blocks.")
    decoder_ffn_dim: int | None = _setting(None, "The width of the decoder's feed-forward blocks.")
    encoder_attention_heads: int | None = _setting(None, "Heads per layer of the encoder.")
    decoder_attention_heads: int | None = _setting(None, "Heads per attention of the decoder.")
    new_language: Language | None = _setting(None, "The target that mlmt add-language adds.")
    like: Language | None = _setting(None, "The target whose weights the new one starts from.")

    @field_validator("sharing", mode="before")
    @classmethod
    def _parts(cls, value: object) -> object:
        return parse_sharing(value) if isinstance(value, str) else value

    @field_validator("groups", mode="before")
    @classmethod
    def _groups(cls, value: object) -> object:
        return parse_groups(value) if isinstance(value, str | list) else value


class TrainingSettings(Section):
    """Keys that are not listed here go to `Seq2SeqTrainingArguments`."""

    model_config = ConfigDict(extra="allow")

    max_steps: int | None = _setting(None, "The budget in updates.")
    epochs: float | None = _setting(None, "The budget, as a multiple of the number of training sentences.")
    minutes: float | None = _setting(None, "The budget in time, with dev evaluation.")
    replanned: list[Annotated[list[PositiveInt], Field(min_length=2, max_length=2)]] | None = _setting(
        None, "Steps at which a run's length changed, each with the length that it had until then."
    )
    focus: Pairs | None = _setting(None, "The pairs that matter. Sampling, the best model and stopping follow them.")
    focus_share: float | None = _setting(None, "The least share of the sentences drawn that are of those pairs.")
    last_focus_share: float | None = _setting(None, "Their least share in the last phase of the run.")
    subword_dropout: float | None = _setting(None, "The chance that a piece of a training sentence is split in two.")
    reversed_share: float | None = _setting(None, "The share of pairs that the first phase trains the other way round.")
    copy_share: float | None = _setting(None, "The share of sentences in which some words are stand-ins to copy.")
    softmax_samples: int | None = _setting(None, "Pieces over which training estimates the softmax; 0 takes all.")
    selection_sentences: int | None = _setting(
        None, "Dev sentences that the last model and the best by loss translate."
    )
    tuning_sentences: int | None = _setting(None, "Dev sentences on which the beam search is tuned at the end.")
    batch_tokens: int | None = _setting(None, "Target tokens in one micro-batch on one process.")
    optimizer: Optimizer | None = _setting(
        None, "In scaled_adamw and adafactor, the rate is a share of each weight's size."
    )
    learning_rate: float | None = _setting(None, "The peak rate.")
    copy_learning_rate: float | None = _setting(None, "The peak rate of the per-group modules, if it is another.")
    noam_factor: float | None = _setting(None, "Use this multiple of the Noam schedule in place of learning_rate.")
    label_smoothing: float | None = _setting(None, "By default the model's.")
    ema_decay: float | None = _setting(None, "Evaluate and keep a moving average of the weights.")
    patience: int = _setting(5, "Stop after this many evaluations with no new best; 0 never stops.")
    precision: Precision = _setting("auto", "Is bfloat16 where the hardware has it, and float16 on other GPUs.")
    seed: int = _setting(42, "For the weights, the batches and dropout.")
    init_from: str | None = _setting(None, "A folder or a Hub id to start from.")
    back_translator: str | None = _setting(None, "A model that translates data.monolingual, in place of a new one.")
    load: Side | Literal["both", "none"] = _setting("both", "Which side of that model is used.")
    freeze: Side | Literal["none", "embeddings", "old"] = _setting("none", "What of it is not trained.")
    frozen_precision: Literal["float32", "bfloat16"] | None = _setting(None, "How frozen matrices are stored.")
    save_steps: int | None = _setting(None, "Steps between two checkpoints.")
    eval_steps: int | None = _setting(None, "Steps between two evaluations.")
    eval_sentences: int | None = _setting(None, "Dev sentences of each pair.")

    @model_validator(mode="after")
    def _consistent(self) -> "TrainingSettings":
        if self.init_from is None and (self.load, self.freeze) != ("both", "none"):
            raise ValueError("training.load and training.freeze need a checkpoint in training.init_from")
        if self.freeze != "none" and self.load not in (self.freeze, "both"):
            raise ValueError(f"training.freeze={self.freeze} would freeze random weights; load that side too")
        if self.focus_share is not None and self.focus is None:
            raise ValueError("training.focus_share needs the pairs in training.focus")
        if self.last_focus_share and self.focus is None:  # 0 is how plain batches are asked for
            raise ValueError("training.last_focus_share needs the pairs in training.focus")
        if self.frozen_precision == "bfloat16" and self.freeze == "none":
            raise ValueError("training.frozen_precision is for what training.freeze names, which is nothing")
        for rate in ("learning_rate", "copy_learning_rate"):
            if self.noam_factor and getattr(self, rate):
                raise ValueError(f"training.noam_factor sets the rate; leave training.{rate} out")
        return self


class StudySettings(Section):
    """Beside `name`, `seeds`, `split`, `engine`, `tuning` and `store`, each key serves only some studies."""

    name: Literal["transfer", "agreement", "related", "clusters", "sharing", "specialize", "helpers"]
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
    budget: float | None = None
    trials: float | None = None

    @field_validator("seeds", "languages", "conditions", "parents", "directions", mode="before")
    @classmethod
    def _comma_separated(cls, value: object) -> object:
        return value if value is None or isinstance(value, list) else [part.strip() for part in str(value).split(",")]

    @field_validator("sets", mode="before")
    @classmethod
    def _sets(cls, value: object) -> object:
        return parse_groups(value) if isinstance(value, str | list) else value

    @field_validator("sharing", mode="before")
    @classmethod
    def _parts(cls, value: object) -> object:
        return parse_sharing(value) if isinstance(value, str) else value


class Recipe(Section):
    format_version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    study: StudySettings | None = None

    def flat(self) -> dict[str, Any]:
        """Return the settings that have a value, as `section.key`."""
        sections = {"data": self.data, "model": self.model, "training": self.training}
        return {f"{name}.{key}": value for name, section in sections.items() for key, value in section.given().items()}

    def updated(self, **sections: dict[str, Any]) -> "Recipe":
        """Return a checked copy with these values in each section."""
        merged = self.model_dump(exclude_unset=True)
        return Recipe.model_validate(
            merged | {name: merged.get(name, {}) | values for name, values in sections.items()}
        )


def without_defaults(flat: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that were chosen, so that what is recorded does not depend on a release's defaults."""
    defaults = Recipe().flat()
    return {key: value for key, value in flat.items() if defaults.get(key) != value}


def parse_sharing(text: str) -> str | list[str]:
    """Read a strategy's name, or parts separated by commas."""
    return [part.strip() for part in text.split(",") if part.strip()] if "," in text else text
