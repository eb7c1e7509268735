"""`mlmt export`, and finding the export that `translate --engine ctranslate2` runs."""

import logging
from pathlib import Path
from typing import Any

from hf_mlmt.data.cache import cache_path
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.evaluation.exported import MARKER, QUANTIZATIONS, Exported
from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.publish.export import write_export
from hf_mlmt.storage import atomic, atomic_files, claim, digest, read_json, remove, write_json
from hf_mlmt.workflows.fingerprint import weights_fingerprint

log = logging.getLogger(__name__)

FORMAT = "ctranslate2"


def export(name: str, to: str, out: Path | None, quantization: str) -> Exported:
    """An earlier export in `out` is replaced."""
    if to != FORMAT:
        raise unknown("format", to, [FORMAT], "in --to")
    model, tokenizer = load_checkpoint(name)
    if out is None and not Path(name).is_dir():
        raise UserError("For a model on the Hub, name the folder to write with --out.")
    out = out or Path(name, FORMAT)
    with claim(out, MARKER), atomic_files(out, last=MARKER) as folder:
        write_export(model, tokenizer, folder, quantization, _fingerprint(model, tokenizer))
        # Until the real marker is there, this one says that the folder is ours and not to be used.
        write_json(out / MARKER, {"checkpoint": None})
        for old in out.glob("group-[0-9]*"):
            remove(old)
    return Exported(out)


def find_export(name: str, quantization: str | None) -> Exported:
    """An export, the one in a checkpoint's folder if it is up to date, or else one made in the cache."""
    if quantization not in (None, *QUANTIZATIONS):
        raise unknown("quantization", quantization, QUANTIZATIONS)
    if Path(name, MARKER).exists():
        exported = Exported(Path(name))
        if quantization not in (None, stored := exported.facts["quantization"]):
            raise UserError(f"{name} was exported in {stored}. For {quantization}, name the checkpoint instead.")
        return exported
    model, tokenizer = load_checkpoint(name)
    fingerprint, beside = _fingerprint(model, tokenizer), Path(name, FORMAT)
    if (beside / MARKER).exists():
        facts = read_json(beside / MARKER)
        if facts["checkpoint"] == fingerprint and quantization in (None, facts["quantization"]):
            return Exported(beside)
    quantization = quantization or "float32"
    if not (cached := cache_path(f"{FORMAT}-{quantization}-{fingerprint}")).exists():
        log.info(f"Converting {name} for CTranslate2, once.")
        with atomic(cached) as folder:
            write_export(model, tokenizer, folder, quantization, fingerprint)
    return Exported(cached)


def _fingerprint(model: Any, tokenizer: Any) -> str:
    settings = model.config.to_diff_dict() | {"transformers_version": None}
    if not model.config.untrained_targets:  # so that an export from before there was this field is still known
        settings.pop("untrained_targets", None)
    vocabulary = sorted(tokenizer.get_vocab().items())
    return digest(weights_fingerprint(model), settings, vocabulary, model.generation_config.to_diff_dict())
