"""A new decoder starts out knowing how common each piece is, which would take it many steps to learn."""

from itertools import islice

import torch

from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.model.modeling import MlmtForConditionalGeneration

TOKENS, UNIFORM_SHARE = 300_000, 0.1


@torch.no_grad()
def start_from_frequencies(model: MlmtForConditionalGeneration, plan: BatchPlan) -> None:
    """Set each group's output bias, if the model has one, from its targets in the first batches."""
    sharing, languages, outputs = model.config.sharing_plan(), model.config.target_languages(), model.output_biases()
    pieces: list[list[int]] = [[] for _ in outputs]
    owners = sharing.owners("output", "output")
    for batch in islice(plan, 1 + min(TOKENS, plan.tokens) // plan.batch_tokens if outputs else 0):
        for example in plan.examples(batch):
            pieces[owners[sharing.group_of(languages[example.language_id])] if sharing.routes else 0] += example.target
    for group, seen in enumerate(pieces):
        counts = torch.bincount(torch.tensor(seen, dtype=torch.long), minlength=model.config.vocab_size)
        log_p = ((1 - UNIFORM_SHARE) * counts / max(1, len(seen)) + UNIFORM_SHARE / len(counts)).log()
        outputs[group].copy_(log_p - log_p.mean())
