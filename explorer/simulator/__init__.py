"""The PTX simulator: it runs the text of a kernel, checks it, and counts what each line does."""

from explorer.simulator.counters import LineCounters
from explorer.simulator.faults import SimulationError
from explorer.simulator.program import Settings
from explorer.simulator.run import Simulation, simulate

__all__ = ["LineCounters", "Settings", "Simulation", "SimulationError", "simulate"]
