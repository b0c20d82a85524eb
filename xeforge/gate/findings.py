"""What probing an input finds."""

from dataclasses import dataclass

from xeforge.errors import InputError
from xeforge.gate.questions import Oracle, Vetting
from xeforge.gate.structure import Branch
from xeforge.problem import Problem
from xeforge.runtime.messages import Draw


class WrongInputError(InputError):
    """The input runs, but is itself wrong."""


class CannotRunError(InputError):
    """Nothing can be checked here, though the input may well be right."""

    is_broken = True  # something failed, which a package or a mend may cure


class NoCallsError(CannotRunError):
    """No driver launches a kernel through the file."""

    is_broken = False


class TooLargeError(CannotRunError):
    """No size was found that both the input and the interpreter can take."""

    is_broken = False


@dataclass(frozen=True)
class Probe:
    problem: Problem
    oracle: Oracle
    timed: tuple[Draw, ...]
    screens: tuple[Draw, ...]  # small, and handled by the original
    declared: tuple[Draw, ...]  # every other call of the spec or the driver that can run here
    plain: Vetting  # the original on the first screen
    ignores_input: bool
    notes: tuple[str, ...]
    unreached: frozenset[str] = frozenset()  # Triton functions that no recorded call checks
    rebuilt: tuple[Draw, ...] = ()  # recorded calls that compile to other code than the timed ones
    faults: tuple[str, ...] = ()  # why recorded calls or scripts failed
    unrun: frozenset[str] = frozenset()  # host functions that no recorded call runs
    launched_unrun: frozenset[str] = frozenset()  # kernels with a launch that no recorded call runs
    large_only: frozenset[Branch] = frozenset()  # taken only in recorded calls too large to run whole
