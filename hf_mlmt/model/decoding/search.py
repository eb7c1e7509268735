"""Beam search that gives what `generate` does, but computes a sentence only until it is finished."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from .stepping import DecoderSteps

# The settings of `generate` that hold here too. Any other may tie something to a row's place in the batch.
SEARCH_SETTINGS = frozenset(
    {"num_beams", "num_return_sequences", "length_penalty", "early_stopping", "renormalize_logits", "use_cache"}
    | {"max_length", "max_new_tokens", "min_length", "min_new_tokens", "repetition_penalty", "no_repeat_ngram_size"}
    | {"bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"}
    | {"bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id", "transformers_version"}
    | {"head_mask", "decoder_head_mask", "cross_attn_head_mask", "_from_model_config", "tuned_search"}
)
# On a CPU, logits are made for so many rows at a time that they stay in the cache, and never for too few.
CPU_LOGITS_PER_CHUNK, FEWEST_ROWS_PER_CHUNK = 1_000_000, 200
PIECES_PER_BLOCK = 32


class Hypothesis(NamedTuple):
    ids: list[int]  # from the token that the decoder starts with, and without the end
    score: float | None = None  # the log-probability, divided by the length to the power of the length penalty
    was_stopped: bool = False  # by the length limit
    is_spare: bool = False  # beyond the number that was asked for


def can_search(model: Any, arguments: Mapping[str, object]) -> bool:
    """Return whether `BeamSearch` does for this model what `generate` would with these arguments."""
    settings = model.generation_config.to_diff_dict() | dict(arguments)
    given = {name for name, value in settings.items() if value is not None and value is not False}
    is_on_one_device = not getattr(model, "hf_device_map", None)
    has_one_end = settings.get("eos_token_id") in (model.config.eos_token_id, [model.config.eos_token_id])
    return hasattr(model, "output_projection") and is_on_one_device and has_one_end and given <= SEARCH_SETTINGS


def only_ending(scores: Tensor, is_due: Tensor, eos: int) -> Tensor:
    """Return the scores, with the end as the only choice of the rows that are due."""
    ended = torch.full_like(scores, -torch.inf)
    ended[:, eos] = scores[:, eos].clamp(min=-1e4)  # a minimum length may have ruled it out
    return ended.where(is_due[:, None], scores)


def top_pieces(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return `scores.topk(count)`, which is slow on a CPU, by searching only the blocks with the best maxima."""
    rows, size = scores.shape
    if (blocks := size // PIECES_PER_BLOCK) < 4 * count or scores.device.type != "cpu":
        return scores.topk(min(count, size))
    whole = blocks * PIECES_PER_BLOCK
    # A block is every so many pieces, because a maximum over a middle dimension is the quickest.
    best = scores[:, :whole].unflatten(1, (-1, blocks)).amax(1).topk(count, sorted=False).indices
    pieces = (best[:, :, None] + torch.arange(0, whole, blocks)).flatten(1)
    pieces = torch.cat([pieces, torch.arange(whole, size).expand(rows, -1)], dim=1)
    values, picks = scores.gather(1, pieces).topk(count)
    return values, pieces.gather(1, picks)


@dataclass(frozen=True)
class BeamSearch:
    """For `generate(custom_generate=...)`, which runs the encoder and settles the settings."""

    group: int  # the language group of all rows
    limits: Tensor | None  # the length at which each sentence must end

    def __call__(
        self,
        model: Any,
        input_ids: Tensor,
        logits_processor: LogitsProcessorList,
        generation_config: GenerationConfig,
        **kwargs: Any,
    ) -> list[list[Hypothesis]]:
        settings, mask, eos = cast(Any, generation_config), kwargs["attention_mask"], model.config.eos_token_id
        beams, gates = settings.num_beams, (kwargs.get("decoder_head_mask"), kwargs.get("cross_attn_head_mask"))
        steps = DecoderSteps(model, kwargs["encoder_outputs"][0], mask, self.group, gates)
        finished: list[list[Hypothesis]] = [[] for _ in mask]
        # These have a row for each sentence that goes on. A sentence starts with one beam.
        sentences, ids = torch.arange(len(mask), device=mask.device), input_ids[::beams, None]
        parents, totals = torch.zeros_like(ids[:, 0]), torch.zeros(len(mask), 1, device=mask.device)
        best_finished = totals.new_full((len(mask), beams), -torch.inf)
        while len(sentences):
            length, hidden = ids.shape[2], steps.advance(ids[:, :, -1], parents)
            is_due = None if self.limits is None else (self.limits[sentences] <= length)[:, None].expand_as(totals)
            scores, pieces = _candidates(steps, hidden, ids.flatten(0, 1), logits_processor, is_due, beams)
            # Each beam has one way to end, so twice as many candidates as beams leave enough that go on.
            extended = (scores.view(*totals.shape, -1) + totals[:, :, None]).flatten(1)
            totals, picks = extended.topk(min(2 * beams, extended.shape[1]))
            parents, pieces = picks // scores.shape[1], pieces.view(len(picks), -1).gather(1, picks)
            ends = (pieces == eos) | (length + 1 >= settings.max_length)

            final = (totals / length**settings.length_penalty).where(ends, -torch.inf)[:, :beams]
            rows, ranks = final.isfinite().nonzero(as_tuple=True)
            ended = sentences[rows], ids[rows, parents[rows, ranks]], pieces[rows, ranks], final[rows, ranks]
            for sentence, before, last, score in zip(*(part.tolist() for part in ended), strict=True):
                finished[sentence].append(Hypothesis(before if last == eos else [*before, last], score))
            best_finished = torch.cat([best_finished, final], dim=1).topk(beams).values

            totals, picks = totals.masked_fill(ends, -torch.inf).topk(min(beams, totals.shape[1]))
            parents, pieces = parents.gather(1, picks), pieces.gather(1, picks)
            ids = torch.cat([ids.gather(1, parents[:, :, None].expand(-1, -1, length)), pieces[:, :, None]], dim=2)
            if not (goes_on := _may_improve(totals[:, 0], best_finished[:, -1], length, settings)).all():
                kept = steps.keep(goes_on)
                sentences, ids, parents, totals, best_finished = (
                    state[kept] for state in (sentences, ids, parents, totals, best_finished)
                )
        ranked = (sorted(found, key=lambda one: -cast(float, one.score)) or [Hypothesis([])] for found in finished)
        asked = settings.num_return_sequences
        return [[one._replace(is_spare=rank >= asked) for rank, one in enumerate(found[:beams])] for found in ranked]


def _candidates(
    steps: DecoderSteps, hidden: Tensor, ids: Tensor, process: Any, is_due: Tensor | None, beams: int
) -> tuple[Tensor, Tensor]:
    """Return each beam's best next pieces with their log-probabilities: enough for all beams, and the end."""
    # The first step is done whole, since there a processor may give each row its own language token.
    is_whole = ids.shape[1] == 1 or hidden.device.type != "cpu"
    chunks = 1 if is_whole else -(-len(ids) // max(FEWEST_ROWS_PER_CHUNK, CPU_LOGITS_PER_CHUNK // steps.vocabulary))
    due = is_due.flatten().chunk(chunks) if is_due is not None and is_due.any() else ()
    found = []
    for number, (states, before) in enumerate(zip(hidden.chunk(chunks), ids.chunk(chunks), strict=True)):
        logits = steps.logits(states)
        # In greedy decoding `generate` processes the logits, and in beam search the log-probabilities.
        scores = process(before, logits).log_softmax(1) if beams == 1 else process(before, logits.log_softmax(1))
        if due:
            scores = only_ending(scores, due[number], steps.model.config.eos_token_id)
        found.append(top_pieces(scores, beams + 1))
    return torch.cat([scores for scores, _ in found]), torch.cat([pieces for _, pieces in found])


def _may_improve(best_running: Tensor, worst_finished: Tensor, length: int, settings: Any) -> Tensor:
    """Return which sentences go on, by the rule of `generate`. A score is -inf where there are too few hypotheses."""
    if settings.early_stopping is True or settings.num_beams == 1:
        return best_running.isfinite() & ~worst_finished.isfinite()
    if settings.early_stopping == "never" and settings.length_penalty > 0:
        length = settings.max_length - 1
    return best_running / length**settings.length_penalty > worst_finished
