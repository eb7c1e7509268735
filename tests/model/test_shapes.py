"""Stacks that differ from each other, and layers that differ in their heads and feed-forward units."""

import ctranslate2
import pytest
import torch
import transformers

from hf_mlmt import MlmtConfig, head_importance, load_corpus, pipeline, specialize
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.families import FAMILIES
from hf_mlmt.checkpoints.plans import prices
from hf_mlmt.checkpoints.stock.export import write_stock
from hf_mlmt.model.decoding.batches import decode
from hf_mlmt.model.decoding.hypotheses import Source
from hf_mlmt.model.modeling import HEAD_MASKS
from hf_mlmt.translation.ctranslate2_format import write_export
from tests.toy import TAGS, random_batch, random_model, row_alone

TEXT_ENCODER = {
    "d_model": 48,
    "positions": "learned",
    "normalize_before": False,
    "embedding_norm": True,
    "activation_function": "gelu",
    "attention_bias": True,
    "scale_embedding": False,
}
T5_DECODER = {"positions": "relative", "norm": "rms", "gated_ffn": True, "ffn_bias": False, "head_dim": 6}
UNEQUAL = {"encoder_stack": TEXT_ENCODER, "decoder_stack": T5_DECODER, "share_encoder_decoder_embeddings": False}
PRUNED = {
    "encoder_stack": {"self_attention_heads": [[1, 3], 3], "ffn_dims": [48, 5]},
    "decoder_stack": {"self_attention_heads": [[2], 4], "cross_attention_heads": [1, [0, 2, 3]], "ffn_dims": [7, 20]},
}
# The same cut, for each of HEAD_MASKS.
PRUNED_GATES = ([[0, 1, 0, 1], [1, 1, 1, 0]], [[0, 0, 1, 0], [1, 1, 1, 1]], [[1, 0, 0, 0], [1, 0, 1, 1]])
ATTENTIONS = (
    "encoder.layers.{}.self_attention",
    "decoder.layers.{}.self_attention",
    "decoder.layers.{}.cross_attention",
)
MASKS = {name: torch.tensor(gates).float() for name, gates in zip(HEAD_MASKS, PRUNED_GATES, strict=True)}
shapes = pytest.mark.parametrize(
    "shape",
    [UNEQUAL, PRUNED, UNEQUAL | {"encoder_stack": TEXT_ENCODER | {"vocab_size": 90}, "tie_word_embeddings": False}],
    ids=["unequal", "pruned", "two vocabularies"],
)


def whole_and_pruned(**changes):
    """A whole model whose cut feed-forward units do nothing, and the model with the rest of its weights."""
    whole = random_model(**changes)
    weights = whole.state_dict()
    for side in ("encoder", "decoder"):
        for layer, units in enumerate(PRUNED[f"{side}_stack"]["ffn_dims"]):
            ffn = f"{side}.layers.{layer}.ffn.0"
            weights[f"{ffn}.fc2.weight"][:, units:] = 0
            weights[f"{ffn}.fc2.weight"] = weights[f"{ffn}.fc2.weight"][:, :units]
            for name in (f"{ffn}.fc1.weight", f"{ffn}.fc1.bias"):
                weights[name] = weights[name][:units]
    for attention, mask in zip(ATTENTIONS, MASKS.values(), strict=True):
        for layer, gates in enumerate(mask):
            kept = gates.bool().repeat_interleave(8)
            module = attention.format(layer)
            weights[f"{module}.out.0.weight"] = weights[f"{module}.out.0.weight"][:, kept]
            for name in (f"{module}.{matrix}.0.weight" for matrix in "qkv"):
                weights[name] = weights[name][kept]
    pruned = random_model(**changes, **PRUNED)
    pruned.load_state_dict(weights)
    return whole, pruned


def sources_of(batch):
    return [Source(row[row != 0].tolist(), int(row[0]) - min(TAGS.values())) for row in batch["input_ids"]]


def with_tokenizer(corpus, **changes):
    tokenizer = load_corpus(corpus, "en:de").train_tokenizer(320)
    tags = {"de": tokenizer.convert_tokens_to_ids(">>de<<")}
    return Checkpoint(random_model(vocab_size=len(tokenizer), language_tags=tags, **changes), tokenizer)


@pytest.mark.parametrize("positions", ["rotary", "relative", "learned"])
def test_a_pruned_model_equals_the_whole_one_with_those_heads_masked(positions):
    whole, pruned = whole_and_pruned(positions=positions)
    batch = random_batch()
    torch.testing.assert_close(pruned(**batch).logits, whole(**batch, **MASKS).logits, atol=2e-4, rtol=0)
    inputs = {"inputs": batch["input_ids"], "attention_mask": batch["attention_mask"], "max_new_tokens": 8}
    assert torch.equal(pruned.generate(**inputs, num_beams=3), whole.generate(**inputs, **MASKS, num_beams=3))
    found = decode(pruned, sources_of(batch), num_beams=3)
    expected = decode(whole, sources_of(batch), num_beams=3, **MASKS)
    assert [best.ids for best, *_ in found] == [best.ids for best, *_ in expected]


def test_a_head_keeps_its_column_in_the_masks_of_a_pruned_model():
    whole, pruned = whole_and_pruned()
    gradients = []
    for model in (whole, pruned):
        gates = {name: (0.7 * mask).double().requires_grad_() for name, mask in MASKS.items()}
        # In float32, these strong random layers magnify the rounding, which differs between processors.
        loss = model.double()(**random_batch(), **gates).loss
        gradients.append(torch.autograd.grad(loss, list(gates.values())))
    for of_whole, of_pruned, mask in zip(*gradients, MASKS.values(), strict=True):
        torch.testing.assert_close(of_pruned, of_whole * mask, atol=1e-6, rtol=1e-5)


def test_the_importance_of_a_removed_head_is_zero(corpus):
    scores = head_importance(*with_tokenizer(corpus, **PRUNED), ["two six", "one"], ["zwei sechs", "eins"], "en:de")
    assert [(score > 0).astype(int).tolist() for score in scores.values()] == list(PRUNED_GATES)


def test_an_encoder_with_its_own_shape_gives_the_states_of_a_stock_one():
    shape = {"d_model": 48, "encoder_layers": 2, "encoder_attention_heads": 4, "encoder_ffn_dim": 48, "vocab_size": 90}
    stock = transformers.BartForConditionalGeneration(
        transformers.BartConfig(**shape, decoder_layers=1, decoder_attention_heads=4, decoder_ffn_dim=8, init_std=0.2)
    ).eval()
    model = random_model(**UNEQUAL | {"encoder_stack": TEXT_ENCODER | {"vocab_size": 90}})
    stock_weights = stock.state_dict()
    names = {name: FAMILIES["bart"].stock_name(f"encoder.{name}") for name in model.encoder.state_dict()}
    model.encoder.load_state_dict({ours: stock_weights[theirs] for ours, theirs in names.items()})
    ids = torch.tensor([[5, 88, 17, 60, 3]])
    torch.testing.assert_close(model.encoder(ids)[0], stock.get_encoder()(ids)[0], atol=1e-5, rtol=0)
    assert model(ids, labels=torch.tensor([[9, 3]])).logits.shape == (1, 2, 40)


@shapes
def test_every_way_of_decoding_gives_what_each_row_gives_alone_without_a_cache(shape):
    model = random_model("key_query", **shape)
    batch = random_batch()
    options = {"num_beams": 2, "max_new_tokens": 6}
    inputs = {name: batch[name] for name in ("input_ids", "attention_mask")} | options
    outputs = [model.generate(**inputs), model.generate(**inputs, cache_implementation="static")]
    searched = decode(model, sources_of(batch), **options)
    for row, (best, *_) in enumerate(searched):
        expected = model.generate(row_alone(batch, row)["input_ids"], **options, use_cache=False)[0].tolist()
        assert [output[row, : len(expected)].tolist() for output in outputs] == [expected, expected]
        assert best.ids == (expected[:-1] if expected[-1] == model.config.eos_token_id else expected)


@shapes
def test_saving_splitting_and_the_fused_loss_change_nothing(shape, tmp_path):
    model = random_model(**shape)
    batch = random_batch()
    expected = model(**batch)
    model.save_pretrained(tmp_path)
    assert torch.equal(transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)(**batch).logits, expected.logits)
    split = specialize(model, sharing="none", plan={"*": {"de": 2}, "*.heads": {"nl": "mask"}})
    torch.testing.assert_close(split(**batch).logits, expected.logits, atol=2e-4, rtol=0)
    torch.testing.assert_close(model(**batch, loss_only=True).loss, expected.loss)


@shapes
def test_a_parts_price_is_the_number_of_weights_that_it_adds(shape):
    model = random_model(**shape)
    for part, price in prices(model.config).items():
        offers = {price.kind: price.weights} if price.kind else {1: price.weights, "copy": price.copy_weights}
        for owns, weights in offers.items():
            assert specialize(model, plan={part: {"de": owns}}).num_parameters() - model.num_parameters() == weights


EVENLY_PRUNED = {
    "encoder_stack": {"self_attention_heads": [[1, 3], [1, 3]], "ffn_dims": [48, 5]},
    "decoder_stack": {"self_attention_heads": [[2], [2]], "cross_attention_heads": [1, [3]], "ffn_dims": [7, 20]},
}


@pytest.mark.parametrize(
    "shape",
    [
        UNEQUAL,
        UNEQUAL | {"encoder_stack": TEXT_ENCODER | {"vocab_size": 400}, "decoder_stack": None},
        EVENLY_PRUNED,
        EVENLY_PRUNED | {"positions": "relative"},
    ],
    ids=["unequal", "two vocabularies", "pruned", "pruned with relative positions"],
)
def test_ctranslate2_gives_the_same_probabilities_and_translation(shape, corpus, tmp_path):
    model, tokenizer = checkpoint = with_tokenizer(corpus, **shape)
    write_export(checkpoint, tmp_path, "float32", "fingerprint")
    source = model.config.marks("en", "de").source(tokenizer.encode("two six one"))
    target = tokenizer.encode("zwei sechs eins")
    translator = ctranslate2.Translator(str(tmp_path / "group-1"))
    subwords = [tokenizer.convert_ids_to_tokens(ids) for ids in (source, target[:-1])]
    logits = model(torch.tensor([source]), labels=torch.tensor([target])).logits[0]
    expected = logits.log_softmax(1)[range(len(target)), target].tolist()
    assert translator.score_batch(subwords[:1], subwords[1:])[0].log_probs == pytest.approx(expected, abs=1e-3)
    [result] = translator.translate_batch(subwords[:1], beam_size=1, max_decoding_length=6, min_decoding_length=6)
    generated = model.generate(torch.tensor([source]), min_new_tokens=6, max_new_tokens=6)[0, 1:]
    assert result.hypotheses[0] == tokenizer.convert_ids_to_tokens(generated)


def test_an_export_that_cannot_hold_the_shape_says_so(corpus, tmp_path):
    checkpoint = with_tokenizer(corpus, **PRUNED)
    with pytest.raises(ValueError, match="CTranslate2 needs equally many heads in every attention module of the enc"):
        write_export(checkpoint, tmp_path, "float32", "fingerprint")
    checkpoint = with_tokenizer(corpus, encoder_stack={"norm": "rms"})
    with pytest.raises(ValueError, match="no stock form: its stacks have shapes of their own"):
        write_stock(checkpoint, "de", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_model_with_unequal_stacks_is_trained_by_the_command_and_translates(mlmt, corpus, tmp_path):
    encoder = TEXT_ENCODER | {"vocab_size": 400, "self_attention_heads": [4, 2]}
    for part in with_tokenizer(corpus, **UNEQUAL | {"encoder_stack": encoder}):
        part.save_pretrained(tmp_path / "start")
    command = ["train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path / "run", "training.max_steps=10"]
    mlmt(*command, f"training.init_from={tmp_path / 'start'}", "training.batch_tokens=192")
    before, after = (pipeline(model=tmp_path / name) for name in ("start", "run"))
    assert after.config.encoder_stack == encoder
    source = after.config.marks("en", "de").source(after.tokenizer.encode("two six"))
    batch = {"input_ids": torch.tensor([source]), "labels": torch.tensor([after.tokenizer.encode("zwei sechs")])}
    assert after.model(**batch).loss < before.model(**batch).loss
    with pytest.raises(ValueError, match="has a vocabulary of its own"):
        after.model.resize_token_embeddings(500)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"encoder_stack": {"width": 48}}, "Unknown field 'width' in encoder_stack"),
        ({"decoder_stack": {"vocab_size": 48}}, "Unknown field 'vocab_size' in decoder_stack"),
        ({"encoder_stack": {"d_model": 64}}, "Set share_encoder_decoder_embeddings=False"),
        ({"encoder_stack": {"norm": "batch"}}, "Unknown norm 'batch'"),
        ({"encoder_stack": {"ffn_dims": [8, 8]}}, "each of the 3 layers"),
        ({"encoder_stack": {"ffn_dims": [8, 8, 0]}}, "at least one unit"),
        ({"decoder_stack": {"cross_attention_heads": [8, 8, 9]}}, "a count from 1 to 8"),
        ({"decoder_stack": {"self_attention_heads": [8, 8, [3, 1]]}}, "a rising list"),
    ],
)
def test_a_bad_shape_names_its_fault(fields, message):
    with pytest.raises(ValueError, match=message):
        MlmtConfig(**fields)
