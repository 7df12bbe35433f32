"""The measurements behind `benchmark speed`."""
