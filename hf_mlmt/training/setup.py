"""All that a trainer settles before its first step: the encoded data, the resolved arguments and the model's state."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import lacks_decoder
from hf_mlmt.checkpoints.text_encoder.freezing import freeze_layers, trained_encoder_weights
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.sample import within_tokens
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import has_fast_bfloat16
from hf_mlmt.launcher import launched_precision
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.hypotheses import DEFAULT_BEAMS
from hf_mlmt.model.decoding.overflow import overflows_in_float16
from hf_mlmt.model.tokenizer_check import check_tokenizer
from hf_mlmt.settings.pairs import focused
from hf_mlmt.settings.training import FOR_TEXT_ENCODERS
from hf_mlmt.training.adapter import has_adapter, train_new_subwords
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.defaults import automatic_arguments
from hf_mlmt.training.inputs.targets import TrainedState
from hf_mlmt.training.inputs.training_data import Data, TrainingData


@dataclass(frozen=True)
class Setup:
    model: Any  # ours, or PEFT's wrapper around it
    checkpoint: Checkpoint  # the model without any wrapper, and its tokenizer
    args: MlmtTrainingArguments  # resolved, and a copy of the user's
    automatic: frozenset[str]  # the keys of the arguments that the user left out
    data: TrainingData
    before: TrainedState
    adapter_tables: list[Tensor]  # the embedding tables whose new rows are trained beside an adapter

    @staticmethod
    def of(
        model: Any,
        args: MlmtTrainingArguments,
        tokenizer: PreTrainedTokenizerBase,
        train: Data | None,
        dev: Data | None,
    ) -> "Setup":
        """Check a model, encode its data, and resolve the arguments."""
        network = model.get_base_model() if has_adapter(model) else model
        _check_model(network, args)
        adapter_tables = train_new_subwords(network) if has_adapter(model) else []
        check_tokenizer(network, tokenizer)
        checkpoint = Checkpoint(network, tokenizer)
        config = checkpoint.config
        before = TrainedState.of(config)
        data = TrainingData.of(train, dev, checkpoint, args)

        bitexts = data.train.bitexts if data.train else []
        automatic = automatic_arguments(args, config, bitexts, before.is_trained, has_adapter(model))
        if args.eval_on_start is None:
            automatic["training.eval_on_start"] = before.is_trained
        resolved = _suited_to(args.with_settings(automatic), config, has_dev=dev is not None)

        if config.has_text_encoder:
            freeze_layers(network, resolved.frozen_layers)
        else:
            _refuse_encoder_arguments(resolved)
        if resolved.ddp_find_unused_parameters is None:
            # A process may see no row of some language, and a text encoder gets no gradients at first.
            has_unused = config.sharing_plan().routes or bool(resolved.unfreeze_at and trained_encoder_weights(network))
            resolved = resolved.with_settings({"training.ddp_find_unused_parameters": has_unused})

        config.label_smoothing = resolved.label_smoothing
        network.generation_config.num_beams = network.generation_config.num_beams or DEFAULT_BEAMS
        network.generation_config.max_length = config.max_position_embeddings
        return Setup(model, checkpoint, resolved, frozenset(automatic), data, before, adapter_tables)

    @property
    def out(self) -> Path:
        """The run's folder."""
        return Path(self.args.output_dir)

    @property
    def has_adapter(self) -> bool:
        return has_adapter(self.model)

    @property
    def loss_options(self) -> dict[str, Any]:
        """The arguments of the model's `forward` that shape the training loss."""
        return {"label_smoothing": self.args.label_smoothing, "softmax_samples": self.args.softmax_samples}

    @property
    def has_frozen_phase(self) -> bool:
        """Whether the first steps leave out the backward pass through a text encoder. A compiled step cannot."""
        return bool(self.args.unfreeze_at and not self.args.torch_compile and trained_encoder_weights(self.model))

    def batch_plan(self) -> BatchPlan:
        """Return the series of training batches."""
        return self._batch_plan

    @cached_property
    def _batch_plan(self) -> BatchPlan:
        args = self.args
        if self.data.train is None:
            raise UserError("Training needs a train_dataset.")
        plan = BatchPlan(
            self.data.train.bitexts,
            args.batch_tokens,
            args.temperature,
            args.balanced,
            args.seed,
            focused(args.focus, self.data.train.pairs),
            args.focus_share or 0.0,
        )
        return replace(plan, bitexts=within_tokens(plan, args.encoded_tokens)) if args.encoded_tokens else plan


def _refuse_encoder_arguments(args: MlmtTrainingArguments) -> None:
    for name in FOR_TEXT_ENCODERS:
        if getattr(args, name) is not None:
            raise UserError(f"training.{name} is for a model that starts from a text encoder. Leave it out.")


def _check_model(network: Any, args: MlmtTrainingArguments) -> None:
    if not hasattr(network, "packed_inputs"):
        raise UserError(f"MlmtTrainer cannot train a {type(network).__name__}. Open it with hf_mlmt.load_model.")
    if network.config.lacks_decoder:
        raise lacks_decoder(network.name_or_path)
    if network.config.has_text_encoder and (args.subword_dropout or args.reversed_share):
        raise UserError(
            "A text encoder has subwords of its own, so training.subword_dropout and reversed_share must be 0."
        )
    if args.cache_states and args.torch_compile:
        raise UserError("A compiled step computes its own states. Leave training.cache_states or torch_compile out.")
    is_bfloat16_emulated = args.bf16 and args.use_cpu and not has_fast_bfloat16(args.device)
    if is_bfloat16_emulated and network.config.is_recurrent:
        raise UserError("GNMT's LSTMs need a CPU that has bfloat16 natively. Set training.precision=float32.")


def _suited_to(args: MlmtTrainingArguments, config: MlmtConfig, has_dev: bool) -> MlmtTrainingArguments:
    """Return a copy of the arguments with the values that follow from the model and the data."""
    changes: dict[str, object] = {}
    if args.fp16 and args.precision == "auto" and overflows_in_float16(config):
        if launched_precision():
            raise UserError("This model overflows in float16. Leave mixed_precision out of the Accelerate config.")
        changes |= {"training.fp16": False, "training.mixed_precision": "no"}
    if not has_dev or args.eval_strategy == "no":
        changes |= {"training.eval_strategy": "no", "training.eval_on_start": False}
    return args.with_settings(changes)
