"""Beam search that gives what `generate` does, but computes a sentence only until it is finished."""

import math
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
CPU_LOGITS_PER_CHUNK = 1_000_000
FEWEST_ROWS_PER_CHUNK = 200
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
    blocks = size // PIECES_PER_BLOCK
    if blocks < 4 * count or scores.device.type != "cpu":
        return scores.topk(min(count, size))
    in_blocks = blocks * PIECES_PER_BLOCK
    # A block is every so many subwords, because a maximum over a middle dimension is the fastest.
    best_blocks = scores[:, :in_blocks].unflatten(1, (-1, blocks)).amax(1).topk(count, sorted=False).indices
    in_best_blocks = (best_blocks[:, :, None] + torch.arange(0, in_blocks, blocks)).flatten(1)
    left_over = torch.arange(in_blocks, size).expand(rows, -1)
    pieces = torch.cat([in_best_blocks, left_over], dim=1)
    values, picks = scores.gather(1, pieces).topk(count)
    return values, pieces.gather(1, picks)


class _Beams(NamedTuple):
    """The state of a search, with a row for each sentence that goes on."""

    sentences: Tensor  # [rows], each row's position in the batch
    ids: Tensor  # [rows, beams, length]
    parents: Tensor  # [rows, beams], the beam of the last step that each goes on from
    totals: Tensor  # [rows, beams], log-probabilities
    best_finished: Tensor  # [rows, beams], the scores of the best hypotheses that have ended, or -inf


@dataclass(frozen=True)
class BeamSearch:
    """The decoding loop for `generate(custom_generate=...)`, which runs the encoder and settles the settings."""

    group: int  # the group of targets that all rows are for
    limits: Tensor | None  # the length at which each sentence must end

    def __call__(
        self,
        model: Any,
        input_ids: Tensor,
        logits_processor: LogitsProcessorList,
        generation_config: GenerationConfig,
        **kwargs: Any,
    ) -> list[list[Hypothesis]]:
        settings: Any = generation_config  # whose fields are all optional until `generate` has filled them in
        mask = kwargs["attention_mask"]
        gates = (kwargs.get("decoder_head_mask"), kwargs.get("cross_attn_head_mask"))
        steps = DecoderSteps(model, kwargs["encoder_outputs"][0], mask, self.group, gates)
        finished: list[list[Hypothesis]] = [[] for _ in mask]

        # A sentence starts with one beam.
        first_ids = input_ids[:: settings.num_beams, None]
        beams = _Beams(
            sentences=torch.arange(len(mask), device=mask.device),
            ids=first_ids,
            parents=torch.zeros_like(first_ids[:, 0]),
            totals=torch.zeros(len(mask), 1, device=mask.device),
            best_finished=torch.full((len(mask), settings.num_beams), -torch.inf, device=mask.device),
        )
        while len(beams.sentences):
            length = beams.ids.shape[2]
            beams = self._step(beams, steps, logits_processor, settings, finished)
            goes_on = _may_improve(beams.totals[:, 0], beams.best_finished[:, -1], length, settings)
            if not goes_on.all():
                kept = steps.keep(goes_on)
                beams = _Beams(*(state[kept] for state in beams))
        return [_ranked(hypotheses, settings.num_beams, settings.num_return_sequences) for hypotheses in finished]

    def _step(
        self,
        beams: _Beams,
        steps: DecoderSteps,
        processors: LogitsProcessorList,
        settings: Any,
        finished: list[list[Hypothesis]],
    ) -> _Beams:
        """Return the beams with one more token. The hypotheses that end here are added to `finished`."""
        width = settings.num_beams
        eos = steps.model.config.eos_token_id
        length = beams.ids.shape[2]
        hidden = steps.advance(beams.ids[:, :, -1], beams.parents)
        is_due = None
        if self.limits is not None:
            is_due = (self.limits[beams.sentences] <= length)[:, None].expand_as(beams.totals)
        scores, pieces = _candidates(steps, hidden, beams.ids.flatten(0, 1), processors, is_due, width)

        # Each beam has one way to end, so twice as many candidates as beams leave enough that go on.
        extended = (scores.view(*beams.totals.shape, -1) + beams.totals[:, :, None]).flatten(1)
        totals, picks = extended.topk(min(2 * width, extended.shape[1]))
        parents = picks // scores.shape[1]
        pieces = pieces.view(len(picks), -1).gather(1, picks)
        ends = (pieces == eos) | (length + 1 >= settings.max_length)

        final_scores = (totals / length**settings.length_penalty).where(ends, -torch.inf)[:, :width]
        rows, ranks = final_scores.isfinite().nonzero(as_tuple=True)
        ended = zip(
            beams.sentences[rows].tolist(),
            beams.ids[rows, parents[rows, ranks]].tolist(),
            pieces[rows, ranks].tolist(),
            final_scores[rows, ranks].tolist(),
            strict=True,
        )
        for sentence, before, last, score in ended:
            finished[sentence].append(Hypothesis(before if last == eos else [*before, last], score))
        best_finished = torch.cat([beams.best_finished, final_scores], dim=1).topk(width).values

        totals, picks = totals.masked_fill(ends, -torch.inf).topk(min(width, totals.shape[1]))
        parents = parents.gather(1, picks)
        inherited = beams.ids.gather(1, parents[:, :, None].expand(-1, -1, length))
        ids = torch.cat([inherited, pieces.gather(1, picks)[:, :, None]], dim=2)
        return _Beams(beams.sentences, ids, parents, totals, best_finished)


def _ranked(hypotheses: list[Hypothesis], beams: int, asked: int) -> list[Hypothesis]:
    """Return a sentence's best hypotheses, with those beyond the number that was asked for marked as spare."""
    best = sorted(hypotheses, key=lambda hypothesis: -cast(float, hypothesis.score))[:beams] or [Hypothesis([])]
    return [hypothesis._replace(is_spare=rank >= asked) for rank, hypothesis in enumerate(best)]


def _candidates(
    steps: DecoderSteps,
    hidden: Tensor,
    ids: Tensor,
    processors: LogitsProcessorList,
    is_due: Tensor | None,
    beams: int,
) -> tuple[Tensor, Tensor]:
    """Return the log-probabilities and the ids of each beam's best next subwords: enough for all beams, and the end."""
    # The first step is done whole, since there a processor may give each row its own language token.
    if ids.shape[1] == 1 or hidden.device.type != "cpu":
        chunks = 1
    else:
        chunks = math.ceil(len(ids) / max(FEWEST_ROWS_PER_CHUNK, CPU_LOGITS_PER_CHUNK // steps.vocab_size))
    due_by_chunk = is_due.flatten().chunk(chunks) if is_due is not None and is_due.any() else ()
    process: Any = processors  # which is declared for LongTensor and FloatTensor only
    all_scores = []
    all_pieces = []
    for number, (states, before) in enumerate(zip(hidden.chunk(chunks), ids.chunk(chunks), strict=True)):
        logits = steps.logits(states)
        # In greedy decoding `generate` processes the logits, and in beam search the log-probabilities.
        scores = process(before, logits).log_softmax(1) if beams == 1 else process(before, logits.log_softmax(1))
        if due_by_chunk:
            scores = only_ending(scores, due_by_chunk[number], steps.model.config.eos_token_id)
        best_scores, best_pieces = top_pieces(scores, beams + 1)
        all_scores.append(best_scores)
        all_pieces.append(best_pieces)
    return torch.cat(all_scores), torch.cat(all_pieces)


def _may_improve(best_running: Tensor, worst_finished: Tensor, length: int, settings: Any) -> Tensor:
    """Return which sentences go on, by the rule of `generate`. A score is -inf where there are too few hypotheses."""
    if settings.early_stopping is True or settings.num_beams == 1:
        return best_running.isfinite() & ~worst_finished.isfinite()
    if settings.early_stopping == "never" and settings.length_penalty > 0:
        length = settings.max_length - 1
    return best_running / length**settings.length_penalty > worst_finished
