"""Splitting a trained model into per-group modules."""

from collections.abc import Sequence

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.copying import rebuilt
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import free_memory, gibibytes
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.pairs import parse_groups


def specialize(
    model: MlmtForConditionalGeneration,
    groups: str | Sequence[Sequence[str]] | None = None,
    sharing: str | Sequence[str] = "key_query",
) -> MlmtForConditionalGeneration:
    """Return a new model that gives each group its own copy of what `sharing` does not share, and the same output.

    Args:
        groups: As in `es+it,ja`, or lists of languages. Those left out form one more group. By default each
            target language is its own.
    """
    if not hasattr(model, "packed_inputs"):
        raise UserError("specialize takes a model that hf_mlmt.load_model has opened.")
    config = model.config
    named = groups and [[str(config.resolve_target(one, False)) for one in group] for group in parse_groups(groups)]
    split = config.changed(
        sharing=sharing if isinstance(sharing, str) else list(sharing), language_groups=named or None
    )
    needed = empty_model(split).num_parameters() * model.dtype.itemsize
    if needed > (free := free_memory(model.device)):
        raise UserError(
            f"With {len(split.sharing_plan().groups)} groups the model would take {gibibytes(needed)}, and "
            f"{gibibytes(free)} are free. Name fewer with --groups, or drop languages with mlmt import --languages."
        )
    return rebuilt(model, split)
