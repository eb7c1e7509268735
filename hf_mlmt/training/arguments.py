"""The trainer's arguments. Their fields come from the declarations of the settings."""

import copy
import json
import os
from dataclasses import Field, field, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

from transformers import Seq2SeqTrainingArguments
from transformers.integrations import get_available_reporting_integrations
from transformers.trainer_utils import HubStrategy

from hf_mlmt.checkpoints.files import check_upload
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.hardware import has_accelerator, processes, quickest_precision
from hf_mlmt.launcher import agreed_precision, launched_precision
from hf_mlmt.settings.inherited import NOT_USED
from hf_mlmt.settings.ranges import check_range
from hf_mlmt.settings.recipe import DECLARATIONS, SECTIONS, Settings
from hf_mlmt.settings.training import Optimizer, Precision

NO_STEP_LIMIT = -1  # as Transformers has it
# The key of the setting that each argument stands for.
KEYS = {key.partition(".")[2]: key for key, declaration in DECLARATIONS.items() if declaration.for_trainer}
_CHOICES = {
    "optimizer": get_args(Optimizer),
    "precision": get_args(Precision),
    "eval_strategy": ("steps", "no"),
    "save_strategy": ("steps", "no"),
}
# These may follow what only the trainer knows, but the parent class needs a number for them.
_SETTLED_LATER = ("eval_steps", "save_steps", "warmup_steps")


def _declared_fields() -> list[tuple[str, Any, Field[Any]]]:
    types = get_type_hints(SECTIONS["data"]) | get_type_hints(SECTIONS["training"])
    types |= {inherited.name: inherited.type for inherited in fields(Seq2SeqTrainingArguments)}
    folder_help = "A new or empty folder. It gets the best model, and checkpoints/."
    declared: list[Any] = [("output_dir", str, field(default="trainer_output", metadata={"help": folder_help}))]
    for name, key in KEYS.items():
        default = NO_STEP_LIMIT if name == "max_steps" else DECLARATIONS[key].default
        help_text = DECLARATIONS[key].help.replace("%", "%%")  # as argparse needs it
        declared.append((name, types[name], field(default=default, metadata={"help": help_text})))
    return declared


if TYPE_CHECKING:

    class _DeclaredArguments(Seq2SeqTrainingArguments):
        output_dir: str

        def __init__(self, output_dir: str | os.PathLike[str] = ..., **settings: Any) -> None: ...

        def __getattr__(self, name: str) -> Any: ...

else:
    _DeclaredArguments = make_dataclass("_DeclaredArguments", _declared_fields(), bases=(Seq2SeqTrainingArguments,))


class MlmtTrainingArguments(_DeclaredArguments):
    """`Seq2SeqTrainingArguments` with batches in tokens, Muon, and budgets in epochs or minutes.

    The run ends at the first of `max_steps`, `epochs` and `minutes`. The trainer gives each argument that is left out
    the default that `mlmt train` would give it. It does so in `trainer.args`, and leaves this object as it is.

    Args:
        output_dir: A new or empty folder, or that of the run to resume.
        **settings: The `training` settings of the manual, except for those that choose and freeze a parent model.
            Also `temperature`, `balanced`, `max_length` and `keep_noisy` of the `data` settings.
    """

    @property
    def batches_per_step(self) -> int:
        """The number of batches, over all processes, that make one step of the optimizer."""
        return self.gradient_accumulation_steps * self.world_size

    @property
    def chosen_precision(self) -> str:
        """The precision that the run computes in, which is never `auto`."""
        if self.bf16:
            return "bfloat16"
        return "float16" if self.fp16 else "float32"

    def as_settings(self) -> dict[str, Any]:
        """Return the arguments that are declared settings and have a value, by `section.key`, as JSON holds them."""
        values = {key: getattr(self, name) for name, key in KEYS.items()}
        if self.max_steps == NO_STEP_LIMIT:
            del values["training.max_steps"]
        return json.loads(json.dumps({key: value for key, value in values.items() if value is not None}))

    def with_settings(self, settings: Settings) -> "MlmtTrainingArguments":
        """Return a copy with these values, which are by `section.key`."""
        changed = copy.copy(self)
        for key, value in settings.items():
            setattr(changed, key.partition(".")[2], value)
        return changed

    def __post_init__(self) -> None:
        self._check_values()
        self._check_combinations()
        self.metric_for_best_model = (self.metric_for_best_model or "loss").removeprefix("eval_")
        self.eval_strategy = self.eval_strategy or "steps"
        self._choose_device_and_precision()
        unsettled = [name for name in _SETTLED_LATER if getattr(self, name) is None]
        vars(self).update(dict.fromkeys(unsettled, 1))
        super().__post_init__()
        vars(self).update(dict.fromkeys(unsettled, None))
        self._check_trackers()
        # Checkpoints hold the optimizer's state, and are never uploaded.
        self.hub_strategy = HubStrategy.END
        # The trainer's rows are not dictionaries, whose unused keys Transformers could remove.
        self.remove_unused_columns = False
        if self.n_gpu > 1 and "LOCAL_RANK" not in os.environ:
            self._n_gpu = 1  # DataParallel cannot split token batches, so several GPUs need `accelerate launch`.

    def _check_values(self) -> None:
        for name, key in KEYS.items():
            if (name, getattr(self, name)) != ("max_steps", NO_STEP_LIMIT):
                check_range(key, getattr(self, name))
        for inherited in fields(Seq2SeqTrainingArguments):
            if inherited.name in NOT_USED and getattr(self, inherited.name) not in (inherited.default, HubStrategy.END):
                raise UserError(f"training.{inherited.name} is not used. {NOT_USED[inherited.name]}")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise unknown(f"training.{name}", getattr(self, name), choices)
        if not self.average_tokens_across_devices:
            raise UserError(
                "training.average_tokens_across_devices must stay true: the loss is per token of an update."
            )

    def _check_combinations(self) -> None:
        if self.focus and self.balanced:
            raise UserError(
                "data.balanced gives every target the same share, and training.focus does not. Set only one."
            )
        if self.noam_factor and self.copy_learning_rate is not None:
            raise UserError("training.noam_factor sets every rate; leave training.copy_learning_rate out.")
        if self.push_to_hub:
            check_upload(self.hub_model_id or Path(self.output_dir).resolve().name, self.hub_token)

    def _choose_device_and_precision(self) -> None:
        self.use_cpu = self.use_cpu or not has_accelerator()
        self.dataloader_pin_memory = self.dataloader_pin_memory and not self.use_cpu
        precision = self.precision
        if precision == "auto" and (self.bf16 or self.fp16):
            precision = "bfloat16" if self.bf16 else "float16"
        precision = agreed_precision(precision)
        device = processes(self.use_cpu, self.ddp_timeout).device
        if precision == "auto":
            precision = quickest_precision(device)
        if precision == "float16" and device.type == "cpu":
            if launched_precision():
                raise UserError("float16 needs a GPU. On a CPU, leave mixed_precision out of the Accelerate config.")
            raise UserError("float16 needs a GPU. On a CPU, set training.precision to bfloat16 or float32.")
        self.bf16 = precision == "bfloat16"
        self.fp16 = precision == "float16"

    def _check_trackers(self) -> None:
        if not self.report_to:
            return
        installed = get_available_reporting_integrations()
        for tracker in self.report_to:
            if tracker not in installed:
                raise unknown("tracker", tracker, installed, "in training.report_to (is its package installed?)")
