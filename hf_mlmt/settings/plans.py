"""A sharing plan as a person writes it. Whether it fits a model is checked when it is applied."""

from hf_mlmt.errors import UserError
from hf_mlmt.model.sharing.plan import COPY, FROM, MASK, Owner, Owns
from hf_mlmt.settings.pairs import parse_language

EACH = "each"  # stands for every target language, each as a group of its own
EACH_SOURCE = "each_source"  # the same for the source languages
DEFAULT_BUDGET = 0.25
HIGHEST_RANK = 16_384


def parse_plan(plan: object) -> dict[str, dict[str, Owns]]:
    """Return a plan in one spelling, or refuse it."""
    if not isinstance(plan, dict) or not all(isinstance(entries, dict) for entries in plan.values()):
        raise UserError("A plan gives each part its groups, as in `decoder.2.ffn: {de: 8, es+pt: copy}`.")
    parsed = {}
    for part, entries in plan.items():
        groups = {_parse_group(str(group)): _parse_owns(owns, part, group) for group, owns in entries.items()}
        if len(groups) < len(entries):
            raise UserError(f"The plan for {part} names a group twice.")
        parsed[str(part).strip().lower()] = groups
    return parsed


def _parse_group(text: str) -> str:
    text = text.strip()
    if text.lower() in (EACH, EACH_SOURCE):
        return text.lower()
    is_source = text.lower().startswith(FROM)
    names = text[len(FROM) :] if is_source else text
    return Owner(tuple(parse_language(name.strip()) for name in names.split("+")), is_source).name


def _parse_owns(value: object, part: object, group: object) -> Owns:
    text = str(value).strip().lower()
    if text in (COPY, MASK):
        return text
    if not (text.isascii() and text.isdigit() and int(text) <= HIGHEST_RANK):
        expected = f"a rank from 0 to {HIGHEST_RANK:,}, {COPY} or {MASK}"
        raise UserError(f"In the plan for {part}, {group} cannot own {value!r}: it should be {expected}.")
    return int(text)
