"""Counting tokens and seconds, and showing them."""

import logging
import sys
from dataclasses import dataclass
from statistics import fmean
from time import perf_counter

from tqdm.auto import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_mlmt.training.dev.scores import DevScores
from hf_mlmt.training.protocol import StepSums

log = logging.getLogger(__name__)

MOST_PAIRS_SHOWN = 6


@dataclass
class Tally:
    """The work of the whole run, also across restarts. Evaluating and saving are not in the seconds."""

    target_tokens: int = 0
    train_seconds: float = 0.0


def waits_for_device(control: TrainerControl) -> bool:
    """Return whether this step logs, evaluates, saves or stops. The other steps never wait for a GPU."""
    return control.should_log or control.should_evaluate or control.should_save or control.should_training_stop


def show_dev_loss(state: TrainerState, scores: DevScores) -> None:
    """Log the dev loss, with each pair's if there are only a few."""
    if not state.is_world_process_zero:
        return
    losses = {pair: pair_scores["loss"] for pair, pair_scores in scores.items()}
    message = f"step {state.global_step}: dev loss {fmean(losses.values()):.3f}"
    if 1 < len(losses) <= MOST_PAIRS_SHOWN:
        message += " (" + ", ".join(f"{pair} {loss:.2f}" for pair, loss in losses.items()) + ")"
    with tqdm.external_write_mode(sys.stderr):
        log.info(message)


class Progress(TrainerCallback):
    """Keeps the tally and the progress bar."""

    def __init__(self, tally: Tally, step_sums: StepSums) -> None:
        self.tally = tally
        self.step_sums = step_sums
        self._bar = tqdm(disable=True)
        self._shown: dict[str, str] = {}
        self._step_started = 0.0

    def start_step(self) -> None:
        """Count the next step's time from now on."""
        self._step_started = perf_counter()

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        self.step_sums.target_tokens = 0  # Those of timed steps do not count.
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
        self.start_step()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if waits_for_device(control):
            self.count_tokens()
        self.tally.train_seconds += perf_counter() - self._step_started
        if waits_for_device(control):
            self._shown["speed"] = f"{self.tally.target_tokens / self.tally.train_seconds:,.0f} tokens/s"
        self._bar.set_postfix_str(", ".join(self._shown.values()), refresh=False)
        self._bar.total = state.max_steps
        self._bar.update()
        self.start_step()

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
        self.start_step()

    def close(self) -> None:
        """Take the bar down."""
        self._bar.close()

    def count_tokens(self) -> None:
        """Move the tokens that the device has counted into the tally. This waits for a GPU."""
        self.tally.target_tokens += int(self.step_sums.target_tokens)
        self.step_sums.target_tokens = 0
