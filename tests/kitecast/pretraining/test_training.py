from itertools import islice

import numpy as np
import pytest
import torch

from kitecast.models.pretrained.network import Network, PretrainedForecaster
from kitecast.models.pretrained.quantiles import KNOTS, QuantileFunction
from kitecast.pretraining import batches, train
from kitecast.pretraining.__main__ import main


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "SERIES_AT_ONCE", 24)
    monkeypatch.setattr(train, "BATCH_SIZE", 8)


def mean_loss(network):
    with torch.no_grad():
        held_out = islice(batches.batches(np.random.default_rng(99), 24), 4)
        return np.mean([train.batch_loss(network, QuantileFunction(KNOTS), batch, "cpu") for batch in held_out])


def test_a_little_training_helps_and_the_shipped_weights_are_better_still():
    torch.manual_seed(0)
    shipped = PretrainedForecaster(3600, 840, 24, KNOTS).network
    assert mean_loss(Network()) > mean_loss(train.train(steps=30)) > mean_loss(shipped)


def test_the_command_writes_the_same_weights_for_the_same_seed(tmp_path):
    written = []
    for name, seed in [("first", "1"), ("again", "1"), ("other", "2")]:
        main(["--steps", "2", "--seed", seed, "--output", str(tmp_path / name)])
        forecaster = PretrainedForecaster(3600, 840, 24, KNOTS, tmp_path / name)
        written.append(torch.nn.utils.parameters_to_vector(forecaster.parameters()))
    torch.testing.assert_close(written[0], written[1], rtol=0, atol=1e-3)
    assert not torch.allclose(written[0], written[2], atol=1e-3)


@pytest.mark.parametrize(("steps", "output"), [("0", "weights.npz"), ("1", "absent/weights.npz")])
def test_the_command_refuses_bad_options_before_it_trains(steps, output, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--steps", steps, "--output", str(tmp_path / output)])
    assert "must" in capsys.readouterr().err
