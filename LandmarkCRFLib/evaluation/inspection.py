"""What a model has learned: its graph as a table and as a picture over the mean shape."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..io.files import atomic_write
from ..model.model import Model
from .formatting import aligned_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 100
# A name such as `$x$` stays as it is, whatever the user's matplotlibrc says.
_STYLE = {"text.parse_math": False, "text.usetex": False, "text.color": "white", "font.size": 8}


class LearnedPotential(NamedTuple):
    """One potential of a model's CRF, with its learned parameters."""

    kind: str
    members: tuple[int, ...]  # the indices of its landmarks
    weight: float
    missing_energy: float  # its energy where one of them is absent


class LearnedGraph(NamedTuple):
    """The structure of a model's CRF as plain data, for reports."""

    names: tuple[str, ...]
    shape: np.ndarray  # (N, D): the landmarks' mean positions
    potentials: list[LearnedPotential]
    removed: dict[str, int]  # by kind: how many potentials learning removed

    def counts(self) -> dict[str, tuple[int, int]]:
        """For each kind of potential, how many learning kept and how many it removed."""
        kept = Counter(potential.kind for potential in self.potentials)
        return {kind: (kept[kind], self.removed.get(kind, 0)) for kind in {**kept, **self.removed}}

    def describe(self) -> str:
        """`counts` as a plain-text table."""
        rows = [[kind, *map(str, counts)] for kind, counts in self.counts().items()]
        return aligned_table([["Potential", "Kept", "Removed"], *rows])


def graph_of(model: Model) -> LearnedGraph:
    """The graph of `model`: its unary potentials first, then the spatial ones."""
    field, chains = model.decoder.field, model.decoder.chains
    names = tuple(" + ".join(np.array(model.names)[chains.variables == k]) for k in range(chains.count))
    cliques: list[tuple[str, tuple[int, ...]]]
    cliques = [(source, (k,)) for source in model.localizer.sources for k in range(chains.count)]
    cliques += [(terms.kind, tuple(clique)) for terms in field.terms for clique in terms.cliques.tolist()]
    potentials = [
        LearnedPotential(*clique, weight, missing)
        for clique, weight, missing in zip(cliques, field.weights.tolist(), field.missing.tolist(), strict=True)
    ]
    return LearnedGraph(names, field.shape, potentials, model.removed)


def save_graph(path: Path, graph: LearnedGraph) -> None:
    """Draw `graph` to the PNG file `path`, with a line between landmarks that share a potential. 3D has two views."""
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection

    from .drawing import abbreviate, view_planes

    pair_weights: dict[tuple[int, int], float] = {}
    for potential in graph.potentials:
        for pair in combinations(sorted(potential.members), 2):
            pair_weights[pair] = pair_weights.get(pair, 0) + potential.weight
    pairs = sorted(pair_weights, key=pair_weights.__getitem__)
    relative_weights = np.array([pair_weights[pair] / pair_weights[pairs[-1]] for pair in pairs])
    shape = graph.shape
    shown = np.flatnonzero(np.isfinite(shape[:, 0]))
    planes = view_planes(shape[shown])

    with _picture_file(path, 200 + 600 * len(planes), 900) as figure:
        figure.suptitle("The learned graph over the mean shape. Lines with more weight are wider and brighter.")
        for axes, plane in zip(figure.subplots(1, len(planes), squeeze=False)[0], planes, strict=True):
            points = shape[:, plane]
            lines = [_arc(points[first], points[second]) for first, second in pairs]
            colours = colormaps["plasma"](0.15 + 0.85 * relative_weights)
            axes.add_collection(LineCollection(lines, linewidths=0.4 + 3 * relative_weights, colors=colours, alpha=0.8))
            axes.scatter(points[:, 0], points[:, 1], s=24, c="white", zorder=3)
            for index in shown:
                axes.annotate(abbreviate(graph.names[index]), points[index], xytext=(6, 3), textcoords="offset points")
            axes.set_aspect("equal", adjustable="datalim")
            axes.set_axis_off()
            if plane[1] != 2:  # rows run downwards, and only z, towards the head, runs up
                axes.invert_yaxis()
        figure.subplots_adjust(0.03, 0.02, 0.9, 0.95)


@contextmanager
def _picture_file(path: Path, width: int, height: int) -> Iterator["Figure"]:
    """Give a dark figure of `width` by `height` pixels, and save it to the PNG file `path` when the block ends."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from .drawing import BACKGROUND, PNG_METADATA

    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # such letters show as boxes
        figure = Figure(figsize=(width / _DOTS_PER_INCH, height / _DOTS_PER_INCH), dpi=_DOTS_PER_INCH)
        yield figure
        with atomic_write(path) as temporary:
            figure.savefig(temporary, format="png", dpi=_DOTS_PER_INCH, facecolor=BACKGROUND, metadata=PNG_METADATA)


def _arc(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Points along a curve from `start` to `end`. Straight lines along a chain of landmarks would hide each other."""
    along = np.linspace(0, 1, 17)[:, None]
    return start + along * (end - start) + 0.5 * along * (1 - along) * (end - start)[::-1] * (1, -1)
