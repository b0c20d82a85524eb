"""The four checks: compile, structure, numerics and speed. Only the `judge` package imports torch."""

from xeforge.gate.findings import CannotRunError, Probe, TooLargeError, WrongInputError
from xeforge.gate.gate import Gate, Screened
from xeforge.gate.probe import probe
from xeforge.gate.racing import Duel, duel
from xeforge.gate.verdict import RejectedError, Rejection

__all__ = [
    "CannotRunError",
    "Duel",
    "Gate",
    "Probe",
    "RejectedError",
    "Rejection",
    "Screened",
    "TooLargeError",
    "WrongInputError",
    "duel",
    "probe",
]
