"""Writing this package into a checkpoint, as one file of remote code."""

import ast
import inspect
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from .pipeline import TranslationPipeline

CODE = "modeling_mlmt.py"
_NOTICE = '"""The model and the pipeline of hf_mlmt (Apache-2.0), joined from the files of its package `model`."""\n'


def write_remote_code(model: PreTrainedModel, folder: Path) -> Path:
    """Write the model's and the pipeline's code, point the model's config at it, and return its file."""
    here = Path(__file__)
    # Of a user's subclass, the part that is ours.
    kind: Any = next(kind for kind in type(model).__mro__ if kind.__module__.rpartition(".")[0] == __package__)
    classes = {"AutoModelForSeq2SeqLM": kind.__name__}
    if kind.__name__ in ("MlmtModel", "MlmtForConditionalGeneration"):
        classes = {"AutoModel": "MlmtModel", "AutoModelForSeq2SeqLM": "MlmtForConditionalGeneration"}
    classes["AutoConfig"], module = kind.config_class.__name__, Path(CODE).stem
    model.config.auto_map = {auto: f"{module}.{name}" for auto, name in classes.items()}
    pipeline = {"impl": f"{module}.{TranslationPipeline.__name__}", "pt": ["AutoModelForSeq2SeqLM"], "type": "text"}
    model.config.custom_pipelines = {"translation": pipeline}
    folder.mkdir(parents=True, exist_ok=True)
    if here.name == CODE:
        shutil.copyfile(here, folder / CODE)
    else:
        seen: set[Path] = set()
        files = [here.with_name("versions.py"), here.with_name("modeling.py"), Path(inspect.getfile(kind))]
        parts = [part for file in files for part in _in_import_order(file, seen)]
        (folder / CODE).write_text("\n\n".join([_NOTICE, *parts]), encoding="utf-8")
    return folder / CODE


def _in_import_order(file: Path, seen: set[Path]) -> Iterator[str]:
    """Yield the text of the files that this one imports and then its own, without the imports between them."""
    if file in seen:
        return
    seen.add(file)
    lines = (text := file.read_text(encoding="utf-8")).split("\n")
    imports = [node for node in ast.parse(text).body if isinstance(node, ast.ImportFrom) and node.level]
    for node in imports:
        imported = file.parents[node.level - 1].joinpath(*str(node.module).split("."))
        yield from _in_import_order(imported.with_suffix(".py"), seen)
    skipped = {number for node in imports for number in range(node.lineno - 1, node.end_lineno or node.lineno)}
    yield f"# {file.name}\n" + "\n".join(line for number, line in enumerate(lines) if number not in skipped)
