"""Building a model: with random weights for a corpus, or with room for weights that come from elsewhere."""

from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.gnmt import GnmtConfig, GnmtForConditionalGeneration
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.languages import tag
from hf_mlmt.settings.recipe import Recipe

ARCHITECTURES: dict[str, tuple[type[MlmtConfig], Any]] = {
    "transformer": (MlmtConfig, MlmtForConditionalGeneration),
    "gnmt": (GnmtConfig, GnmtForConditionalGeneration),
}
NOT_COPIED_TO_CONFIG = {"architecture", "size", "groups", "plan", "untied", "vocab_size"}  # of the model's settings


def new_model(recipe: Recipe, targets: list[str], tokenizer: PreTrainedTokenizerBase) -> Checkpoint:
    """Build the model that a resolved recipe describes, with random weights."""
    config_class, model_class = ARCHITECTURES[recipe.model.architecture]
    tags: Any = {language: tokenizer.convert_tokens_to_ids(tag(language)) for language in targets}
    config = config_class(
        **recipe.model.model_dump(exclude_none=True, exclude=NOT_COPIED_TO_CONFIG),
        vocab_size=len(tokenizer),
        share_encoder_decoder_embeddings=not recipe.model.untied,
        language_tags=tags,
        language_groups=recipe.model.groups,
        max_position_embeddings=max(1024, recipe.data.max_length),
    )
    return Checkpoint(model_class(config), tokenizer)


def random_model(config: MlmtConfig) -> MlmtForConditionalGeneration:
    """Build a model with random weights."""
    return MlmtForConditionalGeneration(config)


def empty_model(config: MlmtConfig) -> MlmtForConditionalGeneration:
    """Build a model whose weights take no memory, and must be assigned."""
    with torch.device("meta"):
        return MlmtForConditionalGeneration(config)
