"""Which branches mean "a GPU" though they name one vendor, and which code each vendor's GPU reaches."""

import functools
import sys
from collections.abc import Iterable, Iterator, Sequence

import libcst as cst

from xeforge.rewrites.portable import helpers, vendors
from xeforge.rewrites.portable.conditions import truth
from xeforge.source import syntax
from xeforge.source.file import SourceFile

_ROUTINE_CALLS = frozenset(
    {"synchronize", "current_device", "set_device", "device_count", "get_device_properties", "is_available"}
    | {"current_stream", "stream", "Stream", "Event", "device", "device_of", "empty_cache"}
    | {"manual_seed", "manual_seed_all"}
)
_CONDITIONS = (cst.BooleanOperation, cst.Comparison, cst.UnaryOperation, cst.Attribute, cst.Call)
_LEAVING_CALLS = ("skip", "skipTest", "exit")


def is_reached(file: SourceFile, node: cst.CSTNode, vendor: str, callers: tuple[str, ...] = ()) -> bool:
    """False if tests of the vendor keep its GPUs from the node. `vendor` may be "hip" too."""
    below = node
    for above in file.ancestors(node):
        if any(truth(file, test, vendor) is (not met) for test, met in conditions_on(file, above, below)):
            return False
        if isinstance(above, cst.FunctionDef | cst.ClassDef) and above.name.value in helpers.NAMES:
            return False
        if isinstance(above, cst.FunctionDef) and (name := above.name.value) not in callers:
            reads = file.reads(name) if not above.decorators or name in file.kernels else []
            if reads and not any(is_reached(file, read, vendor, (*callers, name)) for read in reads):
                return False
        below = above
    return True


def is_shared(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether both vendors' GPUs come here, so that the code must suit both."""
    return all(is_reached(file, node, vendor) for vendor in vendors.VENDORS)


def conditions_on(
    file: SourceFile, above: cst.CSTNode, below: cst.CSTNode
) -> Iterator[tuple[cst.BaseExpression, bool]]:
    """The tests on the way from a node to its child, and the value that each must have."""
    match above:
        case cst.If() if below is not above.test and not means_any_gpu(file, above):
            yield above.test, below is above.body
        case cst.IfExp() if below is not above.test and not means_any_gpu(file, above):
            yield above.test, below is above.body
        case cst.BooleanOperation() if below is above.right:
            yield above.left, isinstance(above.operator, cst.And)
        case cst.IndentedBlock(body=statements):
            for earlier in statements[: statements.index(below)]:
                if isinstance(earlier, cst.If) and ends_with(earlier.body, cst.Return):
                    yield from [] if means_any_gpu(file, earlier) else [(earlier.test, False)]


def ends_with(block: cst.BaseSuite, kind: type[cst.BaseSmallStatement]) -> bool:
    return isinstance(syntax.simple(block.body[-1]) or block.body[-1], kind)


def vendor_tests(file: SourceFile, test: cst.BaseExpression) -> list[cst.CSTNode]:
    """Those in a condition, and in the local variables that it reads."""
    return [part for part in _parts(file, test) if vendors.vendor_test(file, part)]


def _parts(file: SourceFile, test: cst.BaseExpression) -> list[cst.CSTNode]:
    local = (name for name, _ in syntax.variables(test) if file.scope_of(name) is not file.module)
    flags = (each for each in map(file.definition, local) if isinstance(each, _CONDITIONS))
    return [part for code in (test, *flags) for part in syntax.walk(code)]


@functools.lru_cache(maxsize=512)
def means_any_gpu(file: SourceFile, branch: cst.If | cst.IfExp) -> bool:
    """Whether a test for one vendor chooses between the GPU and the CPU, rather than a setting."""
    if not vendor_tests(file, branch.test) or _tells_vendors_apart(file, branch):
        return False
    if _is_special(file, _parts(file, branch.test)):
        return False
    arms = [node for arm in (branch.body, branch.orelse) if arm for node in syntax.walk(arm)]
    if any(isinstance(node, cst.Name) and node.value in _launchers(file) for node in arms):
        return True
    if isinstance(branch, cst.IfExp) and vendors.is_fixed_device(file, branch):
        return False  # it is replaced as a whole
    return not _is_special(file, syntax.walk(branch.body)) and any(_acts(file, node) for node in arms)


def _is_special(file: SourceFile, nodes: Iterable[cst.CSTNode]) -> bool:
    """Whether code asks for more of a vendor than any GPU has."""
    attributes = [each for each in nodes if isinstance(each, cst.Attribute)]
    members = {found[1] for each in attributes if (found := vendors.vendor_member(file, each))}
    return bool(members - _ROUTINE_CALLS) or "torch.version" in map(file.qualified, attributes)


def _acts(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether it leaves, moves tensors or waits."""
    match node:
        case cst.Return(value=cst.BaseExpression() as value):
            return syntax.literal(value) is None and _may_launch(file, file.enclosing(node, cst.FunctionDef))
        case cst.Name(value=name):
            return name in (*vendors.VENDORS, *_LEAVING_CALLS)
        case cst.Arg(value=value):
            return vendors.is_fixed_device(file, value)
    return isinstance(node, cst.Raise | cst.Return) or vendors.named_vendor(node) is not None


def _may_launch(file: SourceFile, function: cst.FunctionDef | None) -> bool:
    """Whether it names what launches a kernel, or something from another of the user's files."""
    names = syntax.names_read(function.body) if function else set()
    packages = {file.imports[name].partition(".")[0] for name in names & file.imports.keys()}
    return bool(names & _launchers(file) or packages - {"torch", "triton", *sys.stdlib_module_names})


def _tells_vendors_apart(file: SourceFile, branch: cst.If | cst.IfExp) -> bool:
    """Whether the other vendor is served too: by a test of its own, by the `else`, or by what follows."""
    asked = vendors.mentioned(branch.test)
    if len(asked) != 1:
        return False
    function = file.enclosing(branch, cst.FunctionDef)
    others: Sequence[cst.CSTNode] = [
        each.test
        for each in syntax.find(function or file.module, cst.If)
        if file.enclosing(each, cst.FunctionDef) is function
    ]
    if any(vendors.mentioned(test) == {*vendors.VENDORS} - asked for test in others):
        return True
    block = file.parent(branch)
    leaves = isinstance(branch, cst.If) and branch.orelse is None and ends_with(branch.body, cst.Return)
    if leaves and isinstance(block, cst.IndentedBlock):
        return bool(vendors.mentioned(*block.body[block.body.index(branch) + 1 :]) - asked)
    return branch.orelse is not None and bool(vendors.mentioned(branch.orelse) - asked)


@functools.lru_cache(maxsize=2)
def _launchers(file: SourceFile) -> set[str]:
    """The kernels, and the file's functions and classes that come to launch one."""
    found = set(file.kernels)
    pending = list(found)
    for name in pending:
        for read in file.reads(name):
            statement = file.statement_of(read)
            users = [
                each for each in file.ancestors(read) if isinstance(each, cst.FunctionDef | cst.ClassDef)
            ]
            user = users[-1].name.value if users else (syntax.assignment(statement) or ("",))[0]
            if user and user not in found:
                found.add(user)
                pending.append(user)
    return found
