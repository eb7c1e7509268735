"""The model's configuration, with Marian's field names."""

from typing import Any

from .versions import TRANSFORMERS  # first, since an older Transformers fails on the next import

# isort: split
from transformers import PreTrainedConfig

from .errors import UserError, unknown
from .format_version import FORMAT_VERSION
from .hooks import HOOKS
from .languages import NAMINGS, LanguageSettings
from .shapes import StackShape, stack_shape
from .sharing.plan import check_plan, plan_parts
from .sharing.strategies import Strategy, strategy_for


class MlmtConfig(LanguageSettings, PreTrainedConfig):
    """Configuration of `MlmtForConditionalGeneration`. The defaults are those of a model trained from nothing.

    Args:
        family: The stock model type that the model was converted from, if any.
        encoder_family: The stock model type of the text encoder that the encoder was, if it was one. Such an encoder
            keeps its own tokenizer, and its last states are standardized for the decoder.
        vocab_size: The number of subwords, with the special tokens and the languages' tags.
        d_model: The width. It and the numbers of layers, heads and feed-forward units have Marian's names.
        max_position_embeddings: The most tokens that a source or a target may have.
        activation_function: The name of one of Transformers' activations.
        gated_ffn: Whether feed-forward blocks multiply their activation by a second projection, as in T5 1.1.
        positions: `rotary`; Marian's `sinusoids`; M2M-100's `fairseq_sinusoids`; BART's `learned`; T5's `relative`.
        normalize_before: Pre-norm, with a last norm after each stack. Marian and BART are post-norm.
        norm: `layer` or `rms`.
        embedding_norm: Whether a norm follows the embeddings and their positions.
        head_dim: The width of a head, if it is not `d_model` divided by their number.
        scale_embedding: Whether embeddings are multiplied by the square root of `d_model`.
        scale_attention: Whether attention scores are divided by the square root of the head's width.
        scale_output: Whether the last hidden states are divided by the square root of `d_model`.
        encoder_stack: The values in which the encoder differs from the fields above, as in
            `{"d_model": 768, "positions": "learned"}`. It takes `vocab_size`, and the fields for width, norms,
            positions, activation, biases and scaling. `ffn_dims` lists each layer's feed-forward units.
            `self_attention_heads` lists each layer's heads: their count, or which of the `encoder_attention_heads`
            it has, as in `[8, [0, 3], 4]`. Neither changes the width of a head.
        decoder_stack: The same for the decoder, which also takes `cross_attention_heads`. Its vocabulary is always
            `vocab_size`.
        share_encoder_decoder_embeddings: Whether source and target have one embedding.
        tie_word_embeddings: Whether the target embedding is also the output projection.
        label_smoothing: What the trainer and head importance use by default. `forward` smooths only if asked.
        naming: How the model is told its languages. A `tag` for the target goes before the source. A `prefix` is
            a sentence before the source. With `first_token`, source and target each begin with their language's
            token. With `start_token` they end with it, and the decoder starts from the target's. With
            `target_token`, only the target begins with its language's token.
        language_tags: The id of each language's token. Tags of languages that were added with weights of their own
            have the ids from `vocab_size` on.
        before_tag: The ids that come before a tag, as the subword for a space does in MADLAD-400.
        prefix_template: The text of a prefix, with `{source}`, `{language}` and `{code}`.
        prefixes: The ids of each pair's prefix, under keys such as `en:de`.
        untagged_language: The target of a source that has no tag, if it is known.
        untrained_targets: Targets that can be named, but were left out when their weights were last trained.
        added_targets: Targets that were added later with an embedding of their own, in that order.
        output_sizes: For targets that were frozen while the vocabulary grew, the number of subwords that they had.
        untrained_pieces: The start and the end of the ids that were added to the vocabulary since the last training.
        source_languages: The sources that the model was trained on, if they are known.
        language_spellings: Other ways to write each language, so that a checkpoint knows them without hf_mlmt.
        plain_punctuation: Whether sources get ASCII's quotation marks and dashes, as NLLB's did in training.
        length_ratio: The most target tokens per source token, if translations need more than usual.
        trained_pairs: The directions that it was trained on, if they are known.
        sharing: A strategy's name, or a list of the parts that all languages share.
        language_groups: Target languages that use the same copy of what is not shared.
        plan: What groups own beside that, by part and then by group, as in `{"decoder.2.ffn": {"es+pt": 8}}`. A number
            is the rank of a difference from the shared matrix. The other values are `copy` and `mask`. In the
            encoder, a group such as `from es+pt` is one of source languages.
    """

    model_type = "mlmt"
    requirement = TRANSFORMERS
    is_recurrent = False  # A recurrent model has LSTMs in place of attention heads.
    keys_to_ignore_at_inference = ["cache"]
    attribute_map = {
        "num_attention_heads": "encoder_attention_heads",
        "hidden_size": "d_model",
        "num_hidden_layers": "encoder_layers",
    }

    family: str | None = None
    encoder_family: str | None = None
    vocab_size: int = 8000
    d_model: int = 256
    encoder_layers: int = 3
    decoder_layers: int = 3
    encoder_attention_heads: int = 8
    decoder_attention_heads: int = 8
    encoder_ffn_dim: int = 1024
    decoder_ffn_dim: int = 1024
    head_dim: int | None = None
    max_position_embeddings: int = 1024
    activation_function: str = "relu"
    gated_ffn: bool = False
    positions: str = "rotary"
    position_buckets: int = 32
    position_max_distance: int = 128
    normalize_before: bool = True
    norm: str = "layer"
    norm_eps: float = 1e-5
    embedding_norm: bool = False
    attention_bias: bool = False
    ffn_bias: bool = True
    output_bias: bool = True
    scale_embedding: bool = True
    scale_attention: bool = True
    scale_output: bool = False
    encoder_stack: dict[str, Any] | None = None
    decoder_stack: dict[str, Any] | None = None
    share_encoder_decoder_embeddings: bool = True
    tie_word_embeddings: bool = True
    dropout: float = 0.1
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    label_smoothing: float = 0.1
    naming: str = "tag"
    language_tags: dict[str, int] | None = None
    before_tag: list[int] | None = None
    prefix_template: str | None = None
    prefixes: dict[str, list[int]] | None = None
    untagged_language: str | None = None
    untrained_targets: list[str] | None = None
    added_targets: list[str] | None = None
    output_sizes: dict[str, int] | None = None
    untrained_pieces: list[int] | None = None
    source_languages: list[str] | None = None
    language_spellings: dict[str, str] | None = None
    plain_punctuation: bool | None = None
    length_ratio: float | None = None
    trained_pairs: list[str] | None = None
    sharing: str | list[str] = "full"
    language_groups: list[list[str]] | None = None
    plan: dict[str, dict[str, int | str]] | None = None
    pad_token_id: int = 0
    bos_token_id: int | None = 2
    eos_token_id: int = 3
    decoder_start_token_id: int = 2
    is_encoder_decoder: bool = True
    use_cache: bool = True
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        self.language_tags = dict(self.language_tags or {})
        if self.format_version > FORMAT_VERSION:
            raise UserError(
                f"This checkpoint has format version {self.format_version}, and this hf_mlmt reads up to "
                f"{FORMAT_VERSION}. Upgrade hf_mlmt."
            )
        if self.format_version < FORMAT_VERSION and HOOKS.migrate_config is not None:
            vars(self).update(HOOKS.migrate_config(vars(self)))
        self._check()
        super().__post_init__(**kwargs)

    @property
    def lacks_decoder(self) -> bool:
        """Whether this is a text encoder as it was opened, which can only be trained from."""
        return self.decoder_layers == 0

    def stack(self, side: str) -> StackShape:
        """Return the architecture of the `encoder` or the `decoder`, with every value settled."""
        return stack_shape(side, vars(self), getattr(self, f"{side}_stack") or {})

    def strategy(self) -> Strategy:
        """Return what `sharing` and `language_groups` ask for. The model itself goes by `sharing_plan()`."""
        return strategy_for(self.sharing, self.target_languages(), self.language_groups)

    def plan_parts(self) -> list[str]:
        """List the parts that a plan can name."""
        return plan_parts(self.encoder_layers, self.decoder_layers)

    def changed(self, **changes: Any) -> "MlmtConfig":
        """Return a checked copy with other values for these fields."""
        return type(self)(**self.to_dict() | changes)

    def check_one_vocabulary(self) -> None:
        """Refuse to change the vocabulary of a model that has one for each stack, but only one tokenizer."""
        if "vocab_size" in (self.encoder_stack or {}) and not self.has_text_encoder:
            raise UserError("This model's encoder has a vocabulary of its own, so its subwords cannot be changed.")

    def _check(self) -> None:
        self._check_stacks()
        self._check_naming()
        if self.plan:
            check_plan(self.plan, self.plan_parts(), self.target_languages())
        strategy = self.strategy()
        for language in self.added_languages():
            if not strategy.is_split or (language,) not in strategy.groups:
                raise UserError(f"{language} was added to this model later, and must stay in a group of its own.")

    def _check_stacks(self) -> None:
        source_table = (self.source_vocab_size, self.stack("encoder").d_model)
        target_table = (self.vocab_size, self.stack("decoder").d_model)
        if self.share_encoder_decoder_embeddings and source_table != target_table:
            raise UserError(
                "The encoder and the decoder differ in width or vocabulary, so they cannot have one embedding. "
                "Set share_encoder_decoder_embeddings=False."
            )

    def _check_naming(self) -> None:
        if self.naming not in NAMINGS:
            raise unknown("naming", self.naming, NAMINGS)
        ids = list((self.language_tags or {}).values())
        size = self.vocab_size if self.naming == "target_token" else self.source_vocab_size
        if self.names_target_in_decoder:
            size = min(size, self.vocab_size)
        end = size + len(self.added_languages())
        if len(set(ids)) < len(ids) or not all(0 <= tag < end for tag in ids):
            raise UserError(f"language_tags needs distinct ids below vocab_size ({size}); got {ids}.")
