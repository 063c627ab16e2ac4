"""The neural network member: an encoder for the window, and one small head that all leads share."""

import math
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, pad, silu, softplus

from kitecast.features.examples import Examples
from kitecast.features.timing import LEAD_INPUTS
from kitecast.models.encoder import Encoder
from kitecast.models.fitting.augment import jitter
from kitecast.models.fitting.config import FitConfig, FitResult
from kitecast.models.fitting.loop import fit
from kitecast.models.fitting.stepper import Stepper
from kitecast.models.member import FittedMember, Shapes
from kitecast.models.point import RESIDUAL_POINTS, ResidualQuantiles
from kitecast.search.ranges import Params

# This floor keeps a flag that is nearly always zero from being scaled up as far as the other inputs.
SMALLEST_DEVIATION = 0.3
MOMENT_POINTS = 12_000
LEAST_PASS_DROPOUT = 0.05
TUNING_RATE = 0.08
"""The learning rate of an update, as a share of the first fit's."""


class Standardise(nn.Module):
    centre: Tensor
    gain: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        for name in ("centre", "gain", "low", "high"):
            self.register_buffer(name, torch.zeros(size))

    def fit(self, values: Tensor, emphasis: Tensor, is_unclipped: Tensor) -> None:
        """Learn each input's mean, deviation and range. Later values are clipped to the range unless `is_unclipped`."""
        size = values.shape[-1]
        sample = values.reshape(-1, size)[:MOMENT_POINTS]
        # The reduction takes two steps, because torch is slow to reduce a long and narrow table.
        low, high = values.amin(0).view(-1, size).amin(0), values.amax(0).view(-1, size).amax(0)
        self.centre = sample.mean(0)
        deviation = (sample - self.centre).square().mean(0).sqrt().clamp(min=SMALLEST_DEVIATION)
        # An input that never varied has untrained weights, so its gain is zero in case it varies later.
        self.gain = emphasis * (high > low) / deviation
        self.low, self.high = torch.where(is_unclipped, -torch.inf, low), torch.where(is_unclipped, torch.inf, high)

    def admit(self, values: Tensor) -> None:
        """Widen the range within which inputs are held, so that it includes these values."""
        flat = values.reshape(-1, values.shape[-1])
        self.low, self.high = self.low.minimum(flat.amin(0)), self.high.maximum(flat.amax(0))

    def forward(self, values: Tensor) -> Tensor:
        # Training values lie within the range already.
        held = values if self.training else values.maximum(self.low).minimum(self.high)
        return (held - self.centre) * self.gain


class Network(FittedMember):
    unit: Tensor
    gaps_to_levels: Tensor
    masks: Tensor

    def __init__(self, shapes: Shapes, params: Params, encoder: Encoder) -> None:
        super().__init__(shapes, params)
        width, context = int(params["dense"]), int(params["context"])
        outputs = len(shapes.levels) if shapes.learns_quantiles else 1
        self.standardise = nn.ModuleList(map(Standardise, (shapes.token_size, shapes.summary, shapes.steps)))
        self.encoder = encoder
        self.to_context = nn.Linear(encoder.size, context)
        self.from_window = nn.Linear(context + shapes.summary, width + LEAD_INPUTS)
        self.from_step = nn.Linear(shapes.steps, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(int(params["dense_layers"])))
        self.direct = nn.Linear(shapes.steps, 1)
        self.output = nn.Linear(width, outputs)
        for weights in (self.output.weight, self.direct.weight, self.from_window.weight[width:]):
            nn.init.zeros_(weights)
        self.spread = ResidualQuantiles(shapes)
        self.register_buffer("unit", torch.ones(()))
        self.register_buffer("gaps_to_levels", _gaps_to_levels(shapes.levels if outputs > 1 else (0.5,)))
        # onnxruntime removes dropout, so each pass's mask is drawn once and stored with the weights.
        self.head_dropout = max(float(params["dropout"]), LEAST_PASS_DROPOUT) if shapes.dropout_passes else 0.0
        self.register_buffer("masks", dropout(torch.ones(shapes.dropout_passes, width), self.head_dropout))

    def fit(self, examples: Examples, config: FitConfig) -> FitResult:
        cores = (torch.tensor(True), *self.shapes.core())
        for scaler, values, is_core in zip(self.standardise, examples.inputs, cores, strict=True):
            emphasis = torch.where(is_core, 1, float(self.params["breadth"]))
            scaler.fit(values, emphasis, is_core | self.shapes.knows_seasons)  # type: ignore[operator]
        self.unit = examples.target.abs().nanmean().clamp(min=1e-4)
        return self._train(examples, config, self.params)

    def update(self, examples: Examples, config: FitConfig) -> None:
        """Train further from the present weights, which depend on the inputs' present standardisation."""
        for scaler, values in zip(self.standardise, examples.inputs, strict=True):
            scaler.admit(values)  # type: ignore[operator]
        self._train(
            examples, config, self.params | {"learning_rate": TUNING_RATE * float(self.params["learning_rate"])}
        )

    def _train(self, examples: Examples, config: FitConfig, params: Params) -> FitResult:
        self.to(config.device)
        levels = torch.tensor(self.shapes.levels if self.shapes.learns_quantiles else (0.5,))
        noise = [config.training.noise, *[float(self.params["input_noise"])] * 2]

        def noisy_forward(*inputs: Tensor) -> Tensor:
            tokens, summary, steps = (
                jitter(values, size) if size else values
                for values, size in zip(self._standardised(*inputs), noise, strict=True)
            )
            return self._quantiles(*self._hidden(tokens, summary, steps, inputs[2]))

        validation = config.eval_set.examples.to(config.device) if config.eval_set else examples
        stepper = Stepper(
            self,
            noisy_forward,
            replace(examples, target=examples.target / self.unit.cpu()),
            levels,
            params,
            config,
        )
        result = fit(self, stepper, int(self.params["epochs"]), config, lambda: self._centres(validation))
        self.cpu()
        if not self.shapes.learns_quantiles and not result.pruned:
            sample = examples.thinned(RESIDUAL_POINTS // 4)
            self.spread.fit(sample, self._centres(sample)[..., 0].nan_to_num(0, 0, 0))
        return result

    def forward(self, tokens: Tensor, summary: Tensor, steps: Tensor) -> Tensor:
        hidden, linear = self._hidden(*self._standardised(tokens, summary, steps), steps)
        quantiles = self._quantiles(hidden, linear) * self.unit
        if self.shapes.dropout_passes:
            middle = len(self.gaps_to_levels) // 2
            passes = hidden @ (self.masks * self.output.weight[middle]).T
            deviation = (passes - passes.mean(-1, keepdim=True)).square().mean(-1, keepdim=True).sqrt()
            scores = torch.tensor(torch.special.ndtri(torch.tensor(self.shapes.levels)).tolist())
            return quantiles[..., middle : middle + 1] + deviation * self.unit * scores
        return quantiles if self.shapes.learns_quantiles else self.spread.forward(quantiles, steps)

    @property
    def serving_ms(self) -> float:
        per_step = sum(weights.numel() for part in (self.from_step, self.layers) for weights in part.parameters())
        per_token = sum(weights.numel() for weights in self.encoder.parameters())
        return 0.04 + 1.8e-8 * (96 * per_step + self.shapes.token_count * per_token)

    @torch.no_grad()
    def explain(self, examples: Examples) -> dict[str, Tensor]:
        self.eval()
        return self.encoder.explain(self.standardise[0](examples.tokens))

    @torch.no_grad()
    def _centres(self, examples: Examples) -> Tensor:
        """Return the median forecasts, as [row, lead, 1]."""
        self.eval()
        quantiles = self._quantiles(*self._hidden(*self._standardised(*examples.inputs), examples.steps)) * self.unit
        return quantiles[..., quantiles.shape[-1] // 2, None].cpu()

    def _standardised(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens, summary, steps = (scaler(values) for scaler, values in zip(self.standardise, inputs, strict=True))
        return tokens, summary, steps

    def _context(self, tokens: Tensor) -> Tensor:
        """Encode the window, with dropout of the whole encoding in training.

        A window identifies its day, so a head that always saw the encoding would memorise the training days.
        """
        kept = 1 - float(self.params["context_dropout"])
        if not self.training:
            return cast(Tensor, self.to_context(self.encoder(tokens))) * kept
        # A batch is in random order, so keeping its first rows is a fair dropout, and the encoder skips the others.
        rows = math.ceil(kept * len(tokens))
        encoded = dropout(self.encoder(tokens[:rows]), float(self.params["dropout"]))
        return pad(self.to_context(encoded), (0, 0, 0, len(tokens) - rows))

    def _hidden(self, tokens: Tensor, summary: Tensor, steps: Tensor, raw_steps: Tensor) -> tuple[Tensor, Tensor]:
        """Return the head's last hidden layer, and a linear term that extrapolates outside the training range."""
        whole = self.from_window(torch.cat([self._context(tokens), summary], 1))[:, None]
        hidden = silu(self.from_step(steps) + whole[..., :-LEAD_INPUTS])
        for layer in self.layers:
            hidden = hidden + silu(layer(hidden))
        linear = self.direct(steps) + (raw_steps[..., :LEAD_INPUTS] * whole[..., -LEAD_INPUTS:]).sum(-1, keepdim=True)
        return dropout(hidden, self.head_dropout, self.training), linear

    def _quantiles(self, hidden: Tensor, linear: Tensor) -> Tensor:
        """Return quantiles that never cross: the middle output is the median, and the others are non-negative gaps."""
        output: Tensor = self.output(hidden).float()
        middle = len(self.gaps_to_levels) // 2
        with torch.autocast(output.device.type, enabled=False):
            return output[..., middle : middle + 1] + linear + softplus(output) @ self.gaps_to_levels


def _gaps_to_levels(levels: tuple[float, ...]) -> Tensor:
    """Return a matrix of [gap, level] that sums gaps outward from the median, spaced like normal quantiles."""
    scores, index = torch.special.ndtri(torch.tensor(levels)), torch.arange(len(levels))
    side = (index - len(levels) // 2).sign()
    gaps = scores - scores[index - side]
    return gaps[:, None] * (side[:, None] * (index - index[:, None]) >= 0)  # type: ignore[no-any-return]
