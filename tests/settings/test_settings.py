import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code, language_name
from hf_mlmt.settings.loading import dump_recipe, find_recipe, load_recipe
from hf_mlmt.settings.pairs import format_groups, parse_groups, parse_pairs

codes = st.sampled_from(["en", "no", "pt-br", "zh-tw", "quy", "sr-latn"])


@pytest.mark.parametrize(
    ("spelling", "code"),
    [
        *[(name, "en") for name in ("EN", " English", "eng", "eng_Latn")],
        *[("pt_BR", "pt-br"), ("por_Latn", "pt"), ("zh-cn", "zh-cn"), ("zho_Hant", "zh-hant"), ("no", "no")],
        *[("Lao", "lo"), ("talk_name", None), ("calv", None), ("", None)],
    ],
)
def test_language_spellings(spelling, code):
    assert language_code(spelling) == code


def test_language_names():
    assert [language_name(code) for code in ("gl", "pt-br", "qqq")] == ["Galician", "Portuguese (Brazil)", "qqq"]


@given(st.lists(st.tuples(codes, codes | st.just("all")).filter(lambda p: p[0] != p[1]), min_size=1, unique=True))
def test_pairs_come_back_as_written(pairs):
    assert parse_pairs(", ".join(f"{src}:{tgt}" for src, tgt in pairs)) == pairs


@given(st.lists(st.lists(codes, min_size=1), min_size=1))
def test_groups_come_back_as_written(groups):
    assert parse_groups(format_groups(groups)) == groups


@given(st.sampled_from(["data.pairs", "model.groups", "model.sharing", "training.epochs", "data.weights"]), st.text())
def test_any_value_is_taken_or_refused_with_a_message(key, value):
    try:
        assert load_recipe(None, [f"{key}={value}"]).format_version == 3
    except UserError as error:
        assert key in str(error)


def test_overrides_beat_the_file_and_the_result_can_be_read_again(tmp_path):
    file = tmp_path / "recipe.yaml"
    file.write_text("data: {source: a, pairs: [en:no]}\nmodel: {groups: [[no, da]], sharing: none, dropout: 0.2}")
    recipe = load_recipe(file, ["model.dropout=0.3", "training.learning_rate=1e-3"], source=["b", "c"])
    assert (recipe.data.source, recipe.data.pairs) == (["b", "c"], "en:no")
    assert recipe.model.model_dump(exclude_unset=True) == {"groups": [["no", "da"]], "sharing": "none", "dropout": 0.3}
    assert recipe.training.learning_rate == 0.001
    file.write_text(dump_recipe(recipe))
    assert load_recipe(file).flat() == recipe.flat()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.shareing=full", "Unknown setting 'model.shareing'. Did you mean 'model.sharing'"),
        ("minutes=3", "Did you mean 'training.minutes'"),
        ("model.minutes=3", "Did you mean 'training.minutes'"),
        ("training.minutes", "section.key=value"),
        ("model.size=huge", "model.size cannot be 'huge'.*'tiny', 'mini', 'small' or 'base'"),
        ("training.max_steps=0", "should be from 1 to"),
        ("training.max_steps=true", "training.max_steps cannot be"),
        ("training.minutes=.nan", "training.minutes cannot be"),
        ("data.pairs=gl-en", "Write source:target"),
        ("data.pairs=en:en", "same language"),
        ("training.freeze=encoder", "training.init_from"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(UserError, match=message):
        load_recipe(None, [override])


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  dropout: 0.1\n  dropout: 0.2", "line 3.*'dropout' is set twice"),
        ("model: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("- a", "must hold the sections"),
        ("format_version: 4", "format version 4"),
        pytest.param(BOMB, "expand to more than", id="aliases"),
        pytest.param("[" * 5000, "nested more than 50 deep", id="nesting"),
        pytest.param("a: &a [*a]", "expand to more than", id="cycle"),
        pytest.param(f"a: &a {'x' * 9000}\nb: [{'*a,' * 9000}]", "expand to more than", id="long alias"),
        pytest.param("#" * 300_000, "too long for a recipe", id="size"),
    ],
)
def test_a_bad_recipe_is_named(text, message, tmp_path):
    (tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_recipe(tmp_path / "recipe.yaml")


def test_shipped_recipes_are_found_by_name():
    assert load_recipe(find_recipe("quickstart")).data.source == ["phrasebook"]
    assert load_recipe(find_recipe("budgets/galician")).training.focus == "gl:en"
    with pytest.raises(UserError, match="Did you mean 'quickstart'"):
        find_recipe("quickstrat")
