from dataclasses import replace

import pytest

from tests.llm.support import KNOWLEDGE, TRACE, brief
from xeforge.facts import Trace
from xeforge.llm import Brief
from xeforge.llm.prompt import plain_text, proposal_sections


def with_context(**changes):
    return brief(context=replace(brief().context, **changes))


@pytest.mark.parametrize("stage", [stage.name for stage in KNOWLEDGE.stages])
def test_each_stage_gets_its_instruction_and_its_knowledge(stage):
    told = brief(stage)
    text = plain_text(told)
    assert told.stage.instruction in text
    assert told.entries
    assert all(entry.as_prompt() in text for entry in told.entries)


def test_what_was_observed_is_in_the_prompt():
    sections = proposal_sections(brief(rejections=("speed: 3% slower",)))
    assert "Model() on (float16[1000, 1000])" in sections["calls"]
    assert "double, grid [15625], num_warps=4" in sections["launches"]
    assert "empty_like" not in sections["launches"]
    assert "dot 64x32x16 on float16; 96 bytes spilt; uses fp64" in sections["compiler"]
    assert sections["earlier_rejections"] == "- speed: 3% slower"
    assert "twice" in sections["reference"]


def test_the_roofline_says_whether_it_was_measured():
    memory_ms = 4e6 / KNOWLEDGE.device("h100").bandwidth * 1e3
    measured = proposal_sections(brief(device="h100", launch_ms=(0.25,), total_ms=4 * memory_ms, flops=1e6))
    assert ": 0.25 ms" in measured["launches"]
    assert all(
        words in measured["roofline"] for words in ("are 4 MB", "bound by memory", "25% of the roofline")
    )
    assert "estimated" not in measured["roofline"]
    estimated = proposal_sections(brief(flops=1e12))["roofline"]
    assert all(words in estimated for words in ("estimated", "bound by compute"))
    assert "Measured" not in estimated


def test_intels_compiler_facts_are_in_the_prompt():
    build = replace(TRACE.builds[0], compile_check="proxy", registers=256, dpas=0, block_loads=12)
    text = proposal_sections(with_context(traces=(replace(TRACE, builds=(build,)),)))["compiler"]
    facts = (
        "256 registers",
        "0 DPAS",
        "12 2D block loads",
        "older compiler",
        "do not reach the matrix units",
    )
    assert all(fact in text for fact in facts)


def test_each_entry_point_has_its_own_launches_and_times():
    calls = tuple(replace(brief().calls[0], entry=name) for name in ("forward", "forward", "backward"))
    told = replace(with_context(traces=(TRACE, TRACE)), calls=calls, launch_ms=(0.25, 0.5))
    sections = proposal_sections(told)
    first, second = sections["launches"].split("backward:")
    assert ("forward:" in first, "0.25 ms" in first, "0.5 ms" in second) == (True, True, True)
    assert "are 8 MB" in sections["roofline"]


def test_the_users_limits_are_passed_on():
    target = proposal_sections(with_context(precision="bf16", weight_cache=False))["target"]
    assert "Precision: bf16" in target
    assert "Keep nothing" in target


def test_long_histories_are_cut_short():
    told = with_context(traces=(Trace(TRACE.events * 1000),))
    sections = proposal_sections(replace(told, rejections=tuple(f"{n}:{'x' * 10**5}!" for n in range(50))))
    assert "and 976 more" in sections["launches"]
    assert sections["earlier_rejections"].startswith("- 44:")
    assert sum(map(len, sections.values())) < 40_000


def test_a_bare_brief_has_no_empty_sections():
    bare = Brief(brief().stage, with_context(traces=()).context, "import torch\n")
    assert set(proposal_sections(bare)) == {"target", "knowledge", "helpers", "code", "task"}
