"""`training.lora_rank`: what is trained, what is saved, and resuming."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from hf_mlmt.checkpoints.low_rank import LowRank, add_low_rank
from hf_mlmt.settings.training import TrainingSettings
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.start import freeze
from tests import families
from tests.toy import PLAN, random_batch, random_model, training_batch

MODELS = {
    "shared": {},
    "untied": {"share_encoder_decoder_embeddings": False, "tie_word_embeddings": False},
    "split": {"sharing": "none"},
    "planned": {"sharing": "key_query", "plan": PLAN},
    "by source": {"plan": {"encoder.1.ffn": {"from gl": "copy"}}},
    "some new subwords unwritten": {"sharing": "key_query", "output_sizes": {"de": 33, "nl": 28}},
}


def moved_at_random(changes, dtype=torch.float32):
    model = random_model(**changes, untrained_pieces=[30, 37])
    add_low_rank(model, 3, dtype, dtype)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight.add_(0.05 * torch.randn_like(weight))
    return model


def loss_of(model):
    batch = training_batch()
    batch["labels"][batch["labels"] >= 28] -= 12 * bool(model.config.output_sizes)
    batch["language_ids"][:2] += 3 * model.config.sharing_plan().routes_by_source
    return model(**model.packed_inputs(**batch), label_smoothing=0.1).loss, model(**batch).logits


@pytest.mark.parametrize("name", MODELS)
def test_the_merged_model_computes_the_same_and_new_subwords_get_a_whole_tables_gradient(name):
    model = moved_at_random(MODELS[name])
    merged = LowRank.of(model).merged().eval()
    assert merged.state_dict().keys() == random_model(**MODELS[name]).state_dict().keys()
    (loss, logits), (expected_loss, expected_logits) = loss_of(model), loss_of(merged)
    torch.testing.assert_close((loss, logits), (expected_loss, expected_logits), atol=1e-4, rtol=1e-4)
    (loss + expected_loss).backward()
    for key, weight in model.named_parameters():
        if key.endswith("new_vectors"):
            whole = merged.get_parameter(key.replace("new_vectors", "weight")).grad
            torch.testing.assert_close(weight.grad, whole[30:37], atol=1e-5, rtol=1e-4)


def test_a_model_that_has_loaded_a_merged_one_is_that_model():
    model, merged = moved_at_random({}), LowRank.of(moved_at_random({"seed": 1})).merged().eval()
    LowRank.of(model).load_merged(merged.state_dict())
    torch.testing.assert_close(model(**random_batch()).logits, merged(**random_batch()).logits)
    LowRank.of(model).remove()
    torch.testing.assert_close(model.state_dict(), merged.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_step_in_half_precision_copies_no_frozen_table(dtype, tmp_path):
    class Shapes(TorchDispatchMode):
        seen = set()

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            output = function(*args, **kwargs or {})
            if isinstance(output, torch.Tensor) and not function.is_view:
                self.seen.add(tuple(output.shape))
            return output

    model = random_model(untrained_pieces=[30, 37], vocab_size=1009)
    precision = {"training.bf16": dtype == torch.bfloat16, "training.fp16": dtype == torch.float16}
    args = MlmtTrainingArguments(tmp_path).with_settings(precision)
    freeze(model, TrainingSettings(init_from="parent", lora_rank=2), args)
    assert {weight.dtype for weight in model.parameters() if not weight.requires_grad} == {dtype}
    with Shapes(), torch.autocast("cpu", dtype):
        model(**model.packed_inputs(**training_batch())).loss.backward()
    assert (7, 32) in Shapes.seen
    assert (1009, 32) not in Shapes.seen
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.requires_grad)


def test_a_run_learns_new_subwords_saves_an_unrounded_ordinary_model_and_resumes_exactly(mlmt, corpus, tmp_path):
    families.write("nllb", tmp_path / "stock")
    data = shutil.copytree(corpus, tmp_path / "data")
    for file in data.glob("*.de"):
        file.write_text(file.read_text(encoding="utf-8").replace("ei", "ŋ"), encoding="utf-8")
    settings = [f"training.init_from={tmp_path / 'stock'}", "training.batch_tokens=100", "training.eval_sentences=4"]
    command = ["train", "--data", data, "--pairs", "en:de", *settings, "--out"]
    mlmt(*command, tmp_path / "start", "training.max_steps=1", "training.learning_rate=0")
    settings = ["training.lora_rank=2", "training.max_steps=6", "training.save_steps=3", "model.dropout=0.1"]
    mlmt(*command, tmp_path / "whole", *settings)

    before, after = (load_file(tmp_path / name / "model.safetensors") for name in ("start", "whole"))
    assert after.keys() == before.keys()
    start, end = json.loads((tmp_path / "start/config.json").read_text())["untrained_pieces"]
    table = "encoder.embedding.0.weight"
    assert (after[table] != before[table]).any(1).nonzero().flatten().tolist() == list(range(start, end))
    # Rounding would have changed each matrix in every direction.
    for name in (name for name in before if before[name].dim() == 2 and name != table):
        assert torch.linalg.matrix_rank(after[name] - before[name], atol=1e-6) == 2, name
    summary = json.loads((tmp_path / "whole/summary.json").read_text())
    assert (summary["best_step"], summary["parameters"]) == (6, sum(weight.numel() for weight in after.values()))

    broken = shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    shutil.rmtree(broken / "checkpoints/checkpoint-6")
    for name in ("summary.json", "model.safetensors"):
        (broken / name).unlink()
    assert "Resuming from step 3" in mlmt(*command, broken, *settings).err
    for name in ("model.safetensors", "config.json", "checkpoints/checkpoint-6/model.safetensors"):
        assert (broken / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_run_that_only_harms_keeps_the_parent_bit_for_bit(trained, corpus, mlmt, tmp_path):
    settings = [f"training.init_from={trained}", "training.max_steps=3", "training.learning_rate=0.5"]
    settings += ["training.lora_rank=4", "training.selection_sentences=4", "training.ema_decay=0.5"]
    assert "never improved" in mlmt("train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path, *settings).err
    torch.testing.assert_close(*(load_file(run / "model.safetensors") for run in (trained, tmp_path)), atol=0, rtol=0)


@pytest.mark.slow
def test_a_parent_keeps_its_plan_and_its_added_language(trained, corpus, mlmt, tmp_path):
    data = shutil.copytree(corpus, tmp_path / "data")
    for file in data.glob("*.nl"):
        shutil.copy(file, file.with_suffix(".fy"))
    short = ["--data", data, "training.max_steps=2", "training.eval_on_start=false", "data.keep_parent=false"]
    planned, added, tuned = (tmp_path / name for name in ("planned", "added", "tuned"))
    plan = "model.plan={decoder.1.ffn: {de: 2}}"
    low_rank = "training.lora_rank=2"
    mlmt("train", *short, "--pairs", "en:de,en:nl", "--out", planned, f"training.init_from={trained}", plan, low_rank)
    new = ["--language", "fy", "--like", "nl", "--pairs", "en:fy"]
    mlmt("add-language", planned, *new, *short, "--out", added)
    mlmt("train", *short, "--pairs", "en:de,en:fy", "--out", tuned, f"training.init_from={added}", low_rank)
    before, after = (load_file(run / "model.safetensors") for run in (added, tuned))
    assert after.keys() == before.keys()
    own = "decoder.layers.0.ffn_differences.fc1.up"
    assert before[own].any() and not torch.equal(before[own], after[own])
    assert mlmt("translate", tuned, "--to", "fy", stdin="two six").out == "twee zes\n"
    assert mlmt("translate", tuned, "--to", "de", stdin="two six").out == "zwei sechs\n"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], "needs one in training.init_from"),
        (["training.init_from=x", "training.freeze=encoder"], "cannot go with load or freeze"),
        (["training.init_from=x", "model.new_language=af", "model.like=nl"], "Leave training.lora_rank out"),
    ],
)
def test_what_cannot_go_with_it_is_refused(settings, message, mlmt, corpus, tmp_path):
    command = ["train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path, "training.lora_rank=2"]
    assert message in mlmt(*command, *settings, code=2).err


@pytest.mark.slow
def test_two_processes_equal_one_with_twice_the_accumulation(mlmt, corpus, two_processes, tmp_path):
    families.write("nllb", tmp_path / "stock")
    settings = [f"training.init_from={tmp_path / 'stock'}", "training.lora_rank=2", "training.precision=float32"]
    settings += ["training.batch_tokens=60", "training.max_steps=3", "training.eval_strategy=no"]
    settings += ["model.dropout=0", "model.attention_dropout=0", "training.adam_epsilon=0.001"]
    command = ["train", "--data", corpus, "--pairs", "en:de,en:ru", *settings, "--out"]
    two_processes(*command, tmp_path / "two")
    mlmt(*command, tmp_path / "one", "training.gradient_accumulation_steps=2")
    one, two = (load_file(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(two, one, atol=1e-4, rtol=0)
