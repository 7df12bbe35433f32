"""The backbones, and the device graphs that they run on."""

from decaf.models.backbones import Backbone, make_backbone, share_first_layer
from decaf.models.device_graph import DeviceGraph
from decaf.models.layers import Linear, Perceptron

__all__ = ["Backbone", "DeviceGraph", "Linear", "Perceptron", "make_backbone", "share_first_layer"]
