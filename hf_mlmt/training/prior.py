"""A new decoder starts out knowing how common each piece is, which would take it many steps to learn."""

from itertools import islice
from typing import Any

import torch

from hf_mlmt.data.batches import BatchPlan

TOKENS, UNIFORM_SHARE = 300_000, 0.1


@torch.no_grad()
def start_from_frequencies(model: Any, plan: BatchPlan) -> None:
    """Set each group's output bias from its targets in the first batches."""
    sharing, outputs = model.config.sharing_plan(), model._output_biases()
    pieces: list[list[int]] = [[] for _ in outputs]
    for batch in islice(plan, 1 + min(TOKENS, plan.tokens) // plan.batch_tokens):
        for index, (_, target) in zip(batch[:, 0], plan.examples(batch), strict=True):
            pieces[sharing.group_of(plan.bitexts[index].pair.tgt) if sharing.routes else 0] += target
    for group, seen in enumerate(pieces):
        counts = torch.bincount(torch.tensor(seen, dtype=torch.long), minlength=model.config.vocab_size)
        log_p = ((1 - UNIFORM_SHARE) * counts / max(1, len(seen)) + UNIFORM_SHARE / len(counts)).log()
        outputs[group].copy_(log_p - log_p.mean())
