"""The architectures and their hyperparameters. The API reads this module, so it names classes and imports none."""

from dataclasses import dataclass

from kitecast.search.ranges import Choice, Range, Ranges


def count(low: int, high: int, default: int) -> Range:
    return Range(low=low, high=high, default=default, integer=True, log=high > 4 * low > 0)


def magnitude(low: float, high: float, default: float) -> Range:
    return Range(low=low, high=high, default=default, log=True)


def share(high: float, default: float) -> Range:
    return Range(low=0, high=high, default=default)


PRETRAINED = "pretrained"


@dataclass(frozen=True)
class Architecture:
    class_name: str
    """The name of the class, in the module or package of `kitecast.models` that is named after the architecture."""
    description: str
    ranges: Ranges
    is_network: bool = False
    prior: float = 0.15
    """The architecture's prior weight in an ensemble, for histories too short to tell architectures apart."""


HEAD: Ranges = {"dense": count(24, 192, 96), "dense_layers": count(1, 3, 2), "context": count(4, 64, 16)}
TRAINING: Ranges = {
    "epochs": count(6, 200, 30),
    "batch_size": count(32, 192, 96),
    "learning_rate": magnitude(1e-3, 1.5e-2, 6e-3),
    "weight_decay": magnitude(0.02, 3, 0.5),
    "dropout": share(0.4, 0.1),
    "context_dropout": share(0.95, 0.8),
    "input_noise": magnitude(0.003, 0.6, 0.05),
    "mixup": share(0.5, 0),
    "breadth": magnitude(0.05, 1, 0.8),
}
CLOSER_FIT = {
    "epochs": 1, "dense": 0.5, "breadth": 0.7, "weight_decay": -0.3, "input_noise": -1, "mixup": -1.2,
    "penalty": -0.7, "trees": 1, "leaves": 0.7, "leaf_share": -0.7,
}  # fmt: skip
"""The direction in hyperparameter space that fits the training data more closely.

It matters most on any data, so a search first tries a step each way along it.
"""
RECURRENT: Ranges = {"hidden": count(8, 96, 24), "layers": count(1, 2, 1)}
ATTENTION: Ranges = {"width": count(8, 64, 16), "heads": count(1, 8, 2), "encoder_layers": count(1, 2, 1)}


def network(class_name: str, description: str, ranges: Ranges) -> Architecture:
    return Architecture(class_name, description, ranges | HEAD | TRAINING, is_network=True)


ARCHITECTURES: dict[str, Architecture] = {
    "mlp": network("Mlp", "Dense layers on the whole window.", {"hidden": count(8, 128, 32), "layers": count(1, 3, 1)}),
    "cnn": network("Cnn", "A convolution and pooling.", {"filters": count(8, 64, 16), "kernel": count(2, 7, 3)}),
    "lstm": network("Lstm", "An LSTM's last state.", RECURRENT),
    "gru": network("Gru", "A GRU's last state.", RECURRENT),
    "bilstm_attention": network(
        "BilstmAttention",
        "Two bidirectional LSTM layers, with additive attention over columns and over time.",
        {"hidden": count(8, 96, 24), "second_hidden": count(8, 96, 24)},
    ),
    "transformer": network("Transformer", "A Transformer encoder's last token.", ATTENTION),
    "transformer_lstm": network("TransformerLstm", "A Transformer encoder, then an LSTM.", ATTENTION | RECURRENT),
    "gated_bilstm": network(
        "GatedBilstm",
        "A gate on each group of columns, then a residual bidirectional LSTM with layer norm.",
        {"hidden": count(8, 96, 24)},
    ),
    "linear": Architecture(
        "Linear",
        "Robust ridge regression whose weights on the window vary with the lead.",
        {"penalty": magnitude(1e-5, 1, 0.002), "breadth": magnitude(0.02, 1, 0.3)},
        prior=0.5,
    ),
    "trees": Architecture(
        "Trees",
        "Gradient-boosted trees, by LightGBM.",
        {
            "trees": count(40, 300, 200),
            "leaves": count(4, 48, 24),
            "shrinkage": magnitude(0.03, 0.25, 0.12),
            "leaf_share": magnitude(2e-4, 0.05, 1e-3),
            "input_share": Range(low=0.1, high=0.6, default=0.3),
            "random_splits": Choice(choices=(False, True)),
        },
        prior=0.1,
    ),
    PRETRAINED: Architecture(
        "Pretrained",
        "A network that was trained on generated series, and forecasts from up to five weeks of history unfitted.",
        {},
        prior=1.0,
    ),
    "baseline": Architecture(
        "Baseline", "The usual value on similar days, the seasonal norm or the last reading.", {}, prior=0.04
    ),
}
