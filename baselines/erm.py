"""Empirical risk minimisation."""

from decaf import Method


class ERM(Method):
    """The mean cross-entropy over the training environments, which is what `Method` minimises."""

    name = "erm"
    title = "ERM"
    revision = 2
    citation = "Vapnik, NeurIPS 1991"
