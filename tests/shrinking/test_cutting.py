"""A cut model against the whole one with gates of zero, and against CTranslate2 and the stock classes."""

import random

import ctranslate2
import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

from hf_mlmt import load_model
from hf_mlmt.analysis.parts.gates import gated_parts, part_shapes
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.cutting import SIDES, LayerCut, cut_model, layer_weights
from hf_mlmt.checkpoints.folding import for_one_route
from hf_mlmt.checkpoints.stock.export import write_stock
from hf_mlmt.data.batching.encoded import collate
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.ctranslate2_format import subword_lists, write_export
from hf_mlmt.translation.translator import Translator
from tests import families, toy

MODELS = {
    "shared": {},
    "post-norm": {"normalize_before": False, "attention_bias": True, "positions": "sinusoids"},
    "like T5": {"positions": "relative", "norm": "rms", "gated_ffn": True, "head_dim": 6},
    "with copies": {"sharing": "embedding"},
    "with a plan": {"plan": toy.PLAN},
    "two widths": {
        "encoder_stack": {"d_model": 24, "ffn_dims": [20, 30]},
        "decoder_stack": {"self_attention_heads": [[0, 1, 3], 4]},
        "share_encoder_decoder_embeddings": False,
    },
}


def some_cut(config, layers):
    """Three heads in the encoder and two in the decoder, and another number of units in each layer."""
    rng = random.Random(0)
    cut = {}
    for side, heads in zip(SIDES, [(0, 2, 3), (1, 3)], strict=True):
        cut[side] = []
        for number in layers[side]:
            cross = tuple(sorted(rng.sample(range(4), 2))) if side == "decoder" else ()
            units = sorted(rng.sample(range(config.stack(side).layers[number].ffn_dim), 9 + number))
            cut[side].append(LayerCut(number, heads, cross, tuple(units)))
    return cut


def gated_logits(model, cut, batch):
    config = model.config
    shapes = part_shapes(config) | {"encoder": (config.encoder_layers, 4)}
    shapes |= dict.fromkeys(["decoder", "cross"], (config.decoder_layers, 4))
    gates = {kind: torch.zeros(layers, len(batch["labels"]), count) for kind, (layers, count) in shapes.items()}
    for side in SIDES:
        for layer in cut[side]:
            gates[f"{side}_layers"][layer.number] = 1
            gates[f"{side}_units"][layer.number, :, list(layer.units)] = 1
            gates[side][layer.number, :, list(layer.self_attention)] = 1
    for layer in cut["decoder"]:
        gates["cross"][layer.number, :, list(layer.cross_attention)] = 1
    masks = {
        "head_mask": gates["encoder"],
        "decoder_head_mask": gates["decoder"],
        "cross_attn_head_mask": gates["cross"],
    }
    with gated_parts(model, gates):
        return model(**batch, **masks).logits


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("layers", [{"encoder": [0, 1], "decoder": [1]}, {"encoder": [1], "decoder": [0, 1]}])
def test_a_cut_model_is_the_whole_one_with_gates_of_zero(name, layers, tmp_path):
    model = toy.random_model(**MODELS[name])
    cut = some_cut(model.config, layers)
    cut_model(model, cut).save_pretrained(tmp_path)
    small = type(model).from_pretrained(tmp_path)
    for tag in toy.TAGS.values():
        batch = toy.random_batch([tag] * 3)
        torch.testing.assert_close(small(**batch).logits, gated_logits(model, cut, batch), atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", ["shared", "like T5", "two widths"])
def test_the_layers_weights_are_those_of_their_matrices(name):
    model = toy.random_model(**MODELS[name])
    matrices = [module.weight for module in model.modules() if isinstance(module, torch.nn.Linear)]
    assert layer_weights(model.config) == sum(matrix.numel() for matrix in matrices)


@pytest.mark.parametrize("name", ["with copies", "with a plan"])
def test_a_model_for_one_route_has_its_output_and_no_other_weights(name):
    model = toy.random_model(**MODELS[name])
    for language, tag in toy.TAGS.items():
        shared = for_one_route(model, model.config.sharing_plan().route_of(None, language))
        batch = toy.random_batch([tag] * 3)
        torch.testing.assert_close(shared(**batch).logits, model(**batch).logits, atol=2e-4, rtol=0)
        assert shared.num_parameters() == toy.random_model().num_parameters()


@pytest.mark.parametrize("family", ["marian", "nllb", "t5", "mt5"])
def test_a_cut_model_runs_in_ctranslate2_and_in_its_stock_class(family, tmp_path):
    families.write(family, tmp_path / "whole")
    model, tokenizer = load_model(tmp_path / "whole")
    config = model.config
    layers = {"encoder": range(config.encoder_layers), "decoder": [config.decoder_layers - 1]}
    small = Checkpoint(cut_model(model, some_cut(config, layers)), tokenizer)
    translator = Translator(small)
    translator.prepare_for([Pair("en", "de")])
    [example] = translator.examples(Pair("en", "de"), families.SOURCES[:1], families.TARGETS[:1])
    batch = collate([example], config.pad_token_id)
    logits = small.model(**batch).logits.detach()

    write_stock(small, "de" if config.target_languages() else None, tmp_path / "stock")
    stock = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "stock")
    assert type(stock).__module__.startswith("transformers")
    torch.testing.assert_close(stock(batch["input_ids"], labels=batch["labels"]).logits, logits, atol=2e-4, rtol=0)

    write_export(small, tmp_path / "export", "float32", "fingerprint")
    sources, targets = subword_lists(small.config, tokenizer)
    source = [sources[token] for token in example.source]
    target = [targets[token] for token in example.target[:-1]]
    [scored] = ctranslate2.Translator(str(tmp_path / "export/group-1")).score_batch([source], [target])
    expected = logits[0].log_softmax(1).gather(1, batch["labels"].T)[:, 0]
    torch.testing.assert_close(torch.tensor(scored.log_probs), expected, atol=1e-3, rtol=0)
