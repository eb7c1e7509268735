"""A checkpoint's own copy of the code, which has none of the installed package's hooks."""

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
