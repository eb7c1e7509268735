"""Estimating, before the first step, whether training fits into memory."""

from torch import nn

from hf_mlmt.errors import UserError
from hf_mlmt.hardware import free_memory, gibibytes
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.loss import CPU_CHUNK, GPU_CHUNK
from hf_mlmt.training import shards
from hf_mlmt.training.arguments import MlmtTrainingArguments

FLOAT32_BYTES = 4
SLACK = 1.3  # for temporary tensors and what the allocator keeps, as measured at the shape of NLLB-600M
# Beside each trained weight are its gradient and the optimizer's state. Muon also stacks its updates.
VALUES_PER_WEIGHT = {"adafactor": 1, "adamw": 3, "scaled_adamw": 3, "muon": 3}
# The values that a layer keeps of each token for the backward pass, as multiples of its two widths.
KEPT_PER_MODEL_WIDTH = 16
KEPT_PER_FFN_WIDTH = 1.5
LEAST_SHARE_TO_TRIM = 0.2  # of the weights that are in the embeddings
SMALLEST_USEFUL_BATCH = 256


def needed_bytes(model: MlmtForConditionalGeneration, args: MlmtTrainingArguments) -> dict[str, float]:
    """Return the memory that training takes beyond the weights, by what it is for."""
    config = model.config
    trained_weights = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    values_per_weight = VALUES_PER_WEIGHT[args.optimizer] + (1 if args.ema_decay else 0)

    tokens = args.batch_tokens
    if shards.are_used(args):
        tokens = min(tokens, shards.tokens_per_shard(config))
    layers = config.encoder_layers + config.decoder_layers
    kept_per_layer = KEPT_PER_MODEL_WIDTH * config.d_model + KEPT_PER_FFN_WIDTH * config.decoder_ffn_dim
    kept_per_token = layers * kept_per_layer
    if args.activation_checkpointing:
        kept_per_token = layers * config.d_model + kept_per_layer
    activation_bytes = FLOAT32_BYTES / 2 if args.bf16 or args.fp16 else FLOAT32_BYTES

    values_per_subword = min(tokens, CPU_CHUNK if args.device.type == "cpu" else GPU_CHUNK)  # its logits in one chunk
    if any(weight.requires_grad for weight in _embeddings(model).parameters()):
        # The loss and the lookups each make a whole table's gradient before it is added to the rest.
        values_per_subword += 2 * config.d_model
    return {
        "gradients and the optimizer": FLOAT32_BYTES * trained_weights * values_per_weight,
        "activations": activation_bytes * tokens * kept_per_token,
        "the output layer": FLOAT32_BYTES * config.vocab_size * values_per_subword,
    }


def check_memory(model: MlmtForConditionalGeneration, args: MlmtTrainingArguments) -> None:
    """Refuse a run that would not fit, and say what would make it smaller."""
    needed = {purpose: SLACK * size for purpose, size in needed_bytes(model, args).items()}
    free = free_memory(args.device)
    if sum(needed.values()) <= free:
        return
    purposes = ", ".join(f"{gibibytes(size)} for {purpose}" for purpose, size in needed.items())
    raise UserError(
        f"Training needs about {gibibytes(sum(needed.values()))} more memory ({purposes}), and {gibibytes(free)} are "
        f"free. To make it fit: {'; '.join(_remedies(model, args))}."
    )


def _remedies(model: MlmtForConditionalGeneration, args: MlmtTrainingArguments) -> list[str]:
    remedies = []
    embedding_weights = sum(weight.numel() for weight in _embeddings(model).parameters())
    if embedding_weights > LEAST_SHARE_TO_TRIM * model.num_parameters():
        remedies.append("trim the vocabulary with mlmt import MODEL --languages --data")
    if args.optimizer != "adafactor":
        remedies.append("set training.optimizer=adafactor")
    if not args.activation_checkpointing:
        remedies.append("set training.activation_checkpointing=true")
    if args.batch_tokens > SMALLEST_USEFUL_BATCH:
        remedies.append(f"lower training.batch_tokens from {args.batch_tokens}")
    if model.config.family is not None:
        remedies.append("set training.freeze=embeddings or encoder, with training.frozen_precision=bfloat16")
    return [*remedies, "use a smaller model"]


def _embeddings(model: MlmtForConditionalGeneration) -> nn.ModuleList:
    return nn.ModuleList(module for module in model.modules() if isinstance(module, nn.Embedding))
