"""An encoder of dense layers on the flattened window, each half as wide as the one before."""

from torch import Tensor, nn

from kitecast.models.encoder import Encoder
from kitecast.models.member import Shapes
from kitecast.search.ranges import Params


class Mlp(Encoder):
    def __init__(self, shapes: Shapes, params: Params) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten())
        self.size = shapes.token_count * shapes.token_size
        for depth in range(int(params["layers"])):
            width = max(int(params["hidden"]) >> depth, 4)
            self.layers.extend([nn.Linear(self.size, width), nn.SiLU()])
            self.size = width

    def forward(self, tokens: Tensor) -> Tensor:
        encoded: Tensor = self.layers(tokens)
        return encoded
