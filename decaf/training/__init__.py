"""The one training loop: resumable runs, and the trainer that advances them."""

from decaf.training.run import Run
from decaf.training.trainer import Trainer

__all__ = ["Run", "Trainer"]
