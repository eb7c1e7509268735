"""Estimating the memory that a training step takes. `benchmarks/speed/step_memory.py` checks it against real steps."""

import torch
from torch import Tensor, nn

from hf_mlmt.checkpoints.low_rank import LowRank
from hf_mlmt.checkpoints.text_encoder.freezing import constant_layers
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.loss import tokens_per_chunk
from hf_mlmt.model.network.modules import PieceTable
from hf_mlmt.model.shapes import StackShape
from hf_mlmt.training import shards
from hf_mlmt.training.arguments import MlmtTrainingArguments

FLOAT32_BYTES = 4
HALF_BYTES = 2
STATES_PER_WEIGHT = {"adafactor": 0, "adamw": 2, "scaled_adamw": 2, "muon": 1}  # Muon has two for an embedding.
PADDED_PER_TOKEN = 1.15  # Attention pads a batch's sentences to the longest.

STATE = "gradients and the optimizer"
ACTIVATIONS = "activations"
OUTPUT = "the output layer"


def needed_bytes(model: MlmtForConditionalGeneration, args: MlmtTrainingArguments, parts: int = 1) -> dict[str, float]:
    """Return the memory that training takes beyond the weights at its peak, by what it is for.

    Sources are taken to be as long as their targets, and GNMT to keep as much as a Transformer of its shape.

    Args:
        parts: The number of parts in which each micro-batch goes through the model.
    """
    tokens = args.batch_tokens // parts
    if shards.are_used(args):
        tokens = min(tokens, shards.tokens_per_shard(model.config))
    value_bytes = HALF_BYTES if args.bf16 or args.fp16 else FLOAT32_BYTES
    gradients = FLOAT32_BYTES * sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    state = _lasting_bytes(model, args, gradients)
    has_earlier_gradients = tokens < args.batch_tokens or args.gradient_accumulation_steps > 1

    table = _output_table(model)
    table_gradient = FLOAT32_BYTES * table.numel() if table.requires_grad else 0
    at_the_loss = {
        STATE: state + (gradients if has_earlier_gradients else 0),
        ACTIVATIONS: _activation_bytes(model, args, tokens, value_bytes),
        OUTPUT: max(_loss_bytes(table, args.device, tokens, value_bytes) + table_gradient, 2 * table_gradient),
    }
    # The loss and each lookup make a whole table's gradient, and so does adding them up.
    after_the_backward_pass = {STATE: state + gradients, OUTPUT: 3 * table_gradient}
    phases: list[dict[str, float]] = [at_the_loss, dict(after_the_backward_pass)]
    if LowRank.of(model) and args.device.type == "cpu":
        phases.append({STATE: state, "merging": FLOAT32_BYTES * model.num_parameters()})
    return max(phases, key=lambda phase: sum(phase.values()))


def _output_table(model: MlmtForConditionalGeneration) -> Tensor:
    if model.config.is_recurrent:
        return next(module.weight for module in model.modules() if isinstance(module, nn.Embedding))
    return model.output_projection().of(0).weight


def _lasting_bytes(model: nn.Module, args: MlmtTrainingArguments, gradients: int) -> int:
    """Return what stays from step to step: the optimizer's state, a moving average, and the processes' buffers."""
    copies = STATES_PER_WEIGHT[args.optimizer] + bool(args.ema_decay) + (args.world_size > 1)
    if args.optimizer != "muon":
        return copies * gradients
    tables = [module.weight for module in model.modules() if isinstance(module, PieceTable)]
    return copies * gradients + sum(table.nbytes for table in tables if table.requires_grad)


def _loss_bytes(table: Tensor, device: torch.device, tokens: int, value_bytes: int) -> float:
    """Return what the loss holds at once, beside the table's gradient."""
    chunk = min(tokens, tokens_per_chunk(device, len(table)))
    logit_bytes = FLOAT32_BYTES + (HALF_BYTES if value_bytes == HALF_BYTES else 0)
    one_chunk = chunk * len(table) * logit_bytes
    # One chunk's logits are made while the last one's still exist.
    logits = one_chunk * min(2, tokens / chunk)
    converted_table = _converted_bytes(table, value_bytes)
    product = converted_table if table.requires_grad else 0  # which is then added to the table's gradient
    return converted_table + max(logits, one_chunk + product)


def _converted_bytes(weight: Tensor, value_bytes: int) -> int:
    return 0 if weight.element_size() == value_bytes else weight.numel() * value_bytes


def _activation_bytes(
    model: MlmtForConditionalGeneration, args: MlmtTrainingArguments, tokens: int, value_bytes: int
) -> float:
    """Return what the layers keep for the backward pass."""
    config = model.config
    stacks = [config.stack(side) for side in ("encoder", "decoder")]
    by_layer = [size for stack in stacks for size in _bytes_per_token(config, stack, value_bytes)]
    if config.has_text_encoder:  # Its frozen layers keep nothing.
        by_layer = by_layer[constant_layers(model.encoder) :]
    if args.activation_checkpointing:
        inputs = FLOAT32_BYTES * sum(stack.d_model * len(stack.layers) for stack in stacks)
        return tokens * (inputs + max(by_layer))  # One layer at a time is computed again.
    matrices = [module.weight for module in model.modules() if isinstance(module, nn.Linear)]
    converted = sum(_converted_bytes(matrix, value_bytes) for matrix in matrices) if value_bytes == HALF_BYTES else 0
    return tokens * sum(by_layer) + converted


def _bytes_per_token(config: MlmtConfig, stack: StackShape, value_bytes: int) -> list[float]:
    """Return what each layer of a stack keeps of one token."""
    norm = FLOAT32_BYTES * (2 if stack.norm == "rms" else 1)
    block = stack.d_model * (norm + value_bytes + (config.dropout > 0))  # Dropout keeps a byte for each value.
    # In half precision, the keys and the values each convert their own input.
    converted_inputs = 2 * stack.d_model * value_bytes if value_bytes == HALF_BYTES else 0
    # Queries, keys, values and the output are each kept packed, and padded.
    per_head = 4 * (1 + PADDED_PER_TOKEN) * stack.head_dim * value_bytes
    kept_per_unit = 1.0 if stack.activation_function == "relu" else 2.0
    kept_per_unit += 2 * stack.gated_ffn + 1.5 * (config.activation_dropout > 0)
    sizes = []
    for layer in stack.layers:
        attentions = (
            [layer.self_attention, layer.cross_attention] if stack.side == "decoder" else [layer.self_attention]
        )
        attention = sum(block + converted_inputs + len(heads) * per_head for heads in attentions)
        sizes.append(attention + block + layer.ffn_dim * kept_per_unit * value_bytes)
    return sizes
