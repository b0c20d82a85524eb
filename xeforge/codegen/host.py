"""The body of the new `forward`: guards, then the steps."""

from collections.abc import Iterable, Sequence

from xeforge.codegen.kernel import LINE_LENGTH, Argument, Dense, Kernel, Operand, Strided, wrapped
from xeforge.codegen.program import Program
from xeforge.graph.bindings import sequence_code
from xeforge.graph.nodes import (
    Call,
    Conv,
    Leaf,
    Linear,
    Node,
    Permute,
    Reshape,
    Slice,
    View,
    base,
    reshape,
    upstream,
)
from xeforge.graph.sizes import ONE, ZERO, Shape, Size, product, words

DEPTH = 2  # of a method's body


def write_forward(program: Program, fallback: str, cache: str) -> list[str]:
    """`fallback` calls the user's forward, and `cache` is the attribute that holds kept terms."""
    return _Host(program, fallback, cache).body()


class _Host:
    def __init__(self, program: Program, fallback: str, cache: str) -> None:
        self.program, self.scope, self.fallback, self.cache = program, program.plan.scope, fallback, cache
        self.lines: list[str] = []
        self.undefined = dict(self.scope.definitions)
        self.met = set(self.undefined)
        self.not_run = {step.name for step in program.steps if isinstance(step, Call)}
        self.unchecked = [
            *self.scope.conditions,
            *(c for kernel in program.kernels for c in kernel.conditions),
        ]
        self.unchecked += self._offset_limits()
        self.matrices: dict[Node, str] = {}
        self.views: dict[Node, str] = {}

    def body(self) -> list[str]:
        plan, preconditions = self.program.plan, self.scope.preconditions
        # Another constructor call may make other weights, so that is ruled out before any is read.
        early = [c for c in preconditions if c.startswith("self.")]
        self._guard(early)
        self._guard([condition for condition in preconditions if condition not in early])
        self._check_what_is_known()
        self._write(f"{self.program.device} = {plan.interface.first_tensor}.device")
        if any(kernel.needs_scratch for kernel in self.program.kernels):
            self._write(self.program.helpers.link("_provide_scratch({})").format(self.program.device))
        for place, step in enumerate(self.program.steps):
            self._release(place)
            if isinstance(step, Kernel):
                self.lines.append("")
                if step.is_kept:
                    self._keep(step)
                else:
                    self._allocate(step)
                    self._launch(step)
            elif isinstance(step, Linear):
                call = f"{self.program.buffers[step]} = torch.nn.functional.linear("
                self._write(*wrapped(call, [self._view(arg) for arg in step.args], ")", DEPTH))
            elif isinstance(step, Conv):
                self._convolve(step)
            else:
                self._write(f"{step.name} = {step.template.format(*map(self._view, step.args))}")
                self.not_run.remove(step.name)
                self._check_what_is_known()
        self._write(f"return {plan.returns.format(*map(self._output, plan.outputs))}")
        return self.lines

    def _release(self, place: int) -> None:
        """Let go of packed images once they are done with, so that the next buffer can have their memory."""
        passed = [
            set(step.pointers.values()) if isinstance(step, Kernel) else set() for step in self.program.steps
        ]
        for image in self.program.packed:
            if place and image in passed[place - 1] and not any(image in later for later in passed[place:]):
                self._write(f"del {self.program.buffers[image]}")

    def _convolve(self, conv: Conv) -> None:
        x, w = conv.args[:2]
        arguments = [self._view(arg) for arg in conv.args]
        options = {
            "stride": (conv.stride, ONE),
            "padding": (conv.padding, ZERO),
            "dilation": (conv.dilation, ONE),
        }
        if conv.transposed:
            formula, scope = "{o} - (({n} - 1) * {s} - 2 * {p} + {k})", self.scope
            sizes = zip(conv.shape[2:], x.shape[2:], w.shape[2:], conv.stride, conv.padding, strict=True)
            extra = (scope.derive("extra", formula, o=o, n=n, k=k, s=s, p=p) for o, n, k, s, p in sizes)
            options["output_padding"] = tuple(extra), ZERO
            self.undefined |= {name: code for name, code in scope.definitions.items() if name not in self.met}
            self.met |= scope.definitions.keys()
        arguments += [
            f"{key}={self._shape(sizes)}" for key, (sizes, usual) in options.items() if {*sizes} != {usual}
        ]
        arguments += [f"groups={self.scope.code(conv.groups)}"] * (conv.groups != ONE)
        function = f"conv{'_transpose' * conv.transposed}{len(conv.stride)}d"
        self._write(
            *wrapped(f"{self.program.buffers[conv]} = torch.nn.functional.{function}(", arguments, ")", DEPTH)
        )

    def _offset_limits(self) -> list[str]:
        spans = {span: None for kernel in self.program.kernels if not kernel.wide for span in kernel.spans}
        largest = [s for s in spans if s.symbols and not any(other != s and other.over(s) for other in spans)]
        return [f"{self.scope.code(span)} <= 2**30" for span in largest]

    def _reads(self, code: str) -> list[str]:
        """The variables behind an expression, each after those that its definition reads."""
        found = []
        for name in words(code):
            found += [*self._reads(self.undefined.get(name, "")), name]
        return found

    def _write(self, *lines: str) -> None:
        for name in self._reads("\n".join(lines)):
            if name in self.undefined:
                self.lines.append(f"{name} = {self.undefined.pop(name)}")
        self.lines += lines

    def _guard(self, conditions: Sequence[str]) -> None:
        if not conditions:
            return
        line = f"if not {conditions[0]}:" if len(conditions) == 1 and " " not in conditions[0] else None
        line = line or f"if not ({' and '.join(conditions)}):"
        tall = ["if not (", f"    {conditions[0]}", *(f"    and {c}" for c in conditions[1:]), "):"]
        self._write(
            *([line] if len(line) + 4 * DEPTH <= LINE_LENGTH else tall), f"    return {self.fallback}"
        )

    def _check_what_is_known(self) -> None:
        known = [c for c in dict.fromkeys(self.unchecked) if not self.not_run.intersection(self._reads(c))]
        self.unchecked = [condition for condition in self.unchecked if condition not in known]
        ranks = [c for c in known if ".dim() ==" in c or c.startswith("len(")]
        self._guard(ranks)
        self._guard([condition for condition in known if condition not in ranks])

    def _shape(self, shape: Shape) -> str:
        return sequence_code("tuple", [self.scope.code(size) for size in shape])

    def _view(self, node: Node) -> str:
        if isinstance(node, Permute):
            return self._view(node.args[0]) + (".t()" if node.order == (1, 0) else f".permute{node.order}")
        if isinstance(node, Slice):
            start, length = map(self.scope.code, (node.start, node.shape[node.dim]))
            return f"{self._view(node.args[0])}.narrow({node.dim}, {start}, {length})"
        source = node.args[0] if isinstance(node, Reshape) else node
        code = self._view(source) if isinstance(source, View) else self.program.buffers[source]
        if source is node and not (isinstance(node, Leaf) and not node.exact):
            return code
        return f"{code}.reshape({', '.join(map(self.scope.code, node.shape)) or '()'})"

    def _output(self, node: Node) -> str:
        # A library's result would offer gradients that stop at our kernels.
        by_library = base(node) in self.program.steps
        return self._view(node) + ".detach()" * (
            by_library and not self.program.plan.interface.is_differentiable
        )

    def _matrix(self, node: Node) -> str:
        if node not in self.matrices:
            shape: tuple[Size, ...] = (product(node.shape[:-1]), node.shape[-1])
            name = code = self._view(reshape(node, shape))
            if not code.isidentifier():
                name = self.scope.names.new(f"{words(code)[0]}_matrix")
                self._write(f"{name} = {code}")
            self.matrices[node] = name
        return self.matrices[node]

    def _strided(self, argument: Strided) -> str:
        if argument.node not in self.views:
            name = code = self._view(argument.node)
            if not code.isidentifier():
                name = self.scope.names.new(argument.stem)
                self._write(f"{name} = {code}")
            self.views[argument.node] = name
        return self.views[argument.node]

    def _argument(self, argument: Argument) -> str:
        if isinstance(argument, Strided):
            return argument.template.format(self._strided(argument))
        if isinstance(argument, Operand):
            return argument.template.format(self._matrix(argument.node))
        if isinstance(argument, Dense):
            return f"{self._view(argument.node)}.contiguous()"
        if isinstance(argument, Node):
            if isinstance(argument, Conv) and argument in self.program.steps:
                layout = f"memory_format=torch.channels_last{'_3d' * (len(argument.stride) == 3)}"
                return f"{self.program.buffers[argument]}.contiguous({layout * argument.channels_last})"
            return self.program.buffers[argument] + ".contiguous()" * isinstance(argument, Leaf | Call)
        return argument

    def _arguments(self, arguments: Iterable[Argument]) -> list[str]:
        return [self._argument(argument) for argument in arguments]

    def _variables_in(self, code: str) -> list[str]:
        """Those that may differ at the next call, and so decide whether what was kept still serves."""
        known = (*self.scope.definitions, *self.program.plan.interface.numbers)
        return [name for name in known if name in words(code)]

    def _keep(self, kernel: Kernel) -> None:
        """Outputs that follow from sizes alone are built once. A kernel with a snapshot checks for itself."""
        outputs = [kernel.root, *kernel.more_outputs, *filter(None, [kernel.snapshot])]
        names = ", ".join(self.program.buffers[node] for node in outputs)
        sizes = [self.scope.code(size) for node in outputs for size in node.shape]
        passed = " ".join(
            [*self._arguments(kernel.values.values()), *map(str, kernel.constants.values()), *sizes]
        )
        variables = self._variables_in(passed)
        key, entry = self.scope.names.new("key"), f'"{self.program.buffers[kernel.root]}"'
        self._write(*wrapped(f"{key} = [", [self.program.device, *variables], "]", DEPTH))
        self._write(f"if self.{self.cache}.get({entry}, [None])[0] != {key}:")
        first = len(self.lines)
        self._allocate(kernel)
        if kernel.snapshot:
            arguments = [self._shape(kernel.snapshot.shape), "torch.nan", "dtype=torch.float32"]
            opening = f"{self.program.buffers[kernel.snapshot]} = torch.full("
            self._write(*wrapped(opening, [*arguments, f"device={self.program.device}"], ")", DEPTH + 1))
        else:
            self._launch(kernel, DEPTH + 1)
        self._write(f"self.{self.cache}[{entry}] = {key}, {names}")
        self.lines[first:] = [f"    {line}" for line in self.lines[first:]]
        self._write(f"{names} = self.{self.cache}[{entry}][1:]")
        if kernel.snapshot:
            self._launch(kernel)

    def _launch(self, kernel: Kernel, depth: int = DEPTH) -> None:
        arguments = self._arguments([*kernel.pointers.values(), *kernel.values.values()])
        for name, value in kernel.constants.items():
            if isinstance(value, tuple):
                flag = self.scope.names.new(name.lower())
                first, *rest = self._arguments(value)
                self._write(f"{flag} = (", f"    {first}", *(f"    and {test}" for test in rest), ")")
                value = flag
            arguments.append(f"{name}={self._argument(value)}")
        grid = kernel.grid
        if len(kernel.name + grid) + 4 * depth + 3 > LINE_LENGTH:
            grid = self.scope.names.new("grid")
            self._write(f"{grid} = {kernel.grid}")
        self._write(*wrapped(f"{kernel.name}[{grid}](", arguments, ")", depth))

    def _allocate(self, kernel: Kernel) -> None:
        if not kernel.sampled:
            for node in (kernel.root, *kernel.more_outputs) * kernel.allocates:
                arguments = [
                    self._shape(node.shape),
                    f"dtype=torch.{node.dtype}",
                    f"device={self.program.device}",
                ]
                self._write(*wrapped(f"{self.program.buffers[node]} = torch.empty(", arguments, ")", DEPTH))
            return
        name, root = self.program.buffers[kernel.root], kernel.root
        shape, dtype = self._shape(root.shape), f"torch.{root.dtype}"
        weights = sequence_code("list", [self.program.buffers[weight] for weight in kernel.sampled])
        # Its own sizes and scalars, and those of the terms that it is built from.
        sources = [k for k in self.program.kernels if k.root in upstream([root])]
        passed = [str(value) for k in sources for value in (*k.values.values(), *k.constants.values())]
        settings = self._variables_in(" ".join(passed))
        arguments = [
            f"self.{self.cache}",
            f'"{name}"',
            weights,
            sequence_code("list", settings),
            shape,
            dtype,
        ]
        call = f"{name}, {kernel.pointers['samples_ptr']} = {self.program.helpers.link('_kept(')}"
        self._write(*wrapped(call, arguments, ")", DEPTH))
