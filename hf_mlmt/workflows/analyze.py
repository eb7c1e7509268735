"""`mlmt analyze`: measure each pair, then report."""

import json
import logging
from dataclasses import asdict
from pathlib import Path

from hf_mlmt.analysis.findings import Criteria, Findings, check_criteria
from hf_mlmt.analysis.folder import MARKER, AnalysisFolder, Subject
from hf_mlmt.analysis.measurement import Sampling, measure
from hf_mlmt.analysis.report.page import write_report
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.evaluation.gates import head_shapes
from hf_mlmt.evaluation.system import System
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.sharing import CROSS, SELF
from hf_mlmt.settings.recipe import DataSettings
from hf_mlmt.storage import digest
from hf_mlmt.workflows.data import settings_for
from hf_mlmt.workflows.fingerprint import weights_fingerprint

log = logging.getLogger(__name__)


def analyze(
    model: str,
    data: DataSettings,
    out: Path,
    split: str,
    sampling: Sampling,
    criteria: Criteria,
    prefix: str | None = None,
) -> tuple[Findings, Subject] | None:
    """Pairs that `out` holds already are not measured again. Only the first process gets a result."""
    state, folder, data = processes(), AnalysisFolder(out), settings_for(model, data)
    with state.main_process_first():
        system, corpus = System.load(model, state.device, prefix), Corpus(data)
        system.check(corpus.pairs)
        head_shapes(system.model, system.family)  # a model without heads fails before anything is written
        check_criteria(corpus.pairs, criteria)
        corpus.inventory.report_unread()
        sentences = corpus[split]
    weights = weights_fingerprint(system.model)
    keys = {pair: digest(weights, sentences.of(pair).fingerprint(), asdict(sampling), prefix) for pair in corpus.pairs}
    reading = data.model_dump(include={"detokenize", "encoding", "columns", "keep_slipped"}, exclude_defaults=True)
    groups, unshared = _unshared(system)
    subject = Subject(
        model=model,
        data=[str(source) for source in data.source],
        pairs=data.pairs or ",".join(map(str, corpus.pairs)),
        reading=[f"data.{key}={json.dumps(value)}" for key, value in reading.items()],
        split=sentences.name,
        reliability_target=sampling.reliability,
        is_ours=system.is_ours,
        groups=groups,
        unshared=unshared,
    )

    with claim_for_all(out, MARKER):
        if state.is_main_process:
            folder.begin(weights, subject, criteria, keys)
        state.wait_for_everyone()
        waiting = [pair for pair, key in keys.items() if folder.measurement(pair, key) is None]
        if len(waiting) < len(keys):
            log.info(f"{len(keys) - len(waiting)} of {len(keys)} pairs are measured already.")
        state.wait_for_everyone()  # all must see the same list before any adds to the folder
        mine = waiting[state.process_index :: state.num_processes]
        for number, pair in enumerate(mine, 1):
            found = measure(system, sentences.of(pair), sampling)
            folder.store(pair, keys[pair], found)
            reliability = found.least_reliability()
            log.info(f"[{number}/{len(mine)}] {pair}: {found.sentences} sentences, reliability {reliability:.3f}")
        state.wait_for_everyone()
        if not state.is_main_process:
            return None
        findings = folder.findings()
        folder.write(findings)
        write_report(out, findings, subject, folder.curve())
        return findings, subject


def _unshared(system: System) -> tuple[list[list[str]], list[str]]:
    """The groups with modules of their own, and the kinds of attention among those modules."""
    if not system.is_ours or not (plan := system.model.config.sharing_plan()).routes:
        return [], []
    parts = {"encoder": ["encoder"], "decoder_self": SELF, "cross": CROSS}
    return [list(group) for group in plan.groups], [kind for kind in parts if not plan.shared >= set(parts[kind])]
