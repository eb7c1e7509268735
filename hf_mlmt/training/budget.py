"""Turning a budget in minutes into a number of steps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from time import perf_counter

import torch
from accelerate import Accelerator

from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.training import shards
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.dev.scores import DevSet
from hf_mlmt.training.inputs.stream import Feed, batch_stream

WARM_UP_STEPS, FEWEST_TIMED_STEPS = 2, 4
TIMED_SHARE, MOST_TIMED_SECONDS = 0.02, 20.0  # the share is of the budget
MARGIN = 1.02  # the trainer's own work adds to each step
TRAINED_PER_DEV_TOKEN = 10  # between two evaluations, which then take about 3% of the time
TIMED_DEV_SHARE = 8  # one in so many dev sentences is timed


def intervals(args: MlmtTrainingArguments, steps: int, dev: DevSet) -> tuple[float, float]:
    """Return the steps between two evaluations, and those between two checkpoints."""
    tenth, dev_tokens = max(50, -(-steps // 10)), sum(len(one.target) for pair in dev.values() for one in pair)
    tokens_per_step = args.batch_tokens * args.batches_per_step
    evaluations = max(1, round(steps / max(tenth, TRAINED_PER_DEV_TOKEN * dev_tokens // tokens_per_step)))
    return args.eval_steps or max(50, -(-steps // evaluations)), args.save_steps or min(tenth, 1000)


def steps_within(
    minutes: float,
    model: MlmtForConditionalGeneration,
    feed: Feed,
    args: MlmtTrainingArguments,
    accelerator: Accelerator,
    optimizer: torch.optim.Optimizer,
    dev: DevSet,
    evaluate: Callable[[DevSet], object],
) -> tuple[int, float]:
    """Time some steps and part of an evaluation. Return how many steps fit into the rest, and an evaluation's seconds.

    The optimizer is used up. It runs at a rate of zero, so the model needs no copy and stays as it is.
    """
    started = perf_counter()

    def seconds_since(moment: float) -> float:
        """Return the slowest rank's time, so that all ranks choose the same number of steps."""
        torch.zeros(1, device=args.device).item()  # waits for a GPU
        return float(accelerator.gather(torch.tensor([perf_counter() - moment], device=args.device)).max())

    feed = replace(feed, copying=None)  # which would count its word links here, within the timed steps, and again later
    for group in optimizer.param_groups:
        group["lr"] = 0.0
    with torch.random.fork_rng(devices=[args.device] if args.device.type == "cuda" else []):
        batches = iter(batch_stream(feed, args.process_index, args.world_size))
        for _ in range(WARM_UP_STEPS):
            _step(model.train(), optimizer, batches, args, accelerator)
        timed, steps, spent = perf_counter(), 0, 0.0
        while steps < FEWEST_TIMED_STEPS or spent < min(MOST_TIMED_SECONDS, TIMED_SHARE * 60 * minutes):
            _step(model, optimizer, batches, args, accelerator)
            steps, spent = steps + 1, seconds_since(timed)
    timed = perf_counter()
    evaluate({pair: examples[::TIMED_DEV_SHARE] for pair, examples in dev.items()})
    seconds_per_step, seconds_per_evaluation = MARGIN * spent / steps, TIMED_DEV_SHARE * seconds_since(timed)
    left = 60 * minutes - seconds_since(started) - args.steps_for_tuning * seconds_per_step

    def cost(steps: int) -> float:
        every = intervals(args, steps, dev)[0]
        evaluations = args.eval_on_start - (-steps // (every * steps if every < 1 else every))
        return steps * seconds_per_step + evaluations * seconds_per_evaluation

    steps = max(1, int(left / seconds_per_step))
    while steps > 1 and cost(steps) > left:
        steps -= 1
    return steps, seconds_per_evaluation


def _step(
    model: MlmtForConditionalGeneration,
    optimizer: torch.optim.Optimizer,
    batches: Iterator[Batch],
    args: MlmtTrainingArguments,
    accelerator: Accelerator,
) -> None:
    def loss_of(batch: Batch) -> torch.Tensor:
        with accelerator.autocast():
            return model(**model.packed_inputs(**batch), **args.loss_options).loss

    for batch in islice(batches, args.gradient_accumulation_steps):
        if shards.are_used(args):
            shards.backward(model, batch, loss_of)
        else:
            loss_of(batch).backward()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    if args.world_size > 1:
        accelerator.reduce(torch.nn.utils.parameters_to_vector(trained).detach())  # as much traffic as the gradients
    torch.nn.utils.clip_grad_norm_(trained, 1.0)
    optimizer.step()
    model.zero_grad()
