"""`mlmt analyze`: measure each pair, then report."""

import json
import logging
from dataclasses import asdict
from pathlib import Path

from hf_mlmt.analysis.findings import Criteria, Findings, check_criteria
from hf_mlmt.analysis.folder import MARKER, AnalysisFolder, AnalysisScope
from hf_mlmt.analysis.measurement import Sampling, measure
from hf_mlmt.analysis.report.page import write_report
from hf_mlmt.checkpoints.opening import fingerprint_of
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing import CROSS, SELF
from hf_mlmt.settings.recipe import DataSettings
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.versions import is_ours
from hf_mlmt.training.reading import settings_for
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
) -> tuple[Findings, AnalysisScope] | None:
    """Measure the pairs that `out` does not hold yet, and write the report. Only the first process gets a result."""
    state, folder, data = processes(), AnalysisFolder(out), settings_for(model, data)
    with state.main_process_first():
        translator, corpus = Translator.load(model, state.device, prefix), Corpus(data)
        translator.prepare_for(corpus.pairs)
        translator.head_shapes()  # a model without heads fails before anything is written
        check_criteria(corpus.pairs, criteria)
        corpus.inventory.report_unread()
        sentences = corpus[split]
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
        unshared=unshared,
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
        findings = folder.findings()
        folder.write(findings)
        write_report(out, findings, analyzed, folder.curve())
        return findings, analyzed


def _unshared(config: MlmtConfig) -> tuple[list[list[str]], list[str]]:
    """Return the groups with modules of their own, and the kinds of attention among those modules."""
    if not (plan := config.sharing_plan()).routes:
        return [], []
    parts = {"encoder": ["encoder"], "decoder_self": SELF, "cross": CROSS}
    return [list(group) for group in plan.groups], [kind for kind in parts if not plan.shared >= set(parts[kind])]
