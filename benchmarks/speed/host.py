"""What a GPU's step would wait for on the host: the optimizers' operations, and the loader. This needs no GPU."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from time import process_time
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.common.measuring import Options, Result, median_and_range
from benchmarks.common.workload import Workload, target_tokens
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.copy_examples import CopyExamples
from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.data.batching.subword_sampling import SubwordSampler
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.facts import Facts
from hf_mlmt.settings.defaults.optimizer import SCALED_OPTIMIZERS
from hf_mlmt.settings.defaults.speed import Speed
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.resolving import with_defaults
from hf_mlmt.training.defaults import facts_of
from hf_mlmt.training.inputs.stream import Feed, batch_stream
from hf_mlmt.training.optim.muon import build_optimizer
from hf_mlmt.training.optim.scaled import build_scaled_optimizer

OPTIMIZERS = ("muon", "adamw", "scaled_adamw", "adafactor")
NLLB_600M = {"d_model": 1024, "encoder_ffn_dim": 4096, "decoder_ffn_dim": 4096, "vocab_size": 256_206}
PAIRS = "en:all"
H100 = Speed.measured(6.5e14, "bfloat16")  # an assumption, which only chooses the loader's settings
BUDGETS = {
    "default budget": [],
    "batch of a large corpus": ["training.batch_tokens=8192"],
    "three passes": ["training.epochs=3", "training.batch_tokens=8192"],  # too few for subword sampling
    "two hours": ["training.minutes=120"],  # the most subword sampling and reversing that the defaults ever choose
}
UNTIMED_BATCHES = 20  # The first batches also find the words that copy examples replace.
BATCHES_PER_ROUND = 100


class OperationCounter(TorchDispatchMode):
    """Counts what reaches torch's dispatcher, including views."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        # Fused AdamW works in place, and has no kernel for tensors without values.
        if operation.overloadpacket is torch.ops.aten._fused_adamw_ and args[0][0].is_meta:
            return None
        return operation(*args, **(kwargs or {}))


def run(options: Options) -> Result:
    operations = {}
    for kind in OPTIMIZERS:
        operations[kind] = {f"{depth}+{depth} layers": operations_per_step(kind, depth, NLLB_600M) for depth in (6, 12)}
    return {"operations per step at the width of NLLB-600M": operations, "loader": _loader(options)}


def operations_per_step(kind: str, depth: int, shape: dict[str, Any]) -> int:
    """Count an optimizer's second step. Tensors on the meta device take the path of an accelerator's."""
    config = MlmtConfig(**shape, encoder_layers=depth, decoder_layers=depth)
    with torch.device("meta"):
        model = MlmtForConditionalGeneration(config)
    optimizer = _optimizer(model, kind)
    for _ in range(2):
        for weight in model.parameters():
            weight.grad = torch.ones_like(weight)
        with patch("torch.optim.adam._device_dtype_check_for_fused"), OperationCounter() as counter:
            optimizer.step()
    return counter.count


def _optimizer(model: MlmtForConditionalGeneration, kind: str) -> torch.optim.Optimizer:
    # The scaled optimizers read each weight's size once, and tensors on the meta device have no values.
    with patch("hf_mlmt.training.optim.scaled.root_mean_square", return_value=1.0):
        if kind in SCALED_OPTIMIZERS:
            return build_scaled_optimizer(model, kind, [4, 8], None, lr=0.001)
        return build_optimizer(model, kind, bfloat16=True, weight_decay=0.1, lr=0.001)


def _loader(options: Options) -> Result:
    """Time the loader of `base` on a GPU in CPU seconds, in the first phase of a run, which has the most to do."""
    source = options.data / "ted"
    facts = replace(facts_of(Recipe(), load_corpus(source, PAIRS)["train"]), speed=H100)
    recipes = {name: _resolved(budget, facts) for name, budget in BUDGETS.items()}
    workload = Workload(source, PAIRS, recipes["default budget"].model.vocab_size or 0)
    result = {}
    for name, recipe in recipes.items():
        batches = _batches(workload, recipe)
        _tokens_per_second(batches, UNTIMED_BATCHES)
        speeds = [_tokens_per_second(batches, BATCHES_PER_ROUND) for _ in range(options.repeats)]
        settings = recipe.training.model_dump(
            include={"batch_tokens", "copy_share", "subword_dropout", "reversed_share"}
        )
        result[name] = settings | {"target tokens per second": median_and_range(speeds)}
    return result


def _resolved(budget: list[str], facts: Facts) -> Recipe:
    return with_defaults(load_recipe(None, ["model.size=base", *budget]), facts).recipe


def _batches(workload: Workload, recipe: Any) -> Iterator[Batch]:
    training = recipe.training
    config = workload.config()
    plan = BatchPlan(workload.encoded, training.batch_tokens, recipe.data.temperature, balanced=False, seed=0)
    copying = CopyExamples(plan, workload.tokenizer, training.copy_share, config.max_position_embeddings)
    sampler = SubwordSampler(workload.tokenizer, training.subword_dropout) if training.subword_dropout else None
    return iter(batch_stream(Feed(plan, config, copying, sampler, training.reversed_share), rank=0, ranks=1))


def _tokens_per_second(batches: Iterator[Batch], count: int) -> float:
    started = process_time()
    tokens = sum(map(target_tokens, islice(batches, count)))
    return tokens / (process_time() - started)
