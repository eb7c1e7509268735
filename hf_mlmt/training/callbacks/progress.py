"""Counting tokens and seconds, and showing them."""

import logging
import sys
from dataclasses import dataclass
from statistics import fmean
from time import perf_counter

import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_mlmt.training.dev.scores import DevScores

log = logging.getLogger(__name__)


@dataclass
class Tally:
    """Over the whole run, also across restarts."""

    target_tokens: int = 0
    train_seconds: float = 0.0


def reports(control: TrainerControl) -> bool:
    """Return whether this step logs, evaluates, saves or stops. The others never wait for a GPU."""
    return control.should_log or control.should_evaluate or control.should_save or control.should_training_stop


class Progress(TrainerCallback):
    """The clock runs from the end of one step's evaluating and saving to the end of the next step."""

    def __init__(self) -> None:
        self.tally = Tally()
        self._bar = tqdm(disable=True)
        self._since = 0.0
        self._shown: dict[str, str] = {}
        self._uncounted: Tensor | int = 0

    def count(self, tokens: Tensor | int | None) -> None:
        """Add a step's target tokens. The sum stays on the device until a step that waits for it anyway."""
        self._uncounted = self._uncounted + torch.as_tensor(tokens).long()

    def restart_clock(self) -> None:
        """Leave the time since the last step out of the count."""
        self._since = perf_counter()

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        self._bar = tqdm(
            total=state.max_steps,
            initial=state.global_step,
            disable=args.disable_tqdm or not state.is_world_process_zero,
            mininterval=0.5 if sys.stderr.isatty() else 60,
            maxinterval=120,
            smoothing=0,
            dynamic_ncols=True,
            bar_format="{percentage:3.0f}%|{bar}| step {n_fmt}/{total_fmt}, {remaining} left{postfix}",
        )
        self.restart_clock()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if waits := reports(control):
            self.tally.target_tokens, self._uncounted = self.tally.target_tokens + int(self._uncounted), 0
        self.tally.train_seconds += perf_counter() - self._since
        if waits:
            self._shown["speed"] = f"{self.tally.target_tokens / self.tally.train_seconds:,.0f} tokens/s"
        self._bar.set_postfix_str(", ".join(self._shown.values()), refresh=False)
        self._bar.total = state.max_steps
        self._bar.update()
        self.restart_clock()

    def on_log(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        logs: dict[str, float] | None = None,
        **_: object,
    ) -> None:
        if logs and "loss" in logs:
            self._shown["loss"] = f"loss {logs['loss']:.2f}"

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self.restart_clock()

    def show_dev(self, state: TrainerState, scores: DevScores) -> None:
        """Log the dev loss, with each pair's if there are only a few."""
        if state.is_world_process_zero:
            pairs = ", ".join(f"{pair} {found['loss']:.2f}" for pair, found in scores.items())
            mean, detail = fmean(found["loss"] for found in scores.values()), f" ({pairs})" * (1 < len(scores) <= 6)
            with tqdm.external_write_mode(sys.stderr):
                log.info(f"step {state.global_step}: dev loss {mean:.3f}{detail}")

    def close(self) -> None:
        """Take the bar down."""
        self._bar.close()
