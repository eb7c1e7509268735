import json

from benchmarks.synthetic import write_corpus
from hf_mlmt.data.corpus import load_corpus


def test_the_generated_corpus_holds_as_many_pairs_as_it_says(tmp_path):
    pairs = write_corpus(tmp_path / "ted", share=0.001)
    found = load_corpus(tmp_path / "ted", "all:en")["train"]
    assert len(found.pairs) == 58
    assert json.loads(json.dumps(pairs)) == len(found)
