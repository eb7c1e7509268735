"""The names in the folder of a CTranslate2 export."""

from pathlib import Path

from hf_mlmt.errors import unknown

MARKER = "export.json"
QUANTIZATIONS = ("float32", "int8")


def model_name(route: int) -> str:
    """Return the name of the folder with a route's model."""
    return f"group-{route + 1}"


def is_export(name: str) -> bool:
    """Return whether a model's name is that of an export's folder."""
    return Path(name, MARKER).exists()


def check_quantization(quantization: str | None) -> None:
    """Refuse a type that an export's weights cannot have. None leaves it open."""
    if quantization not in (None, *QUANTIZATIONS):
        raise unknown("quantization", quantization, QUANTIZATIONS)
