"""The reasons for which a case or an annotation is not used."""

from enum import StrEnum


class LeftOut(StrEnum):
    """Why something in a data set's folder is not used. A member formats as the clause that users read."""

    NO_ANNOTATION = "the image has no annotation"
    NO_IMAGE = "the annotation has no image"
    NO_SPLIT = "its split in cases.csv is blank"
    OTHER_SPLIT = "its split in cases.csv is neither train nor test"
    NOT_A_LANDMARK = "only single points are read as landmarks"
    UNPAIRED_COLUMN = "a landmark needs a column for each axis, such as tip_x and tip_y"
