"""A sharing plan as a person writes it. Whether it fits a model is checked when it is applied."""

from hf_mlmt.errors import UserError
from hf_mlmt.model.sharing.plan import COPY, MASK, Owns
from hf_mlmt.settings.pairs import parse_language

EACH = "each"  # stands for every target language, each as a group of its own
DEFAULT_BUDGET, HIGHEST_RANK = 0.25, 16_384


def parse_plan(plan: object) -> dict[str, dict[str, Owns]]:
    """Return a plan in one spelling, or refuse it."""
    if not isinstance(plan, dict) or not all(isinstance(own, dict) for own in plan.values()):
        raise UserError("A plan gives each part its groups, as in `decoder.2.ffn: {de: 8, es+pt: copy}`.")
    parsed = {}
    for part, own in plan.items():
        groups = {_group(str(group)): _owns(owns, part, group) for group, owns in own.items()}
        if len(groups) < len(own):
            raise UserError(f"The plan for {part} names a group twice.")
        parsed[str(part).strip().lower()] = groups
    return parsed


def _group(text: str) -> str:
    return EACH if text.strip().lower() == EACH else "+".join(parse_language(name.strip()) for name in text.split("+"))


def _owns(value: object, part: object, group: object) -> Owns:
    if (text := str(value).strip().lower()) in (COPY, MASK):
        return text
    if not (text.isascii() and text.isdigit() and int(text) <= HIGHEST_RANK):
        expected = f"a rank from 0 to {HIGHEST_RANK:,}, {COPY} or {MASK}"
        raise UserError(f"In the plan for {part}, {group} cannot own {value!r}: it should be {expected}.")
    return int(text)
