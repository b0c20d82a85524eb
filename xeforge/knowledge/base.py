"""The questions that the rest of xeforge asks of the knowledge base."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from xeforge.errors import UsageError, did_you_mean
from xeforge.facts import Build, Config, item_bytes
from xeforge.knowledge.checks import Violation
from xeforge.knowledge.device import Device
from xeforge.knowledge.entries import Constraint, Entry, Pattern, Stage
from xeforge.knowledge.priors import MOST_CONFIGS, Kind, Prior
from xeforge.knowledge.record import fold

ANALYSIS = "analysis"  # Xe-Forge's first stage; here the probe does its work, and always runs


@dataclass(frozen=True)
class Knowledge:
    digest: str  # changes whenever any record does
    stages: tuple[Stage, ...] = field(compare=False, repr=False)
    devices: tuple[Device, ...] = field(compare=False, repr=False)
    constraints: tuple[Constraint, ...] = field(compare=False, repr=False)
    patterns: tuple[Pattern, ...] = field(compare=False, repr=False)
    prior_sets: tuple[Prior, ...] = field(compare=False, repr=False)

    def select_stages(self, names: Iterable[str] | None) -> tuple[Stage, ...]:
        """The named stages in pipeline order; all of them for None."""
        if names is None:
            return self.stages
        chosen = [self._stage(name) for name in names if fold(name) != ANALYSIS]
        return tuple(stage for stage in self.stages if stage in chosen)

    def _stage(self, name: str) -> Stage:
        for stage in self.stages:
            if fold(name) in map(fold, (stage.name, *stage.aliases)):
                return stage
        hint = did_you_mean(name, [stage.name for stage in self.stages])
        raise UsageError(f"There is no stage '{name}'. {hint}")

    def device(self, name: str) -> Device:
        for device in self.devices:
            if fold(name) == fold(device.name):
                return device
        hint = did_you_mean(name, [device.name for device in self.devices])
        raise UsageError(f"There is no device '{name}'. {hint}")

    def identify(self, vendor: str, gpu_name: str, pci_id: int | None = None) -> Device | None:
        """The profile of a GPU that is present: by its PCI id, else by its name."""
        devices = [device for device in reversed(self.devices) if device.vendor == vendor]
        matches = [device for device in devices if pci_id in device.pci_ids]
        matches += [device for device in devices if device.is_named_in(gpu_name)]
        return matches[0] if matches else None

    def entries_for(self, stage: Stage, device: Device, triton_version: str) -> tuple[Entry, ...]:
        return tuple(
            entry
            for entry in (*self.constraints, *self.patterns)
            if set(entry.topics) & set(stage.topics) and entry.applies(device, triton_version)
        )

    def violations(self, build: Build, device: Device, triton_version: str) -> tuple[Violation, ...]:
        """The constraints that a build breaks, errors first."""
        found = [
            Violation(constraint.id, check.severity, f"{build.kernel}: {cause} {constraint.mend}")
            for constraint in self.constraints
            if (check := constraint.check)
            and (cause := check.breach(build, device))
            and constraint.applies(device, triton_version)
        ]
        return tuple(sorted(found, key=lambda violation: violation.severity != "error"))

    def priors(
        self, device: Device, triton_version: str, kind: Kind, sizes: Mapping[str, int], dtype: str
    ) -> tuple[Config, ...]:
        """Legal configs for a problem, the most promising first, with tiles keyed by role."""
        suited = [prior for prior in reversed(self.prior_sets) if prior.suits(device, kind, sizes)]
        # The nearest operand width goes first and, among equals, the last loaded: a user's own.
        for prior in sorted(suited, key=lambda prior: abs(prior.operand_bytes - item_bytes(dtype))):
            legal = [
                build.config
                for build in prior.builds(device, sizes, dtype)
                if all(found.severity != "error" for found in self.violations(build, device, triton_version))
            ]
            if legal:
                return tuple(legal[: MOST_CONFIGS[kind]])
        raise UsageError(
            f"No {kind} prior meets the constraints of {device.name} for {dtype}. "
            "Add one under priors/ in your knowledge folder, or relax the constraints that you added."
        )

    def favours(self, pattern_id: str, device: Device) -> bool:
        """Whether a pattern is worth taking on a device without a measurement."""
        for pattern in self.patterns:
            if pattern.id == pattern_id:
                scopes = (pattern.devices, pattern.favoured_on)
                return all(scope is not None and scope.includes(device) for scope in scopes)
        hint = did_you_mean(pattern_id, [pattern.id for pattern in self.patterns])
        raise UsageError(f"There is no pattern '{pattern_id}'. {hint}")
