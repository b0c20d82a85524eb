"""Defaults for every command's options: from XEFORGE_* variables, else from [tool.xeforge]."""

import difflib
import os
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from xeforge.errors import UsageError, did_you_mean

_PREFIX = "XEFORGE_"
# A pyproject.toml comes with whatever was checked out. It may not choose where code and keys are sent,
# nor what is spent, so an option is barred from it until it is listed here.
_PROJECT_KEYS = {
    *("device", "precision", "stages", "variant", "reference", "weight-cache", "peers", "speed", "seed"),
    *("jobs", "timeout", "fail-under", "patch", "quiet", "verbose", "format", "notes"),
}
_PROJECT_PATHS = {"out", "spec", "driver", "knowledge"}  # and only inside the project
# ModelSettings reads these itself, since a server may be named where no model is.
_MODEL_VARIABLES = {"model", "api-base"}
_ORIGINS = "xeforge.origins"  # in the context's `meta`: where each parameter's default was set


@dataclass(frozen=True)
class _Setting:
    key: str  # a flag without its dashes
    value: Any
    origin: str


def apply_defaults(context: typer.Context) -> None:
    """`context` is that of `xeforge` itself, just before a command's flags are read."""
    group: Any = context.command
    name = context.invoked_subcommand or ""
    options = _all_options(group.commands[name])
    known = {key for command in group.commands.values() for key in _all_options(command)}
    try:
        settings = [*_from_project(known, options), *_from_environment(known, options)]
        context.default_map = {name: _defaults(group.commands[name], settings, context)}
        context.meta[_ORIGINS] = {options[each.key].name: each.origin for each in settings}
    except UsageError as error:
        _tell(str(error))
        _refuse_to_run(group.commands[name])


def _refuse_to_run(command: Any) -> None:
    """Its flags are still read, so that --help answers the user who wants to look the right key up."""

    def refuse(**_: object) -> None:
        raise typer.Exit(2)

    for each in _subcommands(command).values():
        _refuse_to_run(each)
    if not _subcommands(command):
        command.callback = refuse


def outranks(context: typer.Context, name: str, rival: str) -> bool:
    """Whether one parameter was set in a stronger place than another, with which it may disagree."""
    return _rank(context, name) > _rank(context, rival)


def origin(context: typer.Context, name: str) -> str | None:
    """The variable, or the file and key, that set a parameter. None if its flag did, or nothing."""
    return None if _is_from_flag(context, name) else context.meta.get(_ORIGINS, {}).get(name)


def _rank(context: typer.Context, name: str) -> int:
    if place := origin(context, name):
        return 2 if place.startswith(_PREFIX) else 1
    return 3 if _is_from_flag(context, name) else 0


def _is_from_flag(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _defaults(command: Any, settings: list[_Setting], context: typer.Context) -> dict[str, Any]:
    """A later setting takes the place of an earlier one."""
    options = _options(command)
    return {name: _defaults(each, settings, context) for name, each in _subcommands(command).items()} | {
        options[each.key].name: _checked(each, options[each.key], context)
        for each in settings
        if each.key in options
    }


def _subcommands(command: Any) -> dict[str, Any]:
    return getattr(command, "commands", {})


def _all_options(command: Any) -> dict[str, Any]:
    below = (pair for each in _subcommands(command).values() for pair in _all_options(each).items())
    return _options(command) | dict(below)


def _options(command: Any) -> dict[str, Any]:
    flags = ((flag, option) for option in command.params for flag in (*option.opts, *option.secondary_opts))
    return {flag.removeprefix("--"): option for flag, option in flags if flag.startswith("--")}


def _from_environment(known: set[str], options: dict[str, Any]) -> Iterator[_Setting]:
    for name, text in os.environ.items():
        if not name.startswith(_PREFIX) or not text.strip():
            continue
        key = _as_key(name.removeprefix(_PREFIX))
        if key in options and key not in _MODEL_VARIABLES:
            yield _Setting(key, text.split(os.pathsep) if options[key].multiple else text, name)
        # Other variables of ours are no flags, so only a near miss is worth a word.
        elif key not in known and (near := difflib.get_close_matches(key, known, 1, cutoff=0.8)):
            _tell(f"{name} is ignored. Did you mean {_as_variable(near[0])}?")


def _from_project(known: set[str], options: dict[str, Any]) -> Iterator[_Setting]:
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    path = next(filter(os.path.isfile, files), None)
    if path is None:
        return
    for word, value in _table(path).items():
        key = _as_key(word)
        if key not in known:
            raise UsageError(
                f"{path}: [tool.xeforge] has no key {word!r}. {did_you_mean(key, sorted(known))}"
            )
        if key not in options:
            continue
        origin, values = f"{path}: {word}", value if isinstance(value, list) else [value]
        takes_many = options[key].multiple or key == "stages"
        if (isinstance(value, list) and not takes_many) or any(isinstance(v, dict | list) for v in values):
            raise UsageError(f"{origin} takes a single value. Write it as for --{key}.")
        mend = f"Pass --{key}, or set {_as_variable(key)}."
        if key in _PROJECT_PATHS:
            places = [os.path.realpath(path.parent / str(each).replace("\0", " ")) for each in values]
            if all(Path(place).is_relative_to(path.parent) for place in places):
                yield _Setting(key, places if options[key].multiple else places[0], origin)
            else:
                _tell(f"{origin} is ignored, since it leads out of the project. {mend}")
        elif key.removeprefix("no-") in _PROJECT_KEYS:
            yield _Setting(key, ",".join(map(str, values)), origin)
        else:
            _tell(f"{origin} is ignored, since a checked-out file may not choose that for you. {mend}")


def _table(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        tools = tomllib.loads(text).get("tool") if "xeforge" in text else None
    except OSError:
        return {}
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: it is not valid TOML ({error}). Mend that line.") from None
    table = tools.get("xeforge", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise UsageError(f"{path}: tool.xeforge is not a table. Put its keys under [tool.xeforge].")
    return table


def _checked(setting: _Setting, option: Any, context: typer.Context) -> Any:
    try:
        value = option.process_value(context, setting.value)
    except typer.BadParameter as error:
        cause = error.message.rstrip(".")
        raise UsageError(f"{setting.origin}: {cause}. Write it as for --{setting.key}.") from None
    if option.is_flag:
        return bool(value) != (f"--{setting.key}" in option.secondary_opts)
    return setting.value


def _as_key(word: str) -> str:
    return word.casefold().replace("_", "-")


def _as_variable(key: str) -> str:
    return _PREFIX + key.upper().replace("-", "_")


def _tell(message: str) -> None:
    typer.echo(f"xeforge: {message}", err=True)
