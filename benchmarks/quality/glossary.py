"""How many of a glossary's terms are respected, if no wanted translation is the model's own."""

import random
import re
from collections import Counter
from statistics import fmean

from benchmarks.common.measuring import Options, Result
from benchmarks.common.multi30k import PAIR, tiny_model, training_lines
from benchmarks.common.stock import T5_SMALL
from hf_mlmt import pipeline

TERMS = 200
SKIPPED_WORDS = 100  # The most frequent words are no one's terms.
LINES_WITHOUT_TERMS = 100


def run(options: Options) -> Result:
    test = (options.data / "multi30k/test.en").read_text(encoding="utf-8").splitlines()
    glossary = _glossary(test, training_lines(options, PAIR.tgt))
    with_terms = list(dict.fromkeys(next(line for line in test if term in _words(line)) for term in glossary))
    without_terms = [line for line in test if glossary.keys().isdisjoint(_words(line))][:LINES_WITHOUT_TERMS]
    models = {"t5-small": T5_SMALL, "A tiny model from nothing": str(tiny_model(options))}
    return {name: _measure(model, glossary, with_terms, without_terms) for name, model in models.items()}


def _words(line: str) -> list[str]:
    return re.findall(r"[\w-]+", line.lower())


def _glossary(sources: list[str], targets: list[str]) -> dict[str, str]:
    """Give frequent English words each a German noun at random."""
    counts = Counter(word for line in sources for word in _words(line) if len(word) > 3)
    terms = [word for word, _ in counts.most_common(SKIPPED_WORDS + TERMS)[SKIPPED_WORDS:]]
    nouns = sorted({word for line in targets for word in line.split()[1:] if word.istitle() and word.isalpha()})
    return dict(zip(terms, random.Random(0).sample(nouns, TERMS), strict=True))


def _measure(model: str, glossary: dict[str, str], with_terms: list[str], without_terms: list[str]) -> Result:
    translator = pipeline(model=model, src_lang=PAIR.src, tgt_lang=PAIR.tgt)
    lines = with_terms + without_terms
    plain = [result["translation_text"] for result in translator(lines)]
    guided = [result["translation_text"] for result in translator(lines, glossary=glossary)]

    def have_wanted(translations: list[str]) -> list[bool]:
        """Look for each wanted translation letter for letter, and so not by the product's own rule."""
        found = zip(lines, translations, strict=True)
        return [glossary[word] in text for line, text in found for word in _words(line) if word in glossary]

    unchanged = [before == after for before, after in zip(plain, guided, strict=True)][len(with_terms) :]
    return {
        "terms": len(glossary),
        "occurrences": len(have_wanted(guided)),
        "respected without the glossary": round(fmean(have_wanted(plain)), 4),
        "respected": round(fmean(have_wanted(guided)), 4),
        "lines without a term": len(unchanged),
        "unchanged": round(fmean(unchanged), 4),
    }
