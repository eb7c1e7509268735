"""Splitting a trained model into per-group modules."""

from collections.abc import Sequence
from typing import Any

from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.copying import copy_weights
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.pairs import parse_groups


def specialize(
    model: MlmtForConditionalGeneration,
    groups: str | Sequence[Sequence[str]] | None = None,
    sharing: str | Sequence[str] = "key_query",
) -> MlmtForConditionalGeneration:
    """A new model that gives each group its own copy of what `sharing` does not share, and the same output.

    Args:
        groups: As in `es+it,ja`, or lists of languages. Those left out form one more group. By default each
            target language is its own.
    """
    changes: dict[str, Any] = {
        "sharing": sharing if isinstance(sharing, str) else list(sharing),
        "language_groups": parse_groups(groups) if groups else None,
    }
    split = MlmtForConditionalGeneration(MlmtConfig(**model.config.to_dict() | changes))
    split.to(model.device, model.dtype)
    if merged := copy_weights(model, split):
        raise UserError(
            f"That would merge modules that this model has apart ({merged[0]}), and change its output. "
            "Groups can only be split further, and parts only unshared."
        )
    split.generation_config = model.generation_config
    return split.train(model.training)
