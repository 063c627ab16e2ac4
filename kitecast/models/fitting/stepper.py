"""Gradient steps on random batches. The examples stay on the device, so the host never has to wait for it."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from kitecast.features.examples import Examples
from kitecast.models.fitting.augment import mix, stretch
from kitecast.models.fitting.config import FitConfig
from kitecast.models.fitting.losses import mean_loss, point_weights
from kitecast.search.ranges import Params
from kitecast.types import Json

SHORTEST_EPOCH, LONGEST_EPOCH = 512, 2048
"""The limits of an epoch's length, in windows. Further windows would mostly be the same ones shifted by a step."""
EAGER_STEPS = 3


class Stepper:
    def __init__(
        self,
        network: nn.Module,
        forward: Callable[[Tensor, Tensor, Tensor], Tensor],
        examples: Examples,
        levels: Tensor,
        params: Params,
        config: FitConfig,
    ) -> None:
        self._network, self._forward, self._training = network, forward, config.training
        self._device = torch.device(config.device)
        self._levels = levels.to(self._device)
        weight = point_weights(config.training.loss, examples)
        tables = [*examples.inputs, examples.target.nan_to_num(0), weight / weight.mean()]
        self._tables = [table.to(self._device) for table in tables]
        self._batch_size, self._mixup = int(params["batch_size"]), float(params["mixup"])
        windows = config.data_share * min(max(len(examples) / config.data_share, SHORTEST_EPOCH), LONGEST_EPOCH)
        self.steps_per_epoch = max(round(windows / self._batch_size), 1)

        self._peak_rate = float(params["learning_rate"])
        self._rate = torch.tensor(self._peak_rate, device=self._device)
        self._weights = list(network.parameters())
        groups: list[Json] = [
            {"params": [weights for weights in self._weights if weights.dim() > 1]},
            {"params": [weights for weights in self._weights if weights.dim() <= 1], "weight_decay": 0},
        ]
        self._optimiser = torch.optim.AdamW(
            groups,
            lr=self._rate,
            betas=(0.9, 0.99),
            weight_decay=float(params["weight_decay"]),
            fused=True,
            capturable=self._device.type == "cuda",
        )
        self._steps = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def step(self, rate_share: float) -> None:
        """Take one gradient step, at `rate_share` times the peak learning rate."""
        self._rate.fill_(self._peak_rate * rate_share)
        self._steps += 1
        if self._device.type != "cuda" or self._steps <= EAGER_STEPS:
            self._learn()
            return
        # These networks are so small that launching their kernels costs more than running them.
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._learn()
        self._graph.replay()

    def _learn(self) -> None:
        if not self._network.training:
            self._network.train()
        rows = torch.randint(len(self._tables[0]), (self._batch_size,), device=self._device)
        *batch, weight = (table.index_select(0, rows) for table in self._tables)
        if self._mixup:
            batch, weight = mix(batch, self._mixup), weight * (weight.roll(1, 0) > 0)
        tokens, summary, steps, target = batch
        if self._training.stretch:
            tokens = stretch(tokens, self._training.stretch)
        kind = self._device.type
        with torch.autocast(kind, torch.bfloat16, enabled=_is_fast_in_bfloat16(kind), cache_enabled=False):
            output = self._forward(tokens, summary, steps)
        self._optimiser.zero_grad()
        mean_loss(self._training.loss, output.float(), target, weight, self._levels).backward()
        if self._training.clip:
            nn.utils.clip_grad_norm_(self._weights, self._training.clip, foreach=True)
        self._optimiser.step()


@cache
def _is_fast_in_bfloat16(device: str) -> bool:
    """Return whether bfloat16 pays off. A GPU gains nothing at these sizes, and a CPU without support is far slower."""
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
