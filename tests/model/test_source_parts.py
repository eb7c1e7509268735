"""Encoder parts that source languages own, against plain models that are given each source's weights by hand."""

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

from hf_mlmt import MlmtConfig, specialize
from tests.toy import TAGS, random_batch, random_model, row_alone

BY_SOURCE = {
    "encoder.1.self_attention.q": {"from gl": 2, "from pt+es": 3},
    "encoder.1.self_attention.heads": {"from pt": "mask"},
    "encoder.2.self_attention.v": {"from es": "copy"},
    "encoder.2.ffn": {"from gl": "copy", "from es+pt": 4},
}
SOURCES = ["az", "es", "gl", "pt"]
# The rows of `random_batch()`, whose tags are tr, nl, de, nl and tr.
PAIRS = [("gl", "tr"), ("es", "nl"), ("az", "de"), ("pt", "nl"), ("es", "tr")]
sharings = pytest.mark.parametrize("sharing", ["full", "key_query", "none"])


def source_model(sharing="full", **changes):
    return random_model(sharing, **{"plan": BY_SOURCE, "source_languages": SOURCES} | changes)


def ids_of(model, pairs):
    return torch.tensor([model.config.language_id(*pair) for pair in pairs])


def by_hand(model, source):
    """The shared model in which every weight is what BY_SOURCE means for one source."""
    stored = model.state_dict()
    plain = random_model()
    weights = {name: stored[name].clone() for name in plain.state_dict()}
    attention = "encoder.layers.0.self_attention"
    layer = "encoder.layers.1"

    def add(matrix, difference, rows):
        weights[f"{matrix}.weight"] += stored[f"{difference}.up"][rows].T @ stored[f"{difference}.down"][rows]

    def take_copy(*modules):
        for module in modules:
            for name in [name for name in weights if name.startswith(f"{module}.0.")]:
                weights[name] = stored[name.replace(f"{module}.0.", f"{module}.1.")]

    if source == "gl":
        add(f"{attention}.q.0", f"{attention}.differences.q", slice(0, 2))
        take_copy(f"{layer}.ffn", f"{layer}.ffn_norm")
    if source in ("es", "pt"):
        add(f"{attention}.q.0", f"{attention}.differences.q", slice(2, 5))
        for name in ("fc1", "fc2"):
            add(f"{layer}.ffn.0.{name}", f"{layer}.ffn_differences.{name}", slice(0, 4))
    if source == "es":
        take_copy(f"{layer}.self_attention.v")
    if source == "pt":
        weights[f"{attention}.out.0.weight"] *= stored[f"{attention}.learned_mask.factors"].repeat_interleave(8)
    plain.load_state_dict(weights)
    return plain


def test_each_row_gets_what_the_plan_gives_its_source():
    model = source_model()
    batch = random_batch()
    logits = model(**batch, language_ids=ids_of(model, PAIRS)).logits
    for row, (source, _) in enumerate(PAIRS):
        expected = by_hand(model, source)(**row_alone(batch, row)).logits[0]
        torch.testing.assert_close(logits[row, : len(expected)], expected, atol=2e-4, rtol=0)


@sharings
def test_a_mixed_batch_equals_its_rows_alone(sharing):
    model = source_model(sharing)
    batch = random_batch()
    language_ids = ids_of(model, PAIRS)
    together = model(**batch, language_ids=language_ids, num_items_in_batch=1)
    inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
    sources = [source for source, _ in PAIRS]
    generated = {
        beams: model.generate(**inputs, src_lang=sources, num_beams=beams, max_new_tokens=6) for beams in (1, 3)
    }
    losses = []
    for row, (source, target) in enumerate(PAIRS):
        rows = row_alone(batch, row)
        alone = model(**rows, language_ids=language_ids[row, None], num_items_in_batch=1)
        losses.append(alone.loss)
        torch.testing.assert_close(together.logits[row, : alone.logits.shape[1]], alone.logits[0], atol=2e-4, rtol=0)
        for beams, outputs in generated.items():
            options = {"num_beams": beams, "max_new_tokens": 6, "use_cache": False}
            [expected] = model.generate(rows["input_ids"][:, 1:], src_lang=source, tgt_lang=target, **options)
            assert outputs[row, : len(expected)].tolist() == expected.tolist()
    torch.testing.assert_close(together.loss, sum(losses))


@sharings
def test_the_trainers_packed_batch_has_the_gradient_of_its_rows(sharing):
    model = source_model(sharing)
    batch = random_batch()
    language_ids = ids_of(model, PAIRS)

    def gradients(batches):
        model.zero_grad()
        for inputs in batches:
            model(**inputs, num_items_in_batch=20).loss.backward()
        return {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}

    alone = gradients(row_alone(batch, row) | {"language_ids": language_ids[row, None]} for row in range(len(PAIRS)))
    packed = gradients([model.packed_inputs(**batch, language_ids=language_ids)])
    torch.testing.assert_close(packed, alone, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("naming", ["first_token", "start_token"])
def test_generate_routes_by_source_when_the_decoder_is_told_the_target(naming):
    plan = {"encoder.1.ffn": {"from nl": 4}, "decoder.1.ffn": {"tr": 2}}
    model = random_model(naming=naming, plan=plan)
    ids = random_batch([4])["input_ids"].expand(3, -1)
    sources = ["nl", "de", "nl"]
    targets = ["tr", "tr", "de"]
    together = model.generate(ids, src_lang=sources, tgt_lang=targets, max_new_tokens=8)
    for row, pair in enumerate(zip(sources, targets, strict=True)):
        [alone] = model.generate(ids[:1], language_ids=ids_of(model, [pair]), max_new_tokens=8)
        assert together[row, : len(alone)].tolist() == alone.tolist()
    assert together[0].tolist() != together[1].tolist()


def test_saving_keeps_each_sources_weights(tmp_path):
    model = source_model("key_query")
    inputs = random_batch() | {"language_ids": ids_of(model, PAIRS)}
    model.save_pretrained(tmp_path)
    assert torch.equal(AutoModelForSeq2SeqLM.from_pretrained(tmp_path)(**inputs).logits, model(**inputs).logits)


def test_splitting_by_source_keeps_the_output_and_cannot_be_undone():
    parent = source_model()
    batch = random_batch()
    plan = {"*.1.ffn": {"each_source": 2, "From Galician + por": "copy"}, "decoder.*.ffn": {"each": 1}}
    split = specialize(parent, "de+nl", "key_query", plan)
    assert split.config.plan["encoder.1.ffn"] == {"from az": 2, "from es": 2, "from gl+pt": "copy"}
    expected = parent(**batch, language_ids=ids_of(parent, PAIRS)).logits
    torch.testing.assert_close(split(**batch, language_ids=ids_of(split, PAIRS)).logits, expected, atol=2e-4, rtol=0)
    with pytest.raises(ValueError, match="would merge modules"):
        specialize(parent, plan={"encoder.2.self_attention.v": {"from gl": "copy"}})


def test_a_variety_is_its_language_except_in_training():
    config = source_model().config
    assert config.language_id("pt_BR", "de") == config.language_id("pt", "de") != config.language_id("az", "de")
    assert config.marks("pt-br", "de", in_training=True).language_id == config.language_id("az", "de") == 1


def test_a_source_that_is_not_named_is_never_guessed():
    model = source_model()
    batch = random_batch()
    with pytest.raises(ValueError, match="encoder depends on the source language"):
        model(**batch)
    with pytest.raises(ValueError, match="Name the source language.*az, es, gl, pt"):
        model.generate(batch["input_ids"])
    with pytest.raises(ValueError, match="Unknown source language 'fr'"):
        model.generate(batch["input_ids"], src_lang="fr")


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"decoder.1.ffn": {"from gl": 2}}, "only parts of the encoder"),
        ({"encoder.1.ffn": {"from gl": 2, "de": 2}}, "grouped by either"),
        ({"encoder.1.ffn": {"from gl": 2, "from gl+pt": 2}}, "'gl' twice"),
    ],
)
def test_a_bad_plan_names_its_fault(plan, message):
    with pytest.raises(ValueError, match=message):
        MlmtConfig(language_tags=TAGS, plan=plan)


@pytest.mark.parametrize(
    ("sources", "group", "message"),
    [
        (None, "each_source", "does not say what its source languages are"),
        (["en"], "each_source", "split nothing by source"),
        (SOURCES, "from fr", "Unknown source language 'fr' in the plan"),
    ],
)
def test_a_split_by_source_that_cannot_work_is_refused(sources, group, message):
    with pytest.raises(ValueError, match=message):
        specialize(random_model(source_languages=sources), plan={"encoder.*.ffn": {group: 2}})
