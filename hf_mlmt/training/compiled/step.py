"""What `training.torch_compile` changes in a run's step. Evaluation and generation stay eager."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from typing import Any, cast

import numpy as np
import torch
from transformers.modeling_outputs import Seq2SeqLMOutput

from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.errors import UserError
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.compiled.loss import CompiledLoss, shortest_batch
from hf_mlmt.training.compiled.packing import Packer
from hf_mlmt.training.compiled.shapes import BatchShape, Lengths, choose_shapes
from hf_mlmt.training.inputs.stream import Feed, batch_stream
from hf_mlmt.training.setup import Setup

log = logging.getLogger(__name__)

SAMPLED_BATCHES = 300  # from which the shapes are chosen
SAMPLED_STEPS_PER_RUN = 10  # The sample goes through all phases of a run again and again, since their batches differ.
REHEARSALS = 3  # A CUDA graph is compiled in the first pass, recorded in the second, and replayed from then on.
GROUPED_CAPABILITIES = (9, 10)  # On other cards, torch's grouped product waits for the host.
WARNED_EAGER_SHARE = 0.05


def check_compilable(setup: Setup, has_own_loss: bool) -> None:
    """Refuse `torch_compile` for what has no step with fixed shapes."""
    if setup.checkpoint.config.is_recurrent:
        reason = "GNMT, whose LSTMs cannot take packed sentences"
    elif setup.has_adapter:
        reason = "a PEFT adapter"
    elif setup.args.activation_checkpointing_kwargs:
        reason = "training.activation_checkpointing_kwargs"
    elif has_own_loss:
        reason = "a trainer with its own compute_loss, which expects one sentence in each row"
    else:
        return
    raise UserError(f"training.torch_compile does not work with {reason}. Set it to false.")


class CompiledStep:
    """A run's shapes, and the compiled loss of the batches that fit them.

    Making one compiles every shape, so that no step of the run has to.

    Args:
        autocast: Gives the context in which the trainer computes a loss.
    """

    def __init__(self, setup: Setup, autocast: Callable[[], AbstractContextManager[Any]]) -> None:
        args = setup.args
        model = cast(MlmtForConditionalGeneration, setup.checkpoint.model)
        route_by_language_id = model.config.sharing_plan().route_by_language_id
        routes = [route_by_language_id[bitext.marks.language_id] for bitext in setup.batch_plan().bitexts]
        self.setup = setup
        self.shapes = choose_shapes(_sampled_lengths(setup))
        self.packer = Packer(model, routes, _has_grouped_product(args))
        self.batches = 0
        self.eager_batches = 0  # those that fitted no shape
        self._has_warned = False
        if args.should_log:
            log.info(f"Compiling the training step for each shape of batch ({len(self.shapes)}). This takes a while.")
        if args.activation_checkpointing and not model.is_activation_checkpointing:
            model.activation_checkpointing_enable()
        model.disable_input_require_grads()
        try:
            self._loss = CompiledLoss(model, self.packer.routes, **_compiler_options(args))
            self._rehearse(autocast)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"training.torch_compile failed: {cause}\nSet it to false to train without.") from error

    def inputs(self, batch: Batch) -> dict[str, Any]:
        """Return the model's arguments. The rare batch that fits no shape gets those of the eager step."""
        lengths = Lengths.of(batch)
        shape = next((shape for shape in self.shapes if shape.holds(lengths)), None)
        self.batches += 1
        if shape is None:
            self._count_eager_batch()
            return self.packer.model.packed_inputs(**batch) | self.setup.loss_options
        routes = np.unique(self.packer.routes_in(batch)).tolist()
        return self._packed(batch, lengths, shape) | {"compiled_routes": routes}

    @contextmanager
    def in_place_of_forward(self) -> Iterator[None]:
        """Have a call of the model run the compiled loss. Any wrapper for several processes stays around that call."""
        model: Any = self.packer.model
        # Each time that checkpointing is enabled, it adds a hook. That is not needed, and would cause a new graph.
        model.disable_input_require_grads()
        eager_forward = model.forward
        was_wrapped = "forward" in vars(model)

        def forward(num_items_in_batch: Any, compiled_routes: list[int] | None = None, **inputs: Any) -> Any:
            if compiled_routes is None:
                return eager_forward(**inputs, num_items_in_batch=num_items_in_batch)
            return Seq2SeqLMOutput(loss=self._loss(inputs, compiled_routes) / num_items_in_batch)

        model.forward = forward
        try:
            yield
        finally:
            model.forward = eager_forward
            if not was_wrapped:
                del model.forward

    def _packed(self, batch: Batch, lengths: Lengths, shape: BatchShape) -> dict[str, Any]:
        return self.packer.inputs(batch, lengths, shape) | self.setup.loss_options

    def _rehearse(self, autocast: Callable[[], AbstractContextManager[Any]]) -> None:
        model = self.packer.model.train()
        batch = shortest_batch(model, self.packer.routes[0])
        devices = [model.device] if model.device.type == "cuda" else []
        with torch.random.fork_rng(devices=devices):
            for shape in self.shapes:
                for _ in range(REHEARSALS if devices else 1):
                    with autocast():
                        loss = self._loss(self._packed(batch, Lengths.of(batch), shape), self.packer.routes)
                    torch.autograd.grad(loss, self._loss.weights, allow_unused=True)

    def _count_eager_batch(self) -> None:
        self.eager_batches += 1
        is_frequent = self.eager_batches > WARNED_EAGER_SHARE * max(self.batches, SAMPLED_BATCHES)
        if is_frequent and not self._has_warned:
            self._has_warned = True
            log.warning(
                f"{self.eager_batches} of {self.batches} batches fitted no compiled shape, and took the slower step."
            )


class Compiler:
    """Compiles a run's step when it is first needed, and gives it up if whole batches do not fit into memory."""

    def __init__(self, autocast: Callable[[], AbstractContextManager[Any]]) -> None:
        self.autocast = autocast
        self._step: CompiledStep | None = None
        self._has_given_up = False

    def step(self, setup: Setup, parts: int) -> CompiledStep | None:
        """Return the compiled step, if there is to be one. `parts` is the number that each batch is split into."""
        if not setup.args.torch_compile or self._has_given_up:
            return None
        if parts == 1:
            with suppress(torch.OutOfMemoryError):
                self._step = self._step or CompiledStep(setup, self.autocast)
                return self._step
        self._step = None
        self._has_given_up = True
        torch.compiler.reset()  # This frees the memory that CUDA graphs hold.
        log.warning(
            "A whole batch does not fit into memory, so the step is not compiled. To compile it, lower "
            "training.batch_tokens and raise training.gradient_accumulation_steps."
        )
        return None


def _sampled_lengths(setup: Setup) -> list[Lengths]:
    """Return the lengths in the first batches. They depend only on the seed, so a resumed run has the same shapes."""

    def share_done(step: int) -> float:
        return step % SAMPLED_STEPS_PER_RUN / SAMPLED_STEPS_PER_RUN

    feed = Feed.of(setup.batch_plan(), setup.checkpoint, setup.args, share_done)
    return [Lengths.of(batch) for batch in islice(batch_stream(feed, 0, 1), SAMPLED_BATCHES)]


def _has_grouped_product(args: MlmtTrainingArguments) -> bool:
    is_cuda = args.device.type == "cuda"
    return args.bf16 and is_cuda and torch.cuda.get_device_capability(args.device)[0] in GROUPED_CAPABILITIES


def _compiler_options(args: MlmtTrainingArguments) -> dict[str, Any]:
    backend = args.torch_compile_backend or "inductor"
    uses_cuda_graphs = args.device.type == "cuda" and backend == "inductor"
    return {"backend": backend, "mode": args.torch_compile_mode or ("reduce-overhead" if uses_cuda_graphs else None)}
