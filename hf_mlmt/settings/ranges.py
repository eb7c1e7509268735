"""The values that each numeric setting may take, in a recipe, on the command line and from Python."""

from collections.abc import Mapping
from typing import NamedTuple

from hf_mlmt.errors import UserError


class Range(NamedTuple):
    lowest: float
    highest: float


_STEPS, _FRACTION, _RATE = 10**9, Range(0, 0.999999), Range(0, 1000)
RANGES: dict[str, Range] = {
    "data.weights": Range(1e-6, 1e6),
    "data.temperature": Range(0.1, 1e12),
    "data.max_length": Range(3, 65_535),  # lengths are kept in 16 bits
    "data.reader_version": Range(1, 2),
    "model.vocab_size": Range(1, 10**6),
    **dict.fromkeys(["model.budget", "study.budget"], Range(1e-6, 10)),
    "model.d_model": Range(1, 16_384),
    **dict.fromkeys(["model.encoder_layers", "model.decoder_layers"], Range(1, 200)),
    **dict.fromkeys(["model.encoder_ffn_dim", "model.decoder_ffn_dim"], Range(1, 131_072)),
    **dict.fromkeys(["model.encoder_attention_heads", "model.decoder_attention_heads"], Range(1, 512)),
    **dict.fromkeys(["model.dropout", "model.attention_dropout", "model.activation_dropout"], _FRACTION),
    "training.max_steps": Range(1, _STEPS),
    "training.epochs": Range(1e-6, 1e6),
    "training.minutes": Range(1e-4, 1e6),
    **dict.fromkeys(["training.focus_share", "training.last_focus_share"], Range(0, 0.99)),
    **dict.fromkeys(["training.copy_share", "training.subword_dropout", "training.reversed_share"], Range(0, 1)),
    **dict.fromkeys(["training.selection_sentences", "training.tuning_sentences"], Range(0, 10**6)),
    "training.softmax_samples": Range(0, 10**6),
    "training.batch_tokens": Range(1, 10**6),
    "training.gradient_accumulation_steps": Range(1, 10_000),
    **dict.fromkeys(["training.learning_rate", "training.copy_learning_rate", "training.weight_decay"], _RATE),
    "training.noam_factor": Range(1e-6, 1e6),
    **dict.fromkeys(["training.label_smoothing", "training.ema_decay"], _FRACTION),
    **dict.fromkeys(["training.adam_beta1", "training.adam_beta2"], _FRACTION),
    "training.adam_epsilon": Range(1e-30, 1),
    "training.max_grad_norm": Range(0, 1e9),
    **dict.fromkeys(["training.warmup_steps", "training.patience", "training.eval_delay"], Range(0, _STEPS)),
    **dict.fromkeys(["training.eval_steps", "training.save_steps", "training.logging_steps"], Range(1e-6, _STEPS)),
    **dict.fromkeys(["training.eval_sentences", "training.eval_accumulation_steps"], Range(1, _STEPS)),
    "training.torch_empty_cache_steps": Range(1, _STEPS),
    "training.save_total_limit": Range(0, _STEPS),
    "training.generation_num_beams": Range(1, 1000),
    "training.generation_max_length": Range(2, 65_535),
    "training.ddp_timeout": Range(1, 10**7),
    "training.ddp_bucket_cap_mb": Range(1, 10**6),
    **dict.fromkeys(["training.seed", "study.seeds", "--seed"], Range(0, 2**32 - 1)),
    **dict.fromkeys(["study.k", "--k"], Range(2, 10_000)),
    **dict.fromkeys(["study.sentences", "--sentences", "--top"], Range(1, _STEPS)),
    "--budget": Range(0, 10),
    **dict.fromkeys(["study.trials", "--trials"], Range(0.001, 1e6)),
    **dict.fromkeys(["--beams", "--nbest"], Range(1, 1000)),
    **dict.fromkeys(["--mask-heads", "--reliability", "--label-smoothing"], Range(0, 1)),
    **dict.fromkeys(["--related-threshold", "--closest-threshold"], Range(-1, 1)),
}


def check_range(key: str, value: object) -> None:
    """Refuse a number, or a list with a number, that is outside the range of the setting `key`."""
    for number in value if isinstance(value, list | tuple) else [value]:
        if (
            key in RANGES
            and isinstance(number, int | float)
            and not RANGES[key].lowest <= number <= RANGES[key].highest
        ):
            lowest, highest = (f"{limit:,}" if isinstance(limit, int) else f"{limit:g}" for limit in RANGES[key])
            raise UserError(f"{key} cannot be {number}: it should be from {lowest} to {highest}.")


def check_ranges(section: str, values: Mapping[str, object]) -> None:
    """Check every setting of a section that has a range."""
    for name, value in values.items():
        check_range(f"{section}.{name}", value)
