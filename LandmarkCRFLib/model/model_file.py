"""Loading a model file of any released version."""

from ..io.archive import open_component
from ..io.files import PathLike
from ..planning.plan import Plan
from ..ready import model_path
from .card import Card
from .migrations import MIGRATIONS
from .model import Model, ModelHeader
from .predictor import Predictor


def load_model(path: PathLike) -> Model:
    """Read a model. It runs no code from the file, and checks every shape and index before compiled code reads them.

    Args:
        path: A file that `Model.save` of this or an earlier release wrote, or a ready model's name.

    Returns:
        The model, which gives the answers that it gave when it was saved.

    Raises:
        InputError: If the file is unreadable, damaged or from a later release, or if the model needs PyTorch or a
            potential that is not installed.
    """
    with open_component(model_path(path), ModelHeader.FORMAT, MIGRATIONS) as stored:
        header = stored.config(ModelHeader)
        if len(set(header.names)) < len(header.names):
            raise ValueError("two of its landmarks have the same name")
        plan, card = stored.parts["plan"].config(Plan), Card.load(stored.parts["card"])
        predictor = Predictor.load(stored.parts["predictor"], header.names, len(header.channels), header.dimension)
    return Model(
        header.names, header.channels, header.unit, header.plane, plan, header.expected, header.removed, predictor, card
    )
