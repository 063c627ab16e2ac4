"""An encoder with attention over each token's values, two bidirectional LSTM layers, and attention over time."""

from torch import Tensor, nn

from kitecast.models.encoder import Encoder
from kitecast.models.member import Shapes
from kitecast.search.ranges import Params


class BilstmAttention(Encoder):
    def __init__(self, shapes: Shapes, params: Params) -> None:
        super().__init__()
        values, first, second = shapes.token_size, int(params["hidden"]), int(params["second_hidden"])
        self.size = 2 * second
        self.over_values = _additive_scores(values, values, values)
        self.first = nn.LSTM(values, first, batch_first=True, bidirectional=True)
        self.second = nn.LSTM(2 * first, second, batch_first=True, bidirectional=True)
        self.over_time = _additive_scores(self.size, second, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        states, attention = self._attend(tokens)
        return (states * attention).sum(1)

    def explain(self, tokens: Tensor) -> dict[str, Tensor]:
        return {"attention": self._attend(tokens)[1][..., 0]}

    def _attend(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        weighted = tokens * self.over_values(tokens).softmax(-1) * int(tokens.shape[-1])
        states = self.second(self.first(weighted)[0])[0]
        return states, self.over_time(states).softmax(1)


def _additive_scores(inputs: int, width: int, scores: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, scores, bias=False))
