"""Deciding, before the first step, whether training fits into memory, and in how many parts a batch does."""

from torch import nn

from hf_mlmt.checkpoints.low_rank import LowRank
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import free_memory, gibibytes
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.memory.estimate import needed_bytes

# These allow for the estimate's error, and for what the allocator keeps.
CPU_SLACK = 1.3
GPU_SLACK = 1.15
LEAST_SHARE_TO_TRIM = 0.2  # of the weights that are in the embeddings
SMALLEST_USEFUL_BATCH = 256


def fitting_parts(model: MlmtForConditionalGeneration, args: MlmtTrainingArguments, free: float | None = None) -> int:
    """Return the number of parts in which a micro-batch fits. A run that cannot fit is refused, with what would help.

    Args:
        free: The bytes that the device has left, in place of those that it reports.
    """
    free = free_memory(args.device) if free is None else free
    slack = CPU_SLACK if args.device.type == "cpu" else GPU_SLACK
    not_yet_moved = sum(weight.nbytes for weight in model.parameters() if weight.device.type != args.device.type)
    parts = 1
    while True:
        needed = {purpose: slack * size for purpose, size in needed_bytes(model, args, parts).items()}
        needed["the weights"] = not_yet_moved
        if sum(needed.values()) <= free:
            return parts
        if args.batch_tokens < 2 * parts * SMALLEST_USEFUL_BATCH:
            break
        parts *= 2
    purposes = ", ".join(f"{gibibytes(size)} for {purpose}" for purpose, size in needed.items() if size)
    raise UserError(
        f"Training needs about {gibibytes(sum(needed.values()))} more memory ({purposes}), and {gibibytes(free)} are "
        f"free. To make it fit: {'; '.join(remedies(model, args))}."
    )


def remedies(model: MlmtForConditionalGeneration, args: MlmtTrainingArguments) -> list[str]:
    """List what would make a run smaller, the most effective first."""
    found = []
    is_trained_whole = LowRank.of(model) is None
    if is_trained_whole and (model.config.family or model.name_or_path):
        found.append("set training.lora_rank=16")
    embedding_weights = sum(module.weight.numel() for module in model.modules() if isinstance(module, nn.Embedding))
    if embedding_weights > LEAST_SHARE_TO_TRIM * model.num_parameters():
        found.append("trim the vocabulary with mlmt import MODEL --languages --data")
    if is_trained_whole and args.optimizer != "adafactor":
        found.append("set training.optimizer=adafactor")
    if not args.activation_checkpointing:
        found.append("set training.activation_checkpointing=true")
    if is_trained_whole and model.config.family is not None:
        found.append("set training.freeze=embeddings or encoder, with training.frozen_precision=bfloat16")
    return [*found, "use a smaller model"]
