"""The step with fixed shapes, against the eager step."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from hf_mlmt import MlmtConfig, MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments, load_corpus
from hf_mlmt.checkpoints.low_rank import add_low_rank
from hf_mlmt.errors import UserError
from hf_mlmt.model.gnmt import GnmtConfig, GnmtForConditionalGeneration
from hf_mlmt.training import planning
from hf_mlmt.training.compiled import step
from hf_mlmt.training.compiled.loss import CompiledLoss
from hf_mlmt.training.compiled.packing import Packer
from hf_mlmt.training.compiled.shapes import BatchShape, Lengths, choose_shapes
from hf_mlmt.training.compiled.step import CompiledStep
from tests import toy
from tests.model.test_source_parts import BY_SOURCE, SOURCES
from tests.toy import PLAN, SHAPE, random_model, training_batch

FIXED = BatchShape(source_tokens=48, target_tokens=44, rows=5, length=16)
T5 = {"positions": "relative", "norm": "rms", "gated_ffn": True, "output_bias": False, "scale_output": True}
BART = {"positions": "learned", "embedding_norm": True, "normalize_before": False, "attention_bias": True}
ADDED = {"language_tags": {"nl": 4, "de": 5, "tr": 44}, "added_targets": ["tr"], "output_sizes": {"nl": 40, "de": 40}}
MODELS = {
    "shared": {"positions": "sinusoids"},
    "copies": {"sharing": "key_query"},
    "plan": {"plan": PLAN},
    "sources": {"sharing": "ffn", "plan": BY_SOURCE, "source_languages": SOURCES},
    "t5": {"sharing": "encoder", "tie_word_embeddings": False, **T5},
    "bart": {"sharing": "none", **BART},
    "added": {"sharing": "key_query", "vocab_size": 44, **ADDED},
    "pruned": {"positions": "relative", "decoder_stack": {"self_attention_heads": [[0, 3], 4]}},
    "one group": {"plan": {"decoder.1.ffn": {"nl+de+tr": 2}}, "naming": "start_token"},
}
SLOW_MODELS = ["sources", "t5", "bart", "added"]
TAGS_OF_BATCHES = [(6, 4, 5, 4, 6), (5, 5, 4), (6,)]  # The later batches lack some languages.


def batches_for(model):
    for tags in TAGS_OF_BATCHES:
        batch = training_batch(tags)
        if model.config.source_languages:
            offsets = [model.config.sharing_plan().source_offset(source) for source in ("gl", "es", "az", "pt", "es")]
            batch["language_ids"] += torch.tensor(offsets[: len(tags)])
        if model.config.added_targets:
            batch["input_ids"][:, 0] = batch["input_ids"][:, 0].where(batch["language_ids"] != 2, 44)
        yield batch


def packer_for(model, **options):
    return Packer(model, range(model.config.sharing_plan().route_count), **options)


def packed(packer, batch, shape=FIXED):
    assert shape.holds(Lengths.of(batch))
    return packer.inputs(batch, Lengths.of(batch), shape) | {"label_smoothing": 0.1}


def eager_loss(model, batch):
    return model(**model.packed_inputs(**batch), label_smoothing=0.1, num_items_in_batch=1).loss


def compiled_loss(model, is_grouped=False, **options):
    packer = packer_for(model, is_grouped=is_grouped)
    loss = CompiledLoss(model, packer.routes, **options)
    return lambda batch: loss(packed(packer, batch), packer.routes_in(batch).tolist())


def accumulated(model, loss_of, batches):
    """Each batch's loss, and the sum of their gradients. A weight that has none is left out."""
    model.zero_grad()
    losses = []
    for batch in batches:
        losses.append(loss_of(batch))
        losses[-1].backward()
    return losses, {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}


def assert_like_eager(model, loss_of, tolerance=1e-4):
    batches = list(batches_for(model))
    for some in (batches, batches[1:2], batches[2:]):
        expected = accumulated(model, lambda batch: eager_loss(model, batch), some)
        torch.testing.assert_close(accumulated(model, loss_of, some), expected, atol=tolerance, rtol=tolerance)


class Graphs(list):
    """A backend that keeps each graph, and runs it as it is."""

    def __call__(self, graph, inputs):
        self.append(graph)
        return graph


@pytest.mark.parametrize("name", MODELS)
def test_fixed_shapes_give_the_eager_loss_and_gradients(name):
    model = random_model(**MODELS[name])
    packer = packer_for(model)
    for batch in batches_for(model):
        expected_loss, expected = accumulated(model, lambda batch: eager_loss(model, batch), [batch])
        loss, found = accumulated(model, lambda b: model(**packed(packer, b), num_items_in_batch=1).loss, [batch])
        torch.testing.assert_close(loss, expected_loss)
        for weight, gradient in found.items():
            torch.testing.assert_close(gradient, expected.pop(weight, 0 * gradient), atol=1e-4, rtol=1e-4)
        assert not expected


@pytest.mark.parametrize("name", ["plan", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_MODELS)])
def test_one_graph_serves_every_batch_and_an_absent_language_gets_no_gradient(name):
    model = random_model(**MODELS[name])
    graphs = Graphs()
    assert_like_eager(model, compiled_loss(model, backend=graphs))
    assert len(graphs) == 1


@pytest.mark.slow
def test_low_rank_fine_tuning_with_new_subwords_compiles():
    model = random_model("key_query", encoder_layers=1, decoder_layers=1, untrained_pieces=[30, 40], dropout=0.0)
    add_low_rank(model, 2, torch.bfloat16, torch.bfloat16)
    for difference, _ in model.differences():
        torch.nn.init.normal_(difference.up, std=0.1)
    model.activation_checkpointing_enable()
    model.disable_input_require_grads()
    assert_like_eager(model.train(), compiled_loss(model, backend="eager"))


@pytest.mark.parametrize("name", MODELS)
def test_a_fixed_step_reads_no_value_from_the_device(name):
    model = random_model(**MODELS[name]).to("meta").train()
    model(**packed(packer_for(model), next(batches_for(model)))).loss.backward()
    assert model.get_input_embeddings().weight.grad.is_meta


@pytest.mark.slow
def test_gradients_accumulate_when_the_graph_overwrites_its_results_and_no_logits_are_kept():
    """The backend does to its results what a CUDA graph does."""
    kept = []

    def overwriting(graph, inputs):
        memory = []

        def replay(*inputs):
            results = graph(*inputs)
            memory[:] = memory or [None if result is None else result.clone() for result in results]
            kept.extend(tuple(result.shape) for result in results if result is not None)
            return [old if old is None else old.copy_(new) for old, new in zip(memory, results, strict=True)]

        return replay

    model = random_model("key_query", encoder_layers=1, decoder_layers=1, vocab_size=401)
    backend = aot_autograd(fw_compiler=overwriting, partition_fn=min_cut_rematerialization_partition)
    assert_like_eager(model, compiled_loss(model, backend=backend))
    assert (401, 32) in kept
    assert (FIXED.target_tokens, 401) not in kept


@pytest.mark.slow
def test_the_grouped_product_compiles_and_equals_the_tiles_in_bfloat16():
    model = random_model("key_query", encoder_layers=1, decoder_layers=1)
    found = []
    for is_grouped in (False, True):
        loss_of = torch.autocast("cpu", torch.bfloat16)(compiled_loss(model, is_grouped, backend="aot_eager"))
        found.append(accumulated(model, loss_of, batches_for(model)))
    torch.testing.assert_close(*found, atol=0.05, rtol=0.05)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
def test_inductor_gives_the_eager_gradients():
    model = random_model("key_query", encoder_layers=1, decoder_layers=1)
    assert_like_eager(model, compiled_loss(model, backend="inductor"))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["copies", "plan", "t5"])
def test_a_cuda_graph_is_replayed_and_gives_the_eager_gradients(name):
    model = random_model(**MODELS[name]).cuda()
    loss_of = compiled_loss(model, mode="reduce-overhead")
    assert_like_eager(model, loss_of, tolerance=1e-2)
    with torch.profiler.profile() as profile:
        accumulated(model, loss_of, batches_for(model))
    launches = sum(event.count for event in profile.key_averages() if event.key.startswith("cudaGraphLaunch"))
    assert launches == 2 * len(TAGS_OF_BATCHES)  # one forward and one backward


def test_the_shapes_hold_their_sample_with_little_padding():
    rng = np.random.RandomState(0)
    sample = []
    for longest in [*rng.randint(5, 60, 95), 100, 120, 150, 200, 250]:
        target = rng.randint(longest // 2, longest + 1, 5000 // longest)
        sample.append(Lengths(np.ceil(target * rng.uniform(0.6, 1)).astype(int), target))
    shapes = choose_shapes(sample)
    taken = [next(shape for shape in shapes if shape.holds(lengths)) for lengths in sample]
    assert [shape.length for shape in shapes] == [64, 64, 64, 256]
    assert np.mean([shape.source_tokens for shape in taken]) < 0.9 * max(shape.source_tokens for shape in shapes)
    assert len(choose_shapes(sample[:1] * 10)) == 1


@pytest.fixture
def build(corpus, tmp_path):
    data = load_corpus(corpus, "en:de,en:ru")
    tokenizer = data.train_tokenizer(400)
    fields = SHAPE | {"vocab_size": len(tokenizer), "language_tags": {"de": 4, "ru": 5}, "decoder_layers": 1}

    def trainer(name, kind=MlmtTrainer, dropout=0.0, is_gnmt=False, **arguments):
        torch.manual_seed(0)
        if is_gnmt:
            model = GnmtForConditionalGeneration(GnmtConfig(**fields | {"decoder_layers": 2, "encoder_layers": 2}))
        else:
            rates = dict.fromkeys(["dropout", "attention_dropout", "activation_dropout"], dropout)
            model = MlmtForConditionalGeneration(MlmtConfig(**fields, **rates, sharing="key_query"))
        defaults = {"batch_tokens": 12, "precision": "float32", "max_steps": 8, "use_cpu": True, "tuning_sentences": 0}
        args = MlmtTrainingArguments(tmp_path / name, **defaults | arguments)
        return kind(model, args, train_dataset=data["train"], eval_dataset=data["dev"], processing_class=tokenizer)

    return trainer


def test_a_compiled_run_ends_with_the_weights_of_an_eager_one(build):
    """Many of these small batches lack a language, and one is made to fit no shape."""
    arguments = {"gradient_accumulation_steps": 2, "batch_tokens": 7}
    eager = build("eager", **arguments)
    compiled = build("compiled", torch_compile_backend="eager", **arguments)
    expected = eager.train()
    found = compiled.train()
    assert found.metrics["target_tokens"] == expected.metrics["target_tokens"]
    assert found.training_loss == pytest.approx(expected.training_loss, rel=1e-5)
    torch.testing.assert_close(compiled.model.state_dict(), eager.model.state_dict(), atol=1e-4, rtol=0)
    counts = compiled.compiled_step()
    assert (counts.batches, counts.eager_batches) == (16, 0)

    large = training_batch((4, 5) * 20)
    losses = []
    for trainer in (eager, compiled):
        [inputs], tokens = trainer.get_batch_samples(iter([large]), 1, trainer.args.device)
        losses.append(trainer.training_step(trainer.model, inputs, tokens))
    torch.testing.assert_close(*losses, atol=1e-3, rtol=0)
    assert counts.eager_batches == 1


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_compiled_run_on_a_gpu_has_the_loss_of_an_eager_one(build):
    """In the card's own precision, and so with the grouped product where the card has it."""
    arguments = {"use_cpu": False, "precision": "auto", "gradient_accumulation_steps": 2, "max_steps": 30}
    expected = build("eager", **arguments).train().training_loss
    assert build("compiled", torch_compile=True, **arguments).train().training_loss == pytest.approx(expected, rel=0.03)


def test_a_run_that_has_no_memory_for_compiling_goes_on_eagerly(build, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(CompiledLoss, "__call__", fail)
    trainer = build("run", torch_compile_backend="eager", max_steps=2)
    assert trainer.train().global_step == 2
    assert trainer.compiled_step() is None


@pytest.mark.slow
def test_a_run_with_dropout_resumes_exactly_and_compiles_nothing_in_its_steps(build, tmp_path, monkeypatch):
    arguments = {"dropout": 0.1, "torch_compile_backend": "aot_eager", "save_steps": 4, "softmax_samples": 20}
    arguments |= {"activation_checkpointing": True, "subword_dropout": 0.1, "reversed_share": 0.2}
    strict_step = torch.compiler.set_stance("fail_on_recompile")(MlmtTrainer.training_step)
    monkeypatch.setattr(MlmtTrainer, "training_step", strict_step)
    whole = build("whole", **arguments)
    whole.train()
    resumed = build("whole", **arguments)
    resumed.train(resume_from_checkpoint=str(next((tmp_path / "whole/checkpoints").glob("*4"))))
    assert resumed.compiled_step().batches == 4
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


@pytest.mark.slow
def test_a_budget_in_minutes_times_no_compiling(build, monkeypatch):
    trainer = build("timed", torch_compile_backend="eager", max_steps=-1, minutes=0.01)
    compiled_at_readings = []
    made = []
    monkeypatch.setattr(step, "CompiledStep", lambda *arguments: made.append(True) or CompiledStep(*arguments))

    def clock():
        compiled_at_readings.append(bool(made))
        return len(compiled_at_readings)

    monkeypatch.setattr(planning, "perf_counter", clock)
    planning.new_schedule(trainer)
    assert compiled_at_readings[:2] == [False, True]  # The budget starts before it, and the timed steps after it.


@pytest.mark.slow
def test_two_processes_end_with_the_weights_of_eager_ones(two_processes, corpus, tmp_path):
    settings = [*toy.SETTINGS, "model.sharing=key_query", "model.dropout=0", "model.decoder_layers=1"]
    settings += ["training.max_steps=8", "training.batch_tokens=7", "training.tuning_sentences=0"]
    compiling = ["training.torch_compile=true", "training.torch_compile_backend=eager"]
    for name, more in {"eager": [], "compiled": compiling}.items():
        done = two_processes("train", "--data", corpus, "--pairs", "en:all", "--out", tmp_path / name, *settings, *more)
        assert ("Compiling" in done.stderr) == bool(more)
    found, expected = (load_file(tmp_path / name / "model.safetensors") for name in ("compiled", "eager"))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_what_cannot_be_compiled_is_refused(build):
    class OwnLoss(MlmtTrainer):
        def compute_loss(self, model, inputs, **options):
            return super().compute_loss(model, inputs, **options)

    with pytest.raises(UserError, match="torch_compile does not work with GNMT"):
        build("gnmt", is_gnmt=True, torch_compile=True)
    with pytest.raises(UserError, match="torch_compile does not work with a trainer with its own compute_loss"):
        build("own", OwnLoss, torch_compile=True)
    with pytest.raises(UserError, match="torch_compile failed: .*no_such_backend"):
        build("backend", torch_compile_backend="no_such_backend").train()
