import re

import pytest
import transformers

from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, pipeline
from hf_mlmt.settings.recipe import SECTIONS
from tests import families

NUMERIC = [
    f"{section}.{name}"
    for section, settings in SECTIONS.items()
    for name, field in settings.model_fields.items()
    if re.search(r"\b(int|float)\b", str(field.annotation))
]


@pytest.mark.parametrize("key", NUMERIC)
def test_every_numeric_setting_refuses_absurd_values(key, mlmt, tmp_path):
    for value in ("-5", "1" + "0" * 30, "1e308", "nan"):
        err = mlmt("run", "sample/sharing", "--dry-run", f"{key}={value}", code=2).err
        assert key in err and err.count("Error:") == 1


@pytest.mark.parametrize("setting", ["data.temperature=1e-9", "data.weights=1e308", "training.warmup_steps=-1"])
def test_a_refusal_comes_before_the_data_is_read(setting, mlmt, tmp_path):
    err = mlmt("train", "--data", tmp_path / "none", "--out", tmp_path / "run", setting, code=2).err
    assert f"{setting.partition('=')[0]} cannot be" in err


def test_python_has_the_same_ranges(corpus, tmp_path):
    with pytest.raises(ValueError, match="temperature cannot be 1e-09"):
        MlmtTrainingArguments(tmp_path, temperature=1e-9)
    with pytest.raises(ValueError, match="temperature cannot be 1e-09"):
        load_corpus(corpus, "en:de").train_tokenizer(temperature=1e-9)
    with pytest.raises(ValueError, match="data.weights cannot be"):
        load_corpus(corpus, "en:de", weights=[1e308])


def test_a_foreign_tokenizer_is_refused(trained, corpus, tmp_path):
    model = pipeline(model=trained).model
    same_kind = load_corpus(corpus, "en:nl").train_tokenizer(300)
    for tokenizer in (transformers.ByT5Tokenizer(), families.build("nllb", tmp_path)[1], same_kind):
        with pytest.raises(ValueError, match="does not belong to the model"):
            pipeline(model=model, tokenizer=tokenizer)
        with pytest.raises(ValueError, match="does not belong to the model"):
            MlmtTrainer(model, MlmtTrainingArguments(tmp_path), processing_class=tokenizer)
