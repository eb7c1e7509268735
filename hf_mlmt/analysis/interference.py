"""Where target languages get in each other's way, measured by what weights of their own gain on held-out text.

A probe gives every language a small difference in every part, and trains those alone for a short while. The gain on
dev is then divided between the parts by integrated gradients, for which the midpoint is exact if the loss is quadratic.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from hf_mlmt.checkpoints.copying import rebuilt
from hf_mlmt.checkpoints.plans import plan_within, prices, uniform_plan
from hf_mlmt.data.batching.batches import by_length
from hf_mlmt.data.batching.encoded import Example, collate
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.hardware import has_fast_bfloat16
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.sharing.owned import Difference, Owned
from hf_mlmt.model.sharing.plan import Owns
from hf_mlmt.model.sharing.routed import Routed
from hf_mlmt.training.optim.rates import plateau
from hf_mlmt.training.optim.scaled import build_scaled_optimizer
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)

SENTENCES, DEV_SENTENCES = 4000, 1000  # per language
RANK, RATE, BATCH_TOKENS = 4, 0.006, 1024
UNDERTRAINED_LIKENESS = 0.2
SMALLEST_GAIN = 0.01  # in dev loss per token; between those of the Multi30k model and of the TED model
Examples = Mapping[str, Sequence[Example]]  # by target language


@dataclass(frozen=True)
class Interference:
    losses: dict[str, float]  # each language's dev loss per token, before the probe
    gains: dict[str, float]  # what the probe took off that
    parts: dict[str, dict[str, float]]  # those gains, by part and then by language
    # By receiver and then by giver: how steeply the receiver's dev loss falls along what the giver has learned.
    slopes: dict[str, dict[str, float]]

    def help_from(self, receiver: str, giver: str) -> float:
        """Return a slope as a share of the mean slope of a language along what it has learned itself."""
        return self.slopes[receiver][giver] / max(1e-9, fmean(abs(self.slopes[name][name]) for name in self.slopes))

    @property
    def likeness(self) -> float:
        """The mean help between two languages. It is high while the shared weights have much to learn."""
        return fmean(self.help_from(a, b) for a in self.slopes for b in self.slopes if a != b)

    @property
    def is_undertrained(self) -> bool:
        return self.likeness > UNDERTRAINED_LIKENESS

    @property
    def gain(self) -> float:
        """The mean gain in dev loss. An output bias that has overfitted the probe's few sentences does not count."""
        return fmean(gain - min(0.0, self.parts["output"][name]) for name, gain in self.gains.items())

    def plan(self, config: MlmtConfig, budget: float) -> dict[str, dict[str, Owns]]:
        """Return a plan that divides the budget by the gains, or evenly if the probe found none."""
        layers = np.array([list(own.values()) for part, own in self.parts.items() if part != "output"])
        by_part, by_language = layers.sum(1).clip(0), layers.sum(0).clip(0)
        if not by_part.any():
            return uniform_plan(config, list(self.gains), budget)
        # One cell is noisy, so it is averaged with what its part's and its language's totals suggest. Gains that are
        # too small to act on say little about the languages, which then get nearly equal shares of each part.
        shares = (by_language + SMALLEST_GAIN) / (by_language + SMALLEST_GAIN).sum()
        trust = 0.5 if by_language.max() >= SMALLEST_GAIN else 0.0
        smoothed = trust * layers + (1 - trust) * np.outer(by_part, shares)
        rows = zip(self.parts, [*smoothed.tolist(), self.parts["output"].values()], strict=True)
        worth = {(part, name): gain for part, row in rows for name, gain in zip(self.gains, row, strict=True)}
        return plan_within(config, worth, budget)


def obstacle_to_probing(config: MlmtConfig, corpus: Corpus) -> str | None:
    """Return the reason why a model cannot be probed on a corpus, if there is one."""
    if config.sharing_plan().routes or config.plan:
        return "this model's languages have weights of their own already"
    if len(targets := {config.resolve_target(name, False) for name in corpus.targets}) < 2:
        return "weights are split by target language, and these pairs have only one"
    if not targets <= set(config.target_languages()):
        return "this model has no tags by which to tell its targets apart"
    for split in ("train", "dev"):
        present = {bitext.pair.tgt for bitext in corpus.available(split).bitexts if len(bitext.rows)}
        if lacking := [name for name in corpus.targets if name not in present]:
            return f"the data has no {split} split into {lacking[0]}"
    return None


def measure_interference(
    translator: Translator, train: Split, dev: Split, sentences: int | None, seed: int
) -> Interference:
    """Probe a model in which all languages share everything. It is left as it was."""
    log.info("Measuring where the languages gain from weights of their own.")
    learned_from = _examples(translator, train, sentences or SENTENCES)
    held_out = _examples(translator, dev, min(sentences or SENTENCES, DEV_SENTENCES))
    languages, parent = [name for name in learned_from if name in held_out], translator.checkpoint.model
    plan = {part: dict.fromkeys(languages, price.kind or RANK) for part, price in prices(parent.config).items()}
    probe = rebuilt(parent, parent.config.changed(plan=plan), clone=False).eval().requires_grad_(False)
    weights = _own_weights(probe)
    start = {weight: weight.detach().clone() for weight in weights}
    losses = {name: _loss(probe, held_out[name]) for name in languages}
    with torch.random.fork_rng(devices=[probe.device] if probe.device.type == "cuda" else []):
        torch.manual_seed(seed)
        _train(probe, [example for name in languages for example in learned_from[name]], seed)
    start |= {one.down: one.down.detach().clone() for one, _ in probe.differences()}  # so that the path is straight
    change = {weight: weight.detach() - start[weight] for weight in weights}
    gains = {name: losses[name] - _loss(probe, held_out[name]) for name in languages}
    parts: dict[str, dict[str, float]] = {part: dict.fromkeys(languages, 0.0) for part in plan}
    _move(start, change, 0.5)
    for name in languages:
        _loss(probe, held_out[name], backward=True)
        for weight, part in weights.items():
            parts[part][name] -= 0.0 if weight.grad is None else float((weight.grad * change[weight]).sum())
    _move(start, change, 0.0)
    return Interference(
        losses, gains, parts, {name: _slopes(probe, held_out[name], change, languages) for name in languages}
    )


def _examples(translator: Translator, split: Split, most: int) -> Examples:
    config, found = translator.checkpoint.config, {}
    for target in dict.fromkeys(pair.tgt for pair in split.pairs):
        pairs, examples = [pair for pair in split.pairs if pair.tgt == target], []
        for pair, part in zip(pairs, map(split.of, pairs), strict=True):
            picks = spread(len(part), min(len(part), -(-most // len(pairs))))
            examples += translator.examples(pair, *part.texts(picks))
        if fitting := [example for example in examples if example.length <= config.max_position_embeddings]:
            found[str(config.resolve_target(target, False))] = fitting
    return found


def _own_weights(probe: MlmtForConditionalGeneration) -> dict[Tensor, str]:
    """Make the weights that a language owns trainable, and return each with its part."""
    weights: dict[Tensor, str] = {}
    for module in probe.modules():
        if isinstance(module, Owned) or (isinstance(module, Routed) and len(module) > 1):
            for weight in module.parameters():
                weight.data = weight.data.clone()  # a copy of the output still holds the parent's tensors
                weights[weight.requires_grad_()] = module.part if isinstance(module, Owned) else "output"
    return weights


def _train(probe: MlmtForConditionalGeneration, examples: Sequence[Example], seed: int) -> None:
    rng = np.random.RandomState(seed)
    examples = [examples[position] for position in rng.permutation(len(examples))]
    batches = by_length(examples, BATCH_TOKENS)
    optimizer = build_scaled_optimizer(probe, "scaled_adamw", None, None, RATE, betas=(0.8, 0.98))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda done: plateau(done, len(batches), len(batches) // 10)
    )
    # With the model's dropout, or most of the gain would come from adapting to its absence, which is no interference.
    probe.train()
    for number in tqdm(rng.permutation(len(batches)), "Probing", leave=False, delay=3, disable=None):
        with torch.autocast(probe.device.type, torch.bfloat16, has_fast_bfloat16(probe.device)):
            loss = _summed_loss(probe, [examples[row] for row in batches[number]])
        (loss / BATCH_TOKENS).backward()
        optimizer.step()
        schedule.step()
        probe.zero_grad()
    probe.eval()


def _summed_loss(probe: MlmtForConditionalGeneration, examples: Sequence[Example]) -> Tensor:
    inputs = probe.packed_inputs(**collate(examples, probe.config.pad_token_id))
    return probe(**inputs, label_smoothing=probe.config.label_smoothing, num_items_in_batch=1).loss


def _loss(probe: MlmtForConditionalGeneration, examples: Sequence[Example], backward: bool = False) -> float:
    """Return the loss per token. With `backward`, the weights then hold its gradient."""
    tokens, total = sum(len(example.target) for example in examples), 0.0
    probe.zero_grad()
    for rows in by_length(examples, BATCH_TOKENS):
        with torch.set_grad_enabled(backward):
            loss = _summed_loss(probe, [examples[row] for row in rows]) / tokens
        if backward:
            loss.backward()
        total += float(loss.detach())
    return total


@torch.no_grad()
def _move(start: Mapping[Tensor, Tensor], change: Mapping[Tensor, Tensor], share: float) -> None:
    for weight in start:
        weight.copy_(start[weight] + share * change[weight])


def _slopes(
    probe: MlmtForConditionalGeneration, examples: Sequence[Example], change: Mapping[Tensor, Tensor], givers: list[str]
) -> dict[str, float]:
    """Return how steeply one language's loss falls along each language's differences, which must now be zero."""
    differences, plan = [difference for difference, _ in probe.differences()], probe.config.sharing_plan()
    with _open_to_all(differences):
        _loss(probe, examples, backward=True)
    slopes = dict.fromkeys(givers, 0.0)
    for one in differences:
        assert one.up.grad is not None
        by_row = (one.up.grad * change[one.up]).sum(1).tolist()
        for name in givers:
            slopes[name] -= sum(by_row[row] for row in one.rows[plan.group_of(name)])
    return slopes


@contextmanager
def _open_to_all(differences: Sequence[Difference]) -> Iterator[None]:
    """Send every token through every language's rows, so that one backward pass gives the gradients of all."""
    kept = [one.rows for one in differences]
    for one in differences:
        one.rows = (range(one.size),) * len(one.rows)
    yield
    for one, rows in zip(differences, kept, strict=True):
        one.rows = rows
