"""Copying weights between two models of one shape whose sharing differs."""

from collections.abc import Mapping, Sequence

from .modeling import MlmtForConditionalGeneration
from .routed import Routed


def copy_weights(
    parent: MlmtForConditionalGeneration,
    child: MlmtForConditionalGeneration,
    sides: Sequence[str] = ("encoder", "decoder"),
    like: Mapping[str, str] | None = None,
) -> list[str]:
    """Give each of the child's copies the weights that its languages have in the parent.

    `like` gives, for a language that the parent lacks, the one to copy.

    Returns the modules in which languages that now share one copy had different ones; those take the first
    language's.
    """
    before, after = parent.config.sharing_plan(), child.config.sharing_plan()
    sources = {name: module for name, module in parent.named_modules() if isinstance(module, Routed)}
    sources.setdefault("decoder.embedding", sources["encoder.embedding"])
    merged = []
    for name, module in child.named_modules():
        if isinstance(module, Routed) and name in sources and name.partition(".")[0] in sides:
            users = after.groups if len(module) > 1 else [child.config.target_languages()]
            for copy, languages in zip(module, users, strict=True):
                originals = [sources[name].of(before.group_of((like or {}).get(one, one))) for one in languages]
                copy.load_state_dict((originals or sources[name])[0].state_dict())
                if len(set(originals)) > 1:
                    merged.append(name)
    return merged
