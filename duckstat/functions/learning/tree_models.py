"""A stored model of trees, from any library."""

from duckstat.declare import Column
from duckstat.functions.learning.kinds import ExplainedModel
from duckstat.functions.learning.tree_scoring import tree_scorer
from duckstat.functions.learning.tree_shap import shapley_scorer
from duckstat.modelling import Scorer


class TreeModel(ExplainedModel):
    takes_gaps = True

    def raw_scorer(self, given: list[Column]) -> Scorer:
        return tree_scorer(self.contents, self.score_count, given)

    def raw_contributions(self, given: list[Column]) -> Scorer:
        return shapley_scorer(self.contents, self.score_count, given)
