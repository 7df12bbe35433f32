"""A user's graph, as tables of nodes and edges."""
