"""How long to search, and from which seed."""

import re
from dataclasses import dataclass

from xeforge.errors import UsageError, did_you_mean

EVOLVE = "evolve"  # also the stage that its changes are listed under

_SEARCHES = ("stages", EVOLVE)
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class SearchSettings:
    seconds: float  # for each kernel
    seed: int = 0

    @classmethod
    def resolve(cls, search: str, budget: str | None, seed: int) -> "SearchSettings | None":
        """None for the stages alone."""
        if search.casefold() not in _SEARCHES:
            raise UsageError(f"'{search}' is not a search. {did_you_mean(search, _SEARCHES)}")
        if search.casefold() == "stages":
            if budget:
                raise UsageError("--budget is the time to evolve for. Add --search evolve.")
            return None
        match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([smh]?)\s*", (budget or "10m").casefold())
        if not match:
            raise UsageError(f"--budget {budget}: give a time such as 30s, 10m or 2h.")
        return cls(float(match[1]) * _UNITS[match[2]], seed)
