"""The settings that say which model is built, and what its languages share."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from hf_mlmt.settings.declaration import BELOW_ONE, KEPT_SHARE, WEIGHT_BUDGET, Language, Range, Section, setting
from hf_mlmt.settings.defaults import regularization, text_encoder
from hf_mlmt.settings.defaults import size as size_defaults
from hf_mlmt.settings.pairs import parse_groups
from hf_mlmt.settings.plans import parse_plan

DEFAULT_KEEP = 0.25
DROPOUTS = ("dropout", "attention_dropout", "activation_dropout")


def parse_sharing(text: str) -> str | list[str]:
    """Read a strategy's name, or parts separated by commas."""
    if "," not in text:
        return text
    return [part.strip() for part in text.split(",") if part.strip()]


def as_sharing(value: object) -> object:
    """Parse a setting that names what is shared. A value of another type is left to the check of its type."""
    return parse_sharing(value) if isinstance(value, str) else value


def as_groups(value: object) -> object:
    """Parse a setting that names groups of languages. A value of another type is left to the check of its type."""
    return parse_groups(value) if isinstance(value, str | list) else value


def _part_of_size(name: str, help: str, highest: int) -> Any:
    return setting(help, range=Range(1, highest), automatic=size_defaults.from_size(name))


class ModelSettings(Section):
    architecture: Literal["transformer", "gnmt"] = setting("GNMT is the studies' recurrent baseline.", "transformer")
    sharing: str | list[str] = setting("A sharing strategy, or a list of the parts that all languages share.", "full")
    groups: list[list[str]] | None = setting(
        "Targets that use one copy of the parts that are not shared, as in `es+it,ja`. By default each has its own."
    )
    plan: Annotated[dict[str, dict[str, int | str]], BeforeValidator(parse_plan)] | None = setting(
        "What groups of targets or sources own in single parts of single layers, as in a `plan.yaml`.",
        automatic=text_encoder.plan,
    )
    budget: float | None = setting(
        "With `training.init_from`, measure a plan that adds at most this share of its weights.", range=WEIGHT_BUDGET
    )
    keep: float | None = setting(
        "With `training.init_from`, shrink that model to this share of its layers' weights. The same as `--keep`.",
        range=KEPT_SHARE,
    )
    cut_by: Literal["importance", "magnitude", "random"] | None = setting(
        "What chooses the parts that stay. By default `importance`. The others are controls, in the same shape."
    )
    vocab_size: int | None = setting(
        "The number of subwords.", range=Range(1, 10**6), automatic=size_defaults.vocab_size
    )
    dropout: float | None = setting(
        "The dropout on the embeddings and on each block's output.", range=BELOW_ONE, automatic=regularization.dropout
    )
    attention_dropout: float | None = setting("The dropout on attention weights. A new model has 0.", range=BELOW_ONE)
    activation_dropout: float | None = setting(
        "The dropout inside the feed-forward blocks. A new model has 0.", range=BELOW_ONE
    )
    size: Literal["tiny", "mini", "small", "base"] | None = setting(
        "Gives the widths and depths that are not set: `tiny` (128 wide, 3+2 layers, feed-forward 384), "
        "`mini` (192, 3+2, 576), `small` (256, 3+3, 1024) or `base` (512, 6+6, 2048), each with 8 heads. "
        "On a text encoder it gives the decoder, with at least 3 layers.",
        automatic=size_defaults.size,
    )
    positions: Literal["rotary", "sinusoids"] | None = setting(
        "How a new model is told the order of tokens. Rotary positions need heads of an even width.",
        automatic=size_defaults.positions,
    )
    untied: bool | None = setting("Whether the source and the target have an embedding each.")
    d_model: int | None = _part_of_size("d_model", "The model's width.", 16_384)
    encoder_layers: int | None = setting(
        "The encoder's depth.", range=Range(1, 200), automatic=size_defaults.encoder_layers
    )
    decoder_layers: int | None = _part_of_size("decoder_layers", "The decoder's depth.", 200)
    encoder_ffn_dim: int | None = _part_of_size("encoder_ffn_dim", "The encoder's feed-forward width.", 131_072)
    decoder_ffn_dim: int | None = _part_of_size("decoder_ffn_dim", "The decoder's feed-forward width.", 131_072)
    encoder_attention_heads: int | None = _part_of_size("encoder_attention_heads", "Heads per encoder layer.", 512)
    decoder_attention_heads: int | None = setting(
        "Heads per decoder attention.", range=Range(1, 512), automatic=size_defaults.decoder_attention_heads
    )
    new_language: Language | None = setting("The target that `mlmt add-language` adds.")
    like: Language | None = setting("The target whose weights the new one starts from.")

    _parts = field_validator("sharing", mode="before")(as_sharing)
    _groups = field_validator("groups", mode="before")(as_groups)
