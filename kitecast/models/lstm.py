"""An encoder that returns the last hidden state of an LSTM."""

from torch import Tensor, nn

from kitecast.models.encoder import Encoder
from kitecast.models.member import Shapes
from kitecast.search.ranges import Params


class Lstm(Encoder):
    cell: type[nn.LSTM | nn.GRU] = nn.LSTM

    def __init__(self, shapes: Shapes, params: Params, inputs: int | None = None) -> None:
        super().__init__()
        self.size = int(params["hidden"])
        self.layers = self.cell(inputs or shapes.token_size, self.size, int(params["layers"]), batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        states: Tensor = self.layers(tokens)[0]
        return states[:, -1]
