from dataclasses import replace
from pathlib import Path

from xeforge.knowledge import load_knowledge
from xeforge.llm import ModelSettings
from xeforge.pipeline.run import Run
from xeforge.pipeline.settings import Settings
from xeforge.problem import Module, Problem
from xeforge.runtime.lab import Limits, Target
from xeforge.runtime.messages import Machine
from xeforge.runtime.site import ThisHost

KNOWLEDGE = load_knowledge()
TARGET = Target(KNOWLEDGE.device("arc-b70"), Machine("3.11.7", "2.13.0", "3.9.0", None), present=False)
RUN = Run(Settings(), KNOWLEDGE, KNOWLEDGE.stages, TARGET, None, ThisHost(Path("scratch")))
PROBLEM = Problem("k", Module(Path("k.py"), "", "Model"), None, (), "digest")


def test_whatever_can_change_a_result_changes_the_key():
    runs = [
        RUN,
        replace(RUN, settings=Settings(precision="bf16")),
        replace(RUN, settings=Settings(use_reference=False)),
        replace(RUN, settings=Settings(weight_cache=False)),
        replace(RUN, settings=Settings(model=ModelSettings("openai/a"))),
        replace(RUN, stages=KNOWLEDGE.stages[:3]),
        replace(RUN, knowledge=replace(KNOWLEDGE, digest="other")),
        replace(RUN, target=replace(TARGET, device=KNOWLEDGE.device("arc-b60"))),
        replace(RUN, target=replace(TARGET, machine=replace(TARGET.machine, triton="3.6.0"))),
    ]
    keys = [run.key(PROBLEM) for run in runs] + [RUN.key(replace(PROBLEM, digest="edited"))]
    assert len(set(keys)) == len(keys)


def test_nothing_else_does():
    moved = replace(
        RUN, site=ThisHost(Path("elsewhere")), settings=Settings(device="ARC-B70", limits=Limits(5))
    )
    assert moved.key(PROBLEM) == RUN.key(PROBLEM)
