import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitecast.errors import InputError
from kitecast.models.registry import ARCHITECTURES
from kitecast.search.ranges import Choice, Range
from kitecast.search.space import SearchSpace, with_overrides

TRANSFORMER = ARCHITECTURES["transformer_lstm"].ranges


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(list(ARCHITECTURES)), st.lists(st.floats(0, 1), min_size=20, max_size=20))
def test_every_point_decodes_to_a_valid_trial(name, point):
    space = SearchSpace(ARCHITECTURES[name].ranges)
    params = space.decode(point[: len(space.free)])
    assert params.keys() == space.ranges.keys()
    for key, allowed in space.ranges.items():
        if isinstance(allowed, Choice):
            assert params[key] in allowed.choices
        else:
            assert allowed.low <= params[key] <= allowed.high
            assert isinstance(params[key], int) == allowed.integer
    assert params.get("width", 1) % params.get("heads", 1) == 0


def test_the_centre_of_the_cube_is_the_defaults():
    assert SearchSpace(TRANSFORMER).defaults == {name: allowed.default for name, allowed in TRANSFORMER.items()}


def test_a_log_range_gives_each_decade_an_equal_share():
    assert [Range(low=1e-4, high=1, log=True).decode(unit) for unit in (0, 0.25, 0.5, 1)] == [1e-4, 1e-3, 1e-2, 1]


def test_every_choice_can_be_reached():
    assert {Choice(choices=("a", "b", "c")).decode(unit / 10) for unit in range(11)} == {"a", "b", "c"}
    assert SearchSpace({"pick": Choice(choices=("a", "b", "c"))}).free == ["pick"]


def test_fixed_heads_move_the_width_instead():
    space = SearchSpace(with_overrides(TRANSFORMER, {"heads": 7, "width": Range(low=10, high=30)}))
    assert {space.decode([unit / 9] * len(space.free))["width"] for unit in range(10)} == {14, 21, 28}


@pytest.mark.parametrize(
    "wanted",
    [
        {"dropout": 1.5},
        {"hidden": 2.5},
        {"hidden": 0},
        {"hidden": "big"},
        {"width": Range(low=8, high=1e6)},
        {"heads": 7, "width": 16},
    ],
)
def test_an_impossible_range_is_refused_by_name(wanted):
    with pytest.raises(InputError, match=next(iter(wanted))):
        SearchSpace(with_overrides(TRANSFORMER, wanted)).decode([0.5] * (len(TRANSFORMER) - len(wanted)))
