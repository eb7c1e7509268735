"""Fitting a text encoder's own vocabulary to the source languages."""

import random

import pytest
import torch

from hf_mlmt import load_model
from hf_mlmt.checkpoints.opening import open_parent
from hf_mlmt.checkpoints.text_encoder.sources import badly_read, with_source_subwords, with_trimmed_sources
from hf_mlmt.checkpoints.vocabulary import trimming
from hf_mlmt.data.batching.copy_examples import _Words
from tests import toy
from tests.text_encoders.roberta import write_roberta


def sentences_of(words):
    generator = random.Random(0)
    return [" ".join(generator.choices(words, k=6)) for _ in range(200)]


GERMAN = sentences_of(toy.WORDS["de"])
RUSSIAN = sentences_of(["один", "два", "три", "четыре", "пять", "🙂"])
SWAHILI = sentences_of(["moja", "mbili", "tatu", "tano", "sita", "saba"])
TEXT = {"de": GERMAN, "ru": RUSSIAN, "sw": SWAHILI}


@pytest.fixture(scope="module", params=["xlm-roberta", "bert", "roberta"])
def folder(encoders, request, tmp_path_factory):
    return encoders.get(request.param) or write_roberta(tmp_path_factory.mktemp("roberta"))


def states(checkpoint, texts):
    with torch.no_grad():
        return checkpoint.model.encoder(**checkpoint.tokenizer(texts, padding=True, return_tensors="pt"))[0]


def test_a_language_is_badly_read_if_its_words_are_lost_or_cut_into_letters(folder):
    assert badly_read(open_parent(folder).tokenizer, TEXT | {"none": [], "numbers": ["12"]}) == ["ru", "sw"]


@pytest.mark.parametrize("family", ["xlm-roberta", "bert"])
def test_common_letters_are_added_with_distinct_vectors_and_emoji_and_stray_letters_are_not(encoders, family):
    before = open_parent(encoders[family])
    model, tokenizer = after = with_source_subwords(open_parent(encoders[family]), TEXT | {"el": ["ω"]}, longer=False)
    assert tokenizer.decode(tokenizer.encode("вид четыре"), skip_special_tokens=True) == "вид четыре"
    assert all(tokenizer.unk_token_id in tokenizer.encode(text) for text in "🙂ω")
    table = model.get_input_embeddings().weight
    assert len(table) == len(tokenizer) == model.config.vocab_size
    assert torch.pdist(table[len(before.tokenizer) :]).min() > 0.3 * torch.pdist(table).median()
    assert torch.equal(states(after, GERMAN[:5] + SWAHILI[:5]), states(before, GERMAN[:5] + SWAHILI[:5]))


def test_longer_subwords_shorten_a_badly_read_language_and_leave_the_others(folder):
    before = open_parent(folder)
    after = with_source_subwords(open_parent(folder), TEXT, longer=True)
    assert len(after.tokenizer.tokenize(" moja mbili tatu два три")) <= 8
    assert after.tokenizer.decode(after.tokenizer.encode("mbili два"), skip_special_tokens=True) == "mbili два"
    assert torch.equal(states(after, GERMAN[:20]), states(before, GERMAN[:20]))
    table = after.model.get_input_embeddings().weight
    assert len(table.unique(dim=0)) == len(after.tokenizer)


def test_trimming_keeps_the_states_and_every_character(folder, monkeypatch):
    monkeypatch.setattr(trimming, "COMMON_SUBWORDS_PER_LANGUAGE", 0)
    before = open_parent(folder)
    after = with_trimmed_sources(open_parent(folder), {"de": GERMAN})
    assert len(after.tokenizer) < len(before.tokenizer) - 10
    assert torch.equal(states(after, GERMAN[:20]), states(before, GERMAN[:20]))
    assert after.tokenizer.decode(after.tokenizer.encode("seven twee"), skip_special_tokens=True) == "seven twee"


def test_a_model_with_a_decoder_keeps_its_targets_and_saves_its_new_sources(on_encoder, tmp_path):
    before = load_model(on_encoder)
    for part in with_source_subwords(load_model(on_encoder), TEXT, longer=True):
        part.save_pretrained(tmp_path)
    after = load_model(tmp_path)
    assert after.tokenizer.source.unk_token_id not in after.tokenizer.encode("четыре")
    assert after.tokenizer.get_vocab() == before.tokenizer.get_vocab()
    batch = before.tokenizer("eins zwei", text_target="one two", return_tensors="pt")
    assert torch.equal(after.model(**batch).logits, before.model(**batch).logits)


def test_a_stand_in_takes_a_words_place_as_if_it_had_been_typed(folder):
    tokenizer = open_parent(folder).tokenizer
    words = _Words(tokenizer, lambda texts: tokenizer(texts, add_special_tokens=False)["input_ids"])
    ids = tokenizer.encode("eins xyz drei")
    words.replace(ids, [words.around(ids, len(ids) - 3)], [2])
    assert ids == tokenizer.encode("eins X2 drei")
