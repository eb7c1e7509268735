import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForSeq2SeqLM

from hf_mlmt import MlmtConfig
from hf_mlmt.model.sharing.strategies import PARTS
from tests.toy import TAGS, random_batch, random_model, row_alone

EMBEDDING, ENCODER = r"encoder\.embedding", r"encoder\.(layers|norm)|decoder.*_attention_norm"
# Written out apart from the package's table: the weights that each strategy shares.
SHARED = {
    "none": [],
    "embedding": [EMBEDDING],
    "encoder": [EMBEDDING, ENCODER],
    "ffn": [EMBEDDING, ENCODER, r"decoder.*\.ffn"],
    "self_attention": [EMBEDDING, ENCODER, r"decoder.*\.self_attention\."],
    "cross_attention": [EMBEDDING, ENCODER, r"decoder.*\.cross_attention\."],
    "key_query": [EMBEDDING, ENCODER, r"decoder.*_attention\.[kq]\."],
    "key_value": [EMBEDDING, ENCODER, r"decoder.*_attention\.[kv]\."],
    "full": [".*"],
    ("ffn", "cross_attention.out"): [r"decoder.*\.ffn", r"decoder.*\.cross_attention\.out"],
}
strategies = pytest.mark.parametrize(
    "sharing", [name if isinstance(name, str) else list(name) for name in SHARED], ids=str
)


def used_by(model, tag):
    model.zero_grad()
    model(**random_batch([tag, tag]), loss_only=True).loss.backward()
    return {name for name, weight in model.named_parameters() if weight.grad is not None}


@strategies
def test_languages_have_exactly_the_shared_parts_in_common(sharing):
    model = random_model(sharing)
    used = [used_by(model, tag) for tag in TAGS.values()]
    patterns = SHARED[sharing if isinstance(sharing, str) else tuple(sharing)]
    names = {name for name, _ in model.named_parameters()}
    expected = {name for name in names if any(re.match(pattern, name) for pattern in patterns)}
    assert used[0] & used[1] == used[0] & used[2] == used[1] & used[2] == expected
    assert set.union(*used) == names
    assert {len(one) for one in used} == {len(list(random_model("full").parameters()))}


@strategies
def test_a_mixed_batch_equals_its_rows_alone(sharing):
    model, batch = random_model(sharing), random_batch()
    logits = model(**batch).logits
    inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
    outputs = {beams: model.generate(**inputs, num_beams=beams, max_new_tokens=6) for beams in (1, 3)}
    for row in range(len(logits)):
        alone = row_alone(batch, row)
        torch.testing.assert_close(logits[row, : alone["labels"].shape[1]], model(**alone).logits[0], atol=1e-4, rtol=0)
        for beams, together in outputs.items():
            expected = model.generate(alone["input_ids"], num_beams=beams, max_new_tokens=6, use_cache=False)[0]
            assert together[row, : len(expected)].tolist() == expected.tolist()


@given(
    st.lists(st.sampled_from(PARTS), unique=True),
    st.sampled_from([None, [["de"]], [["tr", "de"], ["nl"]]]),
    st.lists(st.sampled_from(list(TAGS.values())), min_size=1, max_size=6),
    st.integers(0, 99),
)
def test_with_any_parts_groups_and_rows_a_batchs_gradient_is_the_sum_of_its_rows(parts, groups, tags, seed):
    model, batch = random_model(parts, language_groups=groups), random_batch(tags, seed)

    def gradients(batches):
        model.zero_grad()
        for one in batches:
            model(**one, loss_only=True, num_items_in_batch=20).loss.backward()
        return {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}

    alone = gradients(row_alone(batch, row) for row in range(len(tags)))
    torch.testing.assert_close(gradients([batch]), alone, atol=1e-4, rtol=1e-3)


@strategies
def test_saving_and_loading_changes_nothing(sharing, tmp_path):
    model, batch = random_model(sharing), random_batch()
    model.save_pretrained(tmp_path)
    loaded = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert type(loaded) is type(model)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert torch.equal(loaded(**batch).logits, model(**batch).logits)
    assert all(weight.requires_grad for weight in loaded.parameters())


def test_a_group_has_one_copy_and_the_unnamed_languages_form_another():
    model = random_model("key_query", language_groups=[["de"]])
    nl, de, tr = (used_by(model, tag) for tag in TAGS.values())
    assert nl == tr != de


def test_a_first_id_that_is_no_tag_is_refused():
    with pytest.raises(ValueError, match="Row 1 starts with id 9, which is not a language tag"):
        random_model()(**random_batch([4, 9]))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"sharing": "keyquery"}, "Did you mean 'key_query'"),
        ({"sharing": ["encoder", "self_attention.x"]}, "Unknown part 'self_attention.x'"),
        ({"language_groups": [["de", "fr"]]}, "Unknown target language 'fr'.*nl, de, tr"),
        ({"language_groups": [["de"], ["de"]]}, "'de' twice"),
        ({"d_model": 30}, "multiple of the number of heads"),
        ({"format_version": 4}, "Upgrade hf_mlmt"),
    ],
)
def test_a_bad_config_names_its_fault(fields, message):
    with pytest.raises(ValueError, match=message):
        MlmtConfig(language_tags=TAGS, **fields)
