"""A model's config and generation settings of an earlier format version."""

from collections.abc import Mapping
from typing import Any

from hf_mlmt.model.format_version import FORMAT_VERSION

_SEARCH = ("length_penalty", "no_repeat_ngram_size")
_TUNED_IN_VERSION_2 = [(1.0, 0), (1.0, 4), (1.25, 4), (1.5, 3), (2.0, 3)]  # the values of those that it chose from


def config_changes(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes that bring a config's fields to the current format version. A hook of the config calls it.

    Version 3 added `encoder_stack`, `decoder_stack` and groups of source languages. A config without them means what
    it did before.
    """
    changes: dict[str, Any] = {"format_version": FORMAT_VERSION}
    if fields["format_version"] == 1:
        # Version 1 knew an added language by its tag alone, and did not say that it had imported Marian.
        tags = fields["language_tags"]
        added = [target for target in sorted(tags, key=tags.__getitem__) if tags[target] >= fields["vocab_size"]]
        is_marian = fields["positions"] == "sinusoids" and not fields["normalize_before"]
        changes["added_targets"] = added or None
        changes["family"] = "marian" if is_marian else None
    return changes


def search_changes(
    generation: Mapping[str, Any], is_pretrained: bool, chosen: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return the changes that move a tuned search from the ordinary generation settings into its own entry.

    Version 2 stored it among the ordinary ones, where its ban on repeats would hold for every translation.

    Args:
        is_pretrained: Whether the model comes from a stock one, and so may have its makers' settings.
        chosen: The search that the model's run has recorded, if that is known. It is empty if the run tuned none.
    """
    stored = {name: generation.get(name) for name in _SEARCH}
    if chosen is None:
        is_tuned = not is_pretrained and tuple(stored.values()) in _TUNED_IN_VERSION_2
    else:
        is_tuned = stored == chosen
    if not is_tuned or "tuned_search" in generation:
        return {}
    return dict.fromkeys(_SEARCH) | {"tuned_search": stored}
