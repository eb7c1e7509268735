"""The peak memory of fine-tuning NLLB's shapes with default settings, counted on meta tensors, beside the estimate."""

import random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast
from unittest.mock import PropertyMock, patch

import torch

from benchmarks.common.live_memory import LiveBytes, as_on_a_gpu
from benchmarks.common.measuring import Options, Result
from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.families import m2m_100
from hf_mlmt.data.batching.encoded import Batch, Example, collate
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.facts import Facts
from hf_mlmt.settings.defaults.speed import GPU_FLOPS, Speed
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.defaults import automatic_arguments, resolve
from hf_mlmt.training.memory.check import fitting_parts
from hf_mlmt.training.memory.estimate import needed_bytes
from hf_mlmt.training.optim.choosing import new_optimizer
from hf_mlmt.training.recipes import training_arguments
from hf_mlmt.training.shards import split
from hf_mlmt.training.start import freeze

GIB = 2**30
CONTEXT_GIB = 0.5  # of a card, for CUDA itself
CORPUS_TOKENS = 200_000_000  # So many get the largest default batch.
NEW_SUBWORDS = 2000
LOW_RANK = "training.lora_rank=16"


def nllb(width: int, layers: int) -> MlmtConfig:
    """Return the config of a converted NLLB whose vocabulary has grown."""
    fields: dict[str, Any] = {"family": "m2m_100", "d_model": width, "attention_dropout": 0.1, **m2m_100.FAMILY.fixed}
    for side in ("encoder", "decoder"):
        fields |= {f"{side}_layers": layers, f"{side}_ffn_dim": 4 * width, f"{side}_attention_heads": 16}
    return MlmtConfig(**fields, vocab_size=256_206 + NEW_SUBWORDS, untrained_pieces=[256_206, 256_206 + NEW_SUBWORDS])


class Case(NamedTuple):
    config: MlmtConfig
    card_gib: float
    settings: tuple[str, ...] = ()
    dtype: torch.dtype = torch.bfloat16


def run(options: Options) -> Result:
    small = nllb(1024, 12)
    large = nllb(2048, 24)
    cases = {
        "NLLB-600M, rank 16": Case(small, 6, (LOW_RANK,)),
        "NLLB-600M, rank 16, float16": Case(small, 6, (LOW_RANK,), torch.float16),
        "NLLB-600M, rank 16, float32": Case(small, 6, (LOW_RANK,), torch.float32),
        "NLLB-3.3B, rank 16": Case(large, 16, (LOW_RANK,)),
        "NLLB-600M, all weights": Case(small, 24),
        "NLLB-600M, all weights, small card": Case(small, 12),
        "NLLB-600M, all weights, checkpointing": Case(small, 12, ("training.activation_checkpointing=true",)),
        "NLLB-3.3B, all weights": Case(large, 80),
    }
    return {name: measure(case) for name, case in cases.items()}


def measure(case: Case) -> Result:
    """Resolve the settings as for a GPU, split the batch as on a card of this size, and follow the steps."""
    model = empty_model(case.config)
    settings = ["training.init_from=parent", "data.max_length=256", *case.settings]
    facts = Facts(CORPUS_TOKENS, languages=2, speed=Speed(GPU_FLOPS, on_cpu=False))
    recipe = resolve(load_recipe(None, settings), Checkpoint(model, cast(Any, None)), facts).recipe
    model = empty_model(case.config.changed(dropout=recipe.model.dropout)).train()
    with TemporaryDirectory() as folder:
        args = training_arguments(recipe, cast(Any, folder))
    precision = {"training.bf16": case.dtype == torch.bfloat16, "training.fp16": case.dtype == torch.float16}
    args = args.with_settings(precision | automatic_arguments(args, model.config, [], True, has_adapter=False))
    freeze(model, recipe.training, args)
    weights = sum(weight.nbytes for weight in model.parameters())
    with patch.object(MlmtTrainingArguments, "device", PropertyMock(return_value=model.device)):
        parts = fitting_parts(model, args, free=(case.card_gib - CONTEXT_GIB) * GIB - weights)
        estimated = weights + sum(needed_bytes(model, args, parts).values())
    return {
        "card GiB": case.card_gib,
        "batch tokens": args.batch_tokens,
        "parts": parts,
        "counted GiB": round(_peak_bytes(model, args, parts, case.dtype) / GIB, 2),
        "estimated GiB": round(estimated / GIB, 2),
    }


def _peak_bytes(
    model: MlmtForConditionalGeneration, args: MlmtTrainingArguments, parts: int, dtype: torch.dtype
) -> int:
    """Follow two steps, since only the second has the optimizer's state. Further parts would be like the second."""
    if args.activation_checkpointing:
        model.activation_checkpointing_enable()
    longest_parts = split(bucketed_batch(args.batch_tokens), parts)[-2:]
    with LiveBytes(model.parameters()) as live, as_on_a_gpu(dtype):
        optimizer = new_optimizer(model, model.config, args)
        for batches in (longest_parts[:1], longest_parts):
            for batch in batches:
                model(**model.packed_inputs(**batch), label_smoothing=args.label_smoothing).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            model.zero_grad()
    return live.peak


def bucketed_batch(tokens: int) -> Batch:
    """Return a batch as bucketing by length gives it, with sentences of 24 to 32 tokens."""
    rng = random.Random(0)
    examples = [Example([5] * rng.randint(24, 32), [5] * rng.randint(24, 32), 0) for _ in range(tokens // 28)]
    return collate(examples, pad_id=0)
