"""Finds the shipped folders, lays users' folders over them, and checks what the files say of each other."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from xeforge.errors import UsageError, did_you_mean
from xeforge.knowledge.base import Knowledge
from xeforge.knowledge.device import Device, Scope
from xeforge.knowledge.entries import Constraint, Pattern, Stage
from xeforge.knowledge.files import R, read_records
from xeforge.knowledge.priors import Prior
from xeforge.knowledge.record import fold

SECTIONS = ("stages", "devices", "constraints", "patterns", "priors")


def load_constraints(extra: Sequence[Path] = ()) -> Knowledge:
    """The devices and constraints alone, for a quick start. A user's folders are still checked whole."""
    if extra:
        return load_knowledge(extra)
    devices = _gather([_shipped_root()], "devices", Device, lambda device: device.name, listed=False)
    constraints = _gather([_shipped_root()], "constraints", Constraint, lambda entry: entry.id, listed=True)
    return Knowledge(
        "", (), tuple(each for _, each in devices), tuple(each for _, each in constraints), (), ()
    )


def load_knowledge(extra: Sequence[Path] = ()) -> Knowledge:
    """The shipped knowledge. Each extra folder adds records, or replaces those of the same name or id."""
    roots = [_shipped_root(), *map(Path, extra)]
    for root in roots:
        if not any(_files(root, section) for section in SECTIONS):
            folders = ", ".join(f"{section}/" for section in SECTIONS)
            raise UsageError(
                f"{root}: it holds no knowledge files. Give a folder with YAML in any of {folders}."
            )

    stages = _gather(roots, "stages", Stage, lambda stage: stage.name, listed=False)
    devices = _gather(roots, "devices", Device, lambda device: device.name, listed=False)
    constraints = _gather(roots, "constraints", Constraint, lambda entry: entry.id, listed=True)
    patterns = _gather(roots, "patterns", Pattern, lambda entry: entry.id, listed=True)
    priors = _gather(roots, "priors", Prior, lambda prior: prior.id, listed=True)

    entries = [*constraints, *patterns]
    _refuse_repeats("id", [(path, entry.id) for path, entry in entries])
    _refuse_repeats("stage number", [(path, str(stage.number)) for path, stage in stages])
    _refuse_repeats("stage name", [(path, name) for path, s in stages for name in (s.name, *s.aliases)])

    stage_topics = [(path, topic) for path, stage in stages for topic in stage.topics]
    entry_topics = [(path, topic) for path, entry in entries for topic in entry.topics]
    _refuse_dangling("no stage has the topic", entry_topics, {topic for _, topic in stage_topics})
    _refuse_dangling("no entry has the topic", stage_topics, {topic for _, topic in entry_topics})

    scopes = [(path, entry.devices) for path, entry in entries]
    scopes += [(path, prior.devices) for path, prior in priors]
    scopes += [(path, pattern.favoured_on or Scope()) for path, pattern in patterns]
    families = [(path, family) for path, scope in scopes for family in scope.families]
    _refuse_dangling("no device has the family", families, {device.family for _, device in devices})

    records = [record for _, record in (*stages, *devices, *entries, *priors)]
    return Knowledge(
        digest=hashlib.sha256("".join(record.model_dump_json() for record in records).encode()).hexdigest(),
        stages=tuple(sorted((stage for _, stage in stages), key=lambda stage: stage.number)),
        devices=tuple(device for _, device in devices),
        constraints=tuple(constraint for _, constraint in constraints),
        patterns=tuple(pattern for _, pattern in patterns),
        prior_sets=tuple(prior for _, prior in priors),
    )


def _shipped_root() -> Path:
    package = Path(__file__).parent.parent
    in_wheel = package / "data"
    return in_wheel if (in_wheel / "stages").is_dir() else package.parent


def _files(root: Path, section: str) -> list[Path]:
    return [
        path
        for folder in (root / section, root / "knowledge_base" / section)
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
    ]


def _gather(
    roots: Sequence[Path], section: str, model: type[R], name_of: Callable[[R], str], listed: bool
) -> list[tuple[Path, R]]:
    """A section's records with their files, in the order of loading."""
    by_name: dict[str, tuple[Path, R]] = {}
    for root in roots:
        found = [
            (path, record)
            for path in _files(root, section)
            for record in read_records(path, model, section if listed else None)
        ]
        _refuse_repeats("id" if listed else "name", [(path, name_of(record)) for path, record in found])
        for path, record in found:
            by_name.pop(fold(name_of(record)), None)
            by_name[fold(name_of(record))] = (path, record)
    return list(by_name.values())


def _refuse_repeats(what: str, names: Iterable[tuple[Path, str]]) -> None:
    seen: dict[str, Path] = {}
    for path, name in names:
        if fold(name) in seen:
            raise UsageError(f"{path}: the {what} '{name}' is also used in {seen[fold(name)]}. Change one.")
        seen[fold(name)] = path


def _refuse_dangling(cause: str, uses: Iterable[tuple[Path, str]], known: Collection[str]) -> None:
    for path, name in uses:
        if name not in known:
            raise UsageError(f"{path}: {cause} '{name}'. {did_you_mean(name, sorted(known))}")
