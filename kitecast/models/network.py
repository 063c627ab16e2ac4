"""An encoder for the window, and one small head that every step ahead shares."""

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
from kitecast.models.member import Member, Shapes
from kitecast.models.spread import POINTS, Spread
from kitecast.search.ranges import Params

# A flag that is nearly always zero must not be blown up to the size of the inputs that always matter.
SMALLEST_DEVIATION = 0.3
MOMENT_POINTS = 12_000
LEAST_PASS_DROPOUT = 0.05


class Standardise(nn.Module):
    centre: Tensor
    gain: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        for name in ("centre", "gain", "low", "high"):
            self.register_buffer(name, torch.zeros(size))

    def fit(self, values: Tensor, emphasis: Tensor, is_free: Tensor) -> None:
        """Inputs that are not free are held within the range that training has seen."""
        size = values.shape[-1]
        sample = values.reshape(-1, size)[:MOMENT_POINTS]
        # In two steps, since torch is slow to reduce a long and narrow table.
        low, high = values.amin(0).view(-1, size).amin(0), values.amax(0).view(-1, size).amax(0)
        self.centre = sample.mean(0)
        deviation = (sample - self.centre).square().mean(0).sqrt().clamp(min=SMALLEST_DEVIATION)
        # An input that never varied has untrained weights, and must not speak when it first does.
        self.gain = emphasis * (high > low) / deviation
        self.low, self.high = torch.where(is_free, -torch.inf, low), torch.where(is_free, torch.inf, high)

    def forward(self, values: Tensor) -> Tensor:
        # Training values lie within the range already.
        held = values if self.training else values.maximum(self.low).minimum(self.high)
        return (held - self.centre) * self.gain


class Network(Member):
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
        self.spread = Spread(shapes)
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
            self.params,
            config,
        )
        result = fit(self, stepper, int(self.params["epochs"]), config, lambda: self._centres(validation))
        self.cpu()
        if not self.shapes.learns_quantiles and not result.pruned:
            sample = examples.thinned(POINTS // 4)
            self.spread.fit(sample, self._centres(sample)[..., 0].nan_to_num(0, 0, 0))
        return result

    def forward(self, tokens: Tensor, summary: Tensor, steps: Tensor) -> Tensor:
        hidden, straight = self._hidden(*self._standardised(tokens, summary, steps), steps)
        quantiles = self._quantiles(hidden, straight) * self.unit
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
        """[row, lead, 1]"""
        self.eval()
        quantiles = self._quantiles(*self._hidden(*self._standardised(*examples.inputs), examples.steps)) * self.unit
        return quantiles[..., quantiles.shape[-1] // 2, None].cpu()

    def _standardised(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens, summary, steps = (scaler(values) for scaler, values in zip(self.standardise, inputs, strict=True))
        return tokens, summary, steps

    def _context(self, tokens: Tensor) -> Tensor:
        """A window identifies its day, so the head must often do without it or it learns the days by heart."""
        kept = 1 - float(self.params["context_dropout"])
        if not self.training:
            return cast(Tensor, self.to_context(self.encoder(tokens))) * kept
        # A batch is in random order, so its first rows will do, and the encoder never runs on the others.
        rows = math.ceil(kept * len(tokens))
        encoded = dropout(self.encoder(tokens[:rows]), float(self.params["dropout"]))
        return pad(self.to_context(encoded), (0, 0, 0, len(tokens) - rows))

    def _hidden(self, tokens: Tensor, summary: Tensor, steps: Tensor, raw_steps: Tensor) -> tuple[Tensor, Tensor]:
        """The head's last layer, and a straight-line term beside it that holds up outside the training range."""
        whole = self.from_window(torch.cat([self._context(tokens), summary], 1))[:, None]
        hidden = silu(self.from_step(steps) + whole[..., :-LEAD_INPUTS])
        for layer in self.layers:
            hidden = hidden + silu(layer(hidden))
        straight = self.direct(steps) + (raw_steps[..., :LEAD_INPUTS] * whole[..., -LEAD_INPUTS:]).sum(-1, keepdim=True)
        return dropout(hidden, self.head_dropout, self.training), straight

    def _quantiles(self, hidden: Tensor, straight: Tensor) -> Tensor:
        """The middle output is the median. The others are gaps that cannot be negative, so levels never cross."""
        output: Tensor = self.output(hidden).float()
        middle = len(self.gaps_to_levels) // 2
        with torch.autocast(output.device.type, enabled=False):
            return output[..., middle : middle + 1] + straight + softplus(output) @ self.gaps_to_levels


def _gaps_to_levels(levels: tuple[float, ...]) -> Tensor:
    """[gap, level]: adds up gaps outward from the median, at the spacing of a normal curve."""
    scores, index = torch.special.ndtri(torch.tensor(levels)), torch.arange(len(levels))
    side = (index - len(levels) // 2).sign()
    gaps = scores - scores[index - side]
    return gaps[:, None] * (side[:, None] * (index - index[:, None]) >= 0)  # type: ignore[no-any-return]
