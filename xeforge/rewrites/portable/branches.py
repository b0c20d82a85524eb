"""Which branches mean "a GPU" though they name one vendor, and which code each vendor's GPU reaches."""

import functools
import sys
from collections.abc import Iterator, Sequence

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
_LEAVING_CALLS = ("skip", "skipTest", "exit")


def is_reached(file: SourceFile, node: cst.CSTNode, vendor: str, callers: tuple[str, ...] = ()) -> bool:
    """False if tests of the vendor keep its GPUs from the node. `vendor` may be "hip" too."""
    below = node
    for above in file.ancestors(node):
        if any(truth(file, test, vendor) is (not met) for test, met in conditions_on(file, above, below)):
            return False
        if isinstance(above, cst.FunctionDef) and (name := above.name.value) not in callers:
            if name in helpers.NAMES:
                return False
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
        case cst.IfExp() if below is not above.test:
            yield above.test, below is above.body
        case cst.BooleanOperation() if below is above.right:
            yield above.left, isinstance(above.operator, cst.And)
        case cst.IndentedBlock(body=statements):
            for earlier in statements[: statements.index(below)]:
                if isinstance(earlier, cst.If) and ends_with(earlier.body, cst.Return):
                    yield from [] if means_any_gpu(file, earlier) else [(earlier.test, False)]


def ends_with(block: cst.BaseSuite, kind: type[cst.BaseSmallStatement]) -> bool:
    return isinstance(syntax.simple(block.body[-1]) or block.body[-1], kind)


@functools.lru_cache(maxsize=512)
def means_any_gpu(file: SourceFile, branch: cst.If) -> bool:
    """Whether a test for one vendor chooses between the GPU and the CPU, rather than a setting."""
    if not any(vendors.vendor_test(file, part) for part in syntax.walk(branch.test)):
        return False
    if _tells_vendors_apart(file, branch):
        return False
    arms = [node for arm in (branch.body, branch.orelse) if arm for node in syntax.walk(arm)]
    if any(isinstance(node, cst.Name) and node.value in _launchers(file) for node in arms):
        return True
    own = [*syntax.walk(branch.test), *syntax.walk(branch.body)]
    members = (vendors.vendor_member(file, each) for each in own if isinstance(each, cst.Attribute))
    if {each[1] for each in members if each} - _ROUTINE_CALLS or "hip" in _attributes(branch.test):
        return False
    return any(_acts(file, node) for node in arms)


def _attributes(code: cst.CSTNode) -> set[str]:
    return {each.attr.value for each in syntax.find(code, cst.Attribute)}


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


def _tells_vendors_apart(file: SourceFile, branch: cst.If) -> bool:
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
    if branch.orelse is None and isinstance(block, cst.IndentedBlock) and ends_with(branch.body, cst.Return):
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
