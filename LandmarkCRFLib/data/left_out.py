"""The reasons for which a case or an annotation is not used."""

from enum import StrEnum

from ..io.images.reader import ANALYZE_REFUSAL


class LeftOut(StrEnum):
    """Why something in a data set's folder is not used. A member formats as the clause that users read."""

    NO_ANNOTATION = "the image has no annotation"
    NO_IMAGE = "the annotation has no image"
    NO_SPLIT = "its split in cases.csv is blank"
    OTHER_SPLIT = "its split in cases.csv is neither train nor test"
    NOT_A_LANDMARK = "only single points are read as landmarks"
    UNPAIRED_COLUMN = "a landmark needs a column for each axis, such as tip_x and tip_y"
    NOT_LISTED = "cases.csv does not list it"
    FORMAT = "its format is not read; if it is an image, convert it to NIfTI, NRRD, PNG or TIFF"
    ANALYZE = ANALYZE_REFUSAL
    NO_SCAN = "this DICOM file is a scout, a segmentation or a dose, or holds no image"
    SAME_STEM = "an image of the same stem is used instead"
    UNPAIRED_MASK = "it is named like a mask, but has no image or is not its image's only mask"
    BESIDE_SERIES = "its folder is read as one DICOM series; give it as an input, or list it in cases.csv"
    SUBFOLDER = "a subfolder is read only as one DICOM series; give it as an input, or list its images in cases.csv"
