"""A model's config of an earlier format version. The config calls this through a hook when it is made."""

from collections.abc import Mapping
from typing import Any

from hf_mlmt.model.format_version import FORMAT_VERSION


def config_changes(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes that bring a config's fields to the current format version.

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
