import pytest

from hf_mlmt.settings.defaults import estimates
from hf_mlmt.settings.defaults.facts import Facts, Parent
from hf_mlmt.settings.defaults.size import shape_of
from hf_mlmt.settings.defaults.speed import GPU_FLOPS, Speed
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.settings.resolving import with_defaults, with_given

SHAPE = [f"model.{name}={value}" for name, value in shape_of("tiny").items()]


def resolved(tokens, *settings, flops=8e10, **parent):
    recipe = load_recipe(None, settings)
    if parent:
        parent = Parent(parent.get("dropout", 0.1), 0.1, "family" in parent, recipe.training.load == "both")
    speed = Speed(flops, on_cpu=flops < 1e12)
    return with_defaults(recipe, Facts(tokens, 4, speed, parent=parent or None)).recipe


def planned_tokens(recipe, facts):
    return estimates.planned_tokens(with_given(facts, recipe.flat()))


def test_a_larger_corpus_gets_a_larger_model_and_less_dropout():
    recipes = [resolved(tokens, flops=GPU_FLOPS) for tokens in (1e5, 3e6, 1e8)]
    assert [recipe.model.d_model for recipe in recipes] == [128, 256, 512]
    assert [recipe.model.dropout for recipe in recipes] == [0.2, 0.2, 0.1]
    assert recipes[0].model.vocab_size < recipes[1].model.vocab_size < recipes[2].model.vocab_size <= 32000


def test_a_short_budget_gets_a_small_model_and_no_dropout():
    recipe = resolved(1e8, "training.minutes=10")
    assert (recipe.model.d_model, recipe.model.dropout, recipe.training.epochs) == (128, 0, None)


def test_more_minutes_buy_a_wider_model_as_far_as_the_corpus_can_feed_it():
    def widths(tokens):
        return [resolved(tokens, f"training.minutes={n}", flops=1e11).model.d_model for n in (15, 60, 240)]

    assert [widths(tokens) for tokens in (5e6, 1e6, 2e5)] == [[128, 192, 256], [128, 192, 192], [128, 128, 128]]


def test_a_budget_in_epochs_keeps_a_narrower_model_than_minutes_for_as_many_tokens():
    timed = resolved(5e6, "training.minutes=60", flops=1e11)
    epochs = planned_tokens(timed, Facts(5e6, 4, Speed(1e11))) / 5e6
    assert (timed.model.d_model, resolved(5e6, f"training.epochs={epochs}").model.d_model) == (192, 128)


@pytest.mark.parametrize(
    ("size", "shape"),
    [("tiny", (128, 3, 384)), ("mini", (192, 3, 576)), ("small", (256, 3, 1024)), ("base", (512, 6, 2048))],
)
def test_what_the_user_sets_stays(size, shape):
    model = resolved(1e6, f"model.size={size}", "model.decoder_layers=1", "model.dropout=0").model
    assert (model.d_model, model.encoder_layers, model.decoder_ffn_dim) == shape
    assert (model.decoder_layers, model.dropout, model.encoder_attention_heads) == (1, 0, 8)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["training.epochs=2"], (0, 0)),
        (["training.epochs=15"], (0.1, 0)),
        (["training.epochs=40"], (0.15, 0)),
        (["training.epochs=80"], (0.15, 0.5)),
        (["training.epochs=80", "model.sharing=key_query"], (0.15, 0)),
        (["training.epochs=80", "training.subword_dropout=0", "training.reversed_share=0"], (0, 0)),
    ],
)
def test_text_that_is_seen_often_is_varied(settings, expected):
    training = resolved(1e5, *settings).training
    assert (training.subword_dropout, training.reversed_share) == expected
    tuned = resolved(1e5, "training.init_from=parent", *settings, dropout=0.1).training
    assert not tuned.subword_dropout and not tuned.reversed_share


def test_a_new_model_with_minutes_on_a_cpu_samples_its_softmax_and_is_planned_as_quicker():
    sampled, whole = (resolved(4e6, "training.minutes=15", *more) for more in ([], ["training.softmax_samples=0"]))
    scale = Facts(4e6, 4, Speed(8e10))
    assert sampled.training.softmax_samples == 768
    assert planned_tokens(sampled, scale) > 1.5 * planned_tokens(whole, scale)
    assert not resolved(4e6, "training.minutes=15", flops=GPU_FLOPS).training.softmax_samples
    for setting in ("model.vocab_size=2000", "training.max_steps=100", "training.epochs=2"):
        assert not resolved(4e6, "training.minutes=15", setting).training.softmax_samples
    assert not resolved(4e6).training.softmax_samples
    assert not resolved(4e6, "training.minutes=15", "training.init_from=parent", dropout=0.1).training.softmax_samples


def test_the_search_is_tuned_where_that_is_a_small_part_of_the_run_and_changes_nobody_else_s():
    assert [resolved(1e6, f"training.epochs={n}").training.tuning_sentences for n in (3, 6, 60)] == [0, 300, 1000]
    tuned = ["training.epochs=6", "training.init_from=parent"]
    assert resolved(1e6, *tuned, dropout=0.1).training.tuning_sentences == 300
    assert not resolved(1e6, *tuned, "model.vocab_size=9000", *SHAPE, family="marian").training.tuning_sentences
    assert not resolved(1e6, *tuned, "model.new_language=nl", "model.like=de", dropout=0.1).training.tuning_sentences


def test_translations_choose_the_model_unless_the_run_is_very_short_or_the_model_pretrained():
    chosen = [resolved(1e5, f"training.epochs={n}").training.selection_sentences for n in (2, 6, 60)]
    assert chosen == [0, 200, 300]
    tuned = ["training.epochs=6", "training.init_from=parent"]
    assert resolved(1e6, *tuned, dropout=0.1).training.selection_sentences == 300
    assert not resolved(1e6, *tuned, "model.vocab_size=9000", *SHAPE, family="marian").training.selection_sentences


def test_the_estimate_of_speed_counts_the_cost_of_a_step_and_what_bfloat16_does_not_speed_up():
    plain, quick = Speed(1e11), Speed(1e11, product_speedup=5)
    assert quick.tokens_per_minute(1_500_000, 8000, 512) < 0.7 * quick.tokens_per_minute(1_500_000, 8000, 4096)
    narrow, wide = (
        quick.tokens_per_minute(size, 8000, 2048) / plain.tokens_per_minute(size, 8000, 2048) for size in (2e6, 6e7)
    )
    assert 1 < narrow < 2 < 4 < wide < 5


def test_a_quick_gpu_keeps_its_large_batch_only_where_a_smaller_one_would_give_few_more_steps():
    def batch(*settings, flops=GPU_FLOPS, **parent):
        return resolved(4e6, *settings, flops=flops, **parent).training.batch_tokens

    assert batch("training.minutes=1") == 16_384
    assert batch("training.minutes=1", flops=1e12) < 4096
    assert batch("training.epochs=1") < 2048
    assert batch("training.minutes=1", "training.init_from=parent", *SHAPE, dropout=0.1) < 4096


def test_a_short_run_gets_smaller_batches():
    budgets = ["training.minutes=4", "training.minutes=20", "training.max_steps=100"]
    assert resolved(1.4e6, "training.minutes=600").training.batch_tokens == 4096
    assert [resolved(1.4e6, budget, flops=1e11).training.batch_tokens for budget in budgets] == [1024, 2048, 1536]


@pytest.mark.parametrize(
    ("settings", "parent_dropout", "dropout", "rate"),
    [
        (["training.epochs=25"], 0.05, 0.1, 0.0002),
        (["training.epochs=25"], 0.2, 0.2, 0.0002),
        (["training.epochs=0.25"], 0.2, 0.0, 0.001),
        (["training.epochs=25", "model.dropout=0.3", "training.learning_rate=0.01"], 0.05, 0.3, 0.01),
        (["training.epochs=25", "training.load=none"], 0.05, 0.3, 0.008),
    ],
)
def test_fine_tuning_on_a_small_corpus_is_gentle(settings, parent_dropout, dropout, rate):
    recipe = resolved(2e5, "training.init_from=parent", *settings, dropout=parent_dropout)
    assert (recipe.model.dropout, recipe.training.learning_rate) == (dropout, rate)
