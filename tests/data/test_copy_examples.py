import random
import re
from itertools import islice

import pytest

from hf_mlmt import MlmtConfig, load_corpus
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.copy_examples import CopyExamples
from hf_mlmt.data.batching.encoded import encode_split
from tests.toy import write_cipher


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    corpus = load_corpus(write_cipher(tmp_path_factory.mktemp("cipher"), random.Random(0)), "en:de")
    tokenizer = corpus.train_tokenizer(1200)
    bitexts = encode_split(corpus["train"], tokenizer, MlmtConfig(language_tags={"de": 4}), 256)[0]
    return BatchPlan(bitexts, 800, 2.0, False, 0), tokenizer


def test_a_stand_in_replaces_a_word_and_its_translation(prepared):
    plan, tokenizer = prepared
    copying, changed, total = CopyExamples(plan, tokenizer, 0.3, 256), 0, 0
    for number, batch in enumerate(islice(plan, 10)):
        texts = [tokenizer.decode(list(ids), skip_special_tokens=True).split() for ids in copying.sides(batch, number)]
        for source, target in zip(texts[::2], texts[1::2], strict=True):
            assert [word if re.fullmatch(r"X\d", word) else word[::-1] for word in reversed(target)] == source
            changed, total = changed + any("X" in word for word in source), total + 1
    assert changed / total == pytest.approx(0.3, abs=0.06)
