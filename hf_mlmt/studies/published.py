"""The papers' own figures and groups: Chiang et al. (2022), and the repository of Sachan and Neubig (2018)."""

from hf_mlmt.settings.pairs import Pair, parse_groups

_SCORED = ("az", "be", "gl", "sk", "ar", "de", "he", "it")
_MISSING = "-"
# BLEU for each of _SCORED, into English and then out of it. The paper has one run from scratch for both parents.
_SCRATCH = "2.1 1.4 2.8 18.5 28.5 32.0 34.8 35.7", "1.3 1.9 3.9 13.1 15.6 27.1 25.4 32.0"
_ONE_WAY = "9.1 15.2 27.4 25.4 23.9 28.3 27.9 31.5", "4.9 9.0 24.2 21.9 15.1 27.9 24.1 33.3"
_TWO_WAY = "8.1 12.6 22.8 24.6 21.7 27.1 26.1 31.1", "3.1 6.2 20.5 18.4 12.7 24.5 21.1 30.5"
_BLEU = {
    "transfer": {
        "one-way: parent": _ONE_WAY,
        "one-way: scratch": _SCRATCH,
        "one-way: load_encoder": ("2.8 1.8 5.9 18.1 30.6 35.5 36.9 35.7", "3.0 5.6 16.7 21.7 17.2 30.0 27.5 34.6"),
        "one-way: load_decoder": ("2.5 1.8 5.7 17.8 27.2 30.3 33.2 35.7", "1.3 2.0 8.1 17.4 16.0 26.7 25.8 32.6"),
        "one-way: freeze_encoder": ("5.0 6.0 19.3 26.3 28.4 33.0 33.6 36.4", "2.7 4.6 14.7 21.1 9.7 24.4 22.6 33.4"),
        "one-way: freeze_decoder": ("3.4 4.1 16.9 24.7 28.1 31.4 33.4 33.6", "1.9 3.7 14.5 17.6 16.2 28.0 25.9 33.3"),
        "one-way: load_both": ("11.5 19.0 29.9 28.0 30.4 33.1 36.2 36.7", "6.4 14.7 26.9 23.5 17.1 31.1 28.2 34.9"),
        "two-way: parent": _TWO_WAY,
        "two-way: scratch": _SCRATCH,
        "two-way: load_encoder": ("5.4 7.0 20.6 28.0 30.9 35.7 37.1 38.1", "2.4 5.0 16.9 21.4 16.9 29.8 27.4 34.4"),
        "two-way: load_decoder": ("1.4 0.5 0.9 20.4 28.9 32.2 34.0 35.3", "1.1 2.2 7.0 17.5 16.0 28.1 25.6 32.5"),
        "two-way: freeze_encoder": ("3.3 5.0 9.3 23.8 25.9 32.4 32.2 34.2", "2.1 0.5 12.6 19.4 10.2 24.4 24.3 33.1"),
        "two-way: freeze_decoder": ("2.0 6.2 20.1 26.9 30.1 34.4 35.9 36.8", "0.9 4.7 15.0 18.8 15.1 27.5 24.9 32.4"),
        "two-way: load_both": ("11.3 19.4 31.8 29.6 31.3 36.0 37.8 38.7", "6.1 13.0 26.4 23.2 17.0 30.3 27.9 34.6"),
    },
    "agreement": {"into": _ONE_WAY, "out_of": _ONE_WAY, "two_way": _TWO_WAY},
    "related": {
        "parent": _TWO_WAY,
        "without_related": ("10.5 17.5 29.7 28.1 25.9 31.3 30.5 34.0", ""),
        "with_related": ("10.5 17.4 28.3 27.0 25.1 30.0 29.9 32.7", ""),
    },
    "clusters": {
        "one-way: parent": _ONE_WAY,
        "one-way: clusters": ("", "7.9 13.9 21.0 26.2 16.7 30.4 27.1 35.4"),
        "one-way: random": ("", "7.0 13.1 23.1 24.7 - - 27.6 35.2"),
        "one-way: closest": ("", "7.8 15.2 28.6"),
        "two-way: parent": _TWO_WAY,
        "two-way: clusters": ("", "7.9 12.8 27.5 24.9 - 30.2 27.0 35.4"),
        "two-way: random": ("", "6.9 13.3 22.5 24.3 - - 27.5 35.2"),
    },
    "specialize": {"parent": _ONE_WAY, "separate_models": ("", "7.9 13.9 21.0 26.2 16.7 30.4 27.1 35.4")},
}
_SETS = ("de+tr", "de+ja", "ro+fr", "de+nl")
# BLEU for the two targets of each of _SETS.
_SHARING = {
    "gnmt_none": ((27.01, 16.07), (27.01, 16.62), (24.38, 40.50), (27.01, 30.64)),
    "gnmt_full": ((29.07, 18.09), (28.24, 17.33), (26.41, 42.46), (28.52, 31.72)),
    "none": ((29.31, 18.62), (29.31, 17.92), (26.81, 42.95), (29.31, 32.43)),
    "full": ((28.74, 18.69), (29.68, 18.50), (28.52, 44.28), (30.45, 33.69)),
    "key_query": ((30.71, 19.67), (30.48, 19.00), (27.58, 43.84), (30.70, 34.05)),
}
_COMPONENTS = ("encoder", "decoder", "cross", "decoder_self")
# Spearman and then top-10 F1, for each of _COMPONENTS.
# The paper's F1 for decoder_self repeats its Spearman column, and is left out.
_AGREEMENT = {
    ("into", "xx:en"): ((0.871, 0.973, 0.978, 0.959), (0.683, 0.925, 0.886)),
    ("out_of", "en:xx"): ((0.806, 0.720, 0.662, 0.771), (0.839, 0.679, 0.585)),
    ("two_way", "xx:en"): ((0.898, 0.967, 0.980, 0.948), (0.704, 0.803, 0.787)),
    ("two_way", "en:xx"): ((0.813, 0.762, 0.677, 0.810), (0.664, 0.690, 0.545)),
    ("two_way", "across"): ((0.44, 0.49), ()),
}

RELATED = ["zh-cn", "it", "es", "vi", "zh-tw", "nl", "fr", "fr-ca", "th", "pt-br", "ru"]
CLUSTERS = {
    "one_way": parse_groups(
        "ja+ko+zh+zh-cn+zh-tw,az+be+bs+cs+da+eo+et+eu+fi+gl+hr+hu+lt+mk+nb+pl+sk+sl+sq+sr+sv+tr+uk,"
        "bn+hi+hy+ka+ku+mr+my+ta+th+ur,ar+bg+de+el+es+fa+fr+fr-ca+he+id+it+ms+nl+pt+pt-br+ro+ru+vi,kk+mn"
    ),
    "two_way": parse_groups(
        "be+bg+bs+cs+de+el+es+fr+fr-ca+gl+he+hr+it+lt+mk+pl+pt+pt-br+ro+ru+sk+sl+sq+sr+uk,"
        "ar+fa+ja+ko+th+vi+zh+zh-cn+zh-tw,bn+hi+hy+ka+ku+mr+my+ur,az+da+eo+et+fi+hu+id+ms+nb+nl+sv+tr,eu+kk+mn+ta"
    ),
}
RANDOM = parse_groups(
    "pt+fa+fr+kk+hi+da+hu+de+nl+ar+hy+zh-cn,"
    "sr+fi+be+ko+ru+ur+it+id+el+eu+sq+zh+bs+bn+sv+bg+my+ro+ta+sl+et+ku+mn+uk+he+tr,"
    "mk+mr,ms+pl+pt-br+cs+zh-tw+es,vi+eo+hr+nb+fr-ca+az+sk+ka+lt+th+ja+gl"
)
CLOSEST = {"az": ["eu", "fi", "tr"], "be": ["it", "uk"], "gl": ["pt", "es", "lt", "it", "pt-br"]}


def bleu(study: str | None, condition: str, pair: Pair) -> float | None:
    """Return the paper's BLEU for a condition and a pair, if it has one."""
    if study == "sharing":
        return _sharing_bleu(condition, pair)
    if study not in _BLEU or condition not in _BLEU[study] or "en" not in pair:
        return None
    into, out_of = _BLEU[study][condition]
    figures = into if pair.tgt == "en" else out_of
    language = pair.src if pair.tgt == "en" else pair.tgt
    figure = dict(zip(_SCORED, figures.split(), strict=False)).get(language, _MISSING)
    return None if figure == _MISSING else float(figure)


def agreement(study: str | None, condition: str, scope: str, component: str) -> dict[str, float | None]:
    """Return the paper's agreement for a condition, as far as it has one."""
    if study != "agreement" or (condition, scope) not in _AGREEMENT:
        return {"published_spearman": None, "published_f1": None}
    spearman, f1 = _AGREEMENT[condition, scope]
    return {
        "published_spearman": dict(zip(_COMPONENTS, spearman, strict=False)).get(component),
        "published_f1": dict(zip(_COMPONENTS, f1, strict=False)).get(component),
    }


def _sharing_bleu(condition: str, pair: Pair) -> float | None:
    """Look up a condition such as `de+tr: key_query`."""
    targets, _, strategy = condition.rpartition(": ")
    if pair.src != "en" or targets not in _SETS or strategy not in _SHARING:
        return None
    figures = _SHARING[strategy][_SETS.index(targets)]
    return figures[targets.split("+").index(pair.tgt)]
