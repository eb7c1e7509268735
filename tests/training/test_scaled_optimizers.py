import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from hf_mlmt.settings.defaults.optimizer import SCALED_OPTIMIZERS
from hf_mlmt.training.optim.scaled import NEW_SUBWORD_FACTOR, build_scaled_optimizer
from tests import families
from tests.toy import random_batch, random_model


def first_moves(kind, new_pieces=None, scale=1):
    model = random_model()
    model(**random_batch()).loss.backward()
    for weight in model.parameters():
        weight.data *= scale
    before = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    build_scaled_optimizer(model, kind, new_pieces, None, lr=0.01).step()
    return before, {name: weight.detach() - before[name] for name, weight in model.named_parameters()}


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("kind", SCALED_OPTIMIZERS)
def test_a_step_is_the_rate_times_the_size_of_its_tensor(kind, scale):
    before, moves = first_moves(kind, scale=scale)
    name = "decoder.layers.0.cross_attention.v.0.weight"
    assert (moves[name].norm() / before[name].norm()).item() == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize("kind", SCALED_OPTIMIZERS)
def test_only_the_new_pieces_move_faster(kind):
    plain, faster = (first_moves(kind, rows)[1] for rows in (None, [30, 38]))
    plain["encoder.embedding.0.weight"][30:38] *= NEW_SUBWORD_FACTOR
    torch.testing.assert_close(faster, plain, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("kind", SCALED_OPTIMIZERS)
def test_a_stock_model_with_a_grown_vocabulary_resumes_exactly(kind, mlmt, tmp_path):
    families.write("flan", tmp_path / "stock")
    (tmp_path / "train.tsv").write_text(
        "en\txmf\n" + "".join(f"one two {'six ' * n}\t{'ორი ' * n}ერთი\n" for n in range(20))
    )
    command = ["train", "--data", tmp_path / "train.tsv", "--pairs", "en:xmf", "--out", run := tmp_path / "run"]
    command += [f"training.init_from={tmp_path / 'stock'}", f"training.optimizer={kind}"]
    mlmt(*command, *(steps := ["training.max_steps=6", "training.save_steps=3"]))
    weights = load_file(last := run / "checkpoints/checkpoint-6/model.safetensors")
    assert json.loads((last.parent / "config.json").read_text())["untrained_pieces"] is None
    (run / "summary.json").unlink()
    shutil.rmtree(last.parent)
    mlmt(*command, *steps)
    mlmt("train", "--config", run / "recipe.yaml", "--out", again := tmp_path / "again")
    for file in (last, again / last.relative_to(run)):
        torch.testing.assert_close(load_file(file), weights, atol=0, rtol=0)
