"""An encoder that returns the last hidden state of a GRU."""

from torch import nn

from kitecast.models.lstm import Lstm


class Gru(Lstm):
    cell = nn.GRU
