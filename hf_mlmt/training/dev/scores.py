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
from hf_mlmt.model.decoding.batches import Source, decode
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.text.ids import decode_texts
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.training.arguments import MlmtTrainingArguments

DevSet = dict[Pair, list[Example]]
DevScores = dict[Pair, dict[str, float]]  # by the names in SCORES
SCORES = ("loss", "bleu", "chrf")
ALL_SENTENCES, FEWEST_SENTENCES = 4000, 100
FEWEST_DEV_SENTENCES = 10  # over all pairs; the loss on fewer is mostly chance


def dev_set(bitexts: Sequence[EncodedBitext], sentences: int | None) -> DevSet:
    """Pick up to `sentences` of each pair, spread evenly over its text."""
    pairs = list(dict.fromkeys(bitext.pair for bitext in bitexts))
    if not pairs:
        raise UserError("No dev sentence is within data.max_length. Raise it.")
    sentences = sentences or max(FEWEST_SENTENCES, ALL_SENTENCES // len(pairs))
    chosen = {}
    for pair in pairs:
        places = [(bitext, position) for bitext in bitexts if bitext.pair == pair for position in range(len(bitext))]
        picks = spread(len(places), min(sentences, len(places)))
        chosen[pair] = [places[pick][0].example(places[pick][1]) for pick in picks]
    return chosen


@torch.no_grad()
def dev_losses(
    model: MlmtForConditionalGeneration, dev: DevSet, args: MlmtTrainingArguments, accelerator: Accelerator
) -> dict[Pair, float]:
    """Return each pair's training loss per token. The processes share the batches, and each example counts once."""
    batches = [(i, one, rows) for i, one in enumerate(dev.values()) for rows in by_length(one, args.batch_tokens)]
    sums = torch.zeros(len(dev), device=model.device)
    for index, examples, rows in batches[accelerator.process_index :: accelerator.num_processes]:
        inputs = model.packed_inputs(**collate([examples[row] for row in rows], model.config.pad_token_id))
        with accelerator.autocast():
            sums[index] += model(**inputs, label_smoothing=args.label_smoothing, num_items_in_batch=1).loss
    totals = accelerator.reduce(sums, "sum").tolist()
    return {pair: total / sum(len(one.target) for one in dev[pair]) for pair, total in zip(dev, totals, strict=True)}


def dev_translation_scores(checkpoint: Checkpoint, dev: DevSet, accelerator: Accelerator, **generate: Any) -> DevScores:
    """Return each pair's BLEU and chrF. The processes share the pairs."""
    mine = []
    for pair in list(dev)[accelerator.process_index :: accelerator.num_processes]:
        outputs = decode(checkpoint.model, [Source(one.source, one.language_id) for one in dev[pair]], **generate)
        translations, references = (
            decode_texts(checkpoint.tokenizer, checkpoint.config, ids)
            for ids in ([found[0].ids for found in outputs], [one.target for one in dev[pair]])
        )
        scores = score(translations, references, pair.tgt, none_if_tokenized(pair.tgt, references))
        mine.append((pair, {name: scores[name] for name in ("bleu", "chrf")}))
    return dict(gather_object(mine))


def as_metrics(scores: DevScores, prefix: str) -> dict[str, float]:
    """Return the scores as Transformers logs them: `eval_SRC:TGT_loss` for each pair, and `eval_loss` for the mean."""
    names = next(iter(scores.values()), {})
    each = {_key(prefix, pair, name): scores[pair][name] for name in names for pair in scores}
    return each | {f"{prefix}_{name}": fmean(found[name] for found in scores.values()) for name in names}


def scores_in(logged: Mapping[str, float], pairs: Iterable[Pair]) -> DevScores:
    """Return what an entry of the trainer's log has of these pairs."""
    found = {
        pair: {name: logged[key] for name in SCORES if (key := _key("eval", pair, name)) in logged} for pair in pairs
    }
    return {pair: scores for pair, scores in found.items() if scores}


def _key(prefix: str, pair: Pair, name: str) -> str:
    return f"{prefix}_{pair}_{name}"
