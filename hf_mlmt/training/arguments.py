"""The trainer's arguments."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, get_args

from transformers import Seq2SeqTrainingArguments
from transformers.integrations import get_available_reporting_integrations
from transformers.trainer_utils import HubStrategy

from hf_mlmt.checkpoints.files import check_upload
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.hardware import WAITING_SECONDS, has_accelerator, processes, quickest_precision
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.ranges import check_ranges
from hf_mlmt.settings.training import Optimizer, Precision, TrainingSettings

TOKENS_PER_TUNING_SENTENCE = 450  # that could be trained on while it is translated with each setting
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
    "gradient_checkpointing": "Use training.activation_checkpointing.",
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
    **dict.fromkeys(["use_liger_kernel", "neftune_noise_alpha"], "The model does not support it."),
}


def _field(default: object, text: str) -> Any:
    return field(default=default, metadata={"help": text})


def _setting(name: str) -> Any:
    """Declare a field with the default and the help of the setting that has its name."""
    declared = (TrainingSettings.model_fields | DataSettings.model_fields)[name]
    return _field(declared.default, str(declared.description))


@dataclass
class MlmtTrainingArguments(Seq2SeqTrainingArguments):
    """`Seq2SeqTrainingArguments` with token batches, Muon, and budgets in epochs or minutes.

    The run ends at the first of `max_steps`, `epochs` and `minutes`. What is left at None is filled in by the trainer,
    by the same rules as in `mlmt train`.
    """

    epochs: float | None = _setting("epochs")
    minutes: float | None = _setting("minutes")
    replanned: list[list[int]] | None = _setting("replanned")  # noqa: RUF009 (it is a field)
    focus: str | None = _setting("focus")
    focus_share: float | None = _setting("focus_share")
    last_focus_share: float | None = _setting("last_focus_share")
    subword_dropout: float | None = _setting("subword_dropout")
    reversed_share: float | None = _setting("reversed_share")
    copy_share: float | None = _setting("copy_share")
    softmax_samples: int | None = _setting("softmax_samples")
    selection_sentences: int | None = _setting("selection_sentences")
    tuning_sentences: int | None = _setting("tuning_sentences")
    batch_tokens: int = _setting("batch_tokens")
    temperature: float = _setting("temperature")
    balanced: bool = _setting("balanced")
    max_length: int = _setting("max_length")
    keep_noisy: bool | None = _setting("keep_noisy")
    optimizer: str = _setting("optimizer")
    learning_rate: float = _setting("learning_rate")
    copy_learning_rate: float | None = _setting("copy_learning_rate")
    noam_factor: float | None = _setting("noam_factor")
    label_smoothing: float = _setting("label_smoothing")
    ema_decay: float | None = _setting("ema_decay")
    patience: int = _setting("patience")
    precision: str = _setting("precision")
    seed: int = _setting("seed")
    eval_steps: float | None = _setting("eval_steps")
    save_steps: float = _setting("save_steps")
    eval_sentences: int | None = _setting("eval_sentences")

    output_dir: str = _field("trainer_output", "A new or empty folder. Gets the best model, and checkpoints/.")
    warmup_steps: float = _field(None, "Steps, or a fraction of the run; by default it follows the optimizer.")
    lr_scheduler_type: str = _field("warmup_stable_decay", "By default the rate falls over the last 60% of the run.")
    adam_beta1: float = _field(None, "AdamW's first-moment decay; by default it follows the optimizer.")
    weight_decay: float = _field(0.1, "For matrices and embeddings.")
    adam_beta2: float = _field(0.98, "AdamW's second-moment decay.")
    eval_strategy: str = _field(None, "steps or no.")
    eval_on_start: bool = _field(
        None, "Let step 0 compete for the best model; by default if the model was trained before."
    )
    save_total_limit: int | None = _field(2, "Checkpoints to keep.")
    logging_steps: float = _field(20, "Steps between two logs of the training loss.")
    logging_nan_inf_filter: bool = _field(False, "A loss that is not finite must be seen, to stop the run.")
    metric_for_best_model: str | None = _field(
        "loss", "loss; bleu or chrf with predict_with_generate; or one of compute_metrics."
    )
    ddp_timeout: int = _field(WAITING_SECONDS, "Seconds that a process waits for the others.")
    use_cache: bool = _field(True, "Saved in the model's config.")

    @property
    def batches_per_step(self) -> int:
        """The batches of all processes that make one step of the optimizer."""
        return self.gradient_accumulation_steps * self.world_size

    @property
    def steps_for_tuning(self) -> int:
        """About how many steps take as long as tuning the search does."""
        return TOKENS_PER_TUNING_SENTENCE * (self.tuning_sentences or 0) // (self.batch_tokens * self.batches_per_step)

    @property
    def loss_options(self) -> dict[str, float]:
        """What the model's `forward` is told of the training loss."""
        return {"label_smoothing": self.label_smoothing, "softmax_samples": self.softmax_samples or 0}

    def __post_init__(self) -> None:
        numbers = {one.name: getattr(self, one.name, None) for one in fields(self)}
        check_ranges("training", numbers | ({"max_steps": None} if self.max_steps == -1 else {}))  # -1 is for no limit
        check_ranges("data", numbers)
        for inherited in fields(Seq2SeqTrainingArguments):
            if inherited.name in NOT_USED and getattr(self, inherited.name) not in (inherited.default, HubStrategy.END):
                raise UserError(f"training.{inherited.name} is not used. {NOT_USED[inherited.name]}")
        self.metric_for_best_model = (self.metric_for_best_model or "loss").removeprefix("eval_")
        for name, choices in {
            "optimizer": get_args(Optimizer),
            "precision": get_args(Precision),
            "eval_strategy": ["steps", "no"],
            "save_strategy": ["steps", "no"],
        }.items():
            if getattr(self, name) not in (None, *choices):
                raise unknown(f"training.{name}", getattr(self, name), choices)
        if not self.average_tokens_across_devices:
            raise UserError(
                "training.average_tokens_across_devices must stay true: the loss is per token of an update."
            )
        if self.focus and self.balanced:
            raise UserError(
                "data.balanced gives every target the same share, and training.focus does not. Set only one."
            )
        if self.noam_factor and self.copy_learning_rate is not None:
            raise UserError("training.noam_factor sets every rate; leave training.copy_learning_rate out.")
        if self.push_to_hub:
            check_upload(self.hub_model_id or Path(self.output_dir).resolve().name, self.hub_token)
        self.use_cpu = self.use_cpu or not has_accelerator()
        self.dataloader_pin_memory = self.dataloader_pin_memory and not self.use_cpu
        device = processes(self.use_cpu, self.ddp_timeout).device
        precision = self.precision
        if precision == "auto":
            precision = "bfloat16" if self.bf16 else "float16" if self.fp16 else quickest_precision(device)
        if precision == "float16" and device.type == "cpu":
            raise UserError("float16 needs a GPU. On a CPU, set training.precision to bfloat16 or float32.")
        self.bf16, self.fp16 = precision == "bfloat16", precision == "float16"
        # These may follow what only the trainer knows, and the parent class cannot wait for that.
        unsettled = [name for name in ("eval_steps", "save_steps", "warmup_steps") if getattr(self, name) is None]
        vars(self).update(dict.fromkeys(unsettled, 1), eval_strategy=self.eval_strategy or "steps")
        super().__post_init__()
        vars(self).update(dict.fromkeys(unsettled))
        self.hub_strategy = HubStrategy.END  # checkpoints hold the optimizer's state, and are never uploaded
        installed = get_available_reporting_integrations() if self.report_to else []
        for tracker in self.report_to or []:
            if tracker not in installed:
                raise unknown("tracker", tracker, installed, "in training.report_to (is its package installed?)")
        if self.n_gpu > 1 and "LOCAL_RANK" not in os.environ:
            self._n_gpu = 1  # DataParallel cannot split token batches; several GPUs need `accelerate launch`
