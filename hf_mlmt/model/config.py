"""The model's configuration, with Marian's field names."""

from typing import Any

from .versions import TRANSFORMERS  # first, since an older Transformers fails on the next import

# isort: split
from transformers import PreTrainedConfig

from .errors import UserError, unknown
from .positions import KINDS
from .sharing import SharingPlan, plan_sharing

FORMAT_VERSION = 1


class MlmtConfig(PreTrainedConfig):
    """Configuration of `MlmtForConditionalGeneration`.

    Args:
        language_tags: Target language -> id of its `>>xx<<` token. Empty for a model that takes no tag.
            The tags of languages that were added later have the ids from `vocab_size` on.
        untagged_language: The target of a model that takes no tag, if it is known.
        untrained_targets: Targets that keep their tags, but were left out when their weights were last trained.
        source_languages: Those it was trained on, if they are known.
        sharing: A strategy's name, or a list of the parts that all languages share.
        language_groups: Target languages that use the same copy of what is not shared.
        positions: `rotary`, in self-attention, or stock Marian's `sinusoids`, added to the embeddings.
        normalize_before: Pre-norm, with a last norm after each stack. Stock Marian is post-norm.
        attention_bias: Biases in the attention projections. Stock Marian has them.
        share_encoder_decoder_embeddings: One embedding for source, target and output. If false the
            decoder has its own, still tied to the output.
        label_smoothing: Used by the loss that `forward` returns.
    """

    model_type = "mlmt"
    requirement = TRANSFORMERS
    keys_to_ignore_at_inference = ["cache"]
    attribute_map = {
        "num_attention_heads": "encoder_attention_heads",
        "hidden_size": "d_model",
        "num_hidden_layers": "encoder_layers",
    }

    vocab_size: int = 8000
    d_model: int = 256
    encoder_layers: int = 3
    decoder_layers: int = 3
    encoder_attention_heads: int = 8
    decoder_attention_heads: int = 8
    encoder_ffn_dim: int = 1024
    decoder_ffn_dim: int = 1024
    max_position_embeddings: int = 1024
    activation_function: str = "relu"
    positions: str = "rotary"
    normalize_before: bool = True
    attention_bias: bool = False
    scale_embedding: bool = True
    share_encoder_decoder_embeddings: bool = True
    dropout: float = 0.1
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    label_smoothing: float = 0.1
    language_tags: dict[str, int] | None = None
    untagged_language: str | None = None
    untrained_targets: list[str] | None = None
    source_languages: list[str] | None = None
    sharing: str | list[str] = "full"
    language_groups: list[list[str]] | None = None
    pad_token_id: int = 0
    bos_token_id: int | None = 2
    eos_token_id: int = 3
    decoder_start_token_id: int = 2
    is_encoder_decoder: bool = True
    tie_word_embeddings: bool = True
    use_cache: bool = True
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        self.language_tags = dict(self.language_tags or {})
        self._check()
        super().__post_init__(**kwargs)

    def _check(self) -> None:
        if self.format_version > FORMAT_VERSION:
            raise UserError(
                f"This checkpoint has format version {self.format_version}, and this hf_mlmt reads up to "
                f"{FORMAT_VERSION}. Upgrade hf_mlmt."
            )
        if self.positions not in KINDS:
            raise unknown("kind of positions", self.positions, KINDS)
        for heads in (self.encoder_attention_heads, self.decoder_attention_heads):
            if self.d_model % heads:
                raise UserError(f"d_model ({self.d_model}) must be a multiple of the number of heads ({heads}).")
            if self.positions == "rotary" and self.d_model // heads % 2:
                raise UserError(
                    f"Rotary positions need heads of an even width, and {heads} heads in d_model={self.d_model} are "
                    f"{self.d_model // heads} wide. Change either, or use positions=sinusoids."
                )
        if not self.tie_word_embeddings:
            raise UserError("tie_word_embeddings=False is not supported: the output is tied to the target embedding.")
        ids = list((self.language_tags or {}).values())
        if len(set(ids)) < len(ids) or not all(0 <= tag < self.vocab_size + len(self.added_languages()) for tag in ids):
            raise UserError(f"language_tags needs distinct ids below vocab_size ({self.vocab_size}); got {ids}.")
        plan = self.sharing_plan()
        for language in self.added_languages():
            if not plan.routes or (language,) not in plan.groups:
                raise UserError(f"{language} was added to this model later, and must stay in a group of its own.")

    def target_languages(self) -> list[str]:
        # By id, because saving sorts the keys and the order decides which copy a language owns.
        tags = self.language_tags or {}
        return sorted(tags, key=tags.__getitem__)

    def offered_targets(self) -> list[str]:
        """The languages that the model can be relied on to translate into."""
        tagged = [name for name in self.target_languages() if name not in (self.untrained_targets or ())]
        return tagged or list(filter(None, [self.untagged_language]))

    def added_languages(self) -> list[str]:
        tags = self.language_tags or {}
        return [name for name in self.target_languages() if tags[name] >= self.vocab_size]

    def sharing_plan(self) -> SharingPlan:
        return plan_sharing(self.sharing, self.target_languages(), self.language_groups)

    def tag_ids(self, language: str | None) -> list[int]:
        """What goes before a source sentence: the language's tag, or nothing if the model takes no tag."""
        tags, languages = self.language_tags, self.offered_targets()
        if not tags:
            if language and self.untagged_language and not _among(language, [self.untagged_language]):
                raise unknown("target language", language, [self.untagged_language], "for this model")
            return []
        if language is None and len(languages) > 1:
            raise UserError(f"Name the target language with tgt_lang. The choices are: {', '.join(languages)}.")
        language = languages[0] if language is None else language
        if language not in tags:
            raise unknown("target language", language, languages, "for this model")
        return [tags[language]]

    def check_target(self, language: str | None) -> None:
        """Refuse a language that the model lacks, or has lost."""
        self.tag_ids(language)
        if language in (self.untrained_targets or ()):
            raise UserError(
                f"This model was last trained without {language}, and no longer translates into it. Use the model that "
                f"it started from, or train it with that language too. It has: {', '.join(self.offered_targets())}."
            )

    def check_source(self, language: str | None) -> None:
        if language and self.source_languages and not _among(language, self.source_languages):
            raise unknown("source language", language, self.source_languages, "for this model")


def _among(language: str, known: list[str]) -> bool:
    """Where no tag has to be picked, `pt-br` counts as `pt`. But `zh-tw` is not `zh`, nor `sr-latn` `sr`."""
    return _written(language) in map(_written, known)


def _written(code: str) -> tuple[str, str]:
    """The language, and its script if that is not the usual one."""
    language, *subtags = code.partition("-x-")[0].split("-")
    if language == "zh":
        return language, "hant" if {"hant", "tw", "hk", "mo"} & set(subtags) and "hans" not in subtags else ""
    return language, next((subtag for subtag in subtags if len(subtag) == 4), "")
