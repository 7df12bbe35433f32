"""Fitted models with their feature encoding: saving them, predicting on new files, and explaining a node."""

from benchmark.prediction.explanation import Explanation
from benchmark.prediction.predictor import Predictor

__all__ = ["Explanation", "Predictor"]
