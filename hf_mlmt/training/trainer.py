"""`Seq2SeqTrainer` over token batches of a corpus."""

import logging
import math
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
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
from hf_mlmt.data.encoded import Batch, EncodedBitext, encode_split, report_dropped
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.model.decoding import DEFAULT_BEAMS
from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.model.tokenizer_check import check_tokenizer
from hf_mlmt.publish.card import renew_card
from hf_mlmt.publish.hub import push_once
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.storage import atomic_files, digest, read_json
from hf_mlmt.training import budget, checkpoints, shards
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.average import WeightAverage
from hf_mlmt.training.interruption import Interrupted, SaveOnSignal
from hf_mlmt.training.optimizer import build_optimizer, noam, plateau
from hf_mlmt.training.progress import Progress, Tally, reports
from hf_mlmt.training.pushing import PushesBestModel
from hf_mlmt.training.run_folder import data_fingerprints
from hf_mlmt.training.stream import batch_stream
from hf_mlmt.training.targets import untrained_targets
from hf_mlmt.training.trained_sentences import record_trained
from hf_mlmt.training.trainer_folder import TrainerFolder, decisive_settings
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
    train_dataset: Any
    eval_dataset: Any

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
        check_tokenizer(model, processing_class)
        if eval_dataset is None:
            args.eval_strategy = "no"
        if args.eval_on_start is None:
            args.eval_on_start = bool(model.name_or_path or model.config.source_languages)
        args.eval_on_start = args.eval_on_start and args.eval_strategy != "no"
        if args.ddp_find_unused_parameters is None:  # a process may see no row of some language
            args.ddp_find_unused_parameters = model.config.sharing_plan().routes
        if args.label_smoothing is not None:
            model.config.label_smoothing = args.label_smoothing
        model.generation_config.num_beams = model.generation_config.num_beams or DEFAULT_BEAMS
        model.generation_config.max_length = model.config.max_position_embeddings
        splits: dict[str, Any] = {"train_dataset": train_dataset, "eval_dataset": eval_dataset}
        super().__init__(model, args, **splits, processing_class=processing_class, callbacks=callbacks)
        self._requested = decisive_settings(args, model.config)
        self._load_data()
        self._progress, self._signals = Progress(), SaveOnSignal(self.accelerator)
        self._average = WeightAverage(model, args.ema_decay) if args.ema_decay else None
        self._staging = False
        self._holds_result = False
        self.provenance = Provenance.of(None, model.name_or_path)
        self.remove_callback(PrinterCallback)
        self.remove_callback(DEFAULT_PROGRESS_CALLBACK)
        for callback in filter(None, [self._average, self._signals, self._progress]):
            self.add_callback(callback)

    def _load_data(self) -> None:
        args, config, train = self.args, self.model.config, self.train_dataset
        self._plan, self._untrained_before = None, config.untrained_targets
        if train is not None:
            self._plan = BatchPlan(self._encode(train), args.batch_tokens, args.temperature, args.balanced, args.seed)
            if config.source_languages is not None or not hasattr(
                self.processing_class, "spm_source"
            ):  # else not known
                config.source_languages = sorted(
                    {*(config.source_languages or []), *(pair.src for pair in train.pairs)}
                )
        self._dev = None if self.eval_dataset is None else dev_set(self._encode(self.eval_dataset), args.eval_sentences)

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
        """With `resume_from_checkpoint=True`, goes on from the last whole checkpoint if there is one.

        `output_dir` is locked. It is refused if it has other files, a run with other settings or data, or, without
        `resume_from_checkpoint`, any earlier run.
        """
        folder, resume = TrainerFolder(Path(self.args.output_dir)), resume_from_checkpoint
        origin = TrainerFolder(Path(resume).parent.parent) if resume and resume is not True else folder
        self._batch_plan()
        with folder.claimed():
            if resume and origin.is_version_1():
                self._load_as_version_1(origin.path)
            if not resume or origin.path.resolve() != folder.path.resolve():
                folder.check_unused()
            inputs = data_fingerprints(self.train_dataset, self.eval_dataset)
            inputs["pieces"] = digest(sorted(self.processing_class.get_vocab().items()))
            if resume and origin.has_progress():
                origin.check(self._requested, inputs)
            self.accelerator.wait_for_everyone()
            folder.begin(self._requested, inputs)
            try:
                output = self.train_in_claimed_folder(resume, **kwargs)
            finally:  # the arguments now have the budget in steps, and may be used again
                folder.record(resolved=decisive_settings(self.args, self.model.config))
            folder.record(finished=True)
            if self.args.push_to_hub and self.args.should_save:
                push_once(folder.path, **self.upload_options())
        return output

    def _load_as_version_1(self, run: Path) -> None:
        """Take the splits and the vocabulary that the run began with. The caller's have been made by today's rules."""
        self.train_dataset, self.eval_dataset = (
            split.in_version_1() if split and split.in_version_1 else split
            for split in (self.train_dataset, self.eval_dataset)
        )
        if checkpoint := checkpoints.latest(run / "checkpoints", quiet=True):
            self.processing_class = load_checkpoint(checkpoint, gnmt=True)[1]
        self._load_data()

    def train_in_claimed_folder(self, resume: str | Path | bool | None, **kwargs: Any) -> TrainOutput:
        """Train, for a caller that holds the lock on `output_dir` and has checked what is in it."""
        out, self._holds_result = Path(self.args.output_dir), False
        resume = checkpoints.latest(self._checkpoints) if resume is True else resume
        facts = self._restore(Path(resume)) if resume else {}
        self.resolve_budget()
        if self.args.should_save and not resume:
            record_trained(out, self.train_dataset, self.provenance.parent)
        if facts.get("finished"):
            output = TrainOutput(self.state.global_step, 0.0, {})
            if self.args.should_save:
                checkpoints.restore_result(out, self._result_step())
        else:
            try:
                with self._signals.listening():
                    output = super().train(str(resume) if resume else None, **kwargs)
            finally:
                self._progress.close()
            if self._signals.stopped_by:
                raise Interrupted(self._signals.stopped_by, self.state.global_step)
        self.accelerator.wait_for_everyone()
        checkpoints.load_result(self.model, out)
        self._name_targets(self._result_step())
        self._holds_result = True
        self.model.eval()
        output.metrics.update(asdict(self._progress.tally), resumed_from_step=facts.get("step", 0))
        return output

    def _result_step(self) -> int:
        return self.state.global_step if self.state.best_global_step is None else self.state.best_global_step

    def _name_targets(self, step: int) -> None:
        """Have the config say which targets the weights of this step have lost."""
        config = self.model.config
        config.untrained_targets = self._untrained_before
        if step > 0:
            config.untrained_targets = untrained_targets(self.model, {pair.tgt for pair in self.train_dataset.pairs})

    def _restore(self, checkpoint: Path) -> dict[str, Any]:
        facts = read_json(checkpoint / checkpoints.MANIFEST)
        self.state = TrainerState.load_from_json(str(checkpoint / TRAINER_STATE_NAME))
        self._progress.tally, self.args.eval_on_start = Tally(**facts["tally"]), False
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
        if self.is_in_train and self.state.global_step == 0 and eval_dataset is None:
            self._determine_best_metric(metrics, None)  # Transformers only logs the score of step 0
            self._progress.restart_clock()
        return metrics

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
        # Step 0 does not count here: fine-tuning often gets worse while the rate is high, and better afterwards.
        name, sign = f"eval_{self.args.metric_for_best_model}", 1 if self.args.greater_is_better else -1
        scores = {
            entry["step"]: sign * entry[name] for entry in self.state.log_history if name in entry and entry["step"]
        }
        best = max(scores, key=scores.__getitem__, default=0)
        if 0 < self.args.patience <= sum(at > best for at in scores) and step < self.state.max_steps:
            log.info(f"Stopping early: the dev score has not improved since step {best}.")
            self._signals.stopped_by = 0
            self.control.should_save = self.control.should_training_stop = True
        return is_best

    # Saving

    def _maybe_log_save_evaluate(self, tr_loss: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        control = self.control
        if reports(control):
            self._check_finite(tr_loss)
        ending = control.should_training_stop and not self._signals.stopped_by
        control.should_evaluate |= ending and self.state.best_global_step == 0  # or nothing might compete with it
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

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """As inherited. The trainer's own folder is checked and locked, as for training."""
        folder = TrainerFolder(Path(self.args.output_dir))
        if self.is_in_train or Path(output_dir or folder.path).resolve() != folder.path.resolve():
            return super().save_model(output_dir, _internal_call)
        with folder.claimed():
            if not self.state.global_step:
                folder.check_unused()
            folder.record()
            return super().save_model(output_dir, _internal_call)

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        """As inherited, but never half a file, no pickle of the arguments, and the user's text in a card stays."""
        if not self.args.should_save:
            return
        out = Path(output_dir or self.args.output_dir)
        step = self._result_step() if self._holds_result else self.state.global_step
        self._name_targets(step)
        with atomic_files(out, last="config.json") as folder:
            self.model.save_pretrained(folder, state_dict=state_dict)
            self.processing_class.save_pretrained(folder)
            renew_card(folder, out, self.model, self.provenance, self._dev_losses(step))

    def _dev_losses(self, step: int) -> dict[str, float]:
        """Each pair's at this step, if it was evaluated. With a moving average, a checkpoint's weights were not."""
        history = [] if self._average and self._staging else self.state.log_history
        now = [item for entry in history if entry["step"] == step for item in entry.items()]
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
