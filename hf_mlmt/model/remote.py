"""Copies this folder into a checkpoint, as its remote code."""

import shutil
from os import PathLike
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_import_files

from .config import MlmtConfig
from .translation import TranslationPipeline

_HERE = Path(__file__).parent


def write_remote_code(config: MlmtConfig, folder: str | PathLike[str]) -> None:
    """Write the model's and the pipeline's files, and point `config` at them."""
    config.auto_map = {
        "AutoConfig": "config.MlmtConfig",
        "AutoModelForSeq2SeqLM": "modeling.MlmtForConditionalGeneration",
    }
    pipeline = f"translation.{TranslationPipeline.__name__}"
    config.custom_pipelines = {"translation": {"impl": pipeline, "pt": ["AutoModelForSeq2SeqLM"], "type": "text"}}
    Path(folder).mkdir(parents=True, exist_ok=True)
    model = _HERE / "modeling.py"
    for file in {model, *map(Path, get_relative_import_files(model))}:
        shutil.copyfile(file, Path(folder, file.name))
