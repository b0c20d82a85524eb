"""Whether a value can be computed on tiles of one image: its channels by some of its positions.

Folds across channels happen in the tile, and so do the statistics of short lines along the last dimension.
Pools, and other folds along one spatial dimension, are loops around it.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from xeforge.graph.nodes import Call, Conv, Node, Partial, base, upstream
from xeforge.graph.sizes import ONE, Size
from xeforge.graph.terms import (
    Axis,
    Bounded,
    Fold,
    Index,
    Load,
    Pixel,
    Slide,
    Term,
    axes_of,
    coordinates,
    expression,
    extent,
    flatten,
)

MOST_CHANNELS = 256  # that a tile folds across
LONGEST_LINE = 64  # that a tile holds whole
SHORT_LOOP = 16
MANY_ROWS = 8192  # enough to occupy a device while each tile runs a long loop
SMALL_PLANE = 128
MOST_OVERLAP = 1.3  # windows that overlap compute their convolution more than once

Axes = tuple[Axis, ...]


@dataclass(frozen=True, eq=False)
class Frame:
    term: Term
    position: Index
    image: Node  # the convolution that it computes, or else the largest value that it loads
    batch: Axes
    kept: Axes  # the result's channels; none if they were folded
    rows: Axes
    across: tuple[Fold, ...] = ()
    looped: tuple[Fold, ...] = ()
    along: tuple[Fold, ...] = ()  # the last dimension, which the result keeps

    @property
    def pixel(self) -> Pixel | None:
        return next((each for each in pixels(self.term) if not _is_within(each, self.along)), None)

    @property
    def channels(self) -> Size:
        return extent(self.across[0].over if self.across else self.kept)

    @property
    def is_padded(self) -> bool:
        return any(isinstance(term, Bounded) for term in self.term.terms)

    @property
    def is_ordered(self) -> bool:
        return axes_of(self.position) == self.batch + self.kept + self.rows

    @property
    def is_sweep(self) -> bool:
        """Whether its rows are just the convolution's positions, in order."""
        places = [flatten(index) for index in self.pixel.at[2:]] if self.pixel else []
        return bool(places) and places == [(axis,) for axis in self.rows] and not self.along

    @property
    def neighbours(self) -> Axis | None:
        """The axis that steps along the convolution's last dimension, if a tile may take several steps."""
        match flatten(self.pixel.at[-1]) if self.pixel else ():
            case (Axis() as axis,) if axis in self.rows:
                return axis
        return self.members(-1)

    def members(self, dim: int) -> Axis | None:
        """The axis that runs through a pool's window along a dimension, if a tile may take several steps."""
        match flatten(self.pixel.at[2:][dim]) if self.pixel else ():
            case (Slide(window=window, inner=(Axis() as axis,)),) if window.dilation == ONE:
                body = next(fold for fold in self.looped if axis in axes_of(fold.over)).args[0].terms
                read = {each for term in body if isinstance(term, Load) for each in axes_of(term.index)}
                if not (self.is_padded or read & {axis, *self.rows} or set(body) & set(self.looped)):
                    return axis
        return None


def pixels(term: Term) -> list[Pixel]:
    return [inner for inner in term.terms if isinstance(inner, Pixel)]


def fit(root: Node, is_stored: Callable[[Node], bool], images: Collection[Node]) -> Frame | None:
    """Folds of anything but the image are loaded, so the caller must store what the frame loads."""
    term, position = expression(root, is_stored, one_loop=True)
    anchors = _anchors(term, images)
    if not anchors:
        return None
    folds = [inner for inner in term.terms if isinstance(inner, Fold)]
    if foreign := [fold.node for fold in folds if anchors.keys().isdisjoint(fold.terms)]:
        if foreign[-1] is root:
            return None
        return fit(root, lambda node: node is foreign[-1] or is_stored(node), images)

    along = _along_lines(folds, pixels(term), axes_of(position))
    anchors = {anchor: at for anchor, at in anchors.items() if not _is_within(anchor, along)}
    first, at = next(iter(anchors.items()))
    shared = [flatten(index) for index in (at[0], *at[2:])]
    channels = {flatten(other[1]) for other in anchors.values()}
    if any(
        anchor.node is not first.node or [flatten(index) for index in (other[0], *other[2:])] != shared
        for anchor, other in anchors.items()
    ) or any(index != axes_of(index) for index in (shared[0], *channels)):
        return None
    axes, spatial = axes_of(position), [axis for index in shared[1:] for axis in axes_of(index)]
    batch, rows = axes_of(shared[0]), tuple(axis for axis in spatial if axis in axes)
    kept = next((axes_of(index) for index in channels if set(index) <= set(axes)), ())
    across = tuple(fold for fold in folds if flatten(fold.over) in channels)
    looped = tuple(fold for fold in folds if set(axes_of(fold.over)) <= set(spatial))
    frame = Frame(term, position, first.node, batch, kept, rows, across, looped, along)
    complete = (
        len(axes) == len(batch + kept + rows)
        and set(axes) == {*batch, *kept, *rows}
        and len(folds) == len(across + looped + along)
        and channels <= {kept, *(flatten(fold.over) for fold in across)}
        and all(set(axes_of(fold.index)) <= {*batch, *spatial} for fold in across)
        and (frame.pixel is None or all(_is_stepwise(index) for index in shared[1:]))
    )
    return frame if complete and _pays(frame, extent(tuple(spatial))) else None


def fit_shares(source: Node, is_stored: Callable[[Node], bool], images: Collection[Node]) -> Frame | None:
    """For the argument of a Partial. There is always one when the argument is in memory."""
    term, position = expression(source, is_stored)
    if isinstance(term, Load):
        batch, kept, rows = map(axes_of, coordinates(position, source.shape))
        return Frame(term, position, term.node, batch, kept, rows)
    frame = fit(source, is_stored, images)
    fits = (
        frame
        and frame.is_ordered
        and tuple(map(extent, (frame.batch, frame.kept, frame.rows))) == source.shape
    )
    return frame if fits else None


def images_among(nodes: list[Node]) -> set[Node]:
    """Convolutions, and what is computed from them and still has positions."""
    after: set[Node] = set()
    for node in nodes:
        if isinstance(node, Conv) or (not isinstance(node, Partial) and after.intersection(node.args)):
            after.add(node)
    for conv in [node for node in after if isinstance(node, Conv) and node.channels_last]:
        after.update(map(base, base(conv.args[0]).args))  # What is transposed for it.
    return {node for node in after if len(node.shape) > 2}


def _anchors(term: Term, images: Collection[Node]) -> dict[Term, tuple[Index, ...]]:
    """The terms that give the tile its shape, each with its place along every dimension."""
    if computed := pixels(term):
        return {pixel: pixel.at for pixel in computed}
    loads = [inner for inner in term.terms if isinstance(inner, Load) and inner.node in images]
    if not loads:
        return {}
    image = max((load.node for load in loads), key=lambda node: node.size.hint)
    anchors: dict[Term, tuple[Index, ...]] = {}
    for load in (load for load in loads if load.node is image):
        if isinstance(image, Conv) and image.channels_last:
            at = coordinates(load.index, (image.shape[0], *image.shape[2:], image.shape[1]))
            anchors[load] = (at[0], at[-1], *at[1:-1])
        else:
            anchors[load] = coordinates(load.index, image.shape)
    return anchors


def _along_lines(folds: list[Fold], computed: list[Pixel], axes: Axes) -> tuple[Fold, ...]:
    """All the folds, if each runs along the very line of the convolution that the result's element is in."""
    own = [pixel for pixel in computed if set(axes_of(pixel.at[-1])) <= set(axes)]
    if not folds or len(own) != 1 or flatten(own[0].at[-1]) != axes[-1:]:
        return ()
    conv, line = own[0].conv, [flatten(index) for index in own[0].at[:-1]]
    lasts = {flatten(pixel.at[-1]) for pixel in computed} - {axes[-1:]}
    fits = (
        all(pixel.conv is conv and [*map(flatten, pixel.at[:-1])] == line for pixel in computed)
        and lasts == {axes_of(fold.over) for fold in folds}
        and all([each.size for each in last] == [conv.shape[-1]] for last in lasts)
        and all(set(axes_of(fold.index)) <= set(axes[:-1]) for fold in folds)
        and axes[-1].size == conv.shape[-1]
    )
    length = conv.shape[-1].hint
    padded = 1 << (length - 1).bit_length()  # The tile computes that many.
    is_one_phase = not conv.transposed or conv.stride[-1].hint <= 2
    return (
        tuple(folds) if fits and is_one_phase and padded <= min(LONGEST_LINE, MOST_OVERLAP * length) else ()
    )


def _is_within(term: Term, along: tuple[Fold, ...]) -> bool:
    return isinstance(term, Pixel) and any(flatten(term.at[-1]) == flatten(fold.over) for fold in along)


def _is_stepwise(index: Index) -> bool:
    """Whether one axis at most moves it, apart from the members of windows."""
    match flatten(index):
        case (Slide(outer=outer, inner=inner),):
            return _is_stepwise(outer) and flatten(inner) == axes_of(inner) and len(flatten(inner)) <= 1
        case () | (Axis(),):
            return True
    return False


def _pays(frame: Frame, visited: Size) -> bool:
    image, rows = frame.image, extent(frame.rows).hint
    if frame.across and (
        frame.channels.hint > MOST_CHANNELS or (frame.pixel and frame.pixel.conv.groups != ONE)
    ):
        return False
    if frame.across and _is_known_late(frame.channels, image):
        return False
    if visited.hint > SHORT_LOOP * rows and extent(frame.batch).hint * rows < MANY_ROWS:
        return False
    if frame.pixel is None:
        return rows >= SMALL_PLANE
    members = {axis for index in frame.pixel.at[2:] for axis in _members(index)}
    plane = image.size.hint / (image.shape[0].hint * image.shape[1].hint)
    return members.isdisjoint(frame.rows) and visited.hint <= MOST_OVERLAP * plane


def _is_known_late(size: Size, image: Node) -> bool:
    """Whether it is read from a PyTorch call's result, when it is too late to fall back on the original."""
    shapes = (node.shape for node in upstream([image]) if isinstance(node, Call))
    return any(set(size.symbols) & set(each.symbols) for shape in shapes for each in shape)


def _members(index: Index) -> Axes:
    match flatten(index):
        case (Slide(outer=outer, inner=inner),):
            return _members(outer) + axes_of(inner)
    return ()
