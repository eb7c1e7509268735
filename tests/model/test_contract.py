"""What Transformers promises of any model, here with per-language modules in batches of mixed languages."""

import ast
import copy
from collections import Counter

import pytest
import torch
from torch.nn import functional as F
from transformers import AutoModel, AutoModelForSeq2SeqLM

from hf_mlmt import load_model
from hf_mlmt.model.remote import CODE
from tests import families
from tests.toy import random_batch, random_model, row_alone

WANTED = {"output_attentions": True, "output_hidden_states": True}
STATES = ("encoder_hidden_states", "decoder_hidden_states")
ATTENTIONS = ("encoder_attentions", "decoder_attentions", "cross_attentions")


@pytest.fixture(params=["key_query", "none"])
def model(request):
    return random_model(request.param)


def source_of(batch):
    return {name: batch[name] for name in ("input_ids", "attention_mask")}


def test_attentions_and_hidden_states_are_in_the_callers_row_order(model):
    found = model(**(batch := random_batch()), **WANTED)
    torch.testing.assert_close(found.logits, model(**batch).logits, atol=1e-5, rtol=0)
    for row in range(5):
        alone = model(**row_alone(batch, row), **WANTED)
        for name in (*STATES, *ATTENTIONS):
            for together, expected in zip(found[name], alone[name], strict=True):
                real = together[row][tuple(map(slice, expected.shape[1:]))]
                torch.testing.assert_close(real, expected[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["marian", "nllb", "mbart", "bart", "t5"])
def test_attentions_and_hidden_states_are_the_stock_models(family, tmp_path):
    families.write(family, tmp_path / "stock")
    stock = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "stock", attn_implementation="eager")
    inputs = {"input_ids": torch.tensor([[5, 6, 7, 8]]), "decoder_input_ids": torch.tensor([[2, 9, 10]]), **WANTED}
    found, expected = load_model(tmp_path / "stock").model(**inputs), stock(**inputs)
    for name in (*STATES, *ATTENTIONS):
        torch.testing.assert_close(found[name], expected[name], atol=1e-4, rtol=1e-4)


def test_embeddings_can_take_the_place_of_ids():
    model, batch = random_model("key_query"), random_batch()
    embeds = model.get_input_embeddings()(batch["input_ids"]).detach().requires_grad_()
    given = {"inputs_embeds": embeds, "attention_mask": batch["attention_mask"]}
    found = model(**given, labels=batch["labels"])
    torch.testing.assert_close(found.logits, model(**batch).logits)
    assert torch.autograd.grad(found.loss, embeds)[0][:, 0].abs().sum(1).all()
    options = {"num_beams": 2, "max_new_tokens": 5}
    assert torch.equal(model.generate(**given, **options), model.generate(**source_of(batch), **options))
    shifted = model.get_input_embeddings()(model.prepare_decoder_input_ids_from_labels(batch["labels"]))
    torch.testing.assert_close(model(**given, decoder_inputs_embeds=shifted).logits, found.logits)
    with pytest.raises(ValueError, match="not a language tag"):
        model(inputs_embeds=torch.randn_like(embeds), labels=batch["labels"])


def test_the_loss_is_plain_cross_entropy(model):
    found = model(**(batch := random_batch()))
    torch.testing.assert_close(found.loss, F.cross_entropy(found.logits.flatten(0, 1), batch["labels"].flatten()))


def test_a_resized_vocabulary_keeps_the_old_logits_and_is_saved(model, tmp_path):
    before = model(**(batch := random_batch())).logits
    assert model.resize_token_embeddings(43, pad_to_multiple_of=8).num_embeddings == model.config.vocab_size == 48
    model.save_pretrained(tmp_path)
    after = type(model).from_pretrained(tmp_path)(**batch).logits
    torch.testing.assert_close(after[..., :40], before)
    torch.testing.assert_close(after[..., 47], before.mean(2), atol=1e-5, rtol=0)


def test_activation_checkpointing_gives_the_same_gradients_and_keeps_less(model):
    def gradients():
        kept = []
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
            loss = model.train()(**random_batch()).loss
        return sum(kept), torch.autograd.grad(loss, list(model.parameters()))

    kept, expected = gradients()
    model.activation_checkpointing_enable()
    fewer, found = gradients()
    torch.testing.assert_close(found, expected)
    assert fewer < kept / 4


def test_auto_model_gives_the_last_hidden_states(model, tmp_path):
    model.save_pretrained(tmp_path)
    batch = random_batch()
    inputs = source_of(batch) | {"decoder_input_ids": model.prepare_decoder_input_ids_from_labels(batch["labels"])}
    expected = model(**inputs, output_hidden_states=True).decoder_hidden_states[-1]
    torch.testing.assert_close(
        AutoModel.from_pretrained(tmp_path, trust_remote_code=True)(**inputs).last_hidden_state, expected
    )


@pytest.mark.parametrize("beams", [1, 3])
def test_generate_gives_its_scores_and_attentions(model, beams):
    source = source_of(random_batch())
    options = {"num_beams": beams, "max_new_tokens": 4, "min_new_tokens": 4, "return_dict_in_generate": True}
    found = model.generate(**source, **options, output_scores=True, output_logits=True, **WANTED)
    indices = found.beam_indices if beams > 1 else None
    steps = model.compute_transition_scores(found.sequences, found.logits, indices, normalize_logits=True)
    expected = model(**source, decoder_input_ids=found.sequences[:, :-1]).logits.log_softmax(2)
    torch.testing.assert_close(steps, expected.gather(2, found.sequences[:, 1:, None])[..., 0], atol=1e-4, rtol=0)
    assert found.scores[0].shape == (5 * beams, 40)
    assert found.cross_attentions[3][1].shape == (5 * beams, 4, 1, source["input_ids"].shape[1])


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("positions", ["rotary", "relative"])
def test_a_static_cache_gives_the_same_output(positions, beams):
    model, options = random_model("key_query", positions=positions), {"num_beams": beams, "max_new_tokens": 9}
    expected = model.generate(**(source := source_of(random_batch())), **options)
    assert torch.equal(model.generate(**source, **options, cache_implementation="static"), expected)


def test_a_device_map_may_leave_weights_on_the_disk(model, tmp_path):
    model.save_pretrained(tmp_path / "model")
    batch, loaded = random_batch(), []
    for device_map in ("auto", {"encoder": "disk", "decoder": "cpu"}, {"encoder": "cpu", "decoder": "disk"}):
        loaded.append(
            type(model).from_pretrained(tmp_path / "model", device_map=device_map, offload_folder=tmp_path / "disk")
        )
        torch.testing.assert_close(loaded[-1](**batch).logits, model(**batch).logits)
        options = source_of(batch) | {"num_beams": 2, "max_new_tokens": 4}
        assert torch.equal(loaded[-1].generate(**options), model.generate(**options))


def test_frozen_matrices_in_bfloat16_give_the_gradients_of_their_float32_values(model):
    small = copy.deepcopy(model)
    for one, store in [(model, lambda x: x.bfloat16().float()), (small, torch.Tensor.bfloat16)]:
        for weight in (weight for weight in one.parameters() if weight.dim() == 2):
            weight.requires_grad_(False).data = store(weight.data)
    for loss_only in (False, True):
        losses = [one(**random_batch(), loss_only=loss_only).loss for one in (model, small)]
        trained = ([weight for weight in one.parameters() if weight.requires_grad] for one in (model, small))
        torch.testing.assert_close(*map(torch.autograd.grad, losses, trained), atol=1e-5, rtol=1e-4)


def test_a_checkpoint_has_one_file_of_code_in_which_no_name_is_defined_twice(tmp_path):
    random_model().save_pretrained(tmp_path)
    assert [file.name for file in tmp_path.glob("*.py")] == [CODE]
    body = ast.parse((tmp_path / CODE).read_text()).body
    targets = [target for statement in body if isinstance(statement, ast.Assign) for target in statement.targets]
    names = [node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
    names += [statement.name for statement in body if hasattr(statement, "name")]
    imports = (node for node in body if isinstance(node, ast.Import | ast.ImportFrom))
    origins = {(getattr(node, "module", None), one.name, one.asname) for node in imports for one in node.names}
    names += [alias or name for _, name, alias in origins]
    assert [name for name, count in Counter(names).items() if count > 1] == []
