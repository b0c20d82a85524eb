"""What an autotuner may set for one kernel, and what it is set to now."""

import dataclasses
from dataclasses import dataclass

import libcst as cst

from xeforge.facts import Config, Launch, Scalar
from xeforge.proposal import Context
from xeforge.rewrites.each_kernel import Study, largest_first, may_change
from xeforge.rewrites.portable.helpers import ONLY_ON
from xeforge.rewrites.tuning.even_flags import without_even_paths
from xeforge.rewrites.tuning.grids import TiledGrid
from xeforge.rewrites.tuning.restoring import can_restore
from xeforge.source import syntax
from xeforge.source.attention_tiles import attention_tiles, is_attention
from xeforge.source.file import Kernel, Site, SourceFile
from xeforge.source.host import Host
from xeforge.source.symbolic import ONE, Poly, Symbol
from xeforge.source.tiles import Sweep, free_tiles, group_size


@dataclass(frozen=True)
class Knobs:
    study: Study
    hosts: dict[Site, Host]
    tiles: dict[str, list[Sweep]]  # those that may take any size
    group: str | None
    current: Config  # its tiles are what every config must set: the above, and what the user's configs set
    launches: tuple[Launch, ...]  # at benchmark size, the largest first
    follows_sizes: bool  # the host sizes some axis of its blocks anew for each call

    @property
    def passed(self) -> dict[str, Scalar]:
        """The tiles that the launches set so far, and no config."""
        chosen = self.launches[0].config.tiles if self.study.kernel.autotune else {}
        return {name: value for name, value in self.current.tiles.items() if name not in chosen}

    @property
    def own_configs(self) -> tuple[Config, ...]:
        """Those of the autotuner that it has already."""
        configs = self.launches[0].configs
        return tuple(dataclasses.replace(each, tiles=self.current.tiles | each.tiles) for each in configs)


def knobs_of(study: Study, context: Context) -> Knobs | None:
    file, kernel, name = study.file, study.kernel, study.kernel.name
    hosts = {site: Host(file, site.function) for site in file.sites_of(kernel)}
    if study.launch is None or not may_change(name, context) or not _can_be_wrapped(file, kernel, hosts):
        return None
    chosen = dict(study.launch.config.tiles) if kernel.autotune else {}
    known = _passed_values(kernel, hosts, study.launch) | chosen
    if not can_restore(study):
        return None
    general, uneven = without_even_paths(study.flow)
    tiles = attention_tiles(file, study.flow) if is_attention(study.flow) else free_tiles(general)
    group = group_size(general, tiles)
    free = {tile: sweeps for tile, sweeps in tiles.items() if tile in known and tile not in uneven}
    grids = [TiledGrid(host, site, free) for site, host in hosts.items()]
    held = {tile for grid in grids for tile in grid.unfollowed | grid.feeding_other_arguments(free)}
    computed = _computed_sizes(study, hosts, chosen)
    held |= _sized_to_fit(study, study.launch, free, computed)
    free = {tile: sweeps for tile, sweeps in free.items() if tile in chosen or tile not in held}
    group = group if group in known else None
    if _is_pruned(kernel) and not chosen.keys() <= {*free, group}:
        return None  # the author's pruning may be what keeps such a tile right
    values = {each: known[each] for each in kernel.parameters if each in free or each == group}
    current = dataclasses.replace(study.launch.config, tiles=values | chosen)
    trace = next(each for each in context.traces if study.launch in each.launches)
    launches = largest_first(each for each in trace.launches if each.kernel == name)
    return Knobs(study, hosts, free, group, current, launches, bool(computed))


def _is_pruned(kernel: Kernel) -> bool:
    call = kernel.autotune and kernel.autotune.decorator
    return isinstance(call, cst.Call) and syntax.argument(call, 2, "prune_configs_by") is not None


def _computed_sizes(study: Study, hosts: dict[Site, Host], chosen: dict[str, Scalar]) -> dict[str, Poly]:
    """The parameters that size a block's axes and that are no constants on the host."""
    lanes = {lane for access in study.flow.accesses for lane in access.address.lanes}
    names = {atom.name for lane in lanes for atom in lane.size.all_atoms if isinstance(atom, Symbol)}
    return {
        name: value
        for site, host in hosts.items()
        for name, value in host.arguments(site).items()
        if name in names and name not in chosen and value.constant is None
    }


def _sized_to_fit(
    study: Study, launch: Launch, free: dict[str, list[Sweep]], computed: dict[str, Poly]
) -> set[str]:
    """Tiles that the host makes as long as their axis, or works out from another axis."""
    scalars = study.flow.scalars(launch)
    fixed = {value.atom for name, value in computed.items() if name not in free}
    return {
        name
        for name in free.keys() & computed.keys()
        if not fixed.isdisjoint(computed[name].all_atoms)
        or all(((sweep.lane.size - sweep.extent + ONE).evaluate(scalars) or 0) > 0 for sweep in free[name])
    }


def is_vendor_option(given: cst.Arg) -> bool:
    return isinstance(given.value, cst.Call) and syntax.dotted(given.value.func) == ONLY_ON.name


def _can_be_wrapped(file: SourceFile, kernel: Kernel, hosts: dict[Site, Host]) -> bool:
    """Not if options may arrive unseen or be overruled, or the user's configs or decorators run code."""
    unseen = any(
        given.star == "**" and not is_vendor_option(given) for site in hosts for given in site.call.args
    )
    if kernel.autotune and isinstance(tuner := kernel.autotune.decorator, cst.Call):
        unseen |= None in (syntax.argument(tuner, 0, "configs"), syntax.argument(tuner, 1, "key"))
    configs = (call for call in file.find(cst.Call) if file.qualified(call) == "triton.Config")
    hooks = kernel.autotune and any(
        syntax.argument(call, None, hook)
        for call in (*configs, *syntax.find(kernel.autotune, cst.Call))
        for hook in ("pre_hook", "post_hook")
    )
    followed = all(host.follows(site) for site, host in hosts.items())
    foreign = any(
        not (file.qualified(each.decorator) or "").startswith("triton.") for each in kernel.node.decorators
    )
    overruled = kernel.derives("num_warps") or kernel.derives("num_stages")
    return file.only_launched(kernel) and followed and not (unseen or hooks or foreign or overruled)


def _passed_values(kernel: Kernel, hosts: dict[Site, Host], launch: Launch) -> dict[str, Scalar]:
    """The constexprs that every launch passes in plain sight or leaves at a default."""
    arguments = [host.arguments(site) for site, host in hosts.items()]
    found: dict[str, Scalar] = {}
    for name in kernel.constexprs:
        by_default = name in kernel.defaults and not kernel.derives(name)
        if all(name in each.bound or (by_default and not _may_unpack(each)) for each in hosts):
            first, *others = {each[name].constant for each in arguments}
            found[name] = launch.scalars.get(name) if others or not first else first
    if kernel.autotune:
        found = {name: value for name, value in found.items() if _may_join_configs(kernel, hosts, name)}
    return {name: value for name, value in found.items() if isinstance(value, int)}


def _may_join_configs(kernel: Kernel, hosts: dict[Site, Host], name: str) -> bool:
    """The author's configs stay for other vendors, so it must be one constant, which no decorator reads."""
    values = {host.arguments(site)[name].constant for site, host in hosts.items()}
    words = {
        syntax.code(word).strip("\"'")
        for decorator in kernel.node.decorators
        for word in syntax.walk(decorator)
        if isinstance(word, cst.SimpleString | cst.Name)
    }
    return len(values) == 1 and None not in values and words.isdisjoint({name, "prune_configs_by"})


def _may_unpack(site: Site) -> bool:
    """Whether a starred argument might reach as far as the constexprs. Sizes and strides do not."""
    starred = (given.value for given in site.call.args if given.star == "*")
    return not all(
        isinstance(part := getattr(each, "func", each), cst.Attribute)
        and part.attr.value in ("stride", "shape", "size")
        for each in starred
    )
