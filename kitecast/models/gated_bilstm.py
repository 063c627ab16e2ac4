"""An encoder that gates each group of columns and passes the result to a residual bidirectional LSTM."""

import torch
from torch import Tensor, nn

from kitecast.models.encoder import Encoder
from kitecast.models.member import Shapes
from kitecast.search.ranges import Params


class GatedBilstm(Encoder):
    membership: Tensor

    def __init__(self, shapes: Shapes, params: Params) -> None:
        super().__init__()
        hidden = int(params["hidden"])
        self.size = 2 * hidden
        self.register_buffer("membership", nn.functional.one_hot(torch.tensor(shapes.token_groups)).T.float())
        self.gates = nn.Sequential(nn.Linear(shapes.token_size, len(self.membership)), nn.Sigmoid())
        self.fuse = nn.Linear(shapes.token_size, self.size)
        self.lstm = nn.LSTM(self.size, hidden, batch_first=True, bidirectional=True)
        self.norm = nn.LayerNorm(self.size)

    def forward(self, tokens: Tensor) -> Tensor:
        fused = self.fuse(tokens * (self.gates(tokens) @ self.membership))
        states: Tensor = self.norm(fused + self.lstm(fused)[0])
        return (states[:, -1] + states.mean(1)) / 2

    def explain(self, tokens: Tensor) -> dict[str, Tensor]:
        return {"gates": self.gates(tokens).mean(1)}
