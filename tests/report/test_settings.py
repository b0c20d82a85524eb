"""Flags, then the environment, then [tool.xeforge]."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from tests.pipeline.samples import write
from tests.support import ROOT
from xeforge import cli


@pytest.fixture
def port(command, tmp_path, monkeypatch):
    """What `xeforge port` would run with, from a folder below the project's."""
    chosen = []
    monkeypatch.setattr("xeforge.cli.batch.port_paths", lambda *both: chosen.extend(both) or True)
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")

    def run(table="", flags="", **variables):
        write(tmp_path / "pyproject.toml", f"[tool.xeforge]\n{table}")
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        status, _, errors = command(f"port k.py {flags}")
        return (*chosen[-2:], errors) if status == 0 else (status, errors)

    return run


def test_flags_beat_the_environment_which_beats_the_file(port):
    table = 'device = "h100"\njobs = 2\nprecision = "bf16"'
    batch, settings, errors = port(table, "--jobs 4", XEFORGE_JOBS="3", XEFORGE_DEVICE="arc-b580")
    assert (batch.jobs, settings.device, settings.precision, errors) == (4, "arc-b580", "bf16", "")


@pytest.mark.parametrize(
    ("table", "flags", "variables", "uses"),
    [
        ("no-reference = true", "", {}, False),
        ("no_reference = true", "--reference", {}, True),
        ("reference = false", "", {}, False),
        ("reference = false", "", {"XEFORGE_NO_REFERENCE": "0"}, True),
        ("", "", {"XEFORGE_REFERENCE": "no"}, False),
    ],
)
def test_a_switch_can_be_set_and_undone(port, table, flags, variables, uses):
    assert port(table, flags, **variables)[1].use_reference == uses


def commands_below(group, words=""):
    for name, each in getattr(group, "commands", {}).items():
        yield f"{words}{name}", each
        yield from commands_below(each, f"{words}{name} ")


COMMANDS = dict(commands_below(typer.main.get_command(cli.app)))


def test_every_switch_has_an_opposite():
    switches = [
        (name, each)
        for name, command in COMMANDS.items()
        for each in command.params
        if getattr(each, "is_flag", False)
    ]
    assert {"port", "check", "doctor", "agent trials"} <= {name for name, _ in switches}
    for name, switch in switches:
        word = switch.opts[0].removeprefix("--").removeprefix("no-")
        assert {f"--{word}", f"--no-{word}"} <= {*switch.opts, *switch.secondary_opts}, name


def test_lists_and_paths_are_read_from_the_projects_folder(port, tmp_path):
    batch, settings, _ = port('stages = ["fusion", "dtype"]\nknowledge = ["a", "b"]\nout = "build"')
    assert (settings.stages, batch.out) == (("fusion", "dtype"), tmp_path / "build")
    assert settings.knowledge == (tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize(
    "line",
    [
        'model = "openai/other"',
        'api-base = "http://127.0.0.1:1/v1"',
        'ray = "127.0.0.1:1"',
        "max-cost = 1000",
        "best-of = 50",
        'record = "here.jsonl"',
        'out = "../elsewhere"',
    ],
)
def test_a_checked_out_file_cannot_send_spend_or_write_elsewhere(port, line):
    *usual, _ = port(flags="--model openai/mine")
    *chosen, errors = port(line, XEFORGE_MODEL="openai/mine")
    assert chosen == usual
    assert "is ignored" in errors


def test_a_server_in_the_environment_needs_no_model(port):
    assert port(XEFORGE_API_BASE="http://127.0.0.1:1/v1")[1].model is None


@pytest.mark.parametrize(
    ("table", "variables", "message"),
    [
        ('devcie = "h100"', {}, "Did you mean 'device'?"),
        ("jobs = 0", {}, "pyproject.toml: jobs"),
        ('patch = "perhaps"', {}, "pyproject.toml: patch"),
        ("device = []", {}, "single value"),
        ("device = ", {}, "not valid TOML"),
        ("", {"XEFORGE_JOBS": "many"}, "XEFORGE_JOBS"),
    ],
)
def test_a_wrong_setting_names_its_place(port, table, variables, message):
    status, errors = port(table, **variables)
    assert (status, message in errors) == (2, True), errors


@pytest.mark.parametrize("table", ['patch = "perhaps"', "jobs = 0", 'seed = "many"'])
def test_a_wrong_value_is_told_in_whole_sentences(port, table):
    assert re.search(r"[^.]\. Write it as for --\w+\.$", port(table)[1])


@pytest.mark.parametrize("table", ['devcie = "h100"', "device = ", "timeout = 0"])
@pytest.mark.parametrize("name", COMMANDS)
def test_help_answers_despite_a_wrong_setting(command, tmp_path, name, table):
    write(tmp_path / "pyproject.toml", f"[tool.xeforge]\n{table}")
    status, output, _ = command(f"{name} --help")
    assert (status, output.startswith(f"Usage: xeforge {name} ")) == (0, True)


@pytest.mark.parametrize("line", ["agent knowledge", "port k.py --out --help"])
def test_nothing_runs_with_a_wrong_setting(command, tmp_path, line):
    write(tmp_path / "pyproject.toml", '[tool.xeforge]\ndevcie = "h100"')
    status, output, errors = command(line)
    assert (status, output) == (2, "")
    assert errors.endswith("Did you mean 'device'?\n")


def test_only_a_near_miss_in_the_environment_is_remarked_on(port):
    errors = port(XEFORGE_DEVCIE="h100", XEFORGE_API_KEY="k", XEFORGE_MAX_TOKENS="9")[2]
    assert errors == "xeforge: XEFORGE_DEVCIE is ignored. Did you mean XEFORGE_DEVICE?\n"


@pytest.mark.parametrize(
    ("table", "flags", "variables", "voice"),
    [
        ("quiet = true", "-v", {}, "verbose"),
        ("verbose = true", "-q", {}, "quiet"),
        ("quiet = true", "", {"XEFORGE_VERBOSE": "1"}, "verbose"),
        ("verbose = true", "", {"XEFORGE_QUIET": "1"}, "quiet"),
        ("quiet = true", "", {"XEFORGE_VERBOSE": "0"}, "quiet"),
        ("quiet = false\nverbose = true", "-q", {}, "quiet"),
        ("quiet = true", "-q", {"XEFORGE_VERBOSE": "1"}, "quiet"),
        ("", "-q -v", {}, "quiet"),
        ("quiet = true", "--no-quiet", {}, "usual"),
        ("", "--no-verbose", {"XEFORGE_VERBOSE": "1"}, "usual"),
    ],
)
def test_of_quiet_and_verbose_the_stronger_place_wins(port, table, flags, variables, voice):
    assert port(table, flags, **variables)[0].voice == voice


@pytest.mark.parametrize(
    ("table", "flags", "variables", "form"),
    [
        ('format = "sarif"', "--json", {}, "json"),
        ('format = "sarif"', "", {"XEFORGE_JSON": "1"}, "json"),
        ('format = "sarif"', "--no-json", {}, "sarif"),
        ('format = "json"', "--no-json", {}, "text"),
        ("", "--format text", {"XEFORGE_JSON": "1"}, "text"),
        ("", "--format sarif", {"XEFORGE_JSON": "1"}, "sarif"),
        ("", "--format json", {"XEFORGE_JSON": "0"}, "json"),
    ],
)
def test_of_json_and_format_the_stronger_place_wins(tmp_path, table, flags, variables, form):
    write(tmp_path / "pyproject.toml", f"[tool.xeforge]\n{table}")
    write(tmp_path / "k.py", "x = 1\n")
    line = [sys.executable, "-m", "xeforge", "lint", "k.py", *flags.split()]
    variables = os.environ | variables | {"PYTHONPATH": str(ROOT)}
    text = subprocess.run(
        line, capture_output=True, text=True, check=True, cwd=tmp_path, env=variables
    ).stdout
    assert form == ("text" if text[:1] != "{" else "sarif" if "runs" in json.loads(text) else "json")


def test_a_spec_by_flag_beats_the_projects_driver(port, tmp_path):
    settings = port('driver = "run.py"', "--spec k.yaml")[1]
    assert (settings.spec.name, settings.driver) == ("k.yaml", None)
    assert port('driver = "run.py"\nspec = "k.yaml"')[1].driver == tmp_path / "run.py"


def test_the_stages_by_flag_beat_a_budget_in_the_environment(port):
    assert port(XEFORGE_SEARCH="evolve", XEFORGE_BUDGET="30s")[1].search.seconds == 30
    assert port(flags="--search evolve")[1].search.seconds == 30
    assert port(flags="--search stages")[1].search is None


def test_a_model_by_flag_beats_a_replay_in_the_environment(port):
    model = port(flags="--model openai/mine --record new.jsonl", XEFORGE_REPLAY="old.jsonl")[1].model
    assert (model.name, model.record.name, model.replay) == ("openai/mine", "new.jsonl", None)
    assert port(flags="--model openai/mine")[1].model.replay is None


def test_a_replay_by_flag_beats_a_record_in_the_environment(port):
    write(Path("old.jsonl"), "")
    model = port(flags="--replay old.jsonl", XEFORGE_RECORD="new.jsonl")[1].model
    assert (model.record, model.replay.name) == (None, "old.jsonl")


@pytest.mark.parametrize(
    ("words", "offered"),
    [("port --device max", ["max-1100", "max-1550"]), ("port --stages dtype,fu", ["dtype,fusion"])],
)
def test_the_shell_is_offered_values(command, monkeypatch, words, offered):
    monkeypatch.setenv("_XEFORGE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"xeforge {words}")
    monkeypatch.setenv("COMP_CWORD", "3")
    assert sorted(command("")[1].split()) == offered


@pytest.mark.parametrize(("words", "typers_own"), [("--help", set()), ("port --help", {"pydantic"})])
def test_help_imports_nothing_slow(tmp_path, words, typers_own):
    write(tmp_path / "pyproject.toml", '[tool.xeforge]\ndevcie = "h100"')
    line = [sys.executable, "-X", "importtime", "-m", "xeforge", *words.split()]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    log = subprocess.run(line, capture_output=True, text=True, check=True, cwd=tmp_path, env=variables).stderr
    loaded = {each.rpartition("|")[2].strip() for each in log.splitlines()}
    assert "typer" in loaded
    assert not (loaded - typers_own) & {"rich", "jinja2", "pydantic", "libcst", "yaml", "pandas", "numpy"}
