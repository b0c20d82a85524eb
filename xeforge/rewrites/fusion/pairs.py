"""Finds a launch that maps another's result element by element, where nothing else sees that result."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import libcst as cst

from xeforge.source import syntax
from xeforge.source.coverage import Axis, covering_axes
from xeforge.source.dataflow import Access, Dataflow
from xeforge.source.evaluation import analyse
from xeforge.source.file import Site, SourceFile
from xeforge.source.host import Host
from xeforge.source.host_values import Buffer, Tensor
from xeforge.source.symbolic import Poly, Result, Symbol, conjuncts, sources

Dtypes = Mapping[str, set[str]]  # those that each pointer parameter was seen with

_ROUNDED = {"float16", "bfloat16", "float32"}  # storing to these only rounds, so it may be left out


@dataclass(frozen=True)
class Side:
    """One launch of the pair."""

    host: Host
    site: Site
    flow: Dataflow
    dtypes: Dtypes

    @functools.cached_property
    def terms(self) -> dict[Symbol, Poly]:
        return self.host.on_host(self.site, self.flow.constants)

    def tensor(self, access: Access) -> Tensor:
        return self.host.tensor(self.terms[Symbol(access.pointer or "")])

    def accesses_of(self, buffer: Buffer | None) -> list[Access]:
        return [access for access in self.flow.accesses if self.tensor(access).buffer is buffer]


@dataclass(frozen=True)
class Pair:
    producer: Side
    consumer: Side
    store: Access  # the producer's, of the intermediate
    loads: list[Access]  # the consumer's, of the intermediate
    axes: list[Axis]  # the consumer's, innermost first
    is_first_use: bool  # the intermediate's buffer holds nothing that the producer needs

    @property
    def intermediate(self) -> Tensor:
        return self.producer.tensor(self.store)

    @property
    def output(self) -> Tensor:
        return self.consumer.tensor(self.consumer.flow.writes[0])


def pairs(file: SourceFile, dtypes: Mapping[str, Dtypes]) -> Iterator[Pair]:
    for function in dict.fromkeys(site.function for site in file.sites if site.function):
        sites = [site for site in file.sites if site.function is function and site.kernel.name in dtypes]
        if len(sites) < 2:
            continue
        host = Host(file, function)
        sides = {
            site.statement: side for site in sites if (side := _side(host, site, dtypes[site.kernel.name]))
        }
        for consumer in filter(None, map(_as_elementwise, sides.values())):
            for buffer in dict.fromkeys(consumer.tensor(load).buffer for load in consumer.flow.loads):
                if buffer and (pair := _pair(sides, consumer, buffer)):
                    yield pair


def _side(host: Host, site: Site, dtypes: Dtypes) -> Side | None:
    step, line = host.steps.get(site.statement), syntax.simple(site.statement)
    if step is None or not step.certain or not isinstance(line, cst.Expr) or line.value is not site.call:
        return None
    flow = analyse(host.file, site.kernel, dtypes.keys())
    followed = flow.complete and all(access.pointer for access in flow.accesses)
    return Side(host, site, flow, dtypes) if followed else None


def _as_elementwise(side: Side) -> Side | None:
    """The launch with each load on the axes where its value is used, if it only maps loads to one store."""
    flow, store = side.flow, next(iter(side.flow.writes), None)
    if store is None or store.kind != "store" or store is not flow.accesses[-1]:  # so it is the only write
        return None
    results = [atom for atom in sources(store.value) if isinstance(atom, Result)]
    placed = {atom.operation.node: atom for atom in results}
    loads = [_placed(load, placed[load.call]) for load in flow.loads if load.call in placed]
    is_elementwise = (
        len(loads) == len(results)
        and not syntax.find(flow.kernel.node, cst.Return)
        and all(access.direct for access in flow.accesses)
        and all(set(conjuncts(load.mask)) <= set(conjuncts(store.mask)) for load in loads)
        and all(condition.uniform for load in loads for condition in load.conditions)
    )
    return replace(side, flow=replace(flow, accesses=(*loads, store))) if is_elementwise else None


def _placed(load: Access, use: Result) -> Access:
    return replace(load, address=load.address.moved(use.moves), mask=load.mask and load.mask.moved(use.moves))


def _pair(sides: Mapping[cst.BaseStatement, Side], consumer: Side, buffer: Buffer) -> Pair | None:
    host, result = consumer.host, consumer.flow.writes[0]
    users = host.touching(buffer)
    if consumer.site.statement not in users:
        return None
    place = users.index(consumer.site.statement)
    if place == 0 or not all(user in sides for user in users[:place]):
        return None
    producer = sides[users[place - 1]]
    accesses = producer.accesses_of(buffer)
    loads = [access for access in consumer.accesses_of(buffer) if not access.writes]
    offset = result.offset.substitute(consumer.terms)
    axes = covering_axes(host, consumer.site, consumer.flow, result)
    if not (axes and accesses and _ends_in_one_store(accesses)):
        return None
    store, output = accesses[-1], consumer.tensor(result)
    is_first_use = place == 1 and len(accesses) == 1
    # Where the producer skips an element of fresh memory, the consumer's result was undefined anyway.
    reaches_all = (is_first_use and buffer.fill == "empty") or covering_axes(
        host, producer.site, producer.flow, store
    )
    in_place = output.buffer is buffer
    replaces = (
        output.buffer
        and not (output.buffer.passes_gradients or buffer.passes_gradients)
        and host.touching(output.buffer)[0] is consumer.site.statement
        and place == len(users) - 1
    )
    if (
        reaches_all
        and all(host.passes_only_whole(side.site, buffer) for side in (producer, consumer))
        and (in_place or replaces)
        and host.elements(output) == host.elements(producer.tensor(store))
        and all(load.offset.substitute(consumer.terms) == offset for load in loads)
        and all(consumer.dtypes[load.pointer or ""] <= _ROUNDED for load in loads)
        and not any("float64" in seen for seen in producer.dtypes.values())
        and _others_are_apart(producer, consumer, buffer, sides)
    ):
        return Pair(producer, consumer, store, loads, axes, is_first_use)
    return None


def _ends_in_one_store(accesses: list[Access]) -> bool:
    """A producer that works in place must not read back what it has stored."""
    *earlier, store = accesses
    again = (each for each in earlier if set(each.loops) & set(store.loops) and each.address != store.address)
    return (
        store.kind == "store" and store.direct and not any(each.writes for each in earlier) and not any(again)
    )


def _others_are_apart(
    producer: Side, consumer: Side, buffer: Buffer, sides: Mapping[cst.BaseStatement, Side]
) -> bool:
    """Whether the consumer's other inputs are complete before the producer starts."""
    written = {producer.tensor(access).buffer for access in producer.flow.writes} - {buffer}
    read = {consumer.tensor(access).buffer for access in consumer.flow.accesses}
    order = list(producer.host.steps)
    start = order.index(producer.site.statement)
    handed_on = any(
        user not in sides and order.index(user) < start
        for each in filter(None, written)
        for user in producer.host.touching(each)
    )
    return None not in written and not written & read and not handed_on
