"""The two causal models of DeCaf, and the effects that they estimate."""

from decaf.causal.models import CausalModel, FeatureModel, NeighbourhoodModel, Sample

__all__ = ["CausalModel", "FeatureModel", "NeighbourhoodModel", "Sample"]
