import pytest
import torch
from transformers.models.gptj.modeling_gptj import apply_rotary_pos_emb

from hf_mlmt.model.network.positions import rotate, rotations
from tests.toy import random_batch, random_model


def test_rotation_equals_gpt_js():
    torch.manual_seed(0)
    x, angles = torch.randn(7, 2 * 8), torch.arange(7.0)[None, :, None] * 1000 ** (-torch.arange(4) / 4)
    expected = apply_rotary_pos_emb(x.view(1, 7, 2, 8), angles.sin(), angles.cos())
    torch.testing.assert_close(rotate(x, rotations(7, 8, x.device)), expected.view(7, 16))


@pytest.mark.parametrize("positions", ["rotary", "sinusoids"])
def test_the_cache_gives_the_logits_of_the_whole_target(positions):
    model, batch = random_model("key_query", positions=positions), random_batch()
    ids = model.prepare_decoder_input_ids_from_labels(batch.pop("labels"))
    cache, parts = None, []
    for part in ids.tensor_split([2, 3], dim=1):
        output = model(**batch, decoder_input_ids=part, cache=cache, use_cache=True)
        cache, parts = output.cache, [*parts, output.logits]
    torch.testing.assert_close(torch.cat(parts, 1), model(**batch, decoder_input_ids=ids).logits)


def test_a_model_that_translated_in_inference_mode_can_train():
    model = random_model(max_position_embeddings=77)  # so that no other test has made its table
    with torch.inference_mode():
        expected = model(**random_batch()).loss.item()
    (loss := model(**random_batch()).loss).backward()
    assert loss.item() == pytest.approx(expected)


def test_heads_of_an_odd_width_need_sinusoids():
    with pytest.raises(ValueError, match="4 heads in d_model=36 are 9 wide"):
        random_model(d_model=36)
    assert random_model(d_model=36, positions="sinusoids")(**random_batch()).loss.isfinite()
