"""Compiles the job in the working folder to kernel.spv, and says in reply.json how that went."""

from __future__ import annotations

import importlib
import json
import runpy
import types
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

HAS_DESCRIPTORS = hasattr(tl, "make_tensor_descriptor")
_OLD_REGISTER_MODES = {"128": "small", "256": "large"}


def main() -> None:
    job = json.loads(Path("job.json").read_text())
    reply: dict[str, Any] = {"triton": triton.__version__, "has_descriptors": HAS_DESCRIPTORS}
    step = "load"
    try:
        target = GPUTarget("xpu", job["architecture"], 32)
        backend = _offline_backend(target, job["family"])
        source = _source(job["recipe"])
        step = "compile"
        kernel = triton.compile(source, target, _options(backend, job["options"]))
        Path("kernel.spv").write_bytes(kernel.asm["spv"])
        reply.update(flags=kernel.metadata.build_flags, shared_bytes=kernel.metadata.shared)
    except Exception as error:
        reply.update(failed_step=step, error=_innermost(error))
    Path("reply.json").write_text(json.dumps(reply))


def _offline_backend(target: Any, family: str) -> Any:
    """The back end asks SYCL for the card's family, through a module that it builds with a C++ compiler."""
    compiler = backends["intel"].compiler
    parser = types.SimpleNamespace(parse_device_arch=lambda _: family if HAS_DESCRIPTORS else "")
    compiler.__init__.__globals__["compile_module_from_src"] = lambda *args, **kwargs: parser
    if not HAS_DESCRIPTORS:
        # The key hashes 400 MB, for a cache that this process uses once.
        triton.compiler.compiler.triton_key = lambda: triton.__version__
    return compiler(target)


def _options(backend: Any, asked: dict[str, Any]) -> dict[str, Any]:
    known = vars(backend.parse_options({}))
    if "threads_per_warp" in known and "warp_size" not in known:
        asked["threads_per_warp"] = asked.get("warp_size", asked.get("threads_per_warp", 32))
        asked["grf_mode"] = _OLD_REGISTER_MODES.get(asked.get("grf_mode", ""), asked.get("grf_mode"))
    return {name: value for name, value in asked.items() if name in known and value is not None}


def _source(recipe: dict[str, Any]) -> Any:
    proxy = {} if HAS_DESCRIPTORS else runpy.run_path(str(Path(__file__).with_name("proxy.py")))
    functions: list[Any] = []
    words = {"triton": triton, "tl": tl, "functions": functions, "imported": _imported, "module": _module}
    for number, function in enumerate(recipe["functions"]):
        path = Path(f"function{number}.py").resolve()  # Triton reads a kernel's text from its file
        path.write_text(function["text"], encoding="utf-8")
        scope = {name: eval(value, words) for name, value in function["scope"].items()}
        scope["__name__"] = path.stem
        exec(compile(function["text"], str(path), "exec", dont_inherit=True), scope)
        functions.append(eval(function["decorator"], words)(scope[function["name"]]))
    signature, constants, attributes = (
        eval(recipe[part], words) for part in ("signature", "constants", "attributes")
    )
    if proxy:
        proxy["spell_out_arguments"](signature, constants, attributes)
    return ASTSource(functions[-1], signature, constants, attributes)


def _imported(module: str, name: str | None = None) -> Any:
    found = importlib.import_module(module)
    return getattr(found, name) if name else found


def _module(members: dict[str, Any]) -> types.ModuleType:
    made = types.ModuleType("sibling")
    vars(made).update(members)
    return made


def _innermost(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(getattr(error, 'error_message', None) or error).strip()[:400]}"


if __name__ == "__main__":
    main()
