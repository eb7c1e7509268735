"""Writing this package into a checkpoint, as one file of remote code."""

import ast
import inspect
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel

from .pipeline import TranslationPipeline

CODE = "modeling_mlmt.py"
_NOTICE = '"""The model and the pipeline of hf_mlmt (Apache-2.0), joined from the files of its package `model`."""\n'
_TRANSFORMER_CLASSES = {"AutoModel": "MlmtModel", "AutoModelForSeq2SeqLM": "MlmtForConditionalGeneration"}


def write_remote_code(model: PreTrainedModel, folder: Path) -> Path:
    """Write the model's and the pipeline's code, point the model's config at it, and return its file."""
    # Of a user's subclass, only the part that is ours can be written.
    model_class = next(base for base in type(model).__mro__ if base.__module__.rpartition(".")[0] == __package__)
    _point_at_code(model.config, model_class)
    folder.mkdir(parents=True, exist_ok=True)
    here = Path(__file__)
    if here.name == CODE:  # this is a checkpoint's own code
        shutil.copyfile(here, folder / CODE)
        return folder / CODE
    parts = [_NOTICE]
    seen: set[Path] = set()
    for file in (here.with_name("versions.py"), here.with_name("modeling.py"), Path(inspect.getfile(model_class))):
        parts += _in_import_order(file, seen)
    (folder / CODE).write_text("\n\n".join(parts), encoding="utf-8")
    return folder / CODE


def _point_at_code(config: PreTrainedConfig, model_class: Any) -> None:
    """Have the Auto classes and `transformers.pipeline` find their classes in the checkpoint's own code."""
    module = Path(CODE).stem
    if model_class.__name__ in _TRANSFORMER_CLASSES.values():
        classes = dict(_TRANSFORMER_CLASSES)
    else:
        classes = {"AutoModelForSeq2SeqLM": model_class.__name__}
    classes["AutoConfig"] = model_class.config_class.__name__
    config.auto_map = {auto_class: f"{module}.{name}" for auto_class, name in classes.items()}
    pipeline = {"impl": f"{module}.{TranslationPipeline.__name__}", "pt": ["AutoModelForSeq2SeqLM"], "type": "text"}
    config.custom_pipelines = {"translation": pipeline}


def _in_import_order(file: Path, seen: set[Path]) -> Iterator[str]:
    """Yield the text of the files that this one imports and then its own, without the imports between them.

    All of them end up in one namespace, so no two files of this package may define the same name.
    """
    if file in seen:
        return
    seen.add(file)
    text = file.read_text(encoding="utf-8")
    import_lines: set[int] = set()
    for node in ast.parse(text).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            imported = file.parents[node.level - 1].joinpath(*str(node.module).split("."))
            yield from _in_import_order(imported.with_suffix(".py"), seen)
            import_lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    lines = [line for number, line in enumerate(text.split("\n"), 1) if number not in import_lines]
    yield "\n".join([f"# {file.name}", *lines])
