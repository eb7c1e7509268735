"""Exporting to CTranslate2, and finding an export that is of a checkpoint's weights."""

import logging
from pathlib import Path

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.data.cache import cache_path
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.storage.atomic import atomic, atomic_files, remove
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.fingerprints import version_1_fingerprint, weights_fingerprint
from hf_mlmt.storage.locks import claim
from hf_mlmt.storage.versions import read_versioned, write_json
from hf_mlmt.translation.ctranslate2_engine import Exported
from hf_mlmt.translation.ctranslate2_format import MARKER, QUANTIZATIONS, write_export
from hf_mlmt.translation.torch_engine import name_pair_if_none

log = logging.getLogger(__name__)

FORMAT = "ctranslate2"
_NO_PART_OF_THE_MODEL = (
    "transformers_version",
    "language_spellings",
    "auto_map",
    "custom_pipelines",
    "architectures",
    "dtype",
)
_LEFT_OUT_IF_UNSET = ("plain_punctuation", "length_ratio", "trained_pairs", "before_tag")  # as in earlier exports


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
    if quantization not in (None, *QUANTIZATIONS):
        raise unknown("quantization", quantization, QUANTIZATIONS)
    if Path(name, MARKER).exists():
        exported = Exported(Path(name))
        if quantization not in (None, stored := exported.facts["quantization"]):
            raise UserError(f"{name} was exported in {stored}. For {quantization}, name the checkpoint instead.")
        return exported
    checkpoint, beside = open_transformer(name), Path(name, FORMAT)
    name_pair_if_none(checkpoint, source, target)
    fingerprint = _fingerprint(checkpoint)
    if (beside / MARKER).exists():
        version, facts = read_versioned(beside / MARKER)
        expected = _fingerprint_in_version_1(checkpoint, facts.get("config", {})) if version == 1 else fingerprint
        if facts["checkpoint"] == expected and quantization in (None, facts["quantization"]):
            return Exported(beside)
    quantization = quantization or "float32"
    if not (cached := cache_path(f"{FORMAT}-{quantization}-{fingerprint}")).exists():
        log.info(f"Converting {name} for CTranslate2, once.")
        with atomic(cached) as folder:
            write_export(checkpoint, folder, quantization, fingerprint)
    return Exported(cached)


def _fingerprint(checkpoint: Checkpoint) -> str:
    return digest(weights_fingerprint(checkpoint.model), _settings(checkpoint.config), *_text_settings(checkpoint))


def _fingerprint_in_version_1(checkpoint: Checkpoint, stored_config: dict[str, object]) -> str | None:
    """That was a hash of the config as it was then written, which the export has kept."""
    if _settings(MlmtConfig.from_dict(dict(stored_config))) != _settings(checkpoint.config):
        return None
    config = stored_config | {"transformers_version": None}
    return digest(version_1_fingerprint(checkpoint.model), config, *_text_settings(checkpoint))


def _settings(config: MlmtConfig) -> dict[str, object]:
    settings = config.to_diff_dict()
    left_out = {*_NO_PART_OF_THE_MODEL, *(name for name in _LEFT_OUT_IF_UNSET if settings.get(name) is None)}
    return {name: value for name, value in settings.items() if name not in left_out}


def _text_settings(checkpoint: Checkpoint) -> tuple[object, object]:
    return sorted(checkpoint.tokenizer.get_vocab().items()), checkpoint.model.generation_config.to_diff_dict()
