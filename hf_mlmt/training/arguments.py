"""The trainer's arguments."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from transformers import Seq2SeqTrainingArguments
from transformers.integrations import get_available_reporting_integrations

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.hardware import has_accelerator, has_fast_bfloat16, processes
from hf_mlmt.model.uploading import check_upload
from hf_mlmt.settings.ranges import check_ranges

# Inherited arguments that would have no effect, and what to do instead.
NOT_USED = {
    "per_device_train_batch_size": "Batches are counted in tokens: use training.batch_tokens.",
    "per_device_eval_batch_size": "Batches are counted in tokens: use training.batch_tokens.",
    "auto_find_batch_size": "Use training.batch_tokens.",
    "label_smoothing_factor": "Use training.label_smoothing.",
    "num_train_epochs": "Use training.epochs.",
    "data_seed": "Use training.seed.",
    "load_best_model_at_end": "The best model is always the one kept.",
    "save_only_model": "Checkpoints are for resuming; the output folder holds the model alone.",
    "ignore_data_skip": "A run always resumes where its data stopped.",
    "enable_jit_checkpoint": "SIGTERM always saves a checkpoint.",
    "resume_from_checkpoint": "Run the same command again to resume, or use training.init_from.",
    **dict.fromkeys(["hub_strategy", "hub_always_push"], "The best model is uploaded once, when the run ends."),
    "fp16": "Use training.precision.",
    **dict.fromkeys(["optim", "optim_args", "optim_target_modules"], "Use training.optimizer."),
    **dict.fromkeys(
        ["train_sampling_strategy", "sortish_sampler", "length_column_name", "dataloader_drop_last"],
        "Batches are always bucketed by length; see data.temperature and data.balanced.",
    ),
    **dict.fromkeys(
        ["dataloader_num_workers", "dataloader_persistent_workers", "dataloader_prefetch_factor"],
        "Batches come from a memory-mapped cache, with no workers.",
    ),
    **dict.fromkeys(
        ["deepspeed", "fsdp", "fsdp_config", "parallelism_config", "save_on_each_node"],
        "Several processes train data-parallel, into one shared folder.",
    ),
    **dict.fromkeys(
        ["activation_checkpointing", "gradient_checkpointing"], "To save memory, lower training.batch_tokens."
    ),
    **dict.fromkeys(["use_liger_kernel", "neftune_noise_alpha"], "The model does not support it."),
}
BY_OPTIMIZER = {
    "muon": {"learning_rate": 4e-3, "warmup_steps": 0.03, "adam_beta1": 0.8},
    "adamw": {"learning_rate": 1e-3, "warmup_steps": 0.1, "adam_beta1": 0.9},
}


def _field(default: Any, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass
class MlmtTrainingArguments(Seq2SeqTrainingArguments):
    """`Seq2SeqTrainingArguments` with token batches, Muon, and budgets in epochs or minutes.

    The run ends at the first of `max_steps`, `epochs` and `minutes`; at least one must be set.
    """

    epochs: float | None = _field(None, "Budget, as a multiple of the number of training sentences.")
    minutes: float | None = _field(None, "Budget in time, with dev evaluation. Turned into steps before step 1.")
    batch_tokens: int = _field(1536, "Target tokens in one micro-batch on one process.")
    temperature: float = _field(2.0, "Pairs are drawn in proportion to their size to the power 1 / temperature.")
    balanced: bool = _field(False, "Equally many sentences of each target language in every batch.")
    max_length: int = _field(256, "Pairs with more tokens on a side are dropped, and counted.")
    optimizer: str = _field("muon", "muon (with AdamW for what is no hidden matrix) or adamw.")
    copy_learning_rate: float | None = _field(None, "Peak rate of the per-group modules; by default learning_rate.")
    noam_factor: float | None = _field(None, "Use this multiple of the Noam schedule in place of learning_rate.")
    label_smoothing: float | None = _field(None, "By default, the model's.")
    ema_decay: float | None = _field(None, "Evaluate and keep a moving average of the weights.")
    patience: int = _field(5, "Stop after this many evaluations with no new best; 0 never stops.")
    precision: str = _field("auto", "float32, bfloat16, or auto: bfloat16 where the hardware has it.")
    eval_sentences: int | None = _field(None, "Dev sentences of each pair; by default 4,000 in all, 100 at least.")

    output_dir: str = _field("trainer_output", "A new or empty folder. Gets the best model, and checkpoints/.")
    learning_rate: float = _field(None, "Peak rate; by default it follows the optimizer.")
    warmup_steps: float = _field(None, "Steps, or a fraction of the run; by default it follows the optimizer.")
    lr_scheduler_type: str = _field("warmup_stable_decay", "By default the rate falls over the last 60% of the run.")
    adam_beta1: float = _field(None, "AdamW's first-moment decay; by default it follows the optimizer.")
    weight_decay: float = _field(0.1, "For matrices and embeddings.")
    adam_beta2: float = _field(0.98, "AdamW's second-moment decay.")
    eval_steps: float | None = _field(None, "By default a tenth of the run, or more if dev is large for the run.")
    save_steps: float = _field(None, "By default a tenth of the run, between 50 and 1,000 steps.")
    eval_strategy: str = _field(None, "steps or no.")
    eval_on_start: bool = _field(
        None, "Let step 0 compete for the best model; by default if the model was trained before."
    )
    save_total_limit: int | None = _field(2, "Checkpoints to keep.")
    logging_steps: float = _field(20, "Steps between two logs of the training loss.")
    logging_nan_inf_filter: bool = _field(False, "A loss that is not finite must be seen, to stop the run.")
    metric_for_best_model: str | None = _field("loss", "loss; with predict_with_generate also bleu or chrf.")
    use_cache: bool = _field(True, "Saved in the model's config.")

    def __post_init__(self) -> None:
        numbers = {one.name: getattr(self, one.name, None) for one in fields(self)}
        check_ranges("training", numbers | ({"max_steps": None} if self.max_steps == -1 else {}))  # -1 is for no limit
        check_ranges("data", numbers)
        for inherited in fields(Seq2SeqTrainingArguments):
            if inherited.name in NOT_USED and getattr(self, inherited.name) != inherited.default:
                raise UserError(f"training.{inherited.name} is not used. {NOT_USED[inherited.name]}")
        metrics = ["loss", "bleu", "chrf"] if self.predict_with_generate else ["loss"]
        self.metric_for_best_model = (self.metric_for_best_model or "loss").removeprefix("eval_")
        for name, choices in {
            "optimizer": list(BY_OPTIMIZER),
            "precision": ["auto", "float32", "bfloat16"],
            "eval_strategy": ["steps", "no"],
            "save_strategy": ["steps", "no"],
            "metric_for_best_model": metrics,
        }.items():
            if getattr(self, name) not in (None, *choices):
                raise unknown(f"training.{name}", getattr(self, name), choices)
        if not self.average_tokens_across_devices:
            raise UserError(
                "training.average_tokens_across_devices must stay true: the loss is per token of an update."
            )
        if self.noam_factor and self.copy_learning_rate is not None:
            raise UserError("training.noam_factor sets every rate; leave training.copy_learning_rate out.")
        for name, default in BY_OPTIMIZER[self.optimizer].items():
            if getattr(self, name) is None:
                setattr(self, name, default)
        if self.push_to_hub:
            check_upload(self.hub_model_id or Path(self.output_dir).resolve().name, self.hub_token)
        self.use_cpu = self.use_cpu or not has_accelerator()
        self.dataloader_pin_memory = self.dataloader_pin_memory and not self.use_cpu
        if self.precision == "auto":
            self.bf16 = self.bf16 or has_fast_bfloat16(processes(self.use_cpu).device)
        else:
            self.bf16 = self.precision == "bfloat16"
        # The intervals may follow a number of steps that is not known yet, which the parent class cannot wait for.
        intervals = self.eval_steps, self.save_steps, self.eval_strategy or "steps"
        self.eval_steps, self.save_steps, self.eval_strategy = self.eval_steps or 1, self.save_steps or 1, intervals[2]
        super().__post_init__()
        self.eval_steps, self.save_steps = intervals[:2]
        installed = get_available_reporting_integrations() if self.report_to else []
        for tracker in self.report_to or []:
            if tracker not in installed:
                raise unknown("tracker", tracker, installed, "in training.report_to (is its package installed?)")
        if self.n_gpu > 1 and "LOCAL_RANK" not in os.environ:
            self._n_gpu = 1  # DataParallel cannot split token batches; several GPUs need `accelerate launch`
