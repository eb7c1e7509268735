"""Copies this folder into a checkpoint, as its remote code."""

import inspect
import shutil
from os import PathLike
from pathlib import Path
from typing import Any

from transformers.dynamic_module_utils import get_relative_import_files

from .translation import TranslationPipeline


def write_remote_code(model: Any, folder: str | PathLike[str]) -> None:
    """Write the model's and the pipeline's files, and point the model's config at them."""
    # Of a user's subclass, the part that is ours.
    kind: Any = next(kind for kind in type(model).__mro__ if kind.__module__.startswith(f"{__package__}."))
    model.config.auto_map = {"AutoConfig": _name(kind.config_class), "AutoModelForSeq2SeqLM": _name(kind)}
    pipeline = {"impl": _name(TranslationPipeline), "pt": ["AutoModelForSeq2SeqLM"], "type": "text"}
    model.config.custom_pipelines = {"translation": pipeline}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for file in {inspect.getfile(kind), *get_relative_import_files(inspect.getfile(kind))}:
        shutil.copyfile(file, Path(folder, Path(file).name))


def _name(kind: type) -> str:
    return f"{kind.__module__.rpartition('.')[2]}.{kind.__name__}"
