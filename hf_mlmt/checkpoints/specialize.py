"""Splitting a model, so that groups of languages have weights of their own."""

from collections.abc import Sequence

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.copying import rebuilt
from hf_mlmt.checkpoints.plan_patterns import source_codes, spelled_out
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import free_memory, gibibytes
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.model.sharing.strategies import strategy_for
from hf_mlmt.settings.pairs import parse_groups
from hf_mlmt.settings.plans import parse_plan

DEFAULT_SHARING = "key_query"


def specialize(
    model: MlmtForConditionalGeneration,
    groups: str | Sequence[Sequence[str]] | None = None,
    sharing: str | Sequence[str] | None = None,
    plan: Plan | None = None,
    sources: Sequence[str] = (),
) -> MlmtForConditionalGeneration:
    """Give groups of languages weights of their own.

    Args:
        model: A model that `load_model` has opened. It is left as it is.
        groups: Groups of targets, as in `es+it,ja` or as lists of languages. Each gets a whole copy of what `sharing`
            does not share. The targets that are left out form one more group. By default each target is a group.
        sharing: A strategy's name, or a list of the parts to share. By default `key_query`, or with a plan the
            model's own.
        plan: What groups own in single parts, as in `{"decoder.*.ffn": {"each": 8}}`. In the encoder they may be
            groups of sources, as in `{"encoder.*.ffn": {"each_source": 8, "from gl+pt": "copy"}}`.
        sources: The source languages that `each_source` stands for. By default they are the model's own.

    Returns:
        A new model, which gives the same output until it is trained.
    """
    if not hasattr(model, "packed_inputs"):
        raise UserError("specialize takes a model that hf_mlmt.load_model has opened.")
    config = model.config
    if sharing is None and plan and not groups:
        sharing = config.sharing
        groups = config.language_groups
    if sharing is None:
        sharing = DEFAULT_SHARING
    language_groups = [
        [str(config.resolve_target(target, must_be_trained=False)) for target in group]
        for group in parse_groups(groups or ())
    ]
    new_entries = spelled_out(parse_plan(plan or {}), config, config.offered_targets(), sources)
    split = config.changed(
        sharing=sharing if isinstance(sharing, str) else list(sharing),
        language_groups=language_groups or None,
        plan=(config.plan or {}) | new_entries or None,
    )
    _check_split(config, split, sources)
    _check_memory(model, split)
    return rebuilt(model, split)


def refuse_if_nothing_is_split(
    sharing: str | Sequence[str], groups: Sequence[Sequence[str]] | None, targets: Sequence[str]
) -> None:
    """Refuse a strategy that was asked for, but under which all these targets would still use the same weights."""
    if not strategy_for(sharing, targets, groups).is_split:
        raise _splits_no_targets(targets)


def _check_split(config: MlmtConfig, split: MlmtConfig, sources: Sequence[str]) -> None:
    before = config.sharing_plan()
    after = split.sharing_plan()
    if not before.routes and not after.routes:
        raise _splits_no_targets(config.offered_targets())
    if after == before:
        raise UserError("That would split nothing: the model's languages have all of those weights apart already.")
    # A pretrained model that lists no sources may read any number of them.
    knows_its_sources = config.family is None or bool(config.known_sources())
    source_groups = {after.source_group_of(name) for name in (*config.known_sources(), *source_codes(config, sources))}
    if after.routes_by_source and not before.routes_by_source and knows_its_sources and len(source_groups) == 1:
        raise UserError(
            "That would split nothing by source: the model has only one source language, or all are in one group. "
            "Train more sources, or give the parts to the targets with `each`."
        )


def _splits_no_targets(targets: Sequence[str]) -> UserError:
    if len(targets) < 2:
        return UserError(
            "That would split nothing: weights are split by target language, and there is only one. Leave the "
            "sharing and the plan out, train more targets, or split the encoder by source with each_source in a plan."
        )
    return UserError(
        "That would split nothing: all target languages are in one group, or every part is shared. Name several "
        "groups, and a sharing such as key_query."
    )


def _check_memory(model: MlmtForConditionalGeneration, split: MlmtConfig) -> None:
    needed = empty_model(split).num_parameters() * model.dtype.itemsize
    free = free_memory(model.device)
    if needed > free:
        plan = split.sharing_plan()
        groups = len(plan.groups) + len(plan.source_groups) - 1
        raise UserError(
            f"With {groups} groups the model would take {gibibytes(needed)}, and {gibibytes(free)} are free. Use a "
            "small --budget, or drop languages with mlmt import --languages."
        )
