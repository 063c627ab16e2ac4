"""The moment at which a dataset's last reading was news."""

import numpy as np

from kitecast.inference.contract import Contract
from kitecast.series.grid import DAY_S


def moment_after(contract: Contract, last_reading: str) -> str:
    """When that reading arrived. For a model with a gate, the last closure up to then."""
    grid, gate = contract.grid, contract.gate
    arrived = grid.times(grid.parse([last_reading])[0], 1, 1) + (gate.delay_s if gate else 0)
    if gate is None:
        return grid.format_moments(arrived)[0]
    day = (grid.local(arrived)[0].astype(np.int64) - gate.at_s) // DAY_S
    return f"{np.datetime64(int(day), 'D')}T{gate.at}"
