"""Where target languages get in each other's way, measured by what weights of their own gain on held-out text.

A probe gives every language a small difference in every part, and trains those alone for a short while. The gain on
dev is then divided between the parts by integrated gradients, for which the midpoint is exact if the loss is quadratic.
"""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import permutations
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

# The probe
TRAIN_SENTENCES = 4000  # of each language
DEV_SENTENCES = 1000
RANK = 4
LEARNING_RATE = 0.006
BATCH_TOKENS = 1024

UNDERTRAINED_LIKENESS = 0.2
# The least gain in dev loss per token that is worth acting on. The Multi30k model has less, and the TED model more.
SMALLEST_GAIN = 0.01

Examples = Mapping[str, Sequence[Example]]  # by target language
ByWeight = Mapping[Tensor, Tensor]  # a tensor for each of the probe's trainable weights


@dataclass(frozen=True)
class Interference:
    """What a probe has found."""

    losses: dict[str, float]  # each language's dev loss per token, before the probe
    gains: dict[str, float]  # by how much the probe lowered that loss
    parts: dict[str, dict[str, float]]  # those gains, by part and then by language
    # By receiver and then by giver: how steeply the receiver's dev loss falls along what the giver has learned.
    slopes: dict[str, dict[str, float]]

    def help_from(self, receiver: str, giver: str) -> float:
        """Return a slope as a share of the mean slope of a language along what it has learned itself."""
        own_slope = fmean(abs(self.slopes[language][language]) for language in self.slopes)
        return self.slopes[receiver][giver] / max(1e-9, own_slope)

    @property
    def likeness(self) -> float:
        """The mean help between two languages. It is high while the shared weights have much to learn."""
        return fmean(self.help_from(receiver, giver) for receiver, giver in permutations(self.slopes, 2))

    @property
    def is_undertrained(self) -> bool:
        return self.likeness > UNDERTRAINED_LIKENESS

    @property
    def gain(self) -> float:
        """The mean gain in dev loss. An output bias that has overfitted the probe's few sentences does not count."""
        return fmean(gain - min(0.0, self.parts["output"][language]) for language, gain in self.gains.items())

    def plan(self, config: MlmtConfig, budget: float) -> dict[str, dict[str, Owns]]:
        """Return a plan that divides the budget by the gains, or evenly if the probe found none."""
        languages = list(self.gains)
        layer_parts = [part for part in self.parts if part != "output"]
        gains = np.array([list(self.parts[part].values()) for part in layer_parts])  # [parts, languages]
        by_part = gains.sum(1).clip(0)
        by_language = gains.sum(0).clip(0)
        if not by_part.any():
            return uniform_plan(config, languages, budget)

        # One cell is noisy, so it is averaged with what its part's and its language's totals suggest. Gains that are
        # too small to act on say little about the languages, which then get nearly equal shares of each part.
        language_shares = (by_language + SMALLEST_GAIN) / (by_language + SMALLEST_GAIN).sum()
        trust = 0.5 if by_language.max() >= SMALLEST_GAIN else 0.0
        smoothed = trust * gains + (1 - trust) * np.outer(by_part, language_shares)

        worth = {}
        for (row, column), gain in np.ndenumerate(smoothed):
            worth[layer_parts[row], languages[column]] = float(gain)
        for language, output_gain in self.parts["output"].items():
            worth["output", language] = output_gain
        return plan_within(config, worth, budget)


def obstacle_to_probing(config: MlmtConfig, corpus: Corpus) -> str | None:
    """Return the reason why a model cannot be probed on a corpus, if there is one."""
    if config.sharing_plan().routes or config.plan:
        return "this model's languages have weights of their own already"
    targets = {config.resolve_target(language, False) for language in corpus.targets}
    if len(targets) < 2:
        return "a plan is measured between target languages, and these pairs have only one"
    if not targets <= set(config.target_languages()):
        return "this model has no tags by which to tell its targets apart"
    for split in ("train", "dev"):
        present = {bitext.pair.tgt for bitext in corpus.available(split).bitexts if len(bitext.rows)}
        for language in corpus.targets:
            if language not in present:
                return f"the data has no {split} split into {language}"
    return None


def measure_interference(
    translator: Translator, train: Split, dev: Split, sentences: int | None, seed: int
) -> Interference:
    """Probe a model in which all languages share everything. The model is left as it was."""
    log.info("Measuring where the languages gain from weights of their own.")
    sentences = sentences or TRAIN_SENTENCES
    train_examples = _examples(translator, train, sentences)
    dev_examples = _examples(translator, dev, min(sentences, DEV_SENTENCES))
    languages = [language for language in train_examples if language in dev_examples]

    parent = translator.checkpoint.model
    plan = {part: dict.fromkeys(languages, price.kind or RANK) for part, price in prices(parent.config).items()}
    probe = rebuilt(parent, parent.config.changed(plan=plan), clone=False).eval().requires_grad_(False)
    part_of = _unfreeze_own_weights(probe)
    start = {weight: weight.detach().clone() for weight in part_of}
    losses = {language: _loss(probe, dev_examples[language]) for language in languages}

    _train(probe, [example for language in languages for example in train_examples[language]], seed)
    gains = {language: losses[language] - _loss(probe, dev_examples[language]) for language in languages}

    # A difference is a product of two matrices. With one of them held at its end, its path from zero is straight.
    for difference, _ in probe.differences():
        start[difference.down] = difference.down.detach().clone()
    change = {weight: weight.detach() - start[weight] for weight in part_of}

    _move(start, change, share=0.5)
    parts = {part: dict.fromkeys(languages, 0.0) for part in plan}
    for language in languages:
        _loss(probe, dev_examples[language], backward=True)
        for weight, part in part_of.items():
            if weight.grad is not None:
                parts[part][language] -= float((weight.grad * change[weight]).sum())

    _move(start, change, share=0.0)
    slopes = {language: _slopes(probe, dev_examples[language], change, languages) for language in languages}
    return Interference(losses, gains, parts, slopes)


def _examples(translator: Translator, split: Split, count: int) -> Examples:
    """Return about `count` examples for each target, equally many from each of its pairs."""
    config = translator.checkpoint.config
    by_target = {}
    for target in dict.fromkeys(pair.tgt for pair in split.pairs):
        pairs = [pair for pair in split.pairs if pair.tgt == target]
        per_pair = math.ceil(count / len(pairs))
        examples = []
        for pair in pairs:
            sentences = split.of(pair)
            sources, targets = sentences.texts(spread(len(sentences), min(len(sentences), per_pair)))
            examples += translator.examples(pair, sources, targets)
        fitting = [example for example in examples if example.length <= config.max_position_embeddings]
        if fitting:
            by_target[str(config.resolve_target(target, False))] = fitting
    return by_target


def _unfreeze_own_weights(probe: MlmtForConditionalGeneration) -> dict[Tensor, str]:
    """Make the weights that a language owns trainable, and return each with its part."""
    part_of: dict[Tensor, str] = {}
    for module in probe.modules():
        if isinstance(module, Owned):
            part = module.part
        elif isinstance(module, Routed) and len(module) > 1:
            part = "output"
        else:
            continue
        for weight in module.parameters():
            weight.data = weight.data.clone()  # A copy of the output still holds the parent's tensors.
            weight.requires_grad_()
            part_of[weight] = part
    return part_of


def _train(probe: MlmtForConditionalGeneration, examples: Sequence[Example], seed: int) -> None:
    """Train the probe's own weights for one pass. The caller's random state is left as it was."""
    rng = np.random.RandomState(seed)
    examples = [examples[position] for position in rng.permutation(len(examples))]
    batches = by_length(examples, BATCH_TOKENS)
    optimizer = build_scaled_optimizer(probe, "scaled_adamw", None, None, LEARNING_RATE, betas=(0.8, 0.98))
    warmup_steps = len(batches) // 10
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: plateau(step, len(batches), warmup_steps))

    # Dropout stays on. Otherwise most of the gain would come from adapting to its absence, which is no interference.
    probe.train()
    with torch.random.fork_rng(devices=[probe.device] if probe.device.type == "cuda" else []):
        torch.manual_seed(seed)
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
    tokens = sum(len(example.target) for example in examples)
    total = 0.0
    probe.zero_grad()
    for rows in by_length(examples, BATCH_TOKENS):
        with torch.set_grad_enabled(backward):
            loss = _summed_loss(probe, [examples[row] for row in rows]) / tokens
        if backward:
            loss.backward()
        total += float(loss.detach())
    return total


@torch.no_grad()
def _move(start: ByWeight, change: ByWeight, share: float) -> None:
    """Put the weights at a share of the way from their start to their trained values."""
    for weight in start:
        weight.copy_(start[weight] + share * change[weight])


def _slopes(
    probe: MlmtForConditionalGeneration, examples: Sequence[Example], change: ByWeight, givers: list[str]
) -> dict[str, float]:
    """Return how steeply one language's loss falls along each language's differences, which must now be zero."""
    differences = [difference for difference, _ in probe.differences()]
    sharing = probe.config.sharing_plan()
    with _open_to_all(differences):
        _loss(probe, examples, backward=True)

    slopes = dict.fromkeys(givers, 0.0)
    for difference in differences:
        assert difference.up.grad is not None
        by_row = (difference.up.grad * change[difference.up]).sum(1).tolist()
        for giver in givers:
            own_rows = difference.rows[sharing.group_of(giver)]
            slopes[giver] -= sum(by_row[row] for row in own_rows)
    return slopes


@contextmanager
def _open_to_all(differences: Sequence[Difference]) -> Iterator[None]:
    """Send every token through every language's rows, so that one backward pass gives the gradients of all."""
    own_rows = [difference.rows for difference in differences]
    for difference in differences:
        difference.rows = (range(difference.size),) * len(difference.rows)
    yield
    for difference, rows in zip(differences, own_rows, strict=True):
        difference.rows = rows
