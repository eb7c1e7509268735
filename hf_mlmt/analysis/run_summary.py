"""What a finished run says of itself."""

from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from hf_mlmt.analysis.learning import CURVES, Learning, curves_svg, what_would_help
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.training.run_trainer import RunTrainer

TRAIN_SENTENCES = 400  # on which the loss is measured, over all pairs


def summarize(trainer: RunTrainer, metrics: dict[str, float]) -> dict[str, Any]:
    """Return the run's summary, and draw its curves. Every process must call this."""
    state, dev = trainer.state, trainer.dev_scores_at(trainer.result_step)
    summary = {
        "steps": state.global_step,
        **{name: metrics[name] for name in ("resumed_from_step", "target_tokens", "train_seconds")},
        "parameters": trainer.model.num_parameters(),
        "best_step": state.best_global_step,
        "dev_loss": fmean(scores["loss"] for scores in dev.values()) if dev else None,
        "dev": {str(pair): scores for pair, scores in dev.items()},
    }
    if not dev:
        return summary
    if trainer.args.should_save and find_spec("vl_convert"):  # a machine that only trains need not have it
        write_text(Path(trainer.args.output_dir, CURVES), curves_svg(state.log_history, dev, trainer.result_step))
    plan, tokens = trainer.batch_plan(), metrics["target_tokens"]
    drawn = tokens * plan.sentences / plan.tokens
    sizes = {pair: sum(len(bitext) for bitext in plan.bitexts if bitext.pair == pair) for pair in dev}
    passes = fmean(drawn * plan.share_of(pair) / size for pair, size in sizes.items())
    train_loss = fmean(trainer.losses_on_train(max(20, TRAIN_SENTENCES // len(dev))).values())
    facts = state.global_step, trainer.result_step, passes, tokens / trainer.model.num_parameters(), train_loss
    remedy, advice = what_would_help(Learning(*facts, fmean(scores["loss"] for scores in dev.values())))
    return summary | {"train_loss": train_loss, "passes": passes, "would_help": remedy, "advice": advice}
