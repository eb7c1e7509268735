"""Turning a budget in minutes into a number of steps."""

import copy
from collections.abc import Callable, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

import torch
from accelerate import Accelerator

from hf_mlmt.data.batches import BatchPlan
from hf_mlmt.data.encoded import Batch
from hf_mlmt.training import shards
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.stream import batch_stream
from hf_mlmt.training.validation import DevSet

WARM_UP_STEPS, FEWEST_STEPS = 2, 4
TIMED_SHARE, MOST_SECONDS = 0.02, 20.0  # of the budget
# The trainer's own work adds to each step, and a machine under long load slows down.
MARGIN = 1.05
TRAINED_A_DEV_TOKEN = 10  # between two evaluations, which then take about 3% of the time
TIMED_DEV_SHARE = 8  # one in so many dev sentences is timed


def intervals(args: MlmtTrainingArguments, steps: int, dev: DevSet) -> tuple[float, float]:
    """Steps between evaluations and between checkpoints."""
    tenth, dev_tokens = max(50, -(-steps // 10)), sum(len(target) for pair in dev.values() for _, target in pair)
    a_step = args.batch_tokens * args.gradient_accumulation_steps * args.world_size
    evaluations = max(1, round(steps / max(tenth, TRAINED_A_DEV_TOKEN * dev_tokens // a_step)))
    return args.eval_steps or max(50, -(-steps // evaluations)), args.save_steps or min(tenth, 1000)


def steps_within(
    minutes: float,
    model: Any,
    plan: BatchPlan,
    args: MlmtTrainingArguments,
    accelerator: Accelerator,
    make_optimizer: Callable[[Any], torch.optim.Optimizer],
    dev: DevSet,
    evaluate: Callable[[DevSet], object],
) -> int:
    """Times throwaway steps on a copy of the model, and part of an evaluation. The timing counts too."""
    started = perf_counter()

    def seconds_since(moment: float) -> float:
        """The slowest process's, so that all agree."""
        torch.zeros(1, device=args.device).item()  # waits for a GPU
        return float(accelerator.gather(torch.tensor([perf_counter() - moment], device=args.device)).max())

    with torch.random.fork_rng(devices=[args.device] if args.device.type == "cuda" else []):
        trial = copy.deepcopy(model).train()
        optimizer = make_optimizer(trial)
        batches = iter(batch_stream(plan, model.config.pad_token_id, args.process_index, args.world_size))
        for _ in range(WARM_UP_STEPS):
            _step(trial, optimizer, batches, args, accelerator)
        timed, steps, spent = perf_counter(), 0, 0.0
        while steps < FEWEST_STEPS or spent < min(MOST_SECONDS, TIMED_SHARE * 60 * minutes):
            _step(trial, optimizer, batches, args, accelerator)
            steps, spent = steps + 1, seconds_since(timed)
    timed = perf_counter()
    evaluate({pair: examples[::TIMED_DEV_SHARE] for pair, examples in dev.items()})
    a_step, an_evaluation = MARGIN * spent / steps, TIMED_DEV_SHARE * seconds_since(timed)
    left = 60 * minutes - seconds_since(started)

    def cost(steps: int) -> float:
        every = intervals(args, steps, dev)[0]
        return steps * a_step + an_evaluation * (
            args.eval_on_start - (-steps // (every * steps if every < 1 else every))
        )

    steps = max(1, int(left / a_step))
    while steps > 1 and cost(steps) > left:
        steps -= 1
    return steps


def _step(
    model: Any, optimizer: torch.optim.Optimizer, batches: Iterator[Batch], args: Any, accelerator: Accelerator
) -> None:
    def loss_of(batch: Batch) -> torch.Tensor:
        with accelerator.autocast():
            return model(**model._training_inputs(**batch)).loss

    for batch in islice(batches, args.gradient_accumulation_steps):
        if shards.suit(args):
            shards.backward(model, batch, loss_of)
        else:
            loss_of(batch).backward()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    if args.world_size > 1:
        accelerator.reduce(torch.nn.utils.parameters_to_vector(trained).detach())  # as much traffic as the gradients
    torch.nn.utils.clip_grad_norm_(trained, 1.0)
    optimizer.step()
    model.zero_grad()
