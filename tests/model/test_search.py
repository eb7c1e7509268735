"""Our beam search against Transformers' `generate`."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.model.decoding import search
from hf_mlmt.model.decoding.batches import decode
from hf_mlmt.model.decoding.stepping import DecoderSteps
from hf_mlmt.model.network.modules import Projection
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import Translator
from tests import families
from tests.toy import PLAN, SOURCE_TAGS, ending_model, random_batch, random_sources


@pytest.mark.parametrize(
    ("changes", "settings"),
    [
        ({}, {}),
        ({}, {"num_beams": 1, "num_return_sequences": 1, "repetition_penalty": 1.5}),
        ({}, {"length_penalty": 0.0, "early_stopping": True}),
        ({}, {"length_penalty": 2.0, "early_stopping": "never", "min_new_tokens": 3}),
        ({}, {"no_repeat_ngram_size": 2, "bad_words_ids": [[9], [10, 11]], "forced_eos_token_id": 3}),
        ({}, {"decoder_head_mask": torch.tensor([[1.0, 0, 1, 0], [0, 1, 1, 0.5]])}),
        ({"sharing": "none"}, {}),
        ({"plan": PLAN, "positions": "relative"}, {}),
    ],
)
@pytest.mark.parametrize("steps_per_check", [search.CPU_STEPS_PER_CHECK, search.GPU_STEPS_PER_CHECK])
def test_the_outputs_and_scores_are_those_of_generate(changes, settings, steps_per_check, monkeypatch):
    monkeypatch.setattr(search, "CPU_STEPS_PER_CHECK", steps_per_check)
    monkeypatch.setattr(search, "FEWEST_ROWS_PER_CHUNK", 7)
    monkeypatch.setattr(search, "CPU_LOGITS_PER_CHUNK", 1)
    model, settings = ending_model(**changes), {"num_beams": 4, "num_return_sequences": 3, "max_length": 14} | settings
    assert search.can_search(model, settings)
    inputs = {name: tensor for name, tensor in random_batch(SOURCE_TAGS).items() if name != "labels"}
    expected = model.generate(**inputs, **settings, return_dict_in_generate=True, output_scores=True)
    found = [
        one for hypotheses in decode(model, random_sources(), **settings) for one in hypotheses if not one.is_spare
    ]
    assert [one.ids for one in found] == [row[: [*row, 3].index(3)] for row in expected.sequences.tolist()]
    if settings["num_beams"] > 1:
        assert [one.score for one in found] == pytest.approx(expected.sequences_scores.tolist(), abs=1e-4)


@pytest.mark.parametrize("family", ["marian", "nllb", "mbart", "t5"])
def test_each_family_is_searched_as_by_generate(family, tmp_path):
    families.write(family, tmp_path / "model")
    checkpoint = open_model(tmp_path / "model")
    (translator := Translator(checkpoint)).prepare_for([Pair("en", "de")])
    rows = translator.sources(Pair("en", "de"), families.SOURCES)
    ours, theirs = (decode(checkpoint.model, rows, num_beams=3, **more) for more in ({}, {"logits_processor": []}))
    assert ours[0][0].score is not None and theirs[0][0].score is None
    assert [found[0].ids for found in ours] == [found[0].ids for found in theirs]


def test_a_finished_sentence_is_no_longer_computed(monkeypatch):
    rows, advance = [], DecoderSteps.advance
    monkeypatch.setattr(DecoderSteps, "advance", lambda self, *step: rows.append(len(step[0])) or advance(self, *step))
    found = decode(ending_model(), random_sources(), batch_size=len(SOURCE_TAGS), num_beams=1)
    assert sum(rows) == sum(len(one[0].ids) for one in found) < len(SOURCE_TAGS) * len(rows)


def test_threads_give_the_same_outputs_and_leave_torch_its_own():
    model, many = ending_model(), random_sources(SOURCE_TAGS * 9)
    alone = decode(model, many, num_beams=2, max_length=8)
    torch.set_num_threads(2)
    try:
        assert [one[0].ids for one in decode(model, many, num_beams=2, max_length=8)] == [one[0].ids for one in alone]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


@given(st.integers(1, 3000), st.integers(1, 6))
def test_the_top_pieces_are_those_of_topk(size, count):
    scores = torch.randn(3, size, generator=torch.Generator().manual_seed(size))
    torch.testing.assert_close(tuple(search.top_pieces(scores, count)), tuple(scores.topk(min(count, size))))


@pytest.mark.parametrize("rows", [9, 48, 301])
def test_the_product_in_inference_is_that_of_training(rows):
    layer, x = Projection(512, 1024), torch.randn(rows, 512)
    with torch.inference_mode():
        found = layer(x)
    torch.testing.assert_close(found, layer(x).detach())
