"""A checkpoint's own copy of the code, which has none of the installed package's hooks."""

import ast
from collections import Counter

from transformers.dynamic_module_utils import get_class_from_dynamic_module

from hf_mlmt import load_model


def test_it_uploads_in_private_and_without_local_paths(trained, hub, tmp_path_factory):
    own_class = get_class_from_dynamic_module("modeling_mlmt.MlmtForConditionalGeneration", trained)
    assert own_class is not type(load_model(trained).model)
    own_class.from_pretrained(trained).push_to_hub("me/model")
    files = hub.repos["me/model"]
    assert hub.private == {"me/model": True}
    assert {"model.safetensors", "tokenizer.json", "modeling_mlmt.py"} <= files.keys()
    assert [name for name in files if str(tmp_path_factory.getbasetemp()).encode() in files[name]] == []


def test_no_name_is_defined_twice_in_the_joined_files(trained):
    names = Counter()
    for node in ast.parse((trained / "modeling_mlmt.py").read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names[node.name] += 1
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            stored = [part for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
            names.update(part.id for part in stored if part.col_offset == 0)
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
