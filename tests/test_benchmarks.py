import json

from benchmarks.gpu import compare
from benchmarks.synthetic import write_corpus
from hf_mlmt import MlmtConfig
from hf_mlmt.data.corpus import load_corpus
from tests.toy import SHAPE


def test_the_generated_corpus_holds_as_many_pairs_as_it_says(tmp_path):
    pairs = write_corpus(tmp_path / "ted", share=0.001)
    found = load_corpus(tmp_path / "ted", "all:en")["train"]
    assert len(found.pairs) == 58
    assert json.loads(json.dumps(pairs)) == len(found)


def test_the_gpu_comparison_runs_on_a_cpu():
    found = compare(MlmtConfig(**SHAPE, vocab_size=40, language_tags={"de": 4}), 120)
    assert len(found) == 3 and all(one["speed"] > 0 for one in found.values())
