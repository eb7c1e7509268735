"""`Seq2SeqTrainer` with batches in tokens. All else that a run does is in its callbacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader
from transformers import EvalPrediction, PreTrainedTokenizerBase, PrinterCallback, Seq2SeqTrainer, TrainerCallback
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK
from transformers.trainer_utils import PredictionOutput, TrainOutput

from hf_mlmt.checkpoints.low_rank import LowRank
from hf_mlmt.data.batching.encoded import Batch, Example, collate
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.decoding.lengths import length_limit
from hf_mlmt.signals import StopNow
from hf_mlmt.storage.resume_points import LOW_RANK, staging_folder
from hf_mlmt.training import python_run, result, shards
from hf_mlmt.training.adapter import clear_old_rows_gradients
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.callbacks.average import WeightAverage
from hf_mlmt.training.callbacks.interruption import SaveOnSignal
from hf_mlmt.training.callbacks.progress import show_dev_loss
from hf_mlmt.training.callbacks.resume_points import ResumePoints
from hf_mlmt.training.callbacks.unfreezing import Unfreezing
from hf_mlmt.training.compiled.step import CompiledStep, Compiler, check_compilable
from hf_mlmt.training.conducting import conduct, schedule_of
from hf_mlmt.training.dev.scores import SCORES, OwnDevMetrics, as_metrics, dev_scores, dev_set
from hf_mlmt.training.hooks import HOOKS
from hf_mlmt.training.inputs.encoding import prepare
from hf_mlmt.training.inputs.stream import Feed, batch_stream
from hf_mlmt.training.inputs.training_data import Data
from hf_mlmt.training.memory.recovery import Recovery
from hf_mlmt.training.optim.choosing import new_optimizer, new_scheduler
from hf_mlmt.training.protocol import StepSums
from hf_mlmt.training.schedule import Schedule
from hf_mlmt.training.setup import Setup
from hf_mlmt.training.states.cache import States

ENDLESS = 10**12  # steps in the one epoch that Transformers is told of, since the batches never run out
_PASSED_ON = ("optimizer_cls_and_kwargs", "optimizers", "preprocess_logits_for_metrics")
Callback = TypeVar("Callback", bound=TrainerCallback)


class MlmtTrainer(Seq2SeqTrainer):
    """Trains a model of hf_mlmt on batches of a fixed number of tokens.

    `output_dir` gets the best model on dev, which is also `trainer.model` afterwards, and `checkpoints/`.
    A subclass may override `compute_loss`.

    Args:
        model: A model from `load_model`, a new one, or PEFT's wrapper around one.
        args: What is left out of them gets the default of `mlmt train`, in `trainer.args`.
        train_dataset: A split of `load_corpus`, or a `Dataset` of text or of ids.
        eval_dataset: The same for dev. Without it, the last model is the result.
        processing_class: The model's tokenizer.
        compute_metrics: As in Transformers. Its metrics are added to each pair's loss.
        callbacks: As in Transformers.
        **others: `optimizers`, `optimizer_cls_and_kwargs` and `preprocess_logits_for_metrics`, as in Transformers.
    """

    args: MlmtTrainingArguments
    model: Any
    optimizer: Any
    schedule: Schedule

    def __init__(
        self,
        model: Any,
        args: MlmtTrainingArguments,
        *,
        train_dataset: Data | None = None,
        eval_dataset: Data | None = None,
        processing_class: PreTrainedTokenizerBase,
        compute_metrics: Callable[[EvalPrediction], dict[str, float]] | None = None,
        callbacks: list[TrainerCallback] | None = None,
        **others: Any,
    ) -> None:
        _check_arguments(args, others, computes_metrics=compute_metrics is not None)
        self.setup = Setup.of(model, args, processing_class, train_dataset, eval_dataset)
        if args.push_to_hub:
            _refuse_adapter(self.setup)
        if args.torch_compile:
            check_compilable(self.setup, _has_own_loss(self))
        self._compiler = Compiler(self.compute_loss_context_manager)
        config = self.setup.checkpoint.config
        self.publisher = HOOKS.publisher_for(config.name_or_path or None)
        self.step_sums = StepSums()
        self.states = States()
        self.recovery = Recovery(partial(_step_inputs, self))
        self._result_step: int | None = None  # the step whose weights the model has, once it has those of a result
        others |= {"train_dataset": train_dataset, "eval_dataset": eval_dataset, "compute_metrics": compute_metrics}
        collator = partial(collate, pad_id=config.pad_token_id)
        super().__init__(
            model, self.setup.args, collator, processing_class=processing_class, callbacks=callbacks, **others
        )
        self.remove_callback(PrinterCallback)
        self.remove_callback(DEFAULT_PROGRESS_CALLBACK)

    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> TrainOutput:  # type: ignore[override]
        """Train in `output_dir`, and then upload the result if the arguments say so.

        The folder is locked. It is refused if it holds other files, or a run with other settings or data.

        Args:
            resume_from_checkpoint: True goes on from the folder's last whole checkpoint, if it has one, and lets a
                finished run use a larger budget. A path goes on from that checkpoint. Without this, a folder with an
                earlier run is refused.
            **options: As in Transformers.

        Returns:
            The last step, the mean training loss, and metrics with `target_tokens` and `train_seconds`.
        """
        self.setup.batch_plan()  # A trainer without data is refused before its folder is touched.
        self._compiler = Compiler(self.compute_loss_context_manager)  # The model may have changed since any last run.
        self.states = States()
        splits = cast(python_run.Splits, (self.train_dataset, self.eval_dataset))
        with python_run.open_run(self.setup, splits, resume_from_checkpoint) as (run, self.setup):
            self.args = self.setup.args
            self.processing_class = self.setup.checkpoint.tokenizer
            schedule = schedule_of(run, self)
            run.record(python_run.resolved_settings(run, self.setup) | self.states.as_settings())
            parent = self.setup.checkpoint.config.name_or_path or None
            outcome = conduct(run, self, schedule, parent, **options)
            self._result_step = result.result_step(self.state)
            run.finish()
        if self.args.push_to_hub and self.args.should_save:
            self.publisher.push_once(self.args)
        return outcome.output

    def fit(
        self,
        schedule: Schedule,
        callbacks: Sequence[TrainerCallback] = (),
        resume_point: Path | None = None,
        **options: Any,
    ) -> TrainOutput:
        """Make a schedule's steps, with these callbacks after the user's. By itself, this writes no file."""
        self.schedule = schedule
        self._result_step = None
        if resume_point:
            self.args = self.args.with_settings({"training.eval_on_start": False})
        self.compiled_step()  # The callbacks must not count compiling as the time of the first step.
        if self.setup.has_frozen_phase:
            callbacks = [Unfreezing(self.setup.checkpoint.model.encoder, schedule), *callbacks]
        for callback in callbacks:
            self.add_callback(callback)
        try:
            with self.states.in_use(self.setup, schedule.clock.most_steps):
                return super().train(str(resume_point) if resume_point else None, **options)
        except StopNow:
            return self._end_between_steps()
        finally:
            self.args = self.setup.args
            self.is_in_train = False
            for callback in callbacks:
                self.remove_callback(callback)

    # The batches and the update

    def create_accelerator_and_postprocess(self) -> None:
        # Accelerate would compile the whole model, and again for each batch.
        self.args = self.setup.args.with_settings({"training.torch_compile_backend": None})
        super().create_accelerator_and_postprocess()
        self.args = self.setup.args

    def compiled_step(self) -> CompiledStep | None:
        """Return the step that `torch_compile` asks for, or else None. The first call compiles it."""
        return self._compiler.step(self.setup, self.recovery.parts)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> tuple[int, int, int, int, int, int, int]:
        batch_size = self.get_total_train_batch_size(args)
        examples = batch_size * self.schedule.steps
        batches_per_epoch = ENDLESS * args.gradient_accumulation_steps
        return 1, ENDLESS, examples, examples, batch_size, batches_per_epoch, self.schedule.steps

    def get_train_dataloader(self) -> DataLoader[Batch]:
        return self.get_resumed_dataloader(None, 0)

    def get_resumed_dataloader(self, dataloader: object, num_batches: int) -> DataLoader[Batch]:
        # Before a run has a schedule, its batches are those of its beginning.
        share_done = self.schedule.share_done if hasattr(self, "schedule") else None
        feed = Feed.of(self.setup.batch_plan(), self.setup.checkpoint, self.args, share_done)
        return batch_stream(feed, self.args.process_index, self.args.world_size, num_batches)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Any]:
        batches, tokens = super().get_batch_samples(self.recovery.new_step(epoch_iterator), num_batches, device)
        self.step_sums.target_tokens = self.step_sums.target_tokens + torch.as_tensor(tokens).long()
        return batches, tokens

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        inherited_step = super().training_step

        def loss_of(shard: Batch) -> Tensor:
            with self.compute_loss_context_manager():
                shard_inputs = _model_inputs(self.setup, shard)
                return cast(Tensor, self.compute_loss(model, shard_inputs, num_items_in_batch=num_items_in_batch))

        def backward(wrapped: Any, part: Any) -> Tensor:
            if shards.are_used(self.args):
                # Threads would share any state that a user's own loss keeps, such as an adapter that it switches off.
                return shards.backward(wrapped.train(), part, loss_of, may_use_threads=not _has_own_loss(self))
            compiled = self.compiled_step()
            with compiled.in_place_of_forward() if compiled else nullcontext():
                return inherited_step(wrapped, part, num_items_in_batch)

        loss = self.recovery.backward(model, inputs, backward)
        clear_old_rows_gradients(self.setup.adapter_tables)
        self.step_sums.loss = self.step_sums.loss + loss
        return loss

    def compute_loss_context_manager(self) -> AbstractContextManager[Any]:  # type: ignore[override]
        # Accelerate would only cast within the model that it has prepared, and so not in a teacher or in timed steps.
        return self.accelerator.autocast()

    def floating_point_ops(self, inputs: object) -> int:
        return 0  # The inherited estimate walks every module at each step, and counts weights that were not used.

    def create_optimizer(self, model: object = None) -> torch.optim.Optimizer:
        if self.optimizer is None and self.optimizer_cls_and_kwargs is None:
            config = self.setup.checkpoint.config
            self.optimizer = new_optimizer(self.model, config, self.args, never_decayed=self.setup.adapter_tables)
        return self.optimizer or super().create_optimizer()

    def create_scheduler(self, num_training_steps: int, optimizer: torch.optim.Optimizer | None = None) -> LRScheduler:
        if not hasattr(self, "schedule"):
            self.schedule = Schedule(num_training_steps, num_training_steps, num_training_steps)
        if self.lr_scheduler is None:
            config = self.setup.checkpoint.config
            self.lr_scheduler = new_scheduler(optimizer or self.optimizer, config, self.args, self.schedule)
            if self.lr_scheduler is not None:
                self._created_lr_scheduler = True  # Transformers then makes a new one for the next schedule.
                return self.lr_scheduler
        self.schedule.clock.minutes = None  # Any other learning rate schedule needs the run's length to stay.
        return super().create_scheduler(num_training_steps, optimizer)

    # Evaluation

    def evaluate(
        self,
        eval_dataset: Data | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
        **generate: Any,
    ) -> dict[str, float]:
        """Score the model.

        Args:
            eval_dataset: Data of which every row is scored. By default, the run's sample of its own dev data.
            ignore_keys: As in Transformers.
            metric_key_prefix: Replaces `eval` in the metrics' names.
            **generate: Options of `generate`, for `predict_with_generate`.

        Returns:
            `eval_SRC:TGT_loss` for each pair, their mean as `eval_loss`, and what `compute_metrics` gives. With
            `predict_with_generate`, BLEU and chrF are given in the same way as the loss.
        """
        checkpoint = self.setup.checkpoint
        dev = self.setup.data.dev_set
        if eval_dataset is not None:
            with self.args.main_process_first():
                dev = dev_set(prepare(eval_dataset, "dev", checkpoint, self.args.max_length).bitexts, len(eval_dataset))
        if not dev:
            raise UserError("Evaluation needs an eval_dataset.")
        metrics: dict[str, float] = {}
        average = _callback(self, WeightAverage)
        with average.applied() if average else nullcontext():
            scores = dev_scores(checkpoint, dev, self.args, self.accelerator, **generate)
            if self.compute_metrics:
                examples = [example for pair in dev for example in dev[pair]]
                metrics |= self._predict(examples, ignore_keys, metric_key_prefix, generate).metrics or {}
        metrics |= as_metrics(scores, metric_key_prefix)
        self.log(dict(metrics))
        show_dev_loss(self.state, scores)
        reported = OwnDevMetrics(metrics) if eval_dataset is None else metrics
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, reported)
        return dict(reported)

    def predict(
        self, test_dataset: Data, ignore_keys: list[str] | None = None, metric_key_prefix: str = "test", **generate: Any
    ) -> PredictionOutput:
        """Run the model on every row, in the order given. The arguments are those of `evaluate`.

        Returns:
            The logits, or with `predict_with_generate` the output ids, with the labels and the metrics.
        """
        checkpoint = self.setup.checkpoint
        with self.args.main_process_first():
            inputs = prepare(test_dataset, "test", checkpoint, checkpoint.config.max_position_embeddings)
        return self._predict(inputs.examples(), ignore_keys, metric_key_prefix, generate)

    def _predict(
        self, examples: list[Example], ignore_keys: list[str] | None, prefix: str, generate: dict[str, Any]
    ) -> PredictionOutput:
        has_length_limit = generate.keys() & {"max_length", "max_new_tokens"} or self.args.generation_max_length
        if not has_length_limit:
            longest = max(len(example.source) for example in examples)
            generate = generate | {"max_length": length_limit(self.setup.checkpoint.config, longest) + 1}
        ignored = ["cache", "encoder_last_hidden_state"] if ignore_keys is None else ignore_keys
        return super().predict(cast(Any, examples), ignored, prefix, **generate)

    # Saving and uploading

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model with its tokenizer and card, whole or not at all, and upload it if the arguments say so.

        Args:
            output_dir: By default the trainer's own folder, which is then checked and locked.
        """
        out = Path(output_dir or self.args.output_dir)
        step = self.state.global_step if self._result_step is None else self._result_step
        # With a moving average, the weights that are being trained are not those that were scored.
        scores = {} if _callback(self, WeightAverage) else result.dev_scores_at(self, step)
        needs_lock = not self.is_in_train and out.resolve() == self.setup.out.resolve()
        with python_run.claimed_for_saving(self.setup, self.state.global_step > 0) if needs_lock else nullcontext():
            result.save(self, out, step, scores)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub()

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        """Do nothing. The repository is made with the upload, so that a run needs no network before its end."""

    def push_to_hub(self, commit_message: str | None = None, **options: Any) -> Any:  # type: ignore[override]
        """Upload the best model, and none of the checkpoints, to `hub_model_id` or under the folder's name.

        Args:
            commit_message: The message of the commit on the Hub.
            **options: `private`, `revision` and `token`, in place of those in the arguments.

        Returns:
            The Hub's `CommitInfo`, or None in a process that does not save.
        """
        _refuse_adapter(self.setup)
        if not (self.setup.out / "config.json").exists():
            self.save_model(_internal_call=True)
        return self.publisher.push(self.args, commit_message, **options) if self.args.should_save else None

    # Transformers can only stop after a step and its evaluation, and only resume with a step.

    def evaluate_step(self) -> None:
        """Evaluate as the training loop does after a step."""
        self._evaluate(None, None)

    def _end_between_steps(self) -> TrainOutput:
        self.model.zero_grad()
        cast(SaveOnSignal, _callback(self, SaveOnSignal)).rewind(self.state, self.control)
        if self.control.should_save:
            self._save_checkpoint(self.model_wrapped, None)
            self.control = self.callback_handler.on_save(self.args, self.state, self.control)
        self.control = self.callback_handler.on_train_end(self.args, self.state, self.control)
        return TrainOutput(self.state.global_step, 0.0, {})

    # Transformers has no public hook for where a checkpoint is written, nor for the moment when it is whole.

    def _get_output_dir(self, trial: object) -> str:
        return str(staging_folder(self.setup.out))

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        resume_points = _callback(self, ResumePoints)
        if resume_points:
            with resume_points.saving(self.control):
                super()._save_checkpoint(model, trial)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        low_rank = LowRank.of(self.model)
        if low_rank:
            low_rank.load_trained(Path(resume_from_checkpoint, LOW_RANK))  # The checkpoint's model is merged.
        else:
            super()._load_from_checkpoint(resume_from_checkpoint, model)


def _callback(trainer: MlmtTrainer, kind: type[Callback]) -> Callback | None:
    return next((callback for callback in trainer.callback_handler.callbacks if isinstance(callback, kind)), None)


def _has_own_loss(trainer: MlmtTrainer) -> bool:
    return getattr(trainer.compute_loss, "__func__", None) is not Seq2SeqTrainer.compute_loss


def _step_inputs(trainer: MlmtTrainer, batch: Batch) -> Any:
    """Return a batch in the form that the trainer's step takes: compiled, in shards, or whole."""
    compiled = trainer.compiled_step()
    if compiled:
        return compiled.inputs(batch)
    return batch if shards.are_used(trainer.args) else _model_inputs(trainer.setup, batch)


def _model_inputs(setup: Setup, batch: Batch) -> dict[str, object]:
    return setup.checkpoint.model.packed_inputs(**batch) | setup.loss_options


def _check_arguments(args: object, others: dict[str, Any], computes_metrics: bool) -> None:
    if not isinstance(args, MlmtTrainingArguments):
        raise UserError("MlmtTrainer needs MlmtTrainingArguments.")
    for name in others:
        if name not in _PASSED_ON:
            raise unknown("argument", name, _PASSED_ON, "of MlmtTrainer, which makes its own batches and loss")
    metrics = SCORES if args.predict_with_generate else ("loss",)
    if args.metric_for_best_model not in metrics and not computes_metrics:
        raise unknown("training.metric_for_best_model", args.metric_for_best_model, metrics)


def _refuse_adapter(setup: Setup) -> None:
    if setup.has_adapter:
        raise UserError("An adapter is uploaded once it is merged: model.merge_and_unload().push_to_hub(ID).")
