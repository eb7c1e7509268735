"""What head importance has found, in plain sentences."""

from collections.abc import Iterable, Sequence

from hf_mlmt.analysis.clusters import FEWEST_LANGUAGES
from hf_mlmt.analysis.findings import Comparison, Findings
from hf_mlmt.analysis.folder import AnalysisScope
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.pairs import Pair

COMPONENT_NAMES = {
    "encoder": "encoder",
    "decoder": "decoder",
    "decoder_self": "decoder self-attention",
    "cross": "cross-attention",
}
MOST_LISTED = 8


def pair_name(pair: Pair) -> str:
    """Return a pair in words."""
    return f"{language_name(pair.src)} → {language_name(pair.tgt)}"


def scope_name(scope: str, pivot: str) -> str:
    """Return a set of comparisons in words."""
    names = {
        f"xx:{pivot}": f"into {language_name(pivot)}",
        f"{pivot}:xx": f"out of {language_name(pivot)}",
        "across": "across directions",
        "all": "all pairs",
    }
    return names[scope]


def listed(names: Sequence[str]) -> str:
    """Join names as a sentence lists them. The end of a long list is only counted."""
    if len(names) > MOST_LISTED:
        shown = names[: MOST_LISTED - 1]
        names = [*shown, f"{len(names) - len(shown)} more"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def sentences(findings: Findings, analyzed: AnalysisScope) -> list[str]:
    """Return the findings in plain sentences, the most important first."""
    candidates = [_groups(findings), _agreement(findings), _extremes(findings), _reliability(findings, analyzed)]
    return [sentence for sentence in candidates if sentence]


def caveat(findings: Findings, analyzed: AnalysisScope) -> str:
    """Say which comparisons are between heads that have the same number but not the same weights."""
    return " ".join(filter(None, [_caveat_on_targets(findings, analyzed), _caveat_on_sources(findings, analyzed)]))


def _caveat_on_sources(findings: Findings, analyzed: AnalysisScope) -> str:
    sources = {pair.src for pair in findings.pairs}
    owners = sorted(sources.intersection(analyzed.sources_with_own_heads or ()))
    if not owners or len(sources) < 2:
        return ""
    return (
        f"The encoder's attention has separate weights for some sources ({', '.join(owners)}). Between pairs whose "
        "sources have separate weights, the encoder's agreement shows a similar use of heads, not sharing."
    )


def _caveat_on_targets(findings: Findings, analyzed: AnalysisScope) -> str:
    targets = {pair.tgt for pair in findings.pairs}
    compared = [group for group in analyzed.groups if targets.intersection(group)]
    if len(compared) < 2:
        return ""
    groups = _listed_groups(compared)
    if not analyzed.unshared:
        return f"This model has per-language modules ({groups}), but none in attention: all pairs use the same heads."
    kinds = listed([COMPONENT_NAMES[kind] for kind in analyzed.unshared])
    nor_encoder = "" if "encoder" in analyzed.unshared else ", nor is the encoder"
    return (
        f"This model has separate {kinds} weights for these targets: {groups}. Between two pairs whose targets have "
        "separate weights, heads with the same number are not the same parameters: their agreement there shows a "
        "similar use of heads, not sharing, so treat clusters that rest on it with care. "
        f"Pairs whose targets share weights are not affected{nor_encoder}."
    )


def map_caption(findings: Findings) -> str:
    """Say how the map of the languages was made, and so what its distances mean."""
    language_map = findings.language_map
    assert language_map is not None
    if language_map.is_tsne:
        method = "The map (t-SNE) keeps neighbours near each other, but its long distances mean little."
    else:
        method = "The map shows the first two principal components of their scores."
    if language_map.spread == 1:
        return method
    return (
        f"{method} Two dimensions cannot show these clusters as they are, so each language's distance from the centre "
        f"of its cluster was first cut to {language_map.spread:.0%}. The clusters look more distinct than they are."
    )


def _listed_languages(codes: Iterable[str]) -> str:
    return listed([language_name(code) for code in codes])


def _listed_groups(groups: Iterable[Sequence[str]]) -> str:
    return "; ".join(_listed_languages(group) for group in groups)


def _groups(findings: Findings) -> str:
    if findings.clusters is None:
        return (
            f"Finding clusters takes at least {FEWEST_LANGUAGES} target languages out of "
            f"{language_name(findings.directions.pivot)}, and these pairs have {len(findings.languages)}."
        )
    groups = findings.groups
    if findings.clusters.doubts:
        return (
            f"The data supports no clusters of target languages. The best split into "
            f"{len(groups)} clusters does not hold up: {listed(findings.clusters.doubts)}."
        )
    return f"The {len(findings.languages)} target languages form {len(groups)} clusters: {_listed_groups(groups)}."


def _agreement(findings: Findings) -> str:
    means = [_agreement_in(findings, scope) for scope in findings.directions.scopes()]
    if not means:
        return "One pair has nothing to be compared with. Analyse several to see what they share."
    return f"On a scale where 1 means that two pairs rely on the same heads, the mean agreement is: {'; '.join(means)}."


def _agreement_in(findings: Findings, scope: str) -> str:
    encoder = findings.summary(scope, "encoder")
    decoder = findings.summary(scope, "decoder")
    assert encoder is not None and decoder is not None
    name = scope_name(scope, findings.directions.pivot)
    text = f"{name}, {encoder.spearman:.2f} in the encoder and {decoder.spearman:.2f} in the decoder"

    untrained_encoder = findings.untrained_summary(scope, "encoder")
    untrained_decoder = findings.untrained_summary(scope, "decoder")
    if untrained_encoder and untrained_decoder:
        text += f" (an untrained model has {untrained_encoder.spearman:.2f} and {untrained_decoder.spearman:.2f})"
    return text


def _extremes(findings: Findings) -> str:
    """Name the most and the least similar targets, or else sources."""
    pivot = findings.directions.pivot
    scopes = findings.directions.scopes()
    out_of = scopes.get(f"{pivot}:xx", [])
    into = scopes.get(f"xx:{pivot}", [])
    if len(out_of) > 1:
        return _extremes_among(findings, out_of, "decoder", "targets")
    if len(into) > 1:
        return _extremes_among(findings, into, "encoder", "sources")
    return ""


def _extremes_among(findings: Findings, comparisons: list[Comparison], component: str, role: str) -> str:
    correlations = findings.agreement[component].spearman
    languages = [pair.tgt if role == "targets" else pair.src for pair in findings.pairs]

    def described(comparison: Comparison) -> str:
        names = _listed_languages(languages[index] for index in comparison)
        return f"{names} ({correlations[comparison]:.2f})"

    most = described(max(comparisons, key=lambda comparison: correlations[comparison]))
    least = described(min(comparisons, key=lambda comparison: correlations[comparison]))
    return f"In the {component}, the {role} most alike are {most}, and those least alike are {least}."


def _reliability(findings: Findings, analyzed: AnalysisScope) -> str:
    reliabilities = {pair: measurement.least_reliability() for pair, measurement in findings.measurements.items()}
    target = analyzed.reliability_target
    worst_pair = min(reliabilities, key=lambda pair: reliabilities[pair])
    worst = reliabilities[worst_pair]
    if worst >= target:
        return f"The scores are steady: for every pair, two halves of its sample agree at {worst:.2f} or more."
    below_target = sum(reliability < target for reliability in reliabilities.values())
    return (
        f"For {below_target} of {len(reliabilities)} pairs, two halves of the sample agree at less than the target of "
        f"{target:g} (at worst {worst:.3f}, for {pair_name(worst_pair)}). That noise lowers their agreement with "
        "other pairs; more sentences would reduce it."
    )
