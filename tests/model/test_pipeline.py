import json
import subprocess
import sys

import pytest
from datasets import Dataset

import hf_mlmt
from hf_mlmt.model.decoding import LengthWarning, decode
from tests.toy import random_model

PLAIN_TRANSFORMERS = """
import json, sys
for name in ("hf_mlmt", "sentencepiece", "datasets"):
    sys.modules[name] = None  # importing it now fails
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline
folder, again = sys.argv[1:]
piped = pipeline("translation", model=folder, trust_remote_code=True)("one two three", tgt_lang="ru")
tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained(folder, trust_remote_code=True)
ids = model.generate(**tokenizer(["one two three"], return_tensors="pt"), tgt_lang="de")
model.save_pretrained(again)
tokenizer.save_pretrained(again)
resaved = pipeline("translation", model=again, trust_remote_code=True)("one two three", tgt_lang="ru")
print(json.dumps([piped, tokenizer.batch_decode(ids, skip_special_tokens=True), resaved]))
"""


@pytest.fixture(scope="module")
def translator(trained):
    return hf_mlmt.pipeline("translation", model=trained)


def texts(results):
    return [result["translation_text"] for result in results]


def test_it_runs_where_only_transformers_is_installed(trained, tmp_path):
    command = [sys.executable, "-c", PLAIN_TRANSFORMERS, trained, tmp_path / "again"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    russian = [{"translation_text": "один два три"}]
    assert json.loads(done.stdout) == [russian, ["eins zwei drei"], russian]


def test_strings_lists_generators_and_dataset_columns(translator):
    sources, expected = ["five one seven two", " ", "two six"], ["fünf eins sieben zwei", "", "zwei sechs"]
    assert translator(sources[0], src_lang="en", tgt_lang="de") == [{"translation_text": expected[0]}]
    assert texts(translator(sources, tgt_lang="de", batch_size=1, num_beams=1)) == expected
    assert translator([], tgt_lang="de") == []
    for stream in (iter(sources), Dataset.from_dict({"text": sources})["text"]):
        assert texts(result[0] for result in translator(stream, tgt_lang="de")) == expected


def test_each_input_may_have_its_own_target(translator):
    assert texts(translator(["two six"] * 2, tgt_lang=["ru", "nl"])) == ["два шесть", "twee zes"]


def test_defaults_and_generation_arguments(trained):
    translator = hf_mlmt.pipeline("translation", model=trained, tgt_lang="de", max_new_tokens=1)
    assert texts(translator("two six")) == ["zwei"]
    assert len(set(texts(translator("two six", num_return_sequences=3, max_new_tokens=5)))) == 3


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("one", {}, "tgt_lang. The choices are: de, nl, ru, en"),
        ("one", {"tgt_lang": "fr"}, "Unknown target language 'fr'.*de, nl, ru, en"),
        (["one", "one " * 2000], {"tgt_lang": "de"}, "line 2 has 2002 tokens, and the model takes 1024"),
        (["one", None], {"tgt_lang": "de"}, "line 2 is a NoneType"),
        (["one"], {"tgt_lang": ["de", "nl"]}, "same length"),
    ],
)
def test_bad_input_is_named(translator, inputs, options, message):
    with pytest.raises(ValueError, match=message):
        translator(inputs, **options)


@pytest.mark.parametrize("beams", [1, 3])
def test_the_length_limit_follows_each_source_and_is_reported(beams):
    model = random_model()
    model.decoder.output[0].bias.data[3] = -100  # never ends by itself
    with pytest.warns(LengthWarning, match="2 of 2 translations"):
        short, long = decode(model, [[4, 9, 3], [4, *[9] * 8, 3]], num_beams=beams)
    assert (len(short[0]), len(long[0])) == (29, 50)
