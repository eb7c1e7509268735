"""`Seq2SeqTrainer` over token batches: the data, the update and the scores. `RunTrainer` adds the folder."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias, cast

import torch
from datasets import Dataset
from torch.optim.lr_scheduler import LambdaLR, LRScheduler
from torch.utils.data import DataLoader
from transformers import EvalPrediction, PreTrainedTokenizerBase, PrinterCallback, Seq2SeqTrainer, TrainerCallback
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK
from transformers.trainer_utils import PredictionOutput

from hf_mlmt.checkpoints.checkpoint import Checkpoint, record_spellings
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.encoded import Batch, collate
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.hardware import has_fast_bfloat16
from hf_mlmt.model.decoding.batches import DEFAULT_BEAMS, length_limit
from hf_mlmt.model.tokenizer_check import check_tokenizer
from hf_mlmt.settings.pairs import Pair, focused
from hf_mlmt.training import budget, shards
from hf_mlmt.training.adapter import keep_old_pieces, train_new_pieces
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.callbacks.pace import Clock, Pace, rate_factor
from hf_mlmt.training.callbacks.progress import Progress
from hf_mlmt.training.dev.scores import (
    SCORES,
    DevScores,
    DevSet,
    as_metrics,
    dev_losses,
    dev_set,
    dev_translation_scores,
)
from hf_mlmt.training.inputs.encoding import UNKNOWN_LANGUAGE, Inputs, length_ratio, prepare, without_unwritable
from hf_mlmt.training.inputs.stream import Feed, batch_stream
from hf_mlmt.training.memory import check_memory
from hf_mlmt.training.optim.muon import build_optimizer
from hf_mlmt.training.optim.rates import noam
from hf_mlmt.training.optim.scaled import SCALED, build_scaled_optimizer
from hf_mlmt.training.recipes import fill_in_defaults

Data: TypeAlias = Split | Dataset


class BatchTrainer(Seq2SeqTrainer):
    args: MlmtTrainingArguments
    model: Any  # ours, or PEFT's wrapper around it
    optimizer: Any
    processing_class: PreTrainedTokenizerBase
    train_dataset: Any
    eval_dataset: Any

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
        """`others` are `optimizers`, `optimizer_cls_and_kwargs` and `preprocess_logits_for_metrics`."""
        self.has_adapter = hasattr(model, "peft_config") and hasattr(model, "get_base_model")
        self.network = model.get_base_model() if self.has_adapter else model
        _check_arguments(self.network, args, others, compute_metrics is not None)
        self.adapter_tables = train_new_pieces(self.network) if self.has_adapter else []
        check_tokenizer(self.network, processing_class)
        config, generation = self.network.config, self.network.generation_config
        self.was_trained = bool(config.name_or_path or config.source_languages or config.family)
        if args.fp16 and args.precision == "auto" and not config.scale_attention:
            args.fp16, args.mixed_precision = False, "no"  # such a model's activations overflow in float16
        if eval_dataset is None:
            args.eval_strategy = "no"
        args.eval_on_start = args.eval_strategy != "no" and (
            self.was_trained if args.eval_on_start is None else args.eval_on_start
        )
        if args.ddp_find_unused_parameters is None:  # a process may see no row of some language
            args.ddp_find_unused_parameters = config.sharing_plan().routes
        generation.num_beams, generation.max_length = (
            generation.num_beams or DEFAULT_BEAMS,
            config.max_position_embeddings,
        )
        others |= {"train_dataset": train_dataset, "eval_dataset": eval_dataset, "compute_metrics": compute_metrics}
        collator = partial(collate, pad_id=config.pad_token_id)
        super().__init__(model, args, collator, processing_class=processing_class, callbacks=callbacks, **others)
        self._load_data()
        self.defaulted = fill_in_defaults(args, config, self._train, self.was_trained, self.has_adapter)
        config.label_smoothing = args.label_smoothing
        self.progress, self._loss_sum = Progress(), torch.zeros((), device=args.device)
        self.pace = Pace(self.accelerator, self.progress)
        self.remove_callback(PrinterCallback)
        self.remove_callback(DEFAULT_PROGRESS_CALLBACK)

    @property
    def checkpoint(self) -> Checkpoint:
        """The model, without any wrapper, and its tokenizer."""
        return Checkpoint(self.network, self.processing_class)

    def batch_plan(self) -> BatchPlan:
        """Return the series of training batches."""
        if self._train is None:
            raise UserError("Training needs a train_dataset.")
        args, sampling = self.args, (self.args.temperature, self.args.balanced, self.args.seed)
        focus = focused(args.focus, self._train.pairs)
        return BatchPlan(self._train.bitexts, args.batch_tokens, *sampling, focus, args.focus_share or 0.0)

    def resolve_budget(self) -> None:
        """Settle `max_steps`, `eval_steps` and `save_steps` in the arguments. `train` does so if nobody has."""
        args, dev, limits = self.args, self._dev_set, self._step_limits()
        check_memory(self.network, args)
        if args.minutes:
            self.pace.start(clock := Clock(args.minutes, min(limits, default=None)))
            if args.activation_checkpointing:
                self.network.activation_checkpointing_enable()
            feed = Feed.of(self.batch_plan(), self.checkpoint, args)
            trial = self.network, feed, args, self.accelerator, self._new_optimizer()
            steps, clock.seconds_per_evaluation = budget.steps_within(args.minutes, *trial, dev, self._dev_scores)
            limits.append(steps)
        args.max_steps, args.epochs, args.minutes = min(limits), None, None
        args.eval_steps, args.save_steps = budget.intervals(args, args.max_steps, dev)

    def _step_limits(self) -> list[int]:
        """List the steps that `max_steps` and `epochs` allow."""
        args, plan = self.args, self.batch_plan()
        limits = [args.max_steps] if args.max_steps > 0 else []
        if args.epochs:
            limits.append(math.ceil(plan.batches_in(args.epochs) / args.gradient_accumulation_steps / args.world_size))
        return limits

    def set_initial_training_values(self, *args: Any, **kwargs: Any) -> Any:
        values: list[Any] = list(super().set_initial_training_values(*args, **kwargs))
        # Transformers would begin the batches again after `max_steps`, which may yet grow.
        for steps_per_epoch in (1, 5) if self.pace.clock.minutes else ():
            values[steps_per_epoch] *= 1000
        return tuple(values)

    def _load_data(self) -> None:
        config = self.network.config
        self._train = None
        if self.train_dataset is not None:
            self._train = without_unwritable(self._prepared(self.train_dataset, "train"), self.checkpoint)
            config.length_ratio = length_ratio(self._train, config)
        self._dev = None if self.eval_dataset is None else self._prepared(self.eval_dataset, "dev")
        self._dev_set = {}
        if self._dev:
            deciding = focused(self.args.focus, self._dev.pairs) or self._dev.pairs
            self._dev_set = dev_set(
                [one for one in self._dev.bitexts if one.pair in deciding], self.args.eval_sentences
            )
        # A stock model with tags may know any number of sources without saying so.
        if (
            self._train
            and self._train.split
            and (config.source_languages or config.naming != "tag" or not config.family)
        ):
            sources = {
                config.resolve_source(*pair) if config.naming != "tag" else pair.src for pair in self._train.pairs
            }
            config.source_languages = sorted({*(config.source_languages or []), *sources} - {UNKNOWN_LANGUAGE})
        record_spellings(config)

    def _prepared(self, data: Data, name: str) -> Inputs:
        with self.args.main_process_first():
            return prepare(
                data, name, self.checkpoint, self.args.max_length, name == "train" and not self.args.keep_noisy
            )

    # Batches and the update

    def get_train_dataloader(self) -> DataLoader[Batch]:
        return self.get_resumed_dataloader(None, 0)

    def get_resumed_dataloader(self, dataloader: object, num_batches: int) -> DataLoader[Batch]:
        feed = Feed.of(self.batch_plan(), self.checkpoint, self.args)
        return batch_stream(feed, self.args.process_index, self.args.world_size, num_batches)

    def get_batch_samples(self, epoch_iterator: Iterator[Any], *args: Any, **kwargs: Any) -> tuple[list[Any], Any]:
        if not shards.are_used(self.args):
            epoch_iterator = map(self._model_inputs, epoch_iterator)
        batches, tokens = super().get_batch_samples(epoch_iterator, *args, **kwargs)
        self.progress.count(tokens)
        return batches, tokens

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        def loss_of(shard: Batch) -> torch.Tensor:
            loss = self.compute_loss(model, self._model_inputs(shard), num_items_in_batch=num_items_in_batch)
            return cast(torch.Tensor, loss)

        if shards.are_used(self.args):
            loss = shards.backward(model.train(), inputs, loss_of)
        else:
            loss = super().training_step(model, inputs, num_items_in_batch)
        keep_old_pieces(self.adapter_tables)
        self._loss_sum += loss
        return loss

    def _model_inputs(self, batch: Batch) -> dict[str, object]:
        return self.network.packed_inputs(**batch) | self.args.loss_options

    def floating_point_ops(self, inputs: object) -> int:
        return 0  # the inherited estimate walks every module at each step, and counts copies that did not run

    def _new_optimizer(self) -> torch.optim.Optimizer:
        args = self.args
        adamw: dict[str, Any] = {
            "lr": args.learning_rate,
            "betas": (args.adam_beta1, args.adam_beta2),
            "eps": args.adam_epsilon,
        }
        if args.optimizer in SCALED:
            new_pieces = self.network.config.untrained_pieces
            return build_scaled_optimizer(self.model, args.optimizer, new_pieces, args.copy_learning_rate, **adamw)
        optimizer = build_optimizer(
            self.model, args.optimizer, args.bf16, args.weight_decay, args.copy_learning_rate, **adamw
        )
        for group in optimizer.param_groups:  # the old rows of those tables must stay as they are
            if not set(self.adapter_tables).isdisjoint(group["params"]):
                group["weight_decay"] = 0.0
        return optimizer

    def create_optimizer(self, model: object = None) -> torch.optim.Optimizer:
        if self.optimizer is None and self.optimizer_cls_and_kwargs is None:
            self.optimizer = self._new_optimizer()
            # The loss scaler would leave it to a fused optimizer to skip an overflow, which only its AdamW would do.
            self.optimizer._step_supports_amp_scaling = False
        return self.optimizer or super().create_optimizer()

    def create_scheduler(self, num_training_steps: int, optimizer: torch.optim.Optimizer | None = None) -> LRScheduler:
        args = self.args
        warmup = args.get_warmup_steps(args.replanned[0][1] if args.replanned else num_training_steps)

        def level_then_falling(done: int) -> float:
            return rate_factor(
                done, args.max_steps if args.replanned else num_training_steps, args.replanned or [], warmup
            )

        if self.lr_scheduler is None and args.noam_factor is not None:
            scale, width = args.noam_factor / args.learning_rate, self.network.config.d_model
            self.lr_scheduler = LambdaLR(self.optimizer, lambda done: scale * noam(done + 1, width, warmup))
        elif (
            self.lr_scheduler is None
            and args.lr_scheduler_type == "warmup_stable_decay"
            and not args.lr_scheduler_kwargs
        ):
            self.lr_scheduler = LambdaLR(self.optimizer, level_then_falling)
        else:
            self.pace.clock.minutes = None  # another schedule cannot follow a change of the run's length
        return self.lr_scheduler or super().create_scheduler(num_training_steps, optimizer)

    # Evaluation

    def evaluate(
        self,
        eval_dataset: Data | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
        **generate: Any,
    ) -> dict[str, float]:
        """Return `eval_SRC:TGT_loss` for each pair, their mean, and what `compute_metrics` gives.

        With `predict_with_generate`, BLEU and chrF are given in the same way as the loss.
        """
        if eval_dataset is None and self._dev is None:
            raise UserError("Evaluation needs an eval_dataset.")
        dev = (
            self._dev_set
            if eval_dataset is None
            else dev_set(self._prepared(eval_dataset, "dev").bitexts, len(eval_dataset))
        )
        with self._weights_to_score():
            scores = self._dev_scores(dev, **generate)
            examples = [example for pair in dev for example in dev[pair]]
            computed = (
                self._predicted(examples, ignore_keys, metric_key_prefix, generate).metrics
                if self.compute_metrics
                else {}
            )
        metrics = (computed or {}) | as_metrics(scores, metric_key_prefix)
        self.log(dict(metrics))
        self.progress.show_dev(self.state, scores)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def losses_on_train(self, sentences: int) -> dict[Pair, float]:
        """Return the loss on up to so many training sentences of each pair of dev, measured as dev's is."""
        bitexts = [one for one in self._train.bitexts if one.pair in self._dev_set] if self._train else []
        return (
            dev_losses(self.network.eval(), dev_set(bitexts, sentences), self.args, self.accelerator) if bitexts else {}
        )

    def predict(
        self, test_dataset: Data, ignore_keys: list[str] | None = None, metric_key_prefix: str = "test", **generate: Any
    ) -> PredictionOutput:
        """Return the logits, or with `predict_with_generate` the output ids, for every row in the order given."""
        with self.args.main_process_first():
            inputs = prepare(test_dataset, "test", self.checkpoint, self.network.config.max_position_embeddings)
        return self._predicted(inputs.examples(), ignore_keys, metric_key_prefix, generate)

    def _predicted(
        self, examples: Any, ignore_keys: list[str] | None, prefix: str, generate: dict[str, Any]
    ) -> PredictionOutput:
        if not (generate.keys() & {"max_length", "max_new_tokens"} or self.args.generation_max_length):
            longest = max(len(example.source) for example in examples)
            generate = generate | {"max_length": length_limit(self.network.config, longest) + 1}
        # The rows are not dictionaries, whose unused keys Transformers would remove.
        self.args.remove_unused_columns = False
        ignored = ["cache", "encoder_last_hidden_state"] if ignore_keys is None else ignore_keys
        return super().predict(examples, ignored, prefix, **generate)

    def _dev_scores(self, dev: DevSet, **generate: Any) -> DevScores:
        args, model = self.args, self.network.eval()
        scores = {pair: {"loss": loss} for pair, loss in dev_losses(model, dev, args, self.accelerator).items()}
        if args.predict_with_generate and dev:
            asked = {"num_beams": args.generation_num_beams, "max_length": args.generation_max_length}
            generate = {name: value for name, value in asked.items() if value} | generate
            found = dev_translation_scores(self.checkpoint, dev, self.accelerator, **generate)
            scores = {pair: scores[pair] | found[pair] for pair in dev}
        return scores

    @contextmanager
    def _weights_to_score(self) -> Iterator[None]:
        yield


def _check_arguments(network: Any, args: object, others: dict[str, Any], computes_metrics: bool) -> None:
    if not isinstance(args, MlmtTrainingArguments):
        raise UserError("MlmtTrainer needs MlmtTrainingArguments.")
    if not hasattr(network, "packed_inputs"):
        raise UserError(f"MlmtTrainer cannot train a {type(network).__name__}. Open it with hf_mlmt.load_model.")
    is_emulated = args.bf16 and args.use_cpu and not has_fast_bfloat16(args.device)
    if is_emulated and network.config.is_recurrent:
        raise UserError("GNMT's LSTMs need a CPU that has bfloat16 natively. Set training.precision=float32.")
    for name in others.keys() - (known := {"optimizers", "optimizer_cls_and_kwargs", "preprocess_logits_for_metrics"}):
        raise unknown("argument", name, sorted(known), "of MlmtTrainer, which makes its own batches and loss")
    metrics = SCORES if args.predict_with_generate else SCORES[:1]
    if args.metric_for_best_model not in metrics and not computes_metrics:
        raise unknown("training.metric_for_best_model", args.metric_for_best_model, metrics)
