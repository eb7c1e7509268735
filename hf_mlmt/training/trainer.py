"""`Seq2SeqTrainer` over token batches of a corpus."""

import logging
import math
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch.optim.lr_scheduler import LambdaLR
from transformers import PrinterCallback, Seq2SeqTrainer, TrainerState
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK, TRAINER_STATE_NAME
from transformers.trainer_utils import TrainOutput

from hf_mlmt.data.batches import BatchPlan
from hf_mlmt.data.corpus import Split
from hf_mlmt.data.encoded import Batch, EncodedBitext, encode_split, report_dropped
from hf_mlmt.errors import UserError
from hf_mlmt.model.decoding import DEFAULT_BEAMS
from hf_mlmt.publish.card import Provenance, write_card
from hf_mlmt.storage import atomic_files, read_json
from hf_mlmt.training import budget, checkpoints, shards
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.average import WeightAverage
from hf_mlmt.training.interruption import Interrupted, SaveOnSignal
from hf_mlmt.training.optimizer import build_optimizer, noam, plateau
from hf_mlmt.training.progress import Progress, Tally, reports
from hf_mlmt.training.pushing import PushesBestModel
from hf_mlmt.training.stream import batch_stream
from hf_mlmt.training.validation import DevSet, dev_losses, dev_set, dev_translation_scores

log = logging.getLogger(__name__)


class MlmtTrainer(PushesBestModel, Seq2SeqTrainer):  # type: ignore[misc]
    """Trains on splits of `load_corpus`, with the tokenizer as `processing_class`.

    `output_dir` gets the best model on dev, which is also `trainer.model` afterwards, and `checkpoints/`.
    """

    args: MlmtTrainingArguments
    model: Any
    optimizer: Any
    processing_class: Any

    def __init__(
        self,
        model: Any,
        args: MlmtTrainingArguments,
        *,
        train_dataset: Split | None = None,
        eval_dataset: Split | None = None,
        processing_class: Any,
        callbacks: Any = None,
    ) -> None:
        if not isinstance(args, MlmtTrainingArguments):
            raise UserError("MlmtTrainer needs MlmtTrainingArguments.")
        if eval_dataset is None:
            args.eval_strategy = "no"
        if args.ddp_find_unused_parameters is None:  # a process may see no row of some language
            args.ddp_find_unused_parameters = model.config.sharing_plan().routes
        if args.label_smoothing is not None:
            model.config.label_smoothing = args.label_smoothing
        model.generation_config.num_beams = model.generation_config.num_beams or DEFAULT_BEAMS
        model.generation_config.max_length = model.config.max_position_embeddings
        splits: dict[str, Any] = {"train_dataset": train_dataset, "eval_dataset": eval_dataset}
        super().__init__(model, args, **splits, processing_class=processing_class, callbacks=callbacks)
        self._plan = None
        if train_dataset is not None:
            encoded = self._encode(train_dataset)
            config = model.config
            if config.source_languages is not None or not hasattr(processing_class, "spm_source"):  # else not known
                sources = [*(config.source_languages or []), *(pair.src for pair in train_dataset.pairs)]
                config.source_languages = sorted(set(sources))
            self._plan = BatchPlan(encoded, args.batch_tokens, args.temperature, args.balanced, args.seed)
        self._dev = None if eval_dataset is None else dev_set(self._encode(eval_dataset), args.eval_sentences)
        self._progress, self._signals = Progress(), SaveOnSignal(self.accelerator)
        self._average = WeightAverage(model, args.ema_decay) if args.ema_decay else None
        self._staging = False
        self._provenance = Provenance()
        self.remove_callback(PrinterCallback)
        self.remove_callback(DEFAULT_PROGRESS_CALLBACK)
        for callback in filter(None, [self._average, self._signals, self._progress]):
            self.add_callback(callback)

    def _encode(self, split: Split) -> list[EncodedBitext]:
        if not isinstance(split, Split):
            raise UserError('MlmtTrainer takes splits of a corpus, as in load_corpus(...)["train"].')
        limit = min(self.args.max_length, self.model.config.max_position_embeddings)
        with self.args.main_process_first():
            encoded, dropped = encode_split(split, self.processing_class, self.model.config, limit)
        report_dropped(split.name, encoded, dropped, f"data.max_length is {limit} tokens")
        return encoded

    # The run

    def resolve_budget(self) -> None:
        """Settle `max_steps`, `eval_steps` and `save_steps` in the arguments. `train` does so if nobody has."""
        args, plan, dev = self.args, self._batch_plan(), self._dev or {}
        limits = [args.max_steps] if args.max_steps > 0 else []
        if args.epochs:
            limits.append(math.ceil(plan.batches_in(args.epochs) / args.gradient_accumulation_steps / args.world_size))
        if args.minutes:
            trial = self.model, plan, args, self.accelerator, self._optimizer
            limits.append(budget.steps_within(args.minutes, *trial, dev, partial(self._dev_metrics, prefix="eval")))
        if not limits:
            raise UserError("Training needs a budget: set max_steps, epochs or minutes.")
        args.max_steps, args.epochs, args.minutes = min(limits), None, None
        args.eval_steps, args.save_steps = budget.intervals(args, args.max_steps, dev)

    def train(self, resume_from_checkpoint: str | bool | None = None, **kwargs: Any) -> TrainOutput:  # type: ignore[override]
        """With `resume_from_checkpoint=True`, goes on from the last whole checkpoint if there is one."""
        resume = checkpoints.latest(self._checkpoints) if resume_from_checkpoint is True else resume_from_checkpoint
        facts = self._restore(Path(resume)) if resume else {}
        self.resolve_budget()
        if facts.get("finished"):
            output = TrainOutput(self.state.global_step, 0.0, {})
        else:
            try:
                with self._signals.listening():
                    output = super().train(str(resume) if resume else None, **kwargs)
            finally:
                self._progress.close()
            if self._signals.stopped_by:
                raise Interrupted(self._signals.stopped_by, self.state.global_step)
        self.accelerator.wait_for_everyone()
        checkpoints.load_result(self.model, Path(self.args.output_dir))
        self.model.eval()
        output.metrics.update(asdict(self._progress.tally), resumed_from_step=facts.get("step", 0))
        if self.args.push_to_hub:
            self.push_to_hub()
        return output

    def _restore(self, checkpoint: Path) -> dict[str, Any]:
        facts = read_json(checkpoint / checkpoints.MANIFEST)
        self.state = TrainerState.load_from_json(str(checkpoint / TRAINER_STATE_NAME))
        self._progress.tally = Tally(**facts["tally"])
        if self.args.minutes:  # timing it again would change the schedule
            self.args.max_steps, self.args.minutes = self.state.max_steps, None
        if self._average:
            self._average.load(checkpoint)
        log.info(f"Resuming from step {facts['step']}.")
        return facts

    # Batches and the update

    def _batch_plan(self) -> BatchPlan:
        if self._plan is None:
            raise UserError("Training needs a train_dataset.")
        return self._plan

    def get_train_dataloader(self) -> Any:
        return self.get_resumed_dataloader(None, 0)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        pad_id, args = self.model.config.pad_token_id, self.args
        return batch_stream(self._batch_plan(), pad_id, args.process_index, args.world_size, num_batches)

    def get_batch_samples(self, epoch_iterator: Any, *args: Any, **kwargs: Any) -> Any:
        if not shards.suit(self.args):
            epoch_iterator = (self.model._training_inputs(**batch) for batch in epoch_iterator)
        batches, tokens = super().get_batch_samples(epoch_iterator, *args, **kwargs)
        self._progress.count(tokens)
        return batches, tokens

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        if not shards.suit(self.args):
            return super().training_step(model, inputs, num_items_in_batch)

        def loss_of(shard: Batch) -> Any:
            return self.compute_loss(model, self.model._training_inputs(**shard), num_items_in_batch=num_items_in_batch)

        return shards.backward(model.train(), inputs, loss_of)

    def floating_point_ops(self, inputs: Any) -> int:
        return 0  # the inherited estimate walks every module at each step, and counts copies that did not run

    def _optimizer(self, model: Any) -> torch.optim.Optimizer:
        args = self.args
        adamw = {"lr": args.learning_rate, "betas": (args.adam_beta1, args.adam_beta2), "eps": args.adam_epsilon}
        muon = args.optimizer == "muon"
        return build_optimizer(model, muon, args.bf16, args.weight_decay, args.copy_learning_rate, **adamw)

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        self.optimizer = self.optimizer or self._optimizer(self.model)
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        args = self.args
        warmup = args.get_warmup_steps(num_training_steps)
        if args.noam_factor is not None:
            scale, width = args.noam_factor / args.learning_rate, self.model.config.d_model
            self.lr_scheduler = LambdaLR(self.optimizer, lambda done: scale * noam(done + 1, width, warmup))
        elif args.lr_scheduler_type == "warmup_stable_decay" and not args.lr_scheduler_kwargs:
            self.lr_scheduler = LambdaLR(self.optimizer, lambda done: plateau(done, num_training_steps, warmup))
        else:
            return super().create_scheduler(num_training_steps, optimizer)
        return self.lr_scheduler

    # Evaluation

    def evaluate(  # type: ignore[override]
        self,
        eval_dataset: Split | None = None,
        ignore_keys: Any = None,
        metric_key_prefix: str = "eval",
        **generate: Any,
    ) -> dict[str, float]:
        """`eval_SRC:TGT_loss` for each pair, and their mean. With `predict_with_generate`, also BLEU and chrF."""
        dev = self._dev if eval_dataset is None else dev_set(self._encode(eval_dataset), len(eval_dataset))
        if dev is None:
            raise UserError("Evaluation needs an eval_dataset.")
        with self._averaged() if self.is_in_train else nullcontext():
            metrics = self._dev_metrics(dev, metric_key_prefix, **generate)
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _dev_loss(self) -> float | None:
        """The mean over the pairs, with no trace in the run's log."""
        if not self._dev:
            return None
        return fmean(dev_losses(self.model.eval(), self._dev, self.args.batch_tokens, self.accelerator).values())

    def _dev_metrics(self, dev: DevSet, prefix: str, **generate: Any) -> dict[str, float]:
        if not dev:
            return {}
        args, model = self.args, self.model.eval()
        scores = {"loss": dev_losses(model, dev, args.batch_tokens, self.accelerator)}
        if args.predict_with_generate:
            asked = {"num_beams": args.generation_num_beams, "max_length": args.generation_max_length}
            generate = {name: value for name, value in asked.items() if value} | generate
            found = dev_translation_scores(model, self.processing_class, dev, self.accelerator, **generate)
            scores |= {name: {pair: found[pair][name] for pair in dev} for name in ("bleu", "chrf")}
        metrics = {f"{prefix}_{pair}_{name}": value for name in scores for pair, value in scores[name].items()}
        return metrics | {f"{prefix}_{name}": fmean(values.values()) for name, values in scores.items()}

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("Translate with hf_mlmt.pipeline, or score a split with evaluate().")

    def _averaged(self) -> AbstractContextManager[None]:
        return self._average.applied() if self._average else nullcontext()

    def _determine_best_metric(self, metrics: dict[str, float], trial: Any) -> bool:
        is_best = super()._determine_best_metric(metrics, trial)
        step = self.state.global_step
        if is_best:
            self.state.best_global_step = step
            self._keep_model()
        evaluated = {entry["step"] for entry in self.state.log_history if "eval_loss" in entry}
        stale = sum(at > (self.state.best_global_step or 0) for at in evaluated)
        if 0 < self.args.patience <= stale and step < self.state.max_steps:
            log.info(f"Stopping early: the dev score has not improved since step {self.state.best_global_step}.")
            self._signals.stopped_by = 0
            self.control.should_save = self.control.should_training_stop = True
        return is_best

    # Saving

    def _maybe_log_save_evaluate(self, tr_loss: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        control = self.control
        if reports(control):
            self._check_finite(tr_loss)
        ending = control.should_training_stop and not self._signals.stopped_by
        if ending and self.state.best_metric is None and not control.should_evaluate:
            self._keep_model()  # with no dev score to choose by, the last model is the result
        super()._maybe_log_save_evaluate(tr_loss, *args, **kwargs)
        self._progress.restart_clock()

    def _check_finite(self, loss: torch.Tensor) -> None:
        total = loss + torch.nn.utils.get_total_norm(list(self.model.parameters()))
        if not self.accelerator.gather(total.detach()[None]).isfinite().all():
            raise UserError(
                f"Training diverged by step {self.state.global_step}: the loss or the weights are not finite, and "
                "were not saved. Try a lower training.learning_rate, in a new folder."
            )

    def _keep_model(self) -> None:
        if self.args.should_save:
            with self._averaged():
                self._save()

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        """As inherited, but never half a file, and no pickle of the arguments."""
        if self.args.should_save:
            with atomic_files(Path(output_dir or self.args.output_dir), last="config.json") as folder:
                self.model.save_pretrained(folder, state_dict=state_dict)
                self.processing_class.save_pretrained(folder)
                write_card(folder, self.model, replace(self._provenance, dev_losses=self._dev_losses()))

    def _dev_losses(self) -> dict[str, float]:
        """Each pair's at this step, if it was evaluated. With a moving average, a checkpoint's weights were not."""
        history = [] if self._average and self._staging else self.state.log_history
        now = [item for entry in history if entry["step"] == self.state.global_step for item in entry.items()]
        return {key.split("_")[1]: value for key, value in now if re.fullmatch(r"eval_.+:.+_loss", key)}

    @property
    def _checkpoints(self) -> Path:
        return Path(self.args.output_dir, "checkpoints")

    def _get_output_dir(self, trial: Any) -> str:
        return str(checkpoints.staging(self._checkpoints) if self._staging else self._checkpoints)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        step, staging = self.state.global_step, checkpoints.staging(self._checkpoints)
        with checkpoints.saving(self._checkpoints, cleans=self.args.should_save):
            self.accelerator.wait_for_everyone()
            self._staging = True
            try:
                super()._save_checkpoint(model, trial)
            finally:
                self._staging = False
            self.state.best_model_checkpoint = None  # it would name the staging folder
            self.accelerator.wait_for_everyone()
            if self.args.should_save:
                staged = staging / f"checkpoint-{step}"
                self.state.save_to_json(str(staged / TRAINER_STATE_NAME))
                if self._average:
                    self._average.save(staged)
                finished = self.control.should_training_stop and not self._signals.stopped_by
                facts = {"step": step, "finished": finished, "tally": asdict(self._progress.tally)}
                checkpoints.publish(staged, self._checkpoints, self.args.save_total_limit, **facts)
