import copy

import pytest
import torch

from tests.toy import random_batch, random_model, row_alone

MODULES = {
    "head_mask": "encoder.layers.{}.self_attention.out",
    "decoder_head_mask": "decoder.layers.{}.self_attention.out",
    "cross_attn_head_mask": "decoder.layers.{}.cross_attention.out",
}
masks = pytest.mark.parametrize("name", MODULES)


def with_scaled_weights(model, name, mask):
    """Scaling a head's columns of the output projection is what its gate must do."""
    scaled = copy.deepcopy(model)
    for layer, gates in enumerate(mask):
        for projection in scaled.get_submodule(MODULES[name].format(layer)):
            projection.weight.data *= gates.repeat_interleave(8)
    return scaled


@masks
def test_a_mask_scales_its_heads_in_forward_and_in_beam_search(name):
    model, batch = random_model("key_query"), random_batch()
    mask = torch.tensor([[0, 1, 0.5, 0], [1, 0, 0, 2]])
    scaled = with_scaled_weights(model, name, mask)
    torch.testing.assert_close(model(**batch, **{name: mask}).logits, scaled(**batch).logits, atol=1e-4, rtol=0)
    inputs = {"inputs": batch["input_ids"], "attention_mask": batch["attention_mask"], "num_beams": 3, "max_length": 8}
    assert model.generate(**inputs, **{name: mask}).tolist() == scaled.generate(**inputs).tolist()
    assert model.generate(**inputs).tolist() != scaled.generate(**inputs).tolist()


@masks
def test_a_mask_for_each_row_stays_with_its_row(name):
    model, batch = random_model("key_query"), random_batch()
    mask = (torch.rand(2, 5, 4) > 0.5).float()
    logits = model(**batch, **{name: mask}).logits
    search = {"num_beams": 3, "max_length": 8}
    outputs = model.generate(batch["input_ids"], attention_mask=batch["attention_mask"], **search, **{name: mask})
    for row in range(5):
        scaled, alone = with_scaled_weights(model, name, mask[:, row]), row_alone(batch, row)
        torch.testing.assert_close(
            logits[row, : alone["labels"].shape[1]], scaled(**alone).logits[0], atol=1e-4, rtol=0
        )
        expected = scaled.generate(alone["input_ids"], **search)[0].tolist()
        assert outputs[row, : len(expected)].tolist() == expected


@masks
@pytest.mark.parametrize("loss_only", [False, True])
def test_mask_gradients_equal_finite_differences(name, loss_only):
    smooth = random_model("key_query", activation_function="gelu")  # a difference may straddle ReLU's kink
    model, batch = smooth.double().requires_grad_(False), random_batch([5, 4])
    gates = torch.ones(2, 2, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda mask: model(**batch, **{name: mask}, loss_only=loss_only).loss, [gates])


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 5), (2, 3, 4), (2, 2, 4)])
def test_a_mask_of_the_wrong_shape_is_refused(shape):
    with pytest.raises(ValueError, match=r"decoder_head_mask must have shape \[2, 4\] or \[2, 4, 4\]"):
        random_model()(**random_batch([4, 5, 6, 4]), decoder_head_mask=torch.ones(shape))
