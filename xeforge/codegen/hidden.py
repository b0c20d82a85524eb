"""Builtins that the user's parameters hide, as `min` and `max` do in a clamp."""

import builtins
import re
from collections.abc import Sequence

from xeforge.graph.interface import Parameter
from xeforge.graph.sizes import Names

TEXT_OR_CALL = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])(?P<called>\w+)(?=\()""")


class HiddenBuiltins:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._aliases: dict[str, str] = {}

    def reached(self, code: str, parameters: Sequence[Parameter]) -> str:
        """The code, with its calls of hidden builtins made through aliases."""
        hidden = {parameter.name for parameter in parameters} & vars(builtins).keys()
        return TEXT_OR_CALL.sub(lambda m: self._alias(m[0]) if m["called"] in hidden else m[0], code)

    @property
    def definitions(self) -> list[str]:
        if not self._aliases:
            return []
        aliases, names = ", ".join(self._aliases.values()), ", ".join(self._aliases)
        return [f"{aliases} = {names}  # Parameters below have the same names."]

    def _alias(self, name: str) -> str:
        if name not in self._aliases:
            self._aliases[name] = self._names.new(f"_{name}")
        return self._aliases[name]
