"""Dev scores for each pair."""

from collections.abc import Sequence
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from hf_mlmt.data.batches import by_length
from hf_mlmt.data.encoded import EncodedBitext, Example, collate
from hf_mlmt.data.sampling import spread
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.metric import none_if_tokenized, score
from hf_mlmt.model.decoding import decode
from hf_mlmt.settings.pairs import Pair

DevSet = dict[Pair, list[Example]]
ALL_SENTENCES, FEWEST_SENTENCES = 4000, 100


def dev_set(bitexts: Sequence[EncodedBitext], sentences: int | None) -> DevSet:
    """Up to `sentences` of each pair, spread evenly over its text."""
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
def dev_losses(model: Any, dev: DevSet, batch_tokens: int, accelerator: Accelerator) -> dict[Pair, float]:
    """The training loss a token. The processes share the batches, and each example counts once."""
    batches = [
        (i, examples, rows) for i, examples in enumerate(dev.values()) for rows in by_length(examples, batch_tokens)
    ]
    sums = torch.zeros(len(dev), device=model.device)
    for index, examples, rows in batches[accelerator.process_index :: accelerator.num_processes]:
        batch = collate([examples[row] for row in rows], model.config.pad_token_id)
        sums[index] += model(**model._training_inputs(**batch), num_items_in_batch=1).loss
    totals = accelerator.reduce(sums, "sum").tolist()
    return {pair: total / sum(len(t) for _, t in dev[pair]) for pair, total in zip(dev, totals, strict=True)}


def dev_translation_scores(
    model: Any, tokenizer: Any, dev: DevSet, accelerator: Accelerator, **generate: Any
) -> dict[Pair, dict[str, Any]]:
    """BLEU and chrF. The processes share the pairs."""
    mine = []
    for pair in list(dev)[accelerator.process_index :: accelerator.num_processes]:
        sources, targets = zip(*dev[pair], strict=True)
        outputs = [found[0] for found in decode(model, sources, **generate)]
        translations = tokenizer.batch_decode(outputs, skip_special_tokens=True)
        references = tokenizer.batch_decode(list(targets), skip_special_tokens=True)
        mine.append((pair, score(translations, references, pair.tgt, none_if_tokenized(pair.tgt, references))))
    return dict(gather_object(mine))
