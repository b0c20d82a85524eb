"""How often a model's answers to xeforge's prompts pass the gate, at once and after one repair.

    python -m benchmarks.prompts FOLDER [--only NAME] [--record FILE]

It stands in for the model's server. A prompt is written to FOLDER as NAME.first.prompt.txt, and answered with
NAME.first.answer.txt if that exists; a refused answer gives NAME.repair.prompt.txt. So run it, have any
model answer the new prompts, and run it again. References are ignored, which leaves the source rules room.
"""

import argparse
import contextlib
from pathlib import Path

from tests.model_server import NOTHING, ModelServer, Reply, Request
from tests.support import ROOT
from xeforge.gate import Rejection
from xeforge.llm import ModelSettings, Proposer
from xeforge.pipeline.opening import load, open_trials
from xeforge.pipeline.refining import Refiner, vetted
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.settings import Settings
from xeforge.pipeline.stages import run_stages
from xeforge.problem import Input
from xeforge.runtime.lab import Lab

TASKS = {
    "kernels_in/14_Gemm_Divide_Sum_Scaling.py": "algorithmic",
    "kernels_in/51_Gemm_Subtract_GlobalAvgPool_LogSumExp_GELU_ResidualAdd.py": "discovery",
    "kernels_in/42_ConvTranspose2d_GlobalAvgPool_BiasAdd_LogSumExp_Sum_Multiply.py": "algorithmic",
    "kernels_in/37_Matmul_Swish_Sum_GroupNorm.py": "fusion",
    "kernels_in/22_Matmul_Scale_ResidualAdd_Clamp_LogSumExp_Mish.py": "fusion",
    "kernels_in/67_Conv2d_GELU_GlobalAvgPool.py": "fusion",
    "kernels_in/25_Conv2d_Min_Tanh_Tanh.py": "fusion",
    "kernels_in/1_Conv2D_ReLU_BiasAdd.py": "memory_access",
    "benchmarks/real_world/kl_divergence.py": "fusion",
}


def attempt(path: Path, stage_name: str, run: Run, lab: Lab, folder: Path, record: Path | None) -> str:
    """The rules go through the stages up to the one named, and there the model is asked."""
    answered = []

    def reply(request: Request) -> Reply:
        turn = "repair" if request.section("rejection") else "first"
        messages = (f"===== {each['role']} =====\n{each['content']}\n" for each in request.body["messages"])
        (folder / f"{path.stem}.{turn}.prompt.txt").write_text("\n".join(messages))
        answer = folder / f"{path.stem}.{turn}.answer.txt"
        answered.append(answer.exists())
        return Reply(answer.read_text() if answer.exists() else NOTHING, tokens=None)

    (stage,) = run.knowledge.select_stages([stage_name])
    opening = open_trials(load(Input(path.stem, path), run), run, lab)
    trials, earlier = opening.trials, [each for each in run.stages if each.number <= stage.number]
    leader = run_stages(earlier, trials, None, None, lambda step: None)[0]
    with ModelServer(default=reply) as server:
        refiner = Refiner(Proposer(ModelSettings("openai/recorded", server.url, record=record)), trials)
        brief = refiner.brief(stage, leader)
        first = refiner.proposer.sample(brief, 0)
        result = refiner.repaired(brief, leader, first, lambda *made: vetted(trials, *made), repairs=1)
    faults = [each.kind for each in trials.refusals[stage.name] if each.rule == "model"]
    if not all(answered):
        return f"waits for an answer, after {faults or 'no refusal'}"
    if result is None:
        return "the model proposed nothing"
    if isinstance(result, Rejection):
        return f"refused: {', '.join(faults)}"
    evidence = "measured" if trials.is_measured else "estimated"
    when = f"after a repair of {faults[0]}" if faults else "at once"
    return f"passed {when}; {result.speedup / leader.speedup:.2f}x the rules' result, {evidence}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="kernels whose names start so")
    parser.add_argument("--record", type=Path, help="write the exchanges here, for --replay")
    parser.add_argument("--device")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    settings = Settings(device=options.device, use_reference=False)
    with open_run(settings) as run, contextlib.closing(run.lab()) as lab:
        lab.start()
        for name, stage in TASKS.items():
            path = ROOT / name
            if path.name.startswith(tuple(options.only)):
                verdict = attempt(path, stage, run, lab, options.folder, options.record)
                print(f"{path.stem}, {stage}: {verdict}", flush=True)


if __name__ == "__main__":
    main()
