"""The cut that is chosen for made-up importance."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_mlmt import MlmtConfig
from hf_mlmt.analysis.parts.needs import part_weights
from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.cutting import cut_config
from hf_mlmt.shrinking.choosing import choose, share_alone, with_parts_by
from hf_mlmt.shrinking.controls import magnitudes, random_worth
from hf_mlmt.translation.ctranslate2_spec import check_exportable
from tests import toy

BASE = {"d_model": 128, "encoder_layers": 6, "decoder_layers": 6, "encoder_ffn_dim": 512, "decoder_ffn_dim": 512}


def matrix_weights(config):
    weights = empty_model(config).named_parameters()
    return sum(weight.numel() for name, weight in weights if ".layers." in name and weight.dim() == 2)


@settings(max_examples=15)
@given(st.floats(0.05, 0.999), st.sampled_from(["rotary", "relative"]), st.integers(1, 6), st.booleans())
def test_a_cut_nearly_fills_its_budget_and_ctranslate2_can_run_it(keep, positions, decoder_layers, is_gated):
    config = MlmtConfig(**BASE | {"decoder_layers": decoder_layers}, positions=positions, gated_ffn=is_gated)
    small = cut_config(config, choose(config, random_worth(config, 0), keep))
    assert keep - 0.02 <= matrix_weights(small) / matrix_weights(config) <= keep
    check_exportable(small)


def test_of_two_stacks_that_matter_alike_the_decoder_loses_more_and_becomes_shallow():
    config = MlmtConfig(**BASE)
    small = cut_config(config, choose(config, random_worth(config, 0), 0.25))
    assert small.encoder_layers == 6
    assert small.decoder_layers <= 3


def planted(config, units):
    worth = {kind: 1e-6 * values for kind, values in random_worth(config, 0).items()}
    worth["encoder_units"][:, units] = 1
    worth["decoder_layers"][[1, 3, 4]] = 1
    worth["cross"][3, 5] = 1
    return worth


def test_the_parts_that_matter_stay_and_a_control_has_the_same_shape():
    config = MlmtConfig(**BASE)
    cut = choose(config, planted(config, [7, 300]), 0.25)
    assert all({7, 300} <= {*layer.units} for layer in cut["encoder"])
    assert [layer.number for layer in cut["decoder"]] == [1, 3, 4]
    assert 5 in cut["decoder"][1].cross_attention
    control = with_parts_by(config, random_worth(config, 1), cut)
    assert control != cut
    assert cut_config(config, control).to_dict() == cut_config(config, cut).to_dict()


def test_pairs_that_need_other_units_would_each_do_with_less():
    config = MlmtConfig(**BASE)
    first = planted(config, slice(0, 70))
    second = planted(config, slice(70, 140))
    both = choose(config, {kind: np.maximum(first[kind], second[kind]) for kind in first}, 0.25)
    assert share_alone(config, first, both, 0.25) < 0.2
    even = random_worth(config, 0) | part_weights(config)
    assert share_alone(config, even, choose(config, even, 0.25), 0.25) == pytest.approx(0.25)


def test_a_share_that_no_cut_reaches_is_refused():
    config = toy.random_model().config
    with pytest.raises(ValueError, match=r"0.01 is too small for this model: .* is 0.111"):
        choose(config, random_worth(config, 0), 0.01)


def test_magnitude_finds_the_largest_head_and_unit():
    model = toy.random_model()
    model.decoder.layers[1].cross_attention.out[0].weight.data[:, 16:24] *= 3
    model.encoder.layers[0].ffn[0].fc1.weight.data[11] *= 3
    worth = magnitudes(model)
    assert (worth["cross"][1].argmax(), worth["encoder_units"][0].argmax()) == (2, 11)
