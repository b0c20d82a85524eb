"""The words of a prompt: the standing rules, and a brief as named sections."""

import difflib
import re

from xeforge.facts import Precision
from xeforge.llm import profile
from xeforge.llm.brief import Brief
from xeforge.source.snippets import CORE_COUNT, FITS_DESCRIPTOR, PROVIDE_SCRATCH, TUNED_FOR

IMPROVE = (
    "You are a GPU kernel engineer who makes Triton code faster on a given GPU, one stage at a time. "
    "Make the change to <code> that <task> asks for, and leave other kinds of change to their own "
    "stages: tiles and warps are retuned after you, but give any kernel that you add or restructure "
    "ones that suit it. Automatic rules have been through this stage already, so <code> may show part "
    "or all of the task done."
)
REPAIR = (
    "You are a GPU kernel engineer who makes Triton code faster on a given GPU. Your last answer to "
    "<task> was refused, for the cause in <rejection>. Mend that cause and keep the gain. Your edits "
    "apply to <code> as it is shown here. Answer NONE to give the change up."
)

RULES = """\
Your result replaces the user's file only if it passes four automatic checks.
1. Compile: every config of every kernel builds for the target, within its limits.
2. Structure: it is a drop-in. Every entry point in <calls> keeps its name and signature, and so does any \
other public function or class. Constructor arguments, state_dict keys and shapes stay, as do \
each output's shape, dtype and strides. Delete kernels that become unused; keep those that serve \
as a fallback. It mutates no argument that the original leaves alone. \
Triton kernels do the work: PyTorch may run a GEMM or a convolution, allocate and copy, work on weights \
alone, and run the operators that it runs already, but nothing else.
3. Numerics: its error against a higher-precision oracle is close to the original's, and integers are \
exact. It is run on ragged, tiny and strided sizes, on signed and large values, with random weights that \
change between calls, with unwritten memory poisoned, and with each autotune config alone. So mask every \
edge, write every output element, and put any path that needs special sizes or alignment behind a guard \
with a general fallback. Without the card only small sizes run, a few hundred along each axis, and a \
constexpr switch that none of them turns on is rejected as unchecked: prefer a mask to such a switch.
4. Speed: it beats the current code by about 2% or more, and loses on no timed call. Where <roofline> \
has no measured time, only a change that removes bytes, operations or launches is taken at once.

The file must also keep to these rules.
- It imports only torch, triton, math, functools, typing, itertools, dataclasses, collections, operator, \
enum, and os for os.environ alone. It never imports xeforge, and uses no files, network, eval or exec.
- It runs on the device of its inputs, and so on CPU tensors under TRITON_INTERPRET=1. Name no device, and \
do not synchronise. There libdevice is missing and bfloat16 arithmetic is wrong, so use tl.math and widen \
bfloat16 to float32 for all but tl.dot.
- One vendor's launch options, such as grf_mode, are passed only on that vendor's GPU.
- No block pointers (tl.make_block_ptr). Use tl.make_tensor_descriptor only behind a guard on the host, \
with masked pointers as the fallback.
- An autotuned kernel that reads what it writes, or adds atomically, needs restore_value or reset_to_zero.
- What holds only in evaluation mode must fall back or raise in training mode. If <code> supports \
gradients, so must your result, through a fallback if need be.
- Leave the file's tests alone, and any kernel that no call in <calls> reaches. A kernel that is itself in \
<calls> is launched by its callers, so its parameters, tiles and grid stay.
- Keep the user's names, comments and layout where you do not need to change them."""

EDITS_OR_FILE = """\
(a) Edits, applied in order, each in this form:
<<<<<<< SEARCH
whole lines copied exactly from <code>, enough of them to occur only once
=======
the lines that replace them
>>>>>>> REPLACE
(b) The whole new file with nothing left out, if most of it changes."""
CHANGE_FORMAT = (
    f"one of three things. {EDITS_OR_FILE} (c) The word NONE, if you see no change that is both right and "
    "likely to be faster; that is a good answer."
)

SECTIONS = {
    "target": "the GPU, and what the user allows",
    "knowledge": "constraints and patterns that hold here, each under an [id]",
    "helpers": "functions that are not in the file; copy in any that you need, with their imports",
    "reference": "the same computation in PyTorch, for reading only",
    "code": "the file to change",
    "other_candidate": "another file that passed the checks, for reading only",
    "calls": "how the file is called",
    "launches": "what one call runs; tensors with the same # share memory",
    "roofline": "how far the code is from the device's limits",
    "compiler": "facts about each kernel under each config",
    "your_change": "how <code> differs from the last accepted file",
    "earlier_rejections": "changes to this file that were refused; do not repeat them",
    "lessons": "what the search has learnt from its earlier candidates",
    "task": "this stage's job",
    "rejection": "why your last answer was refused",
}

_PRECISIONS: dict[Precision, str] = {
    "keep": "keep. Do not narrow any float32 data, or lower a dot's input_precision.",
    "tf32": "tf32. Dots on float32 may run as tf32; narrow nothing else.",
    "fp16": "fp16. A dot's float32 operands may be cast to float16; accumulate in float32.",
    "bf16": "bf16. A dot's float32 operands may be cast to bfloat16; accumulate in float32.",
}
_WEIGHT_CACHES = {
    True: "Values derived from weights alone may be cached outside the state_dict, if they are rebuilt "
    "whenever the weights change. An edit through .data moves neither _version nor data_ptr(), so "
    "compare a few thousand scattered values too, inside a kernel that rebuilds or exits at once, with "
    "no read on the host; the checks redraw whole weights. Offer refresh() for smaller edits. Never "
    "cache what depends on an input.",
    False: "Keep nothing from one call to the next, not even values derived from weights.",
}
_FENCED = (
    "The user allows changes only between `# EVOLVE-BLOCK-START` and `# EVOLVE-BLOCK-END`. Keep those "
    "comments, and every line outside them, as they are. Put new imports and helpers inside a block."
)
_ESSENTIAL = {"task", "target", "calls", "code", "other_candidate", "rejection"}
_MOST_REJECTIONS = 6
_LONGEST_REJECTION = 2500

Sections = dict[str, str]


def proposal_sections(brief: Brief) -> Sections:
    return _filled(
        target=_target(brief),
        knowledge=_knowledge(brief),
        helpers=_helpers(brief.source),
        reference=brief.reference or "",
        code=brief.source,
        other_candidate=brief.mate or "",
        calls=profile.describe_calls(brief),
        launches=profile.describe_launches(brief),
        roofline=profile.describe_roofline(brief),
        compiler=profile.describe_builds(brief),
        earlier_rejections=_rejections(brief.rejections),
        lessons="\n".join(f"- {_shortened(lesson)}" for lesson in brief.lessons),
        task=_task(brief),
    )


def repair_sections(brief: Brief, failed_source: str, rejection: str) -> Sections:
    """Launches and builds are left out: they describe the code before the failed change."""
    diff = difflib.unified_diff(
        brief.source.splitlines(), failed_source.splitlines(), "accepted", "rejected", lineterm="", n=2
    )
    return _filled(
        target=_target(brief),
        knowledge=_knowledge(brief),
        helpers=_helpers(failed_source),
        reference=brief.reference or "",
        code=failed_source,
        calls=profile.describe_calls(brief),
        your_change="\n".join(diff),
        earlier_rejections=_rejections(tuple(text for text in brief.rejections if text != rejection)),
        task=_task(brief),
        rejection=_shortened(rejection) + _lines_named(rejection, failed_source),
    )


def plain_text(brief: Brief) -> str:
    """The brief for a reader who is not asked through DSPy, such as a coding agent."""
    parts = (
        f"<{name}> {SECTIONS[name]}\n{text}\n</{name}>" for name, text in proposal_sections(brief).items()
    )
    return "\n\n".join([RULES, *parts])


def essential(sections: Sections) -> Sections:
    """For a model whose context is too short for the rest."""
    return {name: text for name, text in sections.items() if name in _ESSENTIAL}


def _filled(**sections: str) -> Sections:
    return {name: text.rstrip() for name, text in sections.items() if text.strip()}


def _task(brief: Brief) -> str:
    stage = brief.stage
    task = f"Stage {stage.number}, {stage.name}. {stage.purpose}\n{stage.instruction}"
    return f"{task}\n{_FENCED}" if brief.fenced else task


def _target(brief: Brief) -> str:
    context, device = brief.context, brief.context.device
    abilities = {
        "matrix units": device.has_matrix_units,
        "fp64": device.has_fp64,
        "fast tensor descriptors": device.has_block_io,
    }
    return (
        f"{device.title} (torch.{device.vendor}), Triton {context.triton_version}. {device.cores} cores, "
        f"{device.l2_bytes / 2**20:.0f} MiB of L2, "
        f"{device.shared_bytes // 1024} KiB of shared memory a program; "
        f"{', '.join(name if present else f'no {name}' for name, present in abilities.items())}.\n"
        f"Precision: {_PRECISIONS[context.precision]}\n{_WEIGHT_CACHES[context.weight_cache]}"
    )


def _knowledge(brief: Brief) -> str:
    return "\n\n".join(entry.as_prompt() for entry in brief.entries)


def _helpers(source: str) -> str:
    snippets = (TUNED_FOR, CORE_COUNT, FITS_DESCRIPTOR, PROVIDE_SCRATCH)
    return "\n".join(snippet.code for snippet in snippets if f"def {snippet.name}(" not in source)


def _rejections(rejections: tuple[str, ...]) -> str:
    return "\n".join(f"- {_shortened(text)}" for text in rejections[-_MOST_REJECTIONS:])


def _shortened(text: str) -> str:
    """A compiler's message starts with the place and ends with the cause, so both ends stay."""
    half = _LONGEST_REJECTION // 2
    return text if len(text) <= _LONGEST_REJECTION else f"{text[:half]}\n[...]\n{text[-half:]}"


def _lines_named(rejection: str, source: str) -> str:
    """Models count lines badly, and numbering the code would leak into their SEARCH text."""
    lines = source.split("\n")
    numbers = dict.fromkeys(int(number) for number in re.findall(r"(?:\bline |\.py:)(\d{1,6})", rejection))
    return "".join(f"\nLine {n} is: {lines[n - 1].strip()}" for n in list(numbers)[:5] if 0 < n <= len(lines))
