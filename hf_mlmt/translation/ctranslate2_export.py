"""Exporting to CTranslate2, and finding an export that is of a checkpoint's weights."""

import logging
from pathlib import Path

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.data.cache import cache_path
from hf_mlmt.storage.atomic import atomic, atomic_files, remove
from hf_mlmt.storage.fingerprints import export_fingerprint, is_export_of
from hf_mlmt.storage.locks import claim
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.translation.ctranslate2_engine import Exported, open_export
from hf_mlmt.translation.ctranslate2_format import write_export
from hf_mlmt.translation.export_folder import MARKER, check_quantization, is_export
from hf_mlmt.translation.torch_engine import name_pair_if_none

log = logging.getLogger(__name__)

FORMAT = "ctranslate2"


def export_ctranslate2(checkpoint: Checkpoint, out: Path, quantization: str) -> Exported:
    """Write an export, in place of any earlier one in `out`."""
    with claim(out, MARKER), atomic_files(out, last=MARKER) as folder:
        write_export(checkpoint, folder, quantization, _fingerprint(checkpoint))
        # Until the real marker is there, this one says that the folder is ours and not to be used.
        write_json(out / MARKER, {"checkpoint": None})
        for old in out.glob("group-[0-9]*"):
            remove(old)
    return Exported(out)


def find_export(name: str, quantization: str | None, source: str | None = None, target: str | None = None) -> Exported:
    """Return an export itself, the one in a checkpoint's folder if it is up to date, or else one made in the cache."""
    check_quantization(quantization)
    if is_export(name):
        return open_export(name, quantization)

    checkpoint = open_transformer(name)
    name_pair_if_none(checkpoint, source, target)
    beside = Path(name, FORMAT)
    if _is_up_to_date(beside / MARKER, checkpoint, quantization):
        return Exported(beside)

    quantization = quantization or "float32"
    fingerprint = _fingerprint(checkpoint)
    cached = cache_path(f"{FORMAT}-{quantization}-{fingerprint}")
    if not cached.exists():
        log.info(f"Converting {name} for CTranslate2, once.")
        with atomic(cached) as folder:
            write_export(checkpoint, folder, quantization, fingerprint)
    return Exported(cached)


def _is_up_to_date(marker: Path, checkpoint: Checkpoint, quantization: str | None) -> bool:
    if not marker.exists() or quantization not in (None, read_json(marker).get("quantization")):
        return False
    return is_export_of(marker, checkpoint.model, checkpoint.config, _text_settings(checkpoint))


def _fingerprint(checkpoint: Checkpoint) -> str:
    return export_fingerprint(checkpoint.model, checkpoint.config, _text_settings(checkpoint))


def _text_settings(checkpoint: Checkpoint) -> tuple[object, object]:
    return sorted(checkpoint.tokenizer.get_vocab().items()), checkpoint.model.generation_config.to_diff_dict()
