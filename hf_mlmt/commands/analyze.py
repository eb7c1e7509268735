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
from hf_mlmt.analysis.report.page import write_report
from hf_mlmt.analysis.untrained import untrained_agreement
from hf_mlmt.checkpoints.opening import fingerprint_of
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.split import Split
from hf_mlmt.evaluation.usability import sample_translations, why_unusable
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.plans import DEFAULT_BUDGET
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.versions import is_ours
from hf_mlmt.training.corpora.reading import settings_for
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)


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
    """Measure what `out` does not hold yet, and write the plan and the report. Only the first process gets a result."""
    state, folder, data = processes(), AnalysisFolder(out), settings_for(model, data)
    with state.main_process_first():
        translator, corpus = Translator.load(model, state.device, prefix), Corpus(data)
        translator.prepare_for(corpus.pairs)
        translator.head_shapes()  # a model without heads fails before anything is written
        check_criteria(corpus.pairs, criteria)
        corpus.inventory.report_unread()
        sentences = corpus[split]
        dev = corpus.available("dev")
    weights = fingerprint_of(model, translator.checkpoint.model).as_recorded(
        folder.weights() if is_ours(out / MARKER) else None
    )
    keys = {pair: digest(weights, sentences.of(pair).fingerprint(), asdict(sampling), prefix) for pair in corpus.pairs}
    reading = data.model_dump(include={"detokenize", "encoding", "columns", "keep_slipped"}, exclude_defaults=True)
    groups, unshared = _unshared(translator.checkpoint.config)
    analyzed = AnalysisScope(
        model=model,
        data=[str(source) for source in data.source],
        pairs=data.pairs or ",".join(map(str, corpus.pairs)),
        reading=[f"data.{key}={json.dumps(value)}" for key, value in reading.items()],
        split=sentences.name,
        reliability_target=sampling.reliability,
        groups=groups,
        sources_with_own_heads=_sources_with_own_heads(translator.checkpoint.config),
        unshared=unshared,
        unusable=_unusable(translator, dev or sentences) if state.is_main_process else None,
    )

    with claim_for_all(out, MARKER):
        if state.is_main_process:
            folder.begin(weights, analyzed, criteria, keys)
        state.wait_for_everyone()
        waiting = [pair for pair, key in keys.items() if folder.measurement(pair, key) is None]
        if len(waiting) < len(keys):
            log.info(f"{len(keys) - len(waiting)} of {len(keys)} pairs are measured already.")
        state.wait_for_everyone()  # all must see the same list before any adds to the folder
        mine = waiting[state.process_index :: state.num_processes]
        for number, pair in enumerate(mine, 1):
            found = measure(translator, sentences.of(pair), sampling)
            folder.store(pair, keys[pair], found)
            reliability = found.least_reliability()
            log.info(f"[{number}/{len(mine)}] {pair}: {found.sentences} sentences, reliability {reliability:.3f}")
        state.wait_for_everyone()
        if not state.is_main_process:
            return None
        if folder.untrained() is None:
            folder.store_untrained(
                untrained_agreement(translator, sentences, folder.measurements(), sampling, criteria)
            )
        _plan(folder, translator, corpus, sampling, budget)
        analysis = folder.analysis()
        folder.write(analysis.findings)
        write_report(out, analysis, folder.curve())
        return analysis


def _unusable(translator: Translator, split: Split) -> str | None:
    samples = sample_translations(translator, split)
    return why_unusable(samples) if 2 * sum(sample.is_usable for sample in samples) < len(samples) else None


def _plan(folder: AnalysisFolder, translator: Translator, corpus: Corpus, sampling: Sampling, budget: float) -> None:
    config = translator.checkpoint.config
    if obstacle := obstacle_to_probing(config, corpus) if budget else NOT_ASKED_FOR:
        return folder.write_plan(Planning(obstacle), None)
    splits = corpus.available("train"), corpus.available("dev")
    key = digest([split.fingerprint() for split in splits], sampling.sentences, sampling.seed, translator.prefix)
    if (found := folder.interference(key)) is None:
        folder.store_interference(
            key, found := measure_interference(translator, *splits, sampling.sentences, sampling.seed)
        )
    return folder.write_plan(Planning(budget=budget), found.plan(config, budget))


def _unshared(config: MlmtConfig) -> tuple[list[list[str]], list[str]]:
    """Return the groups with modules of their own, and the kinds of attention among those modules."""
    plan = config.sharing_plan()
    if not plan.routes_by_target:
        return [], []
    patterns = {"encoder": "encoder.*attention*", "decoder_self": "decoder.*.self*", "cross": "decoder.*.cross*"}
    parts = [part for part in plan.parts_by_target if not part.endswith(".norm")]
    unshared = [kind for kind, pattern in patterns.items() if fnmatch.filter(parts, pattern)]
    return [list(group) for group in plan.groups], unshared


def _sources_with_own_heads(config: MlmtConfig) -> list[str]:
    """List the source languages that own something, if any of it is in the encoder's attention."""
    plan = config.sharing_plan()
    return list(plan.named_sources) if any("attention" in part for part in plan.parts_by_source) else []
