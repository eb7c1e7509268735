"""Estimating, before the first step, whether training fits into memory."""

from torch import nn

from hf_mlmt.errors import UserError
from hf_mlmt.hardware import free_memory, gibibytes
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.loss import CPU_CHUNK, GPU_CHUNK
from hf_mlmt.training import shards
from hf_mlmt.training.arguments import MlmtTrainingArguments

BYTES = 4
SLACK = 1.3  # for temporary tensors and what the allocator keeps, as measured at the shape of NLLB-600M
# Beside each trained weight: its gradient and the optimizer's state. Muon also stacks its updates.
VALUES_PER_WEIGHT = {"adafactor": 1, "adamw": 3, "scaled_adamw": 3, "muon": 3}
# What a layer keeps for the backward pass per token, in multiples of the model's and the feed-forward width.
KEPT_PER_WIDTH, KEPT_PER_FFN_WIDTH = 16, 1.5


def needed_bytes(model: MlmtForConditionalGeneration, args: MlmtTrainingArguments) -> dict[str, float]:
    """Return the memory that training takes beyond the weights, by what it is for."""
    config, layers = model.config, model.config.encoder_layers + model.config.decoder_layers
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    tokens = min(args.batch_tokens, shards.tokens_per_shard(config)) if shards.are_used(args) else args.batch_tokens
    per_layer = KEPT_PER_WIDTH * config.d_model + KEPT_PER_FFN_WIDTH * config.decoder_ffn_dim
    per_token = layers * config.d_model + per_layer if args.activation_checkpointing else layers * per_layer
    chunk = min(tokens, CPU_CHUNK if args.device.type == "cpu" else GPU_CHUNK)
    # The loss and the lookups each make a whole table's gradient before it is added to the rest.
    table = 2 * config.d_model * any(weight.requires_grad for weight in _tables(model).parameters())
    return {
        "gradients and the optimizer": BYTES * trained * (VALUES_PER_WEIGHT[args.optimizer] + bool(args.ema_decay)),
        "activations": BYTES * tokens * per_token / (2 if args.bf16 or args.fp16 else 1),
        "the output layer": BYTES * config.vocab_size * (chunk + table),
    }


def check_memory(model: MlmtForConditionalGeneration, args: MlmtTrainingArguments) -> None:
    """Refuse a run that would not fit, and say what would make it smaller."""
    parts = {name: SLACK * size for name, size in needed_bytes(model, args).items()}
    free = free_memory(args.device)
    if sum(parts.values()) <= free:
        return
    config, tables = model.config, sum(weight.numel() for weight in _tables(model).parameters())
    advice = {
        "trim the vocabulary with mlmt import MODEL --languages --data": tables > 0.2 * model.num_parameters(),
        "set training.optimizer=adafactor": args.optimizer != "adafactor",
        "set training.activation_checkpointing=true": not args.activation_checkpointing,
        f"lower training.batch_tokens from {args.batch_tokens}": args.batch_tokens > 256,
        "set training.freeze=embeddings or encoder, with training.frozen_precision=bfloat16": config.family is not None,
        "use a smaller model": True,
    }
    uses = ", ".join(f"{gibibytes(size)} for {name}" for name, size in parts.items())
    raise UserError(
        f"Training needs about {gibibytes(sum(parts.values()))} more memory ({uses}), and {gibibytes(free)} are free. "
        f"To make it fit: {'; '.join(text for text, helps in advice.items() if helps)}."
    )


def _tables(model: MlmtForConditionalGeneration) -> nn.ModuleList:
    return nn.ModuleList(module for module in model.modules() if isinstance(module, nn.Embedding))
