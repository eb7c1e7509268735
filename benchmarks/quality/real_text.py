"""How much of what must not be translated comes through, and what that protection costs plain text."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from benchmarks.common.measuring import DEVICE, Options, Result
from benchmarks.common.multi30k import PAIR, tiny_model
from benchmarks.common.stock import BEAMS, T5_SMALL
from hf_mlmt import load_corpus
from hf_mlmt.evaluation.metric import score
from hf_mlmt.model.decoding.hypotheses import Hypothesis, Source
from hf_mlmt.translation.translator import Translator, segments_of

T5_SENTENCES = 300  # of each plain test set
# Each of these values replaces a word.
VALUES = {
    "placeholders": ["{name}", "%(count)d", "${x}", "%s", "{{ user.name }}", "{0}"],
    "URLs": ["https://example.org/a_b?c=1&d=2", "www.example.com/Help", "http://example.net/x#y"],
    "e-mail addresses": ["jo.doe+news@example.org", "info@example.com"],
    "code": ["`x = f(1)`", "`--dry-run`", "<code>a.b()</code>"],
}
EMOJI = ["😀", "👍🏽", "👨‍👩‍👧", "🇩🇪", "❤️"]
TAGS = [("<b>", "</b>"), ('<a href="/x">', "</a>"), ("<em>", "</em>")]
# Tags are put around these words. Their German stems show whether the tags land on the right word.
GERMAN_STEMS = {
    "dog": "hund",
    "red": "rot",
    "street": "straß",
    "water": "wasser",
    "blue": "blau",
    "table": "tisch",
    "children": "kind",
    "building": "gebäude",
    "playing": "spiel",
    "woman": "frau",
}

Texts = tuple[list[str], list[str]]  # sources and references
Translate = Callable[[list[str]], list[str]]


@dataclass(frozen=True)
class Case:
    """A text with inserted spans, which its translation must have once each and in order."""

    text: str
    spans: list[str]


def run(options: Options) -> Result:
    captions = load_corpus(options.data / "multi30k", str(PAIR))["test"]
    news = load_corpus(options.data / "ntrex", str(PAIR))["test"]
    all_captions = {"Multi30k": captions.texts(range(len(captions)))}
    t5_texts = {"Multi30k": captions.texts(range(T5_SENTENCES)), "NTREX": news.texts(range(T5_SENTENCES))}
    return {
        "Multi30k model": _measure(str(tiny_model(options)), 200, all_captions),
        "without copy examples": _measure(str(tiny_model(options, copy_share=0)), 200, all_captions),
        "t5-small": _measure(T5_SMALL, 50, t5_texts),
    }


class _CachedSearch:
    """Searches each source only once, and counts the sources that it is asked for."""

    def __init__(self, search: Callable[[list[Source]], list[list[Hypothesis]]]) -> None:
        self.search = search
        self.requests = 0
        self.hypotheses: dict[tuple[int, ...], list[Hypothesis]] = {}

    def __call__(self, sources: list[Source]) -> list[list[Hypothesis]]:
        self.requests += len(sources)
        new_sources = [source for source in sources if tuple(source.ids) not in self.hypotheses]
        for source, hypotheses in zip(new_sources, self.search(new_sources), strict=True):
            self.hypotheses[tuple(source.ids)] = hypotheses
        return [self.hypotheses[tuple(source.ids)] for source in sources]


def _measure(model: str, cases_per_kind: int, test_sets: dict[str, Texts]) -> Result:
    engine = Translator.load(model, DEVICE).engine(num_beams=BEAMS)
    search = _CachedSearch(engine.search)

    def translate(texts: list[str], protects: bool) -> list[str]:
        outputs = replace(engine, search=search, protects=protects).translate(segments_of(PAIR, texts))
        return [alternatives[0].text for alternatives in outputs]

    protected = partial(translate, protects=True)
    unprotected = partial(translate, protects=False)
    sources, references = test_sets["Multi30k"]
    result: Result = {}
    for kind, cases in make_cases(sources, cases_per_kind).items():
        texts = [case.text for case in cases]
        earlier_requests = search.requests
        translations = protected(texts)
        searches_per_case = (search.requests - earlier_requests) / len(cases)
        result[kind] = {
            "further searches": searches_per_case - 1,
            "through": _share_intact(cases, translations),
            "unprotected": _share_intact(cases, unprotected(texts)),
        }
        if kind == "tags":
            result[kind]["around the right word"] = _share_rightly_placed(texts, translations)

    count = 2 * cases_per_kind
    capitals = [text.upper() for text in sources[:count]]
    ordinary_chrf = _caseless_chrf(protected(sources[:count]), references[:count])
    result["share of chrF in capitals"] = {
        "protected": round(_caseless_chrf(protected(capitals), references[:count]) / ordinary_chrf, 3),
        "unprotected": round(_caseless_chrf(unprotected(capitals), references[:count]) / ordinary_chrf, 3),
    }
    for name, test_set in test_sets.items():
        result[f"BLEU on {name}"] = {
            "protected": _bleu(protected, test_set),
            "unprotected": _bleu(unprotected, test_set),
        }
    return result


def make_cases(sources: list[str], count: int) -> dict[str, list[Case]]:
    """Return up to `count` cases of each kind, each made by changing one word of a source."""
    rng = random.Random(0)

    def change_a_word(pattern: str, change: Callable[[str], Case]) -> list[Case]:
        cases = []
        matching_sources = [text for text in sources if re.search(pattern, text)]
        for text in matching_sources[:count]:
            word = rng.choice(list(re.finditer(pattern, text)))
            changed = change(word[0])
            cases.append(Case(text[: word.start()] + changed.text + text[word.end() :], changed.spans))
        return cases

    def to_value(values: list[str], _word: str) -> Case:
        value = rng.choice(values)
        return Case(value, [value])

    def with_emoji(word: str) -> Case:
        emoji = rng.choice(EMOJI)
        return Case(f"{emoji} {word}", [emoji])

    def to_number(_word: str) -> Case:
        number = str(rng.randrange(1000, 10**6))
        return Case(number, [number])

    def with_tags(word: str) -> Case:
        opening, closing = rng.choice(TAGS)
        return Case(opening + word + closing, [opening, closing])

    word_after_article = r"(?:(?<= a )|(?<= the ))\w+"
    cases = {kind: change_a_word(word_after_article, partial(to_value, values)) for kind, values in VALUES.items()}
    cases["emoji"] = change_a_word(r"(?<= )\w+", with_emoji)
    cases["numbers"] = change_a_word(r"(?i)\b(?:two|three|four|several|many)\b", to_number)
    cases["tags"] = change_a_word(rf"\b(?:{'|'.join(GERMAN_STEMS)})\b", with_tags)
    return cases


def _share_intact(cases: list[Case], translations: list[str]) -> float:
    return fmean(_is_intact(case.spans, translation) for case, translation in zip(cases, translations, strict=True))


def _is_intact(spans: list[str], translation: str) -> bool:
    if spans[0].isdigit():
        without_thousands_separators = re.sub(r"(?<=\d)[., ](?=\d{3}\b)", "", translation)
        return re.findall(r"\d+", without_thousands_separators).count(spans[0]) == 1
    has_each_once = all(translation.count(span) == 1 for span in spans)
    return has_each_once and sorted(spans, key=translation.find) == spans


def _share_rightly_placed(texts: list[str], translations: list[str]) -> float:
    """Of the translations that have the expected word, return the share in which the tags enclose it."""
    enclosed = re.compile(r">(.*)</")
    is_right = []
    for text, translation in zip(texts, translations, strict=True):
        stem = GERMAN_STEMS[enclosed.findall(text)[0]]
        if stem in translation.lower():
            is_right.append(stem in enclosed.findall(translation.lower())[0])
    return round(fmean(is_right), 3)


def _caseless_chrf(translations: list[str], references: list[str]) -> float:
    return score([text.upper() for text in translations], [text.upper() for text in references], PAIR.tgt)["chrf"]


def _bleu(translate: Translate, test_set: Texts) -> float:
    sources, references = test_set
    return round(score(translate(sources), references, PAIR.tgt)["bleu"], 2)
