"""What earlier format versions left behind in model cards and in uploads."""

from pathlib import Path

from hf_mlmt.storage.versions import read_json

# Format version 1 uploaded its remote code as separate files.
_MODULES_IN_VERSION_1 = (
    "base config decoding dropout errors gnmt layers loss modeling packing positions remote routed sentences sharing "
    "stacks translation uploading"
)
OBSOLETE_CODE_FILES = tuple(f"{module}.py" for module in _MODULES_IN_VERSION_1.split())

# A card of format version 1 lists its dev losses after these words.
OLD_LOSS_LABEL = "Label-smoothed loss a token on dev"


def may_have_unrecorded_upload(run: Path) -> bool:
    """Return whether a finished run may have been uploaded although its folder does not say so.

    Format version 1 kept no record of uploads. The migration of its summary sets the flag that is read here.
    """
    summary = run / "summary.json"
    return summary.exists() and bool(read_json(summary).get("uploads_unrecorded"))
