"""The consumer's indices, written in the producer's variables at the point of its store."""

from collections.abc import Iterator, Mapping

from xeforge.rewrites.fusion.pairs import Pair
from xeforge.source import syntax
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import ONE, Apply, Atom, Lane, Poly, Result, Symbol, apply, conjuncts, of
from xeforge.source.tiles import masked_by


class Indices:
    """`names` gives the fused kernel's name for each of the consumer's parameters."""

    def __init__(self, pair: Pair, names: Mapping[str, str], tl: str) -> None:
        self.pair, self.tl = pair, tl
        producer = pair.producer
        scope = producer.flow.scopes[producer.host.file.statement_of(pair.store.call)]
        self._same = {
            Symbol(name): value for name in producer.flow.kernel.parameters if (value := self._first(name))
        }
        self._scope = {
            name: value if value.uniform else value.substitute(self._same) for name, value in scope.items()
        }
        self._scope |= {name: of(Symbol(name)) for name in names.values() if name not in scope}
        self._renamed = {Symbol(old): of(Symbol(new)) for old, new in names.items()}
        self._renamed |= {symbol: value for symbol, value in pair.consumer.terms.items() if value == ONE}
        self._bounds = [condition.substitute(self._same) for condition in conjuncts(pair.store.mask)]
        self._places = self._consumer_places()

    def translated(self, value: Poly) -> Poly | None:
        """None if it depends on how the consumer cut up its work, and not on the element alone."""
        by_axis = self._by_axis(value)
        if not by_axis.uniform or self._places is None:
            return None
        return self._simplified(by_axis.substitute(self._renamed).substitute(self._places))

    def is_by_element(self, value: Poly) -> bool:
        """Whether a value depends on nothing but loads and the element's place."""
        filled = value.mapped(lambda atom: ONE if getattr(atom, "function", None) == "full" else None)
        return all(isinstance(atom, Symbol | Apply | Result) for atom in self._by_axis(filled).all_atoms)

    def _by_axis(self, value: Poly) -> Poly:
        axes = enumerate(self.pair.axes)
        return value.substitute({axis.atom: of(Symbol(f"<axis {n}>")) - axis.start for n, axis in axes})

    def spell(self, value: Poly) -> str | None:
        scope = dict(self._scope)
        for lane in value.lanes:
            choices = [
                (text, value.substitute({lane: of(Symbol(text)) - start}))
                for text, start in self._names_for(lane)
            ]
            if not choices:
                return None
            text, value = min(choices, key=lambda choice: len(choice[1].all_atoms))
            scope = {text: of(Symbol(text))} | scope | {text: of(Symbol(text))}
        spelt = Speller(scope, self.tl).spell(value)
        return spelt and syntax.canonical(syntax.expression(spelt))

    def mask_for(self, offset: Poly) -> list[str] | None:
        """The store's conditions that keep this offset inside its tensor."""
        found = []
        for bound in () if offset.uniform else self._bounds:
            if set(bound.lanes) <= set(offset.lanes):
                found.append(self._spell_bound(bound))
            elif set(bound.lanes) & set(offset.lanes):
                return None
        return None if None in found else [each for each in found if each]

    def _spell_bound(self, bound: Poly) -> str | None:
        room = bound.arguments_of("positive")
        if room is None:
            return None
        extent = room[0].keeping(lambda term: term.uniform)
        index, limit = self.spell(extent - room[0]), self.spell(extent)
        return index and limit and f"{index} < {limit}"

    def _first(self, parameter: str) -> Poly | None:
        """A stride that the host fills with a size, or with one, is that size."""
        producer = self.pair.producer
        kernel, value = producer.flow.kernel, producer.terms[Symbol(parameter)]
        if parameter in kernel.constexprs or parameter in producer.dtypes:
            return None
        return value if value == ONE else self._parameter_for(value)

    def _parameter_for(self, value: Poly) -> Poly | None:
        producer = self.pair.producer
        plain = (
            name for name in producer.flow.kernel.parameters if name not in producer.flow.kernel.constexprs
        )
        return next((of(Symbol(name)) for name in plain if producer.terms[Symbol(name)] == value), None)

    def _consumer_places(self) -> dict[Symbol, Poly] | None:
        """Each of the consumer's axes, as a digit of the offset at which the producer stores."""
        rest, places = self.pair.store.offset.substitute(self._same), {}
        passed = {value: self._renamed.get(symbol) for symbol, value in self.pair.consumer.terms.items()}
        for number, axis in enumerate(self.pair.axes[:-1]):
            extent = (
                axis.extent
                if axis.extent.constant
                else self._parameter_for(axis.extent) or passed.get(axis.extent)
            )
            if extent is None:
                return None
            places[Symbol(f"<axis {number}>")] = self._simplified(apply("%", rest, extent))
            rest = self._simplified(apply("//", rest, extent))
        return places | {Symbol(f"<axis {len(self.pair.axes) - 1}>"): rest}

    def _simplified(self, value: Poly) -> Poly:
        """`(row * n + column) % n` is `column`, since the store's mask keeps `column` below `n`."""

        def change(atom: Atom) -> Poly | None:
            if not isinstance(atom, Apply) or atom.function not in ("//", "%"):
                return None
            number, divisor = map(self._simplified, atom.arguments)
            for sweep in filter(None, map(masked_by, self._bounds)):
                quotient, rest = (number - sweep.index).divide(divisor)
                if sweep.extent == divisor and not rest and sweep.lane not in quotient.lanes:
                    return quotient if atom.function == "//" else sweep.index
            return apply(atom.function, number, divisor)

        return value.mapped(change)

    def _names_for(self, lane: Lane) -> Iterator[tuple[str, Poly]]:
        """Texts whose value is `start + lane`, each with its start."""
        subscript = f"[:{', None' * (-1 - lane.axis)}]" if lane.axis < -1 else ""
        for name, value in reversed(self._scope.items()):
            if len(value.lanes) == 1 and value.lanes[0] in (lane, Lane(lane.size, -1)):
                start = value - of(value.lanes[0])
                is_pointer = any(Symbol(each) in start.atoms for each in self.pair.producer.dtypes)
                if not start.lanes and not is_pointer:
                    yield name + ("" if value.lanes[0] == lane else subscript), start
        if size := Speller(self._scope, self.tl).spell(lane.size):
            yield f"{self.tl}.arange(0, {size}){subscript}", Poly()
