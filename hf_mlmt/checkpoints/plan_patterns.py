"""Spelling out a plan that has patterns, `each` or `each_source`, for one model."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from hf_mlmt.checkpoints.languages import own_codes
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing.plan import COPY, MASK, Owner, Owns, Plan
from hf_mlmt.settings.plans import EACH, EACH_SOURCE


def spelled_out(
    plan: Plan, config: MlmtConfig, targets: Sequence[str], sources: Sequence[str] = ()
) -> dict[str, dict[str, Owns]]:
    """Return a plan without `*`, `each` and `each_source`, in the model's own codes.

    A later entry for a part replaces an earlier one.

    Args:
        targets: The languages that `each` stands for.
        sources: The sources that the model is about to be trained on. `each_source` stands for these, or without
            any for the model's own.
    """
    parts = config.plan_parts()
    sources = source_codes(config, sources)
    spelled: dict[str, dict[str, Owns]] = {}
    for pattern, entries in plan.items():
        owners = _owners(entries, config, targets, sources)
        matches = [part for part in parts if fnmatchcase(part, pattern)]
        if not matches:
            raise unknown("part", pattern, parts, "in the plan")
        # A pattern leaves out the parts that cannot own what it gives. If that is all of them, the config says why.
        fitting = [part for part in matches if _can_own(part, owners)]
        for part in fitting or matches:
            spelled[part] = {owner.name: owns for owner, owns in owners.items() if owns != 0}
    return {part: spelled[part] for part in parts if spelled.get(part)}


def source_codes(config: MlmtConfig, sources: Sequence[str]) -> list[str]:
    """Return the codes that a model has for sources once it is trained on them. A model with tags takes any."""
    if not config.names_source:
        return list(dict.fromkeys(sources))
    return list(own_codes(config.known_sources(), sources).values())


def _owners(
    entries: Mapping[str, Owns], config: MlmtConfig, targets: Sequence[str], sources: Sequence[str]
) -> dict[Owner, Owns]:
    """Return one part's groups. A language that is named is left out of `each` and `each_source`."""
    named = {
        _in_own_codes(Owner.named(name), config, sources): owns
        for name, owns in entries.items()
        if name not in (EACH, EACH_SOURCE)
    }
    each: dict[Owner, Owns] = {}
    if EACH in entries:
        each |= {Owner((_target_code(config, target),)): entries[EACH] for target in targets}
    if EACH_SOURCE in entries:
        every_source = sources or config.source_languages or config.known_sources()
        if not every_source:
            raise UserError(
                f"This model does not say what its source languages are, so {EACH_SOURCE} stands for none. Name "
                "them, as in `from gl+pt`, or give the data to train on."
            )
        each |= {Owner((source,), is_source=True): entries[EACH_SOURCE] for source in every_source}
    taken = {Owner((language,), owner.is_source) for owner in named for language in owner.languages}
    return {owner: owns for owner, owns in each.items() if owner not in taken} | named


def _in_own_codes(owner: Owner, config: MlmtConfig, sources: Sequence[str]) -> Owner:
    if not owner.is_source:
        return Owner(tuple(_target_code(config, target) for target in owner.languages))
    if not (sources or config.known_sources()):
        return owner
    known = list(dict.fromkeys([*sources, *config.known_sources(), *config.sharing_plan().named_sources]))
    codes = own_codes(known, owner.languages)
    for source, code in codes.items():
        if code not in known:
            raise unknown("source language", source, known, "in the plan")
    return Owner(tuple(codes[source] for source in owner.languages), is_source=True)


def _target_code(config: MlmtConfig, spelling: str) -> str:
    return str(config.resolve_target(spelling, must_be_trained=False))


def _can_own(part: str, owners: Mapping[Owner, Owns]) -> bool:
    kinds = set(owners.values())
    if any(owner.is_source for owner in owners) and not part.startswith("encoder"):
        return False
    if part == "output":
        return kinds == {COPY}
    return part.endswith("heads") == (MASK in kinds)
