"""What a finished run says of itself."""

from collections.abc import Iterable
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from hf_mlmt.analysis.learning import CURVES, Learning, curves_svg, what_would_help
from hf_mlmt.data.split import Split
from hf_mlmt.evaluation.usability import sample_translations, why_unusable
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.training.inputs.stream import Feed
from hf_mlmt.training.run_trainer import RunTrainer
from hf_mlmt.translation.translator import Translator

TRAIN_SENTENCES = 400  # on which the loss is measured, over all pairs


def summarize(trainer: RunTrainer, metrics: dict[str, float], dev_split: Split) -> dict[str, Any]:
    """Return the run's summary, and draw its curves. Every process must call this."""
    state, dev = trainer.state, trainer.dev_scores_at(trainer.result_step)
    summary: dict[str, Any] = {
        "steps": state.global_step,
        **{name: metrics[name] for name in ("resumed_from_step", "target_tokens", "train_seconds")},
        "parameters": trainer.model.num_parameters(),
        "best_step": state.best_global_step,
        "dev_loss": fmean(scores["loss"] for scores in dev.values()) if dev else None,
        "dev": {str(pair): scores for pair, scores in dev.items()},
        **({"search": trainer.search} if trainer.search else {}),
    }
    if not dev:
        return summary
    if trainer.args.should_save:
        samples = sample_translations(Translator(trainer.checkpoint), dev_split)
        summary["samples"] = [asdict(sample) | {"pair": str(sample.pair)} for sample in samples]
        summary["unusable"] = why_unusable(samples)
    if trainer.args.should_save and find_spec("vl_convert"):  # a machine that only trains need not have it
        write_text(Path(trainer.args.output_dir, CURVES), curves_svg(state.log_history, dev, trainer.result_step))
    passes, favoured_passes = _passes(trainer, dev)
    train_loss = fmean(trainer.losses_on_train(max(20, TRAIN_SENTENCES // len(dev))).values())
    learning = Learning(
        steps=state.global_step,
        best_step=trainer.result_step,
        passes=passes,
        tokens_per_weight=metrics["target_tokens"] / trainer.model.num_parameters(),
        train_loss=train_loss,
        dev_loss=summary["dev_loss"],
        dev_sentences=sum(len(dev_split.of(pair)) for pair in dev),
        favoured_passes=favoured_passes,
    )
    remedy, advice = what_would_help(learning)
    return summary | {"train_loss": train_loss, "passes": passes, "would_help": remedy, "advice": advice}


def _passes(trainer: RunTrainer, pairs: Iterable[Pair]) -> tuple[float, float]:
    """Return how often the text of these pairs was drawn on average, and how often any with a weight above 1 was."""
    plan, args = trainer.batch_plan(), trainer.args
    batches = trainer.state.global_step * args.batches_per_step
    drawn = Feed.of(plan, trainer.checkpoint, args).sentences_in(batches)
    means, favoured = [], [0.0]
    for pair in pairs:
        bitexts = [bitext for bitext in plan.bitexts if bitext.pair == pair]
        means.append(drawn[pair] / sum(map(len, bitexts)))
        per_weight = drawn[pair] / sum(len(bitext) * bitext.weight for bitext in bitexts)
        favoured += [per_weight * bitext.weight for bitext in bitexts if bitext.weight > 1]
    return fmean(means), max(favoured)
