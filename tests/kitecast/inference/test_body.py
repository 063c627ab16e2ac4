import random

import numpy as np
import orjson
import pytest

from kitecast.errors import InputError, KitecastError
from kitecast.inference import Predictor
from kitecast.inference.request import Request
from kitecast.series.body import parse_request
from kitecast.series.reader.formats.json_table import json_cells
from kitecast.series.table import to_numbers
from tests.support.tiny_model import by_position, model_file, request_for

ODD_CELLS = [
    None,
    True,
    "5",
    "",
    "a[0]",
    "]",
    "[",
    ",",
    ", ",
    'a","b',
    'x,"2025-10-26',
    "\\",
    {"a": 1, "b": "c"},
    [],
    [5],
    [[5, 6]],
    {},
    {"a": 1},
    7,
    -0.0,
    4e38,
    -1e300,
    2**63,
    1e-320,
]
ODD_TEXT = [
    b"1" * 18,
    b"1e999",
    b"NaN",
    b"01",
    b"1.",
    b'"\\ud800"',
    b"\xff",
    b"1,",
    b"1]",
    b'"\\u0032025-06-09T23:00:00"',
]


def outcome(predictor, parse, body):
    try:
        return orjson.dumps(predictor.answer(Request.read(parse(body))), option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONDecodeError:
        return "not JSON"
    except KitecastError as error:
        return "not JSON" if "not valid JSON" in error.detail else (error.code, error.detail)


def spoiled(request, rng):
    request = orjson.loads(orjson.dumps(request))
    name = rng.choice(["history", "future"])
    table = request[name]
    column = rng.choice(list(table))
    cells = table[column]
    at = rng.choice([0, -1, rng.randrange(len(cells))])
    match rng.randrange(10):
        case 0 | 1 | 2:
            cells[at] = rng.choice(ODD_CELLS)
        case 3:
            cells[at] = "HERE"
        case 4:
            del cells[at]
        case 5:
            table[column] = rng.choice([[[cell] for cell in cells], rng.choice(ODD_CELLS)])
        case 6:
            table[rng.choice(["other", f"{column} [1]", "columns"])] = (
                table.pop(column) if rng.random() < 0.5 else cells
            )
        case 7:
            request[name] = rng.choice([by_position(table), rng.choice(ODD_CELLS)])
        case 8:
            request[rng.choice(["thresholds", "horizon", "model", "other"])] = rng.choice(ODD_CELLS)
    body = orjson.dumps(request, option=rng.choice([0, orjson.OPT_INDENT_2]))
    body = body.replace(b",", b", ") if rng.random() < 0.3 else body
    return body.replace(b'"HERE"', rng.choice(ODD_TEXT))


@pytest.mark.parametrize(
    "fields", [{}, {"timezone": "Europe/Berlin"}, {"series": ("a", "b")}, {"categories": {"humidity": ("dry", "wet")}}]
)
def test_any_body_gets_the_answer_that_plain_lists_get(fields):
    predictor, rng = Predictor(model_file(**fields)), random.Random(0)
    request = request_for(predictor.contract, "2025-10-26T12:00:00")
    if "categories" in fields:
        request["history"]["humidity"] = ["dry", "wet", None] * 16
    assert isinstance(parse_request(orjson.dumps(request))["history"]["load"], np.ndarray)
    outcomes = set()
    for _ in range(500):
        body = spoiled(request, rng)
        outcomes.add(found := outcome(predictor, parse_request, body))
        assert found == outcome(predictor, orjson.loads, body), body
    assert {bytes, tuple, str} == set(map(type, outcomes))


@pytest.mark.parametrize("rows", [2, 500])
@pytest.mark.parametrize("table", ["history", "future"])
def test_a_column_that_is_named_twice_is_refused(table, rows):
    body = orjson.dumps({table: {"timestamp": ["2025-01-01"] * rows, "load": [1] * rows, "twin": [2] * rows}})
    assert list(parse_request(body)[table]) == ["timestamp", "load", "twin"]
    with pytest.raises(InputError, match=f"{table} has two columns named 'load'"):
        parse_request(body.replace(b"twin", b"load"))


def test_a_column_is_numeric_only_if_each_cell_is_a_number_or_null():
    rng = random.Random(0)
    for _ in range(500):
        cells = [rng.random()] * rng.choice([0, 1, 14, 15, 16, 17, 40])
        for odd in rng.choices([0, 2**40, 10**30, None, True, "12345678", "ËËËË", [0.5], 203], k=rng.randrange(3)):
            cells.insert(rng.randint(0, len(cells)), odd)
        if all(type(cell) in (int, float, type(None)) for cell in cells):
            assert np.array_equal(to_numbers(cells), np.array(cells, float), equal_nan=True)
        else:
            assert to_numbers(cells) is None
    for count in (2**16 - 1, 2**16):
        assert np.array_equal(to_numbers(np.arange(count, dtype=float).tolist()), np.arange(count))


@pytest.mark.parametrize("body", [b"", b"[1]", b"5", b'{"history": {"load": [NaN]}}', b'{"history": {"a": ["\xff"]}}'])
def test_a_body_that_is_no_json_object_is_refused(body):
    with pytest.raises(InputError) as caught:
        parse_request(body)
    assert caught.value.code == "invalid_request"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b'{"timestamp": ["2025-01-01"], "load": [1], "load": [2]}', "bad_json"),
        (b'{"timestamp": ["2025-01-01"], "load": 1}', "bad_json"),
        (b'{"timestamp": ["2025-01-01"], "load": [1, 2]}', "uneven_columns"),
    ],
)
def test_an_upload_gets_the_same_checks_under_its_own_codes(body, code):
    with pytest.raises(InputError, match="load") as caught:
        json_cells(body)
    assert caught.value.code == code
