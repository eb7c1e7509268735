"""The config of an export, as far as translating needs it. `MlmtConfig` would import Transformers and torch."""

from collections.abc import Mapping
from inspect import get_annotations
from typing import Any

from hf_mlmt.model.format_version import FORMAT_VERSION
from hf_mlmt.model.languages import LanguageSettings
from hf_mlmt.storage.old_configs import config_changes

# An earlier export may lack these fields, and any that can be None.
_DEFAULTS = {"naming": "tag", "scale_attention": True}


class ExportedConfig(LanguageSettings):
    """The fields of a stored config of any format version."""

    family: str | None = None

    def __init__(self, fields: Mapping[str, Any]) -> None:
        vars(self).update(dict.fromkeys(get_annotations(LanguageSettings)) | _DEFAULTS | dict(fields))
        if fields["format_version"] < FORMAT_VERSION:
            vars(self).update(config_changes(vars(self)))
