"""The optimizer and the learning rate schedule that a run's arguments ask for."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from hf_mlmt.checkpoints.text_encoder.freezing import trained_encoder_weights
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.defaults.facts import clamp
from hf_mlmt.settings.defaults.optimizer import SCALED_OPTIMIZERS
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.optim.muon import IS_PRETRAINED, build_optimizer
from hf_mlmt.training.optim.rates import noam, replanned_plateau
from hf_mlmt.training.optim.scaled import build_scaled_optimizer, scaled_rates
from hf_mlmt.training.schedule import Schedule


def new_optimizer(
    model: nn.Module, config: MlmtConfig, args: MlmtTrainingArguments, never_decayed: Collection[Tensor] = ()
) -> torch.optim.Optimizer:
    """Build the optimizer for the weights of a model that are not frozen."""
    adamw: dict[str, Any] = {
        "lr": 1.0 if args.learning_rate is None else args.learning_rate,  # The Noam schedule replaces it.
        "betas": (args.adam_beta1, args.adam_beta2),
        "eps": args.adam_epsilon,
    }
    if args.optimizer in SCALED_OPTIMIZERS:
        new_subwords = config.untrained_pieces
        optimizer = build_scaled_optimizer(model, args.optimizer, new_subwords, args.copy_learning_rate, **adamw)
    else:
        optimizer = build_optimizer(
            model,
            args.optimizer,
            args.bf16,
            args.weight_decay,
            copy_rate=args.copy_learning_rate,
            embedding_rate=args.embedding_learning_rate,
            pretrained_rates=scaled_rates(model, trained_encoder_weights(model), args.encoder_learning_rate),
            **adamw,
        )
        for group in optimizer.param_groups:
            if not set(never_decayed).isdisjoint(group["params"]):
                group["weight_decay"] = 0.0
    # The loss scaler would leave it to a fused optimizer to skip an overflow, which only its AdamW part would do.
    optimizer._step_supports_amp_scaling = False  # type: ignore[attr-defined]
    return optimizer


def new_scheduler(
    optimizer: torch.optim.Optimizer, config: MlmtConfig, args: MlmtTrainingArguments, schedule: Schedule
) -> LambdaLR | None:
    """Build a learning rate schedule that can follow changes of the run's length, if the arguments ask for one."""
    warmup = args.get_warmup_steps(schedule.length_at(0))

    def noam_factor(done: int) -> float:
        # The base rate is read late, because a resumed optimizer brings its own.
        scale = args.noam_factor / optimizer.param_groups[0]["initial_lr"]
        return scale * noam(done + 1, config.d_model, warmup)

    def plateau_factor(done: int) -> float:
        return replanned_plateau(done, schedule.steps, schedule.changes, warmup)

    def for_each_group(factor: Callable[[int], float]) -> list[Callable[[int], float]]:
        def encoder_factor(done: int) -> float:
            rising = (done + 1 - schedule.unfreezing_step(args)) / max(1, warmup)
            return factor(done) * clamp(rising, 0, 1)

        return [encoder_factor if group.get(IS_PRETRAINED) else factor for group in optimizer.param_groups]

    if args.noam_factor is not None:
        return LambdaLR(optimizer, for_each_group(noam_factor))
    if args.lr_scheduler_type == "warmup_stable_decay" and not args.lr_scheduler_kwargs:
        return LambdaLR(optimizer, for_each_group(plateau_factor))
    return None
