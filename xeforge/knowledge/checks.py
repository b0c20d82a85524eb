"""A constraint's check: comparisons of a build's facts, declared as data."""

from dataclasses import dataclass
from string import Template
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from xeforge.facts import Build, Scalar
from xeforge.knowledge.device import Device
from xeforge.knowledge.measures import LIMITS, MEASURES
from xeforge.knowledge.record import Record, Text, require_known

Severity = Literal["error", "warning"]  # an error fails or is wrong on the device; a warning is slow or risky
Level = Literal[Severity, "note"]  # a note is a hazard at some sizes, which the text does not show


@dataclass(frozen=True)
class Violation:
    id: str
    severity: Severity
    message: str  # the cause and the mend


class Condition(Record):
    """Holds for a value that meets every comparison given. A bound is a number or a device's limit."""

    above: int | str | None = None
    below: int | str | None = None
    one_of: tuple[Scalar, ...] | None = None
    none_of: tuple[Scalar, ...] | None = None
    not_multiple_of: PositiveInt | None = None
    power_of_two: bool | None = None

    @model_validator(mode="after")
    def _validate(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError(f"no comparison is given. Add one of: {', '.join(type(self).model_fields)}.")
        for bound in (self.above, self.below):
            if isinstance(bound, str):
                require_known("limit", bound, LIMITS)
        return self

    def holds(self, value: Scalar, device: Device) -> bool:
        def resolve(bound: int | str) -> int:
            return LIMITS[bound](device) if isinstance(bound, str) else bound

        if self.one_of is not None and value not in self.one_of:
            return False
        if self.none_of is not None and value in self.none_of:
            return False
        if not isinstance(value, int):
            return (self.above, self.below, self.not_multiple_of, self.power_of_two) == (None,) * 4
        return (
            (self.above is None or value > resolve(self.above))
            and (self.below is None or value < resolve(self.below))
            and (self.not_multiple_of is None or value % self.not_multiple_of != 0)
            and self.power_of_two in (None, value > 0 and value.bit_count() == 1)
        )


class Check(Record):
    severity: Severity
    when: dict[str, Condition] = Field(min_length=1)  # broken when each fact has a value that meets its own
    cause: Text  # $name stands for that value, or for a device's limit

    @model_validator(mode="after")
    def _validate(self) -> Self:
        for fact in self.when:
            require_known("fact", fact, MEASURES)
        for placeholder in Template(self.cause).get_identifiers():
            require_known("placeholder", placeholder, [*self.when, *LIMITS])
        return self

    def breach(self, build: Build, device: Device) -> str | None:
        """How the build breaks the constraint, if it does."""
        found: dict[str, str] = {}
        for fact, condition in self.when.items():
            values = [value for value in MEASURES[fact](build, device) if condition.holds(value, device)]
            if not values:
                return None
            found[fact] = ", ".join(dict.fromkeys(map(repr, values)))
        limits = {name: limit(device) for name, limit in LIMITS.items()}
        return Template(self.cause).safe_substitute(limits, **found)
