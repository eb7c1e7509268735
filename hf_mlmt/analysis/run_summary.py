"""What a finished run says of itself."""

from collections.abc import Iterable
from dataclasses import asdict
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from hf_mlmt.analysis.learning import CURVES, Learning, curves_svg, what_would_help
from hf_mlmt.data.split import Split
from hf_mlmt.evaluation.usability import sample_translations, why_unusable
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.training.conducting import Outcome
from hf_mlmt.training.dev.scores import dev_losses
from hf_mlmt.training.inputs.stream import Feed
from hf_mlmt.training.result import dev_scores_at, result_step
from hf_mlmt.training.trainer import MlmtTrainer
from hf_mlmt.translation.translator import Translator

# The training loss is measured as dev's is, on so many sentences.
TRAIN_SENTENCES = 400
FEWEST_TRAIN_SENTENCES_PER_PAIR = 20


def summarize(trainer: MlmtTrainer, outcome: Outcome, dev_split: Split) -> dict[str, Any]:
    """Return the run's summary, and draw its curves. Every process must call this."""
    state = trainer.state
    metrics = outcome.output.metrics
    best_step = result_step(state)
    dev = dev_scores_at(trainer, best_step)
    summary: dict[str, Any] = {
        "steps": state.global_step,
        **{name: metrics[name] for name in ("resumed_from_step", "target_tokens", "train_seconds")},
        "parameters": trainer.model.num_parameters(),
        "best_step": state.best_global_step,
        "dev_loss": fmean(scores["loss"] for scores in dev.values()) if dev else None,
        "dev": {str(pair): scores for pair, scores in dev.items()},
    }
    if outcome.search:
        summary["search"] = outcome.search
    if outcome.calibration:
        summary["confidence"] = asdict(outcome.calibration)
    if not dev:
        return summary
    if trainer.args.should_save:
        samples = sample_translations(Translator(trainer.setup.checkpoint), dev_split)
        summary["samples"] = [asdict(sample) | {"pair": str(sample.pair)} for sample in samples]
        summary["unusable"] = why_unusable(samples)
        if find_spec("vl_convert"):  # A machine that only trains need not have it.
            write_text(trainer.setup.out / CURVES, curves_svg(state.log_history, dev, best_step))
    passes, favoured_passes = _passes(trainer, outcome, dev)
    learning = Learning(
        steps=state.global_step,
        best_step=best_step,
        passes=passes,
        tokens_per_weight=metrics["target_tokens"] / trainer.model.num_parameters(),
        train_loss=_train_loss(trainer, pairs=len(dev)),
        dev_loss=summary["dev_loss"],
        dev_sentences=sum(len(dev_split.of(pair)) for pair in dev),
        favoured_passes=favoured_passes,
    )
    remedy, advice = what_would_help(learning)
    return summary | {"train_loss": learning.train_loss, "passes": passes, "would_help": remedy, "advice": advice}


def _train_loss(trainer: MlmtTrainer, pairs: int) -> float:
    sentences_per_pair = max(FEWEST_TRAIN_SENTENCES_PER_PAIR, TRAIN_SENTENCES // pairs)
    sample = trainer.setup.data.sample_of(trainer.setup.batch_plan().bitexts, sentences_per_pair)
    return fmean(dev_losses(trainer.setup.checkpoint.model.eval(), sample, trainer.args, trainer.accelerator).values())


def _passes(trainer: MlmtTrainer, outcome: Outcome, pairs: Iterable[Pair]) -> tuple[float, float]:
    """Return how often the text of these pairs was drawn on average, and how often any with a weight above 1 was."""
    plan = trainer.setup.batch_plan()
    feed = Feed.of(plan, trainer.setup.checkpoint, trainer.args, outcome.schedule.share_done)
    drawn = feed.sentences_in(trainer.state.global_step * trainer.args.batches_per_step)
    passes = []
    favoured_passes = [0.0]
    for pair in pairs:
        bitexts = [bitext for bitext in plan.bitexts if bitext.pair == pair]
        passes.append(drawn[pair] / sum(map(len, bitexts)))
        passes_per_weight = drawn[pair] / sum(len(bitext) * bitext.weight for bitext in bitexts)
        favoured_passes += [passes_per_weight * bitext.weight for bitext in bitexts if bitext.weight > 1]
    return fmean(passes), max(favoured_passes)
