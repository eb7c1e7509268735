import pytest
import torch
from transformers import ByT5Tokenizer, MarianConfig, MarianMTModel

from hf_mlmt.checkpoints.stock.conversion import from_stock
from tests.toy import SHAPE, random_batch


@pytest.fixture(params=[("swish", True), ("gelu", False)])
def twins(request):
    torch.manual_seed(0)
    fields = SHAPE | {"vocab_size": 40, "pad_token_id": 0, "eos_token_id": 3, "decoder_start_token_id": 0}
    fields |= dict(zip(("activation_function", "scale_embedding"), request.param, strict=True))
    stock = MarianMTModel(MarianConfig(**fields, forced_eos_token_id=None)).eval()
    stock.final_logits_bias.normal_(std=0.05)
    for name, weight in stock.named_parameters():
        if "embed_positions" not in name:
            weight.data.add_((0.3 if weight.dim() == 2 and "shared" not in name else 0.05) * torch.randn_like(weight))
    return stock, from_stock(stock, ByT5Tokenizer())  # a tokenizer with no tags


def test_logits_and_loss_equal_stock_marian(twins):
    expected, found = (model(**random_batch()) for model in twins)
    torch.testing.assert_close(found.logits, expected.logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(found.loss, expected.loss)


def test_beam_search_equals_stock_marian(twins):
    batch = random_batch()
    expected, found = (
        model.generate(batch["input_ids"], attention_mask=batch["attention_mask"], num_beams=4, max_new_tokens=8)
        for model in twins
    )
    assert found.tolist() == expected.tolist()
