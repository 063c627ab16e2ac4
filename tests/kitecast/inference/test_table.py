import numpy as np
import pytest

from kitecast.errors import TooLargeError
from tests.support.tiny_model import by_position


def test_the_order_of_named_columns_does_not_matter(make):
    predictor, request = make()
    reordered = {name: dict(reversed(table.items())) for name, table in request.items()}
    assert predictor.predict(reordered) == predictor.predict(request)


def test_a_misspelt_column_is_refused_with_the_right_spelling(make, refused):
    predictor, request = make()
    request["history"]["humdity"] = request["history"].pop("humidity")
    refused(predictor, request, "unknown_column", "'humdity'", "Did you mean 'humidity'?")
    del request["history"]["humdity"]
    refused(predictor, request, "missing_column", "lacks the column 'humidity'")


def test_a_table_by_position_must_have_the_contracts_order(make, refused):
    predictor, request = make()
    positional = {name: by_position(table) for name, table in request.items()}
    assert predictor.predict(positional) == predictor.predict(request)
    swapped = by_position(request["history"], ["timestamp", "load", "humidity", "temp"])
    refused(predictor, request | {"history": swapped}, "column_order", "be 'timestamp', 'load', 'temp', 'humidity'")
    positional["history"]["data"][5].pop()
    refused(predictor, positional, "ragged_table", "history.data[5]")


def test_columns_must_be_lists_of_one_length(make, refused):
    predictor, request = make()
    request["future"]["temp"].pop()
    refused(predictor, request, "ragged_table", "future.temp has 5 values for 6")
    request["future"]["temp"] = 20
    refused(predictor, request, "bad_table", "future.temp")
    refused(predictor, request | {"future": {"timestamp": [], "temp": []}}, "empty_table", "future")


@pytest.mark.parametrize("beside", [20.0, None, float("nan")])
@pytest.mark.parametrize(
    "cell", ["21.5", "", True, False, [21.5], {}, 1e39, -float("inf"), 10**400], ids=lambda cell: repr(cell)[:9]
)
def test_only_numbers_are_numbers(make, refused, cell, beside):
    predictor, request = make()
    request["history"]["temp"][6:8] = beside, cell
    refused(predictor, request, "not_a_number", "history.temp[7]")


def test_an_endless_table_is_refused_before_it_is_read(make):
    predictor, request = make()
    with pytest.raises(TooLargeError, match="200001 steps"):
        predictor.predict(request | {"history": {column: ["unread"] * 200_001 for column in request["history"]}})


def test_integers_and_numpy_scalars_are_numbers(make):
    predictor, request = make()
    request["future"]["temp"] = [20, np.float32(20), np.int64(20), 20.0, np.float64(20), 20]
    assert len(set(predictor.predict(request)["forecast"])) == 1


def test_an_unknown_label_is_missing_with_a_warning(make, refused):
    columns = {"history_columns": ("load", "sky"), "future_columns": ("sky",)}
    predictor, request = make(**columns, categories={"sky": ("clear", "cloud", "rain")})
    request["history"]["sky"] = ["clear"] * 48
    request["future"]["sky"] = ["rain", "cloud", "clear", "hail", None, "rain"]
    reply = predictor.predict(request)
    assert np.subtract(reply["forecast"], request["history"]["load"][-1]) == pytest.approx([20, 10, 0, 0, 0, 20])
    assert "future.sky has 'hail'" in reply["warnings"][0]
    request["future"]["sky"][1] = 1
    refused(predictor, request, "not_a_label", "future.sky[1]", "'clear'")
