"""Dev scores for each pair."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.data.batching.batches import by_length
from hf_mlmt.data.batching.encoded import EncodedBitext, Example, collate
from hf_mlmt.data.sampling import spread
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.metric import none_if_tokenized, score
from hf_mlmt.model.decoding.batches import decode
from hf_mlmt.model.decoding.hypotheses import Source
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.text.ids import decode_texts
from hf_mlmt.settings.defaults.evaluation import DEV_SENTENCES
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.signals import abandonable
from hf_mlmt.training.arguments import MlmtTrainingArguments

DevSet = dict[Pair, list[Example]]
DevScores = dict[Pair, dict[str, float]]  # by the names in SCORES
SCORES = ("loss", "bleu", "chrf")
FEWEST_SENTENCES_PER_PAIR = 100  # that are scored by default, if a pair has them
FEWEST_DEV_SENTENCES = 10  # over all pairs; the loss on fewer is mostly chance


class OwnDevMetrics(dict[str, float]):
    """Metrics on the run's own dev set. Only these choose the best model, whatever else a user's callback scores."""


def dev_set(bitexts: Sequence[EncodedBitext], sentences_per_pair: int | None) -> DevSet:
    """Pick up to so many sentences of each pair, spread evenly over its text."""
    pairs = list(dict.fromkeys(bitext.pair for bitext in bitexts))
    if not pairs:
        raise UserError("No dev sentence is within data.max_length. Raise it.")
    most = sentences_per_pair or max(FEWEST_SENTENCES_PER_PAIR, DEV_SENTENCES // len(pairs))
    chosen = {}
    for pair in pairs:
        places = [(bitext, position) for bitext in bitexts if bitext.pair == pair for position in range(len(bitext))]
        picked = [places[index] for index in spread(len(places), min(most, len(places)))]
        chosen[pair] = [bitext.example(position) for bitext, position in picked]
    return chosen


def dev_scores(
    checkpoint: Checkpoint, dev: DevSet, args: MlmtTrainingArguments, accelerator: Accelerator, **generate: Any
) -> DevScores:
    """Return each pair's loss, and with `predict_with_generate` its BLEU and chrF. All processes call this."""
    losses = dev_losses(checkpoint.model.eval(), dev, args, accelerator)
    scores = {pair: {"loss": loss} for pair, loss in losses.items()}
    if not args.predict_with_generate or not dev:
        return scores
    asked = {"num_beams": args.generation_num_beams, "max_length": args.generation_max_length}
    generate = {name: value for name, value in asked.items() if value} | generate
    translated = dev_translation_scores(checkpoint, dev, accelerator, **generate)
    return {pair: scores[pair] | translated[pair] for pair in dev}


@torch.no_grad()
def dev_losses(
    model: MlmtForConditionalGeneration, dev: DevSet, args: MlmtTrainingArguments, accelerator: Accelerator
) -> dict[Pair, float]:
    """Return each pair's training loss per token. The processes share the batches, and each example counts once."""
    batches = [
        (pair_index, [examples[row] for row in rows])
        for pair_index, examples in enumerate(dev.values())
        for rows in by_length(examples, args.batch_tokens)
    ]

    def own_sums() -> torch.Tensor:
        sums = torch.zeros(len(dev), device=model.device)
        for pair_index, examples in batches[accelerator.process_index :: accelerator.num_processes]:
            inputs = model.packed_inputs(**collate(examples, model.config.pad_token_id))
            with accelerator.autocast():
                sums[pair_index] += model(**inputs, label_smoothing=args.label_smoothing, num_items_in_batch=1).loss
        return sums

    totals = accelerator.reduce(abandonable(own_sums), "sum").tolist()
    return {
        pair: total / sum(len(example.target) for example in dev[pair]) for pair, total in zip(dev, totals, strict=True)
    }


def dev_translation_scores(checkpoint: Checkpoint, dev: DevSet, accelerator: Accelerator, **generate: Any) -> DevScores:
    """Return each pair's BLEU and chrF. The processes share the pairs."""
    own_pairs = list(dev)[accelerator.process_index :: accelerator.num_processes]

    def scores_of(pair: Pair) -> dict[str, float]:
        sources = [Source(example.source, example.language_id) for example in dev[pair]]
        best_ids = [hypotheses[0].ids for hypotheses in decode(checkpoint.model, sources, **generate)]
        translations = decode_texts(checkpoint.tokenizer, checkpoint.config, best_ids)
        references = decode_texts(checkpoint.tokenizer, checkpoint.config, [example.target for example in dev[pair]])
        scores = score(translations, references, pair.tgt, none_if_tokenized(pair.tgt, references))
        return {name: scores[name] for name in ("bleu", "chrf")}

    own_scores = abandonable(lambda: [(pair, scores_of(pair)) for pair in own_pairs])
    return dict(gather_object(own_scores))


def as_metrics(scores: DevScores, prefix: str) -> dict[str, float]:
    """Return the scores as Transformers logs them: `eval_SRC:TGT_loss` for each pair, and `eval_loss` for the mean."""
    names = next(iter(scores.values()), {})
    of_each_pair = {_metric_name(prefix, pair, name): scores[pair][name] for name in names for pair in scores}
    means = {f"{prefix}_{name}": fmean(scores[pair][name] for pair in scores) for name in names}
    return of_each_pair | means


def scores_in(logged: Mapping[str, float], pairs: Iterable[Pair]) -> DevScores:
    """Return the scores that an entry of the trainer's log has of these pairs."""
    scores: DevScores = {}
    for pair in pairs:
        for name in SCORES:
            metric = _metric_name("eval", pair, name)
            if metric in logged:
                scores.setdefault(pair, {})[name] = logged[metric]
    return scores


def _metric_name(prefix: str, pair: Pair, name: str) -> str:
    return f"{prefix}_{pair}_{name}"
