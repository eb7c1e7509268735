"""The compiled step on real batches: its graphs, its padding, and how far it is from the eager step."""

from collections import Counter
from copy import deepcopy
from itertools import islice
from time import process_time
from typing import Any

import torch
from torch import Tensor

from benchmarks.common.measuring import Options, Result
from benchmarks.common.workload import Workload
from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.training.compiled.loss import CompiledLoss
from hf_mlmt.training.compiled.packing import Packer
from hf_mlmt.training.compiled.shapes import BatchShape, Lengths, choose_shapes
from hf_mlmt.training.compiled.step import SAMPLED_BATCHES

BATCHES = 500
BATCH_TOKENS = 8192  # the default on a GPU
LOSS_OPTIONS: dict[str, Any] = {"label_smoothing": 0.1}
TOLERANCE = 1e-4
WORST = "gradient of the worst tensor"
# Shapes do not depend on the model's size. It is tiny, and the ids of 8,000 subwords are folded into its vocabulary.
FOLDED_VOCABULARY = 64
TINY = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
TINY |= {"encoder_attention_heads": 1, "decoder_attention_heads": 1}


def run(options: Options) -> Result:
    ted = Workload(options.data / "ted", "en:all", 8000)
    batches = [_folded(batch) for batch in islice(ted.bucketed_batches(BATCH_TOKENS), BATCHES)]
    torch.manual_seed(0)
    config = ted.config(**TINY, sharing="key_query", dropout=0.0).changed(vocab_size=FOLDED_VOCABULARY)
    model = MlmtForConditionalGeneration(config).train()
    packer = Packer(model, config.sharing_plan().route_by_language_id)
    shapes = choose_shapes([Lengths.of(batch) for batch in batches[:SAMPLED_BATCHES]])
    graphs = []

    def backend(graph: Any, inputs: list[Tensor]) -> Any:
        graphs.append(graph)
        return graph

    compiled_loss = CompiledLoss(model, packer.routes, backend=backend)  # A graph break would be an error.
    uses: Counter[BatchShape | None] = Counter()
    counts: Counter[str] = Counter()
    packing_seconds = 0.0
    differences = []
    repeated = []
    for batch in batches:
        started = process_time()
        lengths = Lengths.of(batch)
        shape = next((shape for shape in shapes if shape.holds(lengths)), None)
        uses[shape] += 1
        if shape is None:
            continue
        inputs = packer.inputs(batch, lengths, shape) | LOSS_OPTIONS
        packing_seconds += process_time() - started
        tiles = inputs["packing"].target.tiles
        counts["target"] += int(lengths.target.sum())
        counts["both sides"] += int(lengths.source.sum() + lengths.target.sum())
        counts["matrices"] += shape.source_tokens + shape.target_tokens
        counts["grids"] += 2 * shape.rows * shape.length
        counts["tiles"] += tiles.rows * tiles.length
        loss = compiled_loss(inputs, packer.routes_in(batch).tolist())
        differences.append(_differences(model, batch, loss))
        if differences[-1][WORST] > TOLERANCE:
            repeated.append(_differences_in_float64(model, batch, inputs))

    return {
        "targets": len(ted.corpus.targets),
        "batches": BATCHES,
        "batch tokens": BATCH_TOKENS,
        "graphs": len(graphs),
        "shapes": [shape._asdict() | {"batches": uses[shape]} for shape in shapes],
        "batches that fit no shape": uses[None],
        "padding": {
            "matrices of tokens": round(1 - counts["both sides"] / counts["matrices"], 4),
            "grids of attention": round(1 - counts["both sides"] / counts["grids"], 4),
            "tiles of copies, without a grouped product": round(1 - counts["target"] / counts["tiles"], 4),
        },
        "largest relative difference": _largest(differences),
        "batches with a tensor beyond 1e-4": len(repeated),
        "largest relative difference of those in float64": _largest(repeated),
        "target tokens packed per CPU second": round(counts["target"] / packing_seconds),
    }


def _folded(batch: Batch) -> Batch:
    labels = batch["labels"].where(batch["labels"] < 0, batch["labels"] % FOLDED_VOCABULARY)
    return batch | {"input_ids": batch["input_ids"] % FOLDED_VOCABULARY, "labels": labels}


def _differences(model: MlmtForConditionalGeneration, batch: Batch, loss: Tensor) -> dict[str, float]:
    """Return how far a loss and its gradient are from the eager step's, as shares of their norms."""
    eager_loss = model(**model.packed_inputs(**batch), **LOSS_OPTIONS, num_items_in_batch=1).loss
    weights = list(model.parameters())
    found = torch.autograd.grad(loss, weights, allow_unused=True)
    expected = torch.autograd.grad(eager_loss, weights, allow_unused=True)
    pairs = [(ours, eager) for ours, eager in zip(found, expected, strict=True) if eager is not None]
    errors = torch.stack([(ours - eager).norm() for ours, eager in pairs])
    norms = torch.stack([eager.norm() for _, eager in pairs])
    return {
        "loss": abs(loss.item() / eager_loss.item() - 1),
        "gradient": float(errors.norm() / norms.norm()),
        WORST: float((errors / norms).max()),
    }


def _differences_in_float64(model: MlmtForConditionalGeneration, batch: Batch, inputs: Result) -> dict[str, float]:
    """Rounding can put a ReLU's input on the other side of zero, which a rare language's small gradient shows."""
    exact = deepcopy(model).double()
    return _differences(exact, batch, exact(**inputs, num_items_in_batch=1).loss)


def _largest(differences: list[dict[str, float]]) -> dict[str, float]:
    names = differences[0] if differences else ()
    return {name: float(f"{max(batch[name] for batch in differences):.2g}") for name in names}
