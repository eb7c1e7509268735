"""What head importance has found, in plain sentences."""

from collections.abc import Sequence

from hf_mlmt.analysis.clusters import FEWEST_LANGUAGES
from hf_mlmt.analysis.findings import Findings
from hf_mlmt.analysis.folder import AnalysisScope
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.pairs import Pair

COMPONENT_NAMES = {
    "encoder": "encoder",
    "decoder": "decoder",
    "decoder_self": "decoder self-attention",
    "cross": "cross-attention",
}
_NAMED_AT_MOST = 8


def pair_name(pair: Pair) -> str:
    """Return a pair in words."""
    return f"{language_name(pair.src)} → {language_name(pair.tgt)}"


def scope_name(scope: str, pivot: str) -> str:
    """Return a set of comparisons in words."""
    into, out_of = f"into {language_name(pivot)}", f"out of {language_name(pivot)}"
    return {f"xx:{pivot}": into, f"{pivot}:xx": out_of, "across": "across directions", "all": "all pairs"}[scope]


def listed(names: Sequence[str]) -> str:
    """Join names as a sentence lists them."""
    if len(names) > _NAMED_AT_MOST:
        names = [*names[: _NAMED_AT_MOST - 1], f"{len(names) - _NAMED_AT_MOST + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def sentences(findings: Findings, analyzed: AnalysisScope) -> list[str]:
    """Return the findings in plain sentences, the most important first."""
    parts = _groups(findings), _agreement(findings), _extremes(findings), _reliability(findings, analyzed)
    return [part for part in parts if part]


def _groups(findings: Findings) -> str:
    clusters, pivot = findings.clusters, language_name(findings.directions.pivot)
    if clusters is None:
        return (
            f"Finding clusters takes at least {FEWEST_LANGUAGES} target languages out of "
            f"{pivot}, and these pairs have {len(findings.languages)}."
        )
    groups = "; ".join(listed([language_name(language) for language in group]) for group in findings.groups)
    if clusters.doubts:
        return (
            f"The data supports no clusters of target languages. The best split into "
            f"{len(findings.groups)} groups does not hold up: {listed(clusters.doubts)}."
        )
    return f"The {len(findings.languages)} target languages form {len(findings.groups)} groups: {groups}."


def _agreement(findings: Findings) -> str:
    pivot, parts = findings.directions.pivot, []
    for scope in findings.directions.scopes():
        encoder, decoder = findings.summary(scope, "encoder"), findings.summary(scope, "decoder")
        assert encoder is not None and decoder is not None
        values = f"{encoder.spearman:.2f} in the encoder and {decoder.spearman:.2f} in the decoder"
        levels = [findings.untrained_summary(scope, component) for component in ("encoder", "decoder")]
        if untrained := [f"{level.spearman:.2f}" for level in levels if level]:
            values += f" (an untrained model has {listed(untrained)})"
        parts.append(f"{scope_name(scope, pivot)}, {values}")
    if not parts:
        return "One pair has nothing to be compared with. Analyse several to see what they share."
    return f"On a scale where 1 means that two pairs rely on the same heads, the mean agreement is: {'; '.join(parts)}."


def _extremes(findings: Findings) -> str:
    pivot, scopes = findings.directions.pivot, findings.directions.scopes()
    for scope, component, side, role in [
        (f"{pivot}:xx", "decoder", 1, "targets"),
        (f"xx:{pivot}", "encoder", 0, "sources"),
    ]:
        if len(cells := scopes.get(scope, [])) > 1:
            matrix = findings.agreement[component].spearman
            near, far = (
                f"{listed([language_name(findings.pairs[i][side]) for i in cell])} ({matrix[cell]:.2f})"
                for cell in (max(cells, key=matrix.__getitem__), min(cells, key=matrix.__getitem__))
            )
            return f"In the {component}, the {role} most alike are {near}, and those least alike are {far}."
    return ""


def _reliability(findings: Findings, analyzed: AnalysisScope) -> str:
    found = {pair: measurement.least_reliability() for pair, measurement in findings.measurements.items()}
    target, worst = analyzed.reliability_target, min(found, key=found.__getitem__)
    short = sum(value < target for value in found.values())
    if not short:
        return f"The scores are steady: for every pair, two halves of its sample agree at {found[worst]:.2f} or more."
    return (
        f"For {short} of {len(found)} pairs, two halves of the sample agree at less than the target of {target:g} "
        f"(at worst {found[worst]:.3f}, for {pair_name(worst)}). That noise lowers their agreement with other pairs; "
        "more sentences would reduce it."
    )


def caveat(findings: Findings, analyzed: AnalysisScope) -> str:
    """Say which comparisons are between heads that have the same number but not the same weights."""
    group_of = {language: index for index, group in enumerate(analyzed.groups) for language in group}
    used = sorted({group_of[pair.tgt] for pair in findings.pairs if pair.tgt in group_of})
    if len(used) < 2:
        return ""
    groups = "; ".join(listed([language_name(language) for language in analyzed.groups[index]]) for index in used)
    if not analyzed.unshared:
        return f"This model has per-language modules ({groups}), but none in attention: all pairs use the same heads."
    kinds = listed([COMPONENT_NAMES[kind] for kind in analyzed.unshared])
    spared = "" if "encoder" in analyzed.unshared else ", nor is the encoder"
    return (
        f"This model has separate {kinds} weights for these targets: {groups}. Between two pairs whose targets have "
        "separate weights, heads with the same number are not the same parameters: their agreement there shows a like "
        "use of heads, not sharing, so take any groups based on it with care. "
        f"Pairs whose targets share weights are not affected{spared}."
    )
