"""A control: how much do class weights alone gain?"""

from baselines.erm import ERM


class BalancedERM(ERM):
    """ERM with inverse-frequency class weights, selected on balanced accuracy, as DeCaf is."""

    name = "erm-balanced"
    title = "ERM (balanced)"
    revision = 2

    balance: bool = True
