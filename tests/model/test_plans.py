"""Models with a plan, against plain models that are given each language's weights by hand."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.profiler import profile
from transformers import AutoModelForSeq2SeqLM

from hf_mlmt import MlmtConfig, specialize
from hf_mlmt.checkpoints.plans import plan_within, prices, uniform_plan
from tests.toy import PLAN, TAGS, random_batch, random_model, row_alone


def by_hand(model, language):
    """The shared model in which every weight is what the plan means for one language. Only PLAN is known."""
    stored, plain = model.state_dict(), random_model()
    weights = {name: stored[name].clone() for name in plain.state_dict()}

    def add(matrix, difference, rows):
        weights[f"{matrix}.weight"] += stored[f"{difference}.up"][rows].T @ stored[f"{difference}.down"][rows]

    first, second = "decoder.layers.0", "decoder.layers.1"
    if language == "tr":
        for name in [name for name in weights if name.startswith((f"{second}.ffn", "decoder.output", "decoder.norm"))]:
            weights[name] = stored[name.replace("ffn.0", "ffn.1").replace("norm.0", "norm.1").replace("put.0", "put.1")]
        add("encoder.layers.0.self_attention.v.0", "encoder.layers.0.self_attention.differences.v", slice(3, 5))
    else:
        for name in ("fc1", "fc2"):
            add(f"{second}.ffn.0.{name}", f"{second}.ffn_differences.{name}", slice(0, 4))
    if language == "de":
        add("encoder.layers.0.self_attention.v.0", "encoder.layers.0.self_attention.differences.v", slice(0, 3))
        add(f"{first}.cross_attention.k.0", f"{first}.cross_attention.differences.k", slice(0, 1))
        weights[f"{first}.cross_attention.out.0.weight"] *= stored[
            f"{first}.cross_attention.learned_mask.factors"
        ].repeat_interleave(8)
    plain.load_state_dict(weights)
    return plain


def test_each_row_of_a_mixed_batch_gets_what_the_plan_gives_its_language():
    model, batch = random_model(plan=PLAN), random_batch()
    logits, inputs = model(**batch).logits, {name: batch[name] for name in ("input_ids", "attention_mask")}
    generated = model.generate(**inputs, num_beams=3, max_new_tokens=6)
    for row, tag in enumerate(batch["input_ids"][:, 0].tolist()):
        plain, alone = by_hand(model, {tag: name for name, tag in TAGS.items()}[tag]), row_alone(batch, row)
        torch.testing.assert_close(logits[row, : alone["labels"].shape[1]], plain(**alone).logits[0], atol=2e-4, rtol=0)
        expected = plain.generate(alone["input_ids"], num_beams=3, max_new_tokens=6)[0]
        assert generated[row, : len(expected)].tolist() == expected.tolist()


@given(
    st.sampled_from(["full", "key_query", "none"]),
    st.lists(st.sampled_from(list(TAGS.values())), min_size=1, max_size=6),
    st.integers(0, 99),
)
def test_the_fused_gradient_of_a_batch_is_the_plain_gradient_of_its_rows(sharing, tags, seed):
    model, batch = random_model(sharing, plan=PLAN), random_batch(tags, seed)

    def gradients(batches, **options):
        model.zero_grad()
        for one in batches:
            model(**one, num_items_in_batch=20, label_smoothing=0.1, **options).loss.backward()
        return {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}

    alone = gradients(row_alone(batch, row) for row in range(len(tags)))
    torch.testing.assert_close(gradients([batch], loss_only=True), alone, atol=2e-4, rtol=1e-3)


def test_saving_keeps_each_languages_rows_although_json_sorts_the_plan(tmp_path):
    model, batch = random_model(plan=PLAN), random_batch()
    model.save_pretrained(tmp_path)
    assert torch.equal(AutoModelForSeq2SeqLM.from_pretrained(tmp_path)(**batch).logits, model(**batch).logits)


def test_the_number_of_products_does_not_grow_with_the_groups():
    def products(languages):
        tags = {f"x{chr(97 + number)}": 4 + number for number in range(languages)}
        plan = {"decoder.1.ffn": dict.fromkeys(tags, 2), "output": dict.fromkeys(tags, "copy")}
        model = random_model(language_tags=tags, plan=plan)
        with profile() as recorded:
            model(**random_batch([4 + row % languages for row in range(20)]), loss_only=True).loss.backward()
        return sum(event.count for event in recorded.key_averages() if "mm" in event.key)

    assert products(20) == products(2) > 0


def test_a_plan_starts_with_the_parents_output_and_can_grow_but_not_shrink():
    parent, batch = random_model(plan=PLAN), random_batch()
    grown = specialize(parent, plan={"encoder.1.self_attention.v": {"de": 6, "tr": 2, "NL": 1}, "*.q": {"each": 2}})
    assert grown.config.plan["decoder.2.cross_attention.q"] == {"nl": 2, "de": 2, "tr": 2}
    for model in (grown, specialize(parent, "de+nl", "key_query")):
        torch.testing.assert_close(model(**batch).logits, parent(**batch).logits, atol=2e-4, rtol=0)
    for smaller in ({"de": 2, "tr": 2}, {"de+tr": 3}, {"de": 3}):
        with pytest.raises(ValueError, match="would merge modules"):
            specialize(parent, plan={"encoder.1.self_attention.v": smaller})


@pytest.mark.parametrize("changes", [{}, {"gated_ffn": True, "norm": "rms", "output_bias": False, "head_dim": 6}])
@pytest.mark.parametrize("budget", [0.05, 0.25, 0.6])
def test_a_budget_is_used_and_never_exceeded(changes, budget):
    parent = random_model(**changes)
    added = specialize(parent, plan=uniform_plan(parent.config, ["de", "nl"], budget)).num_parameters()
    assert budget - 0.01 < added / parent.num_parameters() - 1 <= budget


def test_weights_follow_the_worth():
    config = random_model().config
    worth = {("decoder.1.ffn", "de"): 3.0, ("encoder.1.self_attention.q", "nl"): 1.0, ("decoder.2.ffn", "de"): -1.0}
    plan, price = plan_within(config, worth, 0.08, may_copy=False), prices(config)
    first, second = (rank * price[part].weights for part, own in sorted(plan.items()) for rank in own.values())
    assert first / second == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize(("budget", "kinds"), [(0.02, {int}), (0.25, {str})])
def test_a_budget_that_buys_enough_whole_copies_takes_those_that_are_worth_most(budget, kinds):
    parent, wanted = random_model(), "decoder.2.cross_attention.v"
    languages = parent.config.target_languages()
    parts = [part for part, price in prices(parent.config).items() if price.kind is None]
    worth = {(part, name): 10.0 if part == wanted else 1.0 for part in parts for name in languages}
    plan = plan_within(parent.config, worth, budget)
    assert {type(owns) for own in plan.values() for owns in own.values()} == kinds
    assert set(plan[wanted]) == set(languages)
    assert 0.8 * budget < specialize(parent, plan=plan).num_parameters() / parent.num_parameters() - 1 <= budget


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"decoder.9.ffn": {"de": 1}}, "Unknown part 'decoder.9.ffn'"),
        ({"decoder.1.ffn": {"fr": 1}}, "Unknown target language 'fr' in the plan for decoder.1.ffn"),
        ({"decoder.1.ffn": {"de": 1, "de+nl": 2}}, "'de' twice"),
        ({"decoder.1.ffn": {"de": "mask"}}, "a rank from 1, or copy"),
        ({"decoder.1.self_attention.heads": {"de": 2}}, "it should be mask"),
        ({"output": {"de": 2}}, "it should be copy"),
    ],
)
def test_a_bad_plan_names_its_fault(plan, message):
    with pytest.raises(ValueError, match=message):
        MlmtConfig(language_tags=TAGS, plan=plan)
