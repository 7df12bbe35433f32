"""One-hot encoding of a categorical column."""

import numpy as np
import scipy.sparse as sp


def encode_one_hot(values: np.ndarray, vocabulary: np.ndarray) -> sp.csr_array:
    """Return float32 indicators [rows, categories]. A value outside `vocabulary` gets a row of zeros.

    Args:
        values: The column, of shape [rows].
        vocabulary: The sorted distinct values to encode, of shape [categories].
    """
    rows = np.flatnonzero(np.isin(values, vocabulary))
    entries = np.ones(len(rows), np.float32), (rows, np.searchsorted(vocabulary, values[rows]))
    return sp.csr_array(entries, shape=(len(values), len(vocabulary)))
