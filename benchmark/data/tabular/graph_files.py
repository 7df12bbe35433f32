"""Convert GraphML and Facebook-100 files to node and edge tables."""

from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd

from benchmark.data import limits
from benchmark.data.features.column import Table, convert_dataframe
from benchmark.data.readers.facebook import ATTRIBUTE_NAMES, read_school
from decaf.errors import InputError


def _read_graphml(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    import networkx as nx

    try:
        graph = nx.read_graphml(path)
    except (OSError, ParseError, nx.NetworkXError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a readable GraphML file: {str(error)[:200]}") from error
    defaults = graph.graph.get("node_default", {})
    rows = [defaults | attributes | {"id": node} for node, attributes in graph.nodes(data=True)]
    return pd.DataFrame(rows), pd.DataFrame(list(graph.edges()), columns=["source", "target"])


def _read_facebook(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    school = read_school(path)
    codes = np.insert(school.codes, ATTRIBUTE_NAMES.index("gender"), school.gender, axis=1)
    nodes = pd.DataFrame(codes, columns=ATTRIBUTE_NAMES)
    nodes = nodes.where(nodes != 0).astype("category")  # The code 0 denotes a missing value.
    nodes = nodes.rename_axis("id")
    return nodes, pd.DataFrame(school.edges.T, columns=["source", "target"])


def read_graph_file(path: Path) -> tuple[Table, Table]:
    """Return the node and edge tables of a .graphml or .mat file."""
    limits.check_limit(limits.MAX_FILE_BYTES, path.stat().st_size, "bytes", path)
    if path.suffix.lower() == ".mat":
        nodes, edges = _read_facebook(path)
    else:
        nodes, edges = _read_graphml(path)
    return convert_dataframe(nodes, str(path)), convert_dataframe(edges, str(path))
