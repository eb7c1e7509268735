"""`mlmt analyze`: measure each pair, then report."""

import fnmatch
import json
import logging
from dataclasses import asdict
from pathlib import Path

from hf_mlmt.analysis.findings import Criteria, check_criteria
from hf_mlmt.analysis.folder import MARKER, NOT_ASKED_FOR, Analysis, AnalysisFolder, AnalysisScope, Planning
from hf_mlmt.analysis.interference import measure_interference, obstacle_to_probing
from hf_mlmt.analysis.measurement import Sampling, measure
from hf_mlmt.analysis.parts.needs import needs_of
from hf_mlmt.analysis.report.page import write_report
from hf_mlmt.analysis.untrained import untrained_agreement
from hf_mlmt.checkpoints.opening import fingerprint_of
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.split import Split
from hf_mlmt.evaluation.usability import sample_translations, why_unusable
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.sharing.plan import SharingPlan
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.plans import DEFAULT_BUDGET
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.versions import is_ours
from hf_mlmt.training.corpora.reading import settings_for
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)

# For each kind of attention, the pattern of its parts' names in a plan.
_ATTENTION_PARTS = {"encoder": "encoder.*attention*", "decoder_self": "decoder.*.self*", "cross": "decoder.*.cross*"}
_READING_SETTINGS = {"detokenize", "encoding", "columns", "keep_slipped"}  # The report's commands repeat these.


def analyze(
    model: str,
    data: DataSettings,
    out: Path,
    split: str,
    sampling: Sampling,
    criteria: Criteria,
    prefix: str | None = None,
    budget: float = DEFAULT_BUDGET,
) -> Analysis | None:
    """Measure what `out` does not hold yet, and write the plan and the report.

    Args:
        model: A folder or a Hub id.
        data: The corpus. By default it is read as for the model's training, with the pairs of that training.
        out: The analysis folder.
        split: The split on which head importance is measured.
        sampling: How many sentences of each pair are measured.
        criteria: How clusters and related languages are chosen.
        prefix: A template for the text before each source, for a pretrained model that takes one.
        budget: The share of weights that the plan may add. With 0, no plan is measured.

    Returns:
        The analysis in the first process, and None in the others.
    """
    state = processes()
    data = settings_for(model, data)
    with state.main_process_first():
        translator = Translator.load(model, state.device, prefix)
        corpus = Corpus(data)
        translator.prepare_for(corpus.pairs)
        translator.head_shapes()  # A model without heads fails here, before anything is written.
        check_criteria(corpus.pairs, criteria)
        corpus.inventory.report_unread()
        sentences = corpus[split]
        dev = corpus.available("dev")

    folder = AnalysisFolder(out)
    recorded_weights = folder.weights() if is_ours(out / MARKER) else None
    weights = fingerprint_of(model, translator.checkpoint.model).as_recorded(recorded_weights)
    keys = {pair: digest(weights, sentences.of(pair).fingerprint(), asdict(sampling), prefix) for pair in corpus.pairs}
    reading = data.model_dump(include=_READING_SETTINGS, exclude_defaults=True)
    sharing = translator.checkpoint.config.sharing_plan()
    scope = AnalysisScope(
        model=model,
        data=[str(source) for source in data.source],
        pairs=data.pairs or ",".join(str(pair) for pair in corpus.pairs),
        reading=[f"data.{key}={json.dumps(value)}" for key, value in reading.items()],
        split=sentences.name,
        reliability_target=sampling.reliability,
        groups=[list(group) for group in sharing.groups] if sharing.routes_by_target else [],
        unshared=_unshared_attention(sharing),
        sources_with_own_heads=_sources_with_own_heads(sharing),
        unusable=_why_unusable(translator, dev or sentences) if state.is_main_process else None,
    )

    with claim_for_all(out, MARKER):
        if state.is_main_process:
            folder.begin(weights, scope, criteria, keys)
        _measure_pairs(folder, translator, sentences, sampling, keys)
        if not state.is_main_process:
            return None
        measurements = folder.measurements()
        if folder.untrained() is None:
            folder.store_untrained(untrained_agreement(translator, sentences, measurements, sampling, criteria))
        if all(measurement.others for measurement in measurements.values()):
            importance = {pair: measurement.importance() for pair, measurement in measurements.items()}
            folder.store_needs(needs_of(translator.checkpoint.config, importance))
        _write_plan(folder, translator, corpus, sampling, budget)
        analysis = folder.analysis()
        folder.write(analysis.findings)
        write_report(out, analysis, folder.curve())
        return analysis


def _measure_pairs(
    folder: AnalysisFolder, translator: Translator, sentences: Split, sampling: Sampling, keys: dict[Pair, str]
) -> None:
    """Measure the pairs that the folder lacks. The processes divide them."""
    state = processes()
    state.wait_for_everyone()
    waiting = [pair for pair, key in keys.items() if folder.measurement(pair, key) is None]
    if len(waiting) < len(keys):
        log.info(f"{len(keys) - len(waiting)} of {len(keys)} pairs are measured already.")
    state.wait_for_everyone()  # All processes must have the same list before any adds to the folder.

    own = waiting[state.process_index :: state.num_processes]
    for number, pair in enumerate(own, 1):
        measurement = measure(translator, sentences.of(pair), sampling)
        folder.store(pair, keys[pair], measurement)
        reliability = measurement.least_reliability()
        log.info(f"[{number}/{len(own)}] {pair}: {measurement.sentences} sentences, reliability {reliability:.3f}")
    state.wait_for_everyone()


def _write_plan(
    folder: AnalysisFolder, translator: Translator, corpus: Corpus, sampling: Sampling, budget: float
) -> None:
    """Measure where the languages interfere and write the plan, or record why there is none."""
    config = translator.checkpoint.config
    obstacle = obstacle_to_probing(config, corpus) if budget else NOT_ASKED_FOR
    if obstacle:
        folder.write_plan(Planning(obstacle), None)
        return
    train = corpus.available("train")
    dev = corpus.available("dev")
    key = digest([train.fingerprint(), dev.fingerprint()], sampling.sentences, sampling.seed, translator.prefix)
    interference = folder.interference(key)
    if interference is None:
        interference = measure_interference(translator, train, dev, sampling.sentences, sampling.seed)
        folder.store_interference(key, interference)
    folder.write_plan(Planning(budget=budget), interference.plan(config, budget))


def _why_unusable(translator: Translator, split: Split) -> str | None:
    """Say what is wrong with the model's translations, if it fails on more than half of the pairs."""
    samples = sample_translations(translator, split)
    usable_count = sum(sample.is_usable for sample in samples)
    return why_unusable(samples) if usable_count < len(samples) / 2 else None


def _unshared_attention(sharing: SharingPlan) -> list[str]:
    """Return the kinds of attention in which some targets have weights of their own."""
    if not sharing.routes_by_target:
        return []
    parts = [part for part in sharing.parts_by_target if not part.endswith(".norm")]
    return [kind for kind, pattern in _ATTENTION_PARTS.items() if fnmatch.filter(parts, pattern)]


def _sources_with_own_heads(sharing: SharingPlan) -> list[str]:
    """Return the source languages that own something, if any of it is in the encoder's attention."""
    if any("attention" in part for part in sharing.parts_by_source):
        return list(sharing.named_sources)
    return []
