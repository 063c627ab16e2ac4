"""Train the pre-trained network on generated series, and write its weights."""

import argparse
import time
from pathlib import Path

import torch

from kitecast.models.pretrained.network import WEIGHTS
from kitecast.pretraining.train import STEPS, train


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m kitecast.pretraining", description=__doc__)
    parser.add_argument("--steps", type=int, default=STEPS, help="the number of batches (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="seeds the weights and the series (default: %(default)s)")
    parser.add_argument("--output", type=Path, default=WEIGHTS, help="the file to write (default: the shipped weights)")
    options = parser.parse_args(arguments)
    if options.steps < 1 or options.seed < 0:
        parser.error(
            f"--steps must be at least 1 and --seed at least 0, but they are {options.steps} and {options.seed}."
        )
    if not options.output.parent.is_dir() or options.output.is_dir():
        parser.error(f"--output must name a file in a folder that exists, but it is {options.output}.")

    started = time.monotonic()

    def report(step: int, loss: float) -> None:
        print(f"step {step} of {options.steps}: loss {loss:.4f} after {time.monotonic() - started:.0f} s", flush=True)

    train(options.steps, options.seed, "cuda" if torch.cuda.is_available() else "cpu", report).save(options.output)
    print(f"The weights are in {options.output}.")


if __name__ == "__main__":
    main()
