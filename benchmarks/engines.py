"""Sentences per second of t5-small at beam 5: stock `generate`, the torch engine, and CTranslate2."""

from functools import partial
from typing import Any

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.fine_tuning import MODEL
from benchmarks.measuring import DEVICE, Options, rates, ratio, spread
from hf_mlmt import load_corpus, pipeline
from hf_mlmt.model.sentences import Segment
from hf_mlmt.translation.ctranslate2_export import find_export
from hf_mlmt.translation.ctranslate2_format import QUANTIZATIONS

SENTENCES, BEAMS, STOCK_BATCH = 96, 5, 32


def run(options: Options) -> dict[str, Any]:
    texts = sorted(load_corpus(options.data / "multi30k", "en:de")["test"].texts(range(SENTENCES))[0], key=len)
    stock, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(MODEL).to(DEVICE), AutoTokenizer.from_pretrained(MODEL)
    translator = pipeline(model=MODEL, device=DEVICE, tgt_lang="de", split_sentences=False, num_beams=BEAMS)

    def generate(sentences: list[str]) -> list[str]:
        outputs = []
        for start in range(0, len(sentences), STOCK_BATCH):
            batch = [f"translate English to German: {text}" for text in sentences[start : start + STOCK_BATCH]]
            inputs = tokenizer(batch, padding=True, return_tensors="pt").to(DEVICE)
            ids = stock.generate(**inputs, num_beams=BEAMS, max_length=3 * inputs["input_ids"].shape[1] + 21)
            outputs += tokenizer.batch_decode(ids, skip_special_tokens=True)
        return outputs

    def exported(engine: Any, sentences: list[str]) -> list[str]:
        return [found[0] for found in engine.translate((Segment(text, "de", "") for text in sentences), "de", BEAMS)]

    engines = {
        "stock generate": generate,
        "torch": lambda lines: [one["translation_text"] for one in translator(lines)],
    }
    engines |= {f"ctranslate2 {name}": partial(exported, find_export(MODEL, name)) for name in QUANTIZATIONS}
    outputs = {name: engine(texts[:2]) for name, engine in engines.items()}  # which loads each

    def turn(name: str) -> float:
        outputs[name] = engines[name](texts)
        return len(texts)

    found = rates({name: partial(turn, name) for name in engines}, min(2, options.repeats))
    return {
        "sentences per second": {name: spread(values) for name, values in found.items()},
        "over stock": {name: ratio(found[name], found["stock generate"]) for name in engines},
        "lines as stock's": {
            name: sum(map(str.__eq__, lines, outputs["stock generate"])) for name, lines in outputs.items()
        },
    }
