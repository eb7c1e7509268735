"""Beam search that gives what `generate` does, but computes a sentence only until it is finished.

A step reads nothing back from the device. The host does that in a check, which collects the hypotheses that have ended
and drops the finished sentences. On a GPU a check makes the host wait, so it comes only every few steps.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import GenerationConfig, LogitsProcessorList

from .hypotheses import Hypothesis
from .stepping import DecoderSteps

# The settings of `generate` that hold here too. Any other may tie something to a row's place in the batch.
SEARCH_SETTINGS = frozenset(
    {"num_beams", "num_return_sequences", "length_penalty", "early_stopping", "renormalize_logits", "use_cache"}
    | {"max_length", "max_new_tokens", "min_length", "min_new_tokens", "repetition_penalty", "no_repeat_ngram_size"}
    | {"bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"}
    | {"bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id", "transformers_version"}
    | {"head_mask", "decoder_head_mask", "cross_attn_head_mask", "_from_model_config", "tuned_search", "confidence"}
)
# On a CPU, logits are made for so many rows at a time that they stay in the cache, and never for too few.
CPU_LOGITS_PER_CHUNK = 1_000_000
FEWEST_ROWS_PER_CHUNK = 200
PIECES_PER_BLOCK = 32
CPU_STEPS_PER_CHECK = 1
GPU_STEPS_PER_CHECK = 4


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


def before_end(ids: list[int], eos: int) -> list[int]:
    """Cut off the end and the padding. Some decoders also start from the end's id."""
    return ids[: ids.index(eos, 1)] if eos in ids[1:] else ids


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


class _Endings(NamedTuple):
    """The best candidates of one step, which are hypotheses if they end there."""

    ids: Tensor  # [rows, candidates, length]
    scores: Tensor  # [rows, candidates], -inf for those that go on


@dataclass(frozen=True)
class BeamSearch:
    """The decoding loop for `generate(custom_generate=...)`, which runs the encoder and settles the settings."""

    group: int  # the group of targets that all rows are for
    limits: Sequence[int] | None  # the length at which each sentence must end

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
        limits = None if self.limits is None else mask.new_tensor(self.limits)
        shortest_limit = min(self.limits or (), default=0)
        steps_per_check = CPU_STEPS_PER_CHECK if mask.is_cpu else GPU_STEPS_PER_CHECK
        last_length = min(settings.max_length - 1, model.config.max_position_embeddings)
        unread: list[_Endings] = []
        while len(beams.sentences):
            length = beams.ids.shape[2]
            is_due = None
            if limits is not None and length >= shortest_limit:
                is_due = limits[beams.sentences] <= length
                if steps_per_check == 1 and not is_due.any():  # to look costs less than to mask every score
                    is_due = None
            beams, endings, goes_on = _search_step(beams, steps, logits_processor, settings, is_due)
            unread.append(endings)
            if len(unread) < steps_per_check and length < last_length:
                # A finished sentence is computed until the next check, and must get no further hypothesis.
                beams = beams._replace(totals=beams.totals.where(goes_on[:, None], -torch.inf))
                continue

            for sentence, hypothesis in _read_hypotheses(unread, beams.sentences, model.config.eos_token_id):
                finished[sentence].append(hypothesis)
            unread = []
            if not goes_on.all():
                kept = steps.keep(goes_on)
                beams = _Beams(*(state[kept] for state in beams))
        return [_ranked(hypotheses, settings.num_beams, settings.num_return_sequences) for hypotheses in finished]


def _search_step(
    beams: _Beams, steps: DecoderSteps, processors: LogitsProcessorList, settings: Any, is_due: Tensor | None
) -> tuple[_Beams, _Endings, Tensor]:
    """Return the beams with one more token, what ends here, and which sentences go on. Those in `is_due` must end."""
    width = settings.num_beams
    length = beams.ids.shape[2]
    hidden = steps.advance(beams.ids[:, :, -1], beams.parents)
    if is_due is not None:
        is_due = is_due[:, None].expand_as(beams.totals)
    scores, pieces = _candidates(steps, hidden, beams.ids.flatten(0, 1), processors, is_due, width)

    # Each beam has one way to end, so twice as many candidates as beams leave enough that go on.
    extended = (scores.view(*beams.totals.shape, -1) + beams.totals[:, :, None]).flatten(1)
    totals, picks = extended.topk(min(2 * width, extended.shape[1]))
    parents = picks // scores.shape[1]
    pieces = pieces.view(len(picks), -1).gather(1, picks)
    ends = (pieces == steps.model.config.eos_token_id) | (length + 1 >= settings.max_length)

    final_scores = (totals / length**settings.length_penalty).where(ends, -torch.inf)[:, :width]
    endings = _Endings(_with_pieces(beams.ids, parents[:, :width], pieces[:, :width]), final_scores)
    best_finished = torch.cat([beams.best_finished, final_scores], dim=1).topk(width).values

    totals, picks = totals.masked_fill(ends, -torch.inf).topk(min(width, totals.shape[1]))
    parents = parents.gather(1, picks)
    ids = _with_pieces(beams.ids, parents, pieces.gather(1, picks))
    goes_on = _may_improve(totals[:, 0], best_finished[:, -1], length, settings)
    return _Beams(beams.sentences, ids, parents, totals, best_finished), endings, goes_on


def _with_pieces(ids: Tensor, parents: Tensor, pieces: Tensor) -> Tensor:
    """Return each candidate's ids, which are those of its parent beam and then its own subword."""
    inherited = ids.gather(1, parents[:, :, None].expand(-1, -1, ids.shape[2]))
    return torch.cat([inherited, pieces[:, :, None]], dim=2)


def _read_hypotheses(unread: list[_Endings], sentences: Tensor, eos: int) -> list[tuple[int, Hypothesis]]:
    """Fetch the hypotheses that ended in these steps, each with its sentence's position in the batch."""
    scores = torch.cat([endings.scores for endings in unread], dim=1)
    rows, columns = scores.isfinite().nonzero(as_tuple=True)
    if not len(rows):
        return []
    longest = unread[-1].ids.shape[2]
    ids = torch.cat([F.pad(endings.ids, (0, longest - endings.ids.shape[2]), value=eos) for endings in unread], dim=1)
    ended = zip(sentences[rows].tolist(), ids[rows, columns].tolist(), scores[rows, columns].tolist(), strict=True)
    return [(sentence, Hypothesis(before_end(padded, eos), score)) for sentence, padded, score in ended]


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
    due_by_chunk = is_due.flatten().chunk(chunks) if is_due is not None else ()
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
