"""A kernel as it is being written: its parameters, its lines, and how the host launches it."""

import math
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from xeforge.codegen.helpers import Helpers
from xeforge.facts import Config, Precision
from xeforge.graph.nodes import Node, Scalar
from xeforge.graph.sizes import Names, Scope, Size, atom, words

LINE_LENGTH = 110
WIDE_FROM = 2**29  # elements at benchmark size: a few times more would pass 32 bits
# The kernels' own locals, and what Triton's launcher binds.
RESERVED = """
    tl triton range float min params options backend specialization grid warmup
    index row row_mask col col_mask tile seen stale samples_ptr BLOCK ROWS COLS
    k ms ns ks M N K acc lhs rhs lhs_ptr rhs_ptr lhs_ptrs rhs_ptrs lhs_tiles rhs_tiles
    stride_m stride_n stride_lk stride_rk share span first last tile_m tile_n tiles_m tiles_n band band_rows
    slots group group_mask member member_mask BLOCK_M BLOCK_N BLOCK_K BAND SLOTS DESCRIPTORS
    INTERPRETED HOLD HELD PIECES PER_CORE FLAT held held_k inside
"""


@dataclass(frozen=True)
class Operand:
    """A matrix that the host passes as a view, or its strides."""

    node: Node
    template: str = "{}"


@dataclass(frozen=True)
class Strided(Operand):
    """As an operand, but in its own shape."""

    stem: str = "view"  # of the host's variable


@dataclass(frozen=True)
class Dense:
    """A value that the host passes row by row in its own shape, though it may be a view."""

    node: Node


Argument = Node | Operand | Dense | str


@dataclass
class Kernel:
    name: str
    summary: str
    root: Node
    scope: Scope
    helpers: Helpers
    buffers: Mapping[Node, str]
    device: str  # the host's variable
    spans: Sequence[Size]  # all that its offsets run over

    pointers: dict[str, Argument] = field(default_factory=dict)
    values: dict[str, Argument] = field(default_factory=dict)
    constants: dict[str, Argument | tuple[Argument, ...]] = field(default_factory=dict)  # a tuple is and-ed
    heuristics: dict[str, str] = field(default_factory=dict)  # parameters that follow from the config
    keys: list[str] = field(default_factory=list)  # the sizes that the autotuner tells apart
    conditions: list[str] = field(default_factory=list)  # for the host to check
    grid: str = ""
    space: tuple[Config, ...] = ()
    elsewhere: Config = field(default_factory=Config)
    sampled: Sequence[Node] = ()  # the weights behind a term that is kept between calls
    is_kept: bool = False  # its outputs are kept between calls, for as long as its sizes stay the same
    snapshot: Node | None = None  # one of those: what it was built from, to compare at each call
    needs_scratch: bool = False
    allocates: bool = True  # False when it completes an earlier kernel's output
    more_outputs: Sequence[Node] = ()
    varying: Collection[str] | None = None  # when given, all other sizes are compiled in

    names: Names = field(default_factory=lambda: Names(set(RESERVED.split())))
    known: ChainMap[object, str] = field(default_factory=ChainMap)  # variables in scope, by what they hold
    _parameters: dict[object, str] = field(default_factory=dict)
    _lines: list[str] = field(default_factory=list)
    _definitions: dict[int, str] = field(default_factory=dict)  # the variable that a line of `let` defines
    _depth: int = 1

    @property
    def wide(self) -> bool:
        return any(span.hint >= WIDE_FROM for span in self.spans)

    def widened(self, code: str) -> str:
        return f"{code}.to(tl.int64)" if self.wide else code

    def pointer(self, node: Node) -> str:
        if node not in self._parameters:
            self._parameters[node] = self.names.new(f"{self.buffers[node]}_ptr")
            self.pointers[self._parameters[node]] = node
        return self._parameters[node]

    def size(self, size: Size) -> str:
        """A product of parameters."""
        first, *rest = self.constant(size).split(" * ")
        return " * ".join([f"tl.cast({first}, tl.int64)" if self.wide and rest else first, *rest])

    def constant(self, size: Size) -> str:
        """As `size`, but never widened, so that it can be the shape of a tile."""
        factors = self.scope.code(size).split(" * ")
        return " * ".join(f if f.isdigit() else self._factor(f, size) for f in factors)

    def _factor(self, name: str, size: Size) -> str:
        if name not in self._parameters:
            compiled_in = self.varying is not None and name not in self.varying
            if compiled_in or any(symbol.code == name and symbol.fixed for symbol in size.symbols):
                self._parameters[name] = self.names.new(name.upper())
                self.constants[self._parameters[name]] = name
            else:
                self._parameters[name] = self.names.new(name)
                self.values[self._parameters[name]] = name
                self.keys.append(self._parameters[name])
        return self._parameters[name]

    def scalar(self, node: Scalar) -> str:
        if node.code is None:
            return number(node.hint)
        key = f"float({node.code})"
        if key not in self._parameters:
            stem = node.code if node.code.isidentifier() else "_".join([*words(node.code)[:2], "term"])
            is_size = any(symbol.code in words(node.code) for span in self.spans for symbol in span.symbols)
            self._parameters[key] = self.names.new("count" if is_size else stem)
            self.values[self._parameters[key]] = key
        return self._parameters[key]

    def whole(self, node: Scalar) -> str:
        """A scalar that meets integers, and so is passed as it is."""
        if node.code is None:
            return str(int(node.hint)) if float(node.hint).is_integer() else number(node.hint)
        return self.parameter(node.code if node.code.isidentifier() else "bound", node.code)

    def parameter(self, stem: str, code: str) -> str:
        """The host's expression, as a parameter unless it is a whole number."""
        if code.removeprefix("-").isdigit():
            return code
        if code not in self._parameters:
            self._parameters[code] = self.names.new(stem)
            self.values[self._parameters[code]] = code
        return self._parameters[code]

    def write(self, *lines: str) -> None:
        self._lines += [("    " * self._depth + line).rstrip() for line in lines]

    def let(self, stem: str, code: str) -> str:
        """A variable that holds the expression; an earlier one, if it is still in scope."""
        if re.fullmatch(r"[\w.]+", code):
            return code
        if code not in self.known:
            self.known[code] = self.names.new(stem)
            self.offer(self.known[code], code)
        return self.known[code]

    def offer(self, name: str, code: str) -> None:
        """Define a variable, unless no later line reads it."""
        self._definitions[len(self._lines)] = name
        self.write(f"{name} = {code}")

    def let_call(self, stem: str, opening: str, args: Sequence[str], closing: str) -> str:
        """As `let`, for a call that may need several lines."""
        key = (opening, *args)
        if key not in self.known:
            self.known[key] = self.names.new(stem)
            self.write(*wrapped(f"{self.known[key]} = {opening}", args, closing, self._depth))
        return self.known[key]

    def digits(self, code: str, sizes: Sequence[str], stems: Sequence[str] = ()) -> list[str]:
        """A flat position's coordinates, the last fastest. The first has no bound, and so needs no size."""
        found = []
        for dim, size in enumerate(sizes):
            below = " * ".join(each for each in sizes[dim + 1 :] if each != "1")
            digit = code + f" // {atom(below)}" * bool(below) + f" % {atom(size)}" * (dim > 0)
            found.append("0" if dim and size == "1" else self.let(stems[dim] if stems else "at", digit))
        return found

    @staticmethod
    def number(digits: Sequence[str], sizes: Sequence[str]) -> str:
        """The flat position of some coordinates."""
        code = "0"
        for digit, size in zip(digits, sizes, strict=True):
            scaled = (
                code if code == "0" or size == "1" else f"{atom(code) if _is_sum(code) else code} * {size}"
            )
            code = " + ".join(part for part in (scaled, digit) if part != "0") or "0"
        return code

    def every(self, name: str, tests: Sequence[str]) -> str:
        """Define a mask, three tests to a line."""
        self.write(f"{name} = {' & '.join(tests[:3])}")
        self.write(*(f"{name} = {' & '.join([name, *tests[n : n + 3]])}" for n in range(3, len(tests), 3)))
        return name

    def call(self, function: str, *args: str) -> None:
        self.write(*wrapped(f"{function}(", args, ")", self._depth))

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.write(f"{header}:")
        self._depth, self.known = self._depth + 1, self.known.new_child()
        yield
        self._depth, self.known = self._depth - 1, self.known.parents

    def interpreted(self) -> str:
        """A constant that says whether the interpreter runs the kernel."""
        self.constants["INTERPRETED"] = 'os.environ.get("TRITON_INTERPRET") == "1"'
        self.helpers.imports.add("os")
        return "INTERPRETED"

    def accumulate(self, operands: str, dtype: str, precision: Precision) -> None:
        """Add a product of `lhs` and `rhs` to `acc`."""
        if dtype == "bfloat16":
            with self.block(f"if {self.interpreted()}"):
                self.write("lhs, rhs = lhs.to(tl.float32), rhs.to(tl.float32)  # It has no bfloat16.")
        option = f', input_precision="{"ieee" if precision == "keep" else "tf32"}"' * (dtype == "float32")
        self.write(f"acc = tl.dot({operands}, acc{option})")

    def definition(self) -> str:
        constants = [f"{name}: tl.constexpr" for name in (*self.constants, *self.elsewhere.tiles)]
        plain = [*self.pointers, *self.values]
        header = wrapped(f"def {self.name}(", [*plain, *constants, *self.heuristics], "):", 0)
        rules = [f'    "{name}": {rule},' for name, rule in self.heuristics.items()]
        header = [*["@triton.heuristics({", *rules, "})"] * bool(rules), "@triton.jit", *header]
        return "\n".join([*header, f'    """{self.summary}"""', *self._live_lines(), ""])

    def _live_lines(self) -> list[str]:
        """Parts ask for values that they may turn out not to need, and those are left out."""
        live: list[str] = []
        read: set[str] = set()
        for number, line in reversed(list(enumerate(self._lines))):
            if number not in self._definitions or self._definitions[number] in read:
                live.append(line)
                read.update(re.findall(r"\w+", line))
                read.discard(self._definitions.get(number, ""))
        return live[::-1]


def _is_sum(code: str) -> bool:
    while (outer := re.sub(r"\([^()]*\)", "", code)) != code:
        code = outer
    return " + " in code or " - " in code


def number(value: float) -> str:
    return repr(float(value)) if math.isfinite(value) else f'float("{value}")'


def wrapped(opening: str, items: Sequence[str], closing: str, depth: int) -> list[str]:
    """A list on one line if it fits, else packed on to lines of its own."""
    room = LINE_LENGTH - 4 * depth
    if len(line := f"{opening}{', '.join(items)}{closing}") <= room:
        return [line]
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 2 <= room:
            lines[-1] += f" {item},"
        else:
            lines.append(f"    {item},")
    return [opening, *lines, closing]
