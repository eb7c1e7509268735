"""Opening a text encoder, and the model that is built on it."""

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt import load_model
from hf_mlmt.checkpoints.opening import open_parent
from hf_mlmt.checkpoints.text_encoder.targets import UsedSubwords, two_sided_tokenizer
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.cleaning import clean
from tests.text_encoders import tiny

TEXTS = ["one two, drei!", "fünf", "Ein längerer Satz mit 12 Wörtern, die keiner kennt: один."]
REAL = ["FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased"]


def largest_gap(name, texts):
    """Between any of the stock encoder's states and ours, in any layer."""
    stock = transformers.AutoModel.from_pretrained(name)
    inputs = transformers.AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    model, tokenizer = open_parent(name)
    ours = tokenizer(texts, padding=True, return_tensors="pt")
    assert torch.equal(ours["input_ids"], inputs["input_ids"])
    with torch.no_grad():
        expected = torch.stack(stock(**inputs, output_hidden_states=True).hidden_states)
        states = torch.stack(model.encoder(**ours, output_hidden_states=True).hidden_states)
    return (states - expected)[:, inputs["attention_mask"].bool()].abs().max()


@pytest.mark.parametrize("family", tiny.TOKENIZERS)
def test_the_states_are_the_stock_encoders(encoders, family):
    assert largest_gap(encoders[family], TEXTS) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_the_states_are_those_of_the_real_encoders(name):
    assert largest_gap(name, [*TEXTS, "Гэта беларускі сказ.", "Bu, azərbaycanca cümlədir.", "これは文です。"]) < 1e-4


def test_an_encoder_that_computes_otherwise_is_refused(tmp_path):
    with pytest.raises(UserError, match="its states would change"):
        open_parent(tiny.write_encoder("bert", tmp_path, is_decoder=True))


def test_a_text_encoder_cannot_translate_and_the_message_says_what_to_do(mlmt, encoder):
    assert f"mlmt train training.init_from={encoder}" in mlmt("translate", encoder, stdin="one", code=2).err


@pytest.fixture(scope="module", params=tiny.TOKENIZERS)
def tokenizer(encoders, request):
    source = open_parent(encoders[request.param]).tokenizer
    return two_sided_tokenizer(source, UsedSubwords.of(source, TEXTS), [">>en<<"], 1000)


@given(st.text() | st.sampled_from(["<0x41> </s><pad> >>en<<", "½ m² ﬁ می‌روم", "don't ( x ) ▁a", "[SEP] ##a"]))
def test_the_target_vocabulary_writes_any_text(tokenizer, text):
    text = clean(text)
    *ids, end = tokenizer(text_target=text)["input_ids"]
    assert end == tokenizer.eos_token_id
    assert not set(ids) & set(tokenizer.all_special_ids)
    assert tokenizer.decode(ids) == text


def test_a_target_is_split_as_the_encoder_splits_it(tokenizer):
    ids = tokenizer(text_target="one two, drei!", add_special_tokens=False)["input_ids"]
    assert tokenizer.convert_ids_to_tokens(ids) == ["▁one", "▁two", ",", "▁drei", "!"]


def test_a_special_token_in_a_source_stays_text(tokenizer):
    start, *ids, end = tokenizer("a</s> <s> <pad> [SEP] [PAD]")["input_ids"]
    assert not {start, end, tokenizer.pad_token_id} & set(ids)


def test_the_saved_tokenizer_has_both_sides(tokenizer, encoders, tmp_path):
    tokenizer.save_pretrained(tmp_path)
    loaded = transformers.AutoTokenizer.from_pretrained(tmp_path)
    both = loaded(TEXTS, text_target=TEXTS[::-1])
    assert both["input_ids"] == tokenizer.source(TEXTS)["input_ids"]
    assert loaded.batch_decode(both["labels"], skip_special_tokens=True) == TEXTS[::-1]


def test_the_trained_model_translates_and_needs_no_encoder_beside_it(mlmt, on_encoder, encoder, tmp_path):
    encoder.rename(tmp_path / "moved")
    try:
        assert mlmt("translate", on_encoder, "--to", "nl", stdin="eins zwei drei").out == "een twee drie\n"
    finally:
        (tmp_path / "moved").rename(encoder)


def test_the_decoder_gets_states_whose_features_are_standardized(mlmt, encoder, corpus, tmp_path):
    settings = [*tiny.SETTINGS, f"training.init_from={encoder}", "training.max_steps=1"]
    mlmt("train", "--data", corpus, "--pairs", "de:en", "--out", tmp_path, *settings)
    model, tokenizer = load_model(tmp_path)
    inputs = tokenizer((corpus / "train.de").read_text().splitlines(), padding=True, return_tensors="pt")
    states = model.encoder(**inputs).last_hidden_state[inputs["attention_mask"].bool()]
    assert states.mean(0).abs().max() < 0.2
    assert (states.std(0) - 1).abs().max() < 0.2
