"""Splitting a trained model into per-group modules."""

from collections.abc import Sequence

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.copying import rebuilt
from hf_mlmt.checkpoints.plans import spelled_out
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import free_memory, gibibytes
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.sharing.plan import Plan, SharingPlan
from hf_mlmt.settings.pairs import parse_groups
from hf_mlmt.settings.plans import parse_plan


def specialize(
    model: MlmtForConditionalGeneration,
    groups: str | Sequence[Sequence[str]] | None = None,
    sharing: str | Sequence[str] | None = None,
    plan: Plan | None = None,
) -> MlmtForConditionalGeneration:
    """Return a new model in which groups of target languages have weights of their own, and the same output.

    Args:
        groups: Each gets a whole copy of what `sharing` does not share. As in `es+it,ja`, or lists of languages.
            Those left out form one more group. By default each target language is its own.
        sharing: By default `key_query`, or with a plan the model's own.
        plan: What groups own in single parts, as in `{"decoder.*.ffn": {"each": 8}}`.
    """
    if not hasattr(model, "packed_inputs"):
        raise UserError("specialize takes a model that hf_mlmt.load_model has opened.")
    config = model.config
    if sharing is None and plan and not groups:
        sharing, groups = config.sharing, config.language_groups
    sharing = "key_query" if sharing is None else sharing
    named = groups and [[str(config.resolve_target(one, False)) for one in group] for group in parse_groups(groups)]
    split = config.changed(
        sharing=sharing if isinstance(sharing, str) else list(sharing),
        language_groups=named or None,
        plan=(config.plan or {}) | spelled_out(parse_plan(plan or {}), config, config.offered_targets()) or None,
    )
    if not config.sharing_plan().routes:
        refuse_if_nothing_is_split(split.sharing_plan(), config.offered_targets())
    if split.sharing_plan() == config.sharing_plan():
        raise UserError("That would split nothing: the model's languages have all of those weights apart already.")
    needed = empty_model(split).num_parameters() * model.dtype.itemsize
    if needed > (free := free_memory(model.device)):
        raise UserError(
            f"With {len(split.sharing_plan().groups)} groups the model would take {gibibytes(needed)}, and "
            f"{gibibytes(free)} are free. Use a small --budget, or drop languages with mlmt import --languages."
        )
    return rebuilt(model, split)


def refuse_if_nothing_is_split(plan: SharingPlan, targets: Sequence[str]) -> None:
    """Refuse a way of sharing that was asked for, but in which all languages would still use the same weights."""
    if len(targets) < 2 and not plan.routes:
        raise UserError(
            "That would split nothing: weights are split by target language, and there is only one. Leave the "
            "sharing and the plan out, or train more targets."
        )
    if not plan.routes:
        raise UserError(
            "That would split nothing: all target languages are in one group, or every part is shared. Name several "
            "groups, and a sharing such as key_query."
        )
