"""An encoder that runs an LSTM over all output tokens of a Transformer encoder."""

from torch import Tensor

from kitecast.models.lstm import Lstm
from kitecast.models.member import Shapes
from kitecast.models.transformer import Transformer
from kitecast.search.ranges import Params


class TransformerLstm(Transformer):
    def __init__(self, shapes: Shapes, params: Params) -> None:
        super().__init__(shapes, params)
        self.lstm = Lstm(shapes, params, inputs=self.size)
        self.size = self.lstm.size

    def forward(self, tokens: Tensor) -> Tensor:
        return self.lstm.forward(self.encode(tokens)[0])
