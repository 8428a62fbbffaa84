from imfl_pl.annotators.base import Annotator


class LabelStudio(Annotator):
    pass
