"""Telling from pandas' indexes that two columns hold the same rows in different orders."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

_MODULUS = 2**64


class Checksums(NamedTuple):
    """Sums over the hashes of an index's labels, which can be joined across chunks."""

    rows: int
    #: Whether the index is more than pandas' default numbering.
    is_labelled: bool
    #: The plain sum, which is the same in any order, and the sum weighted by position.
    of_labels: int
    of_order: int


def has_index(values: object) -> bool:
    """Whether `values` is a Series or a DataFrame, of pandas or of Dask."""
    return hasattr(type(values), "loc") and hasattr(type(values), "index")


def checksums(chunk: Any) -> Checksums:
    """Return those of a Series or a DataFrame."""
    import pandas as pd

    hashes = pd.util.hash_pandas_object(chunk.index).to_numpy()
    places = np.arange(len(hashes), dtype=np.uint64)
    is_labelled = len(hashes) > 0 and not isinstance(chunk.index, pd.RangeIndex)
    return Checksums(len(hashes), is_labelled, int(hashes.sum()), int((hashes * places).sum()))


def require_one_order(columns: Mapping[str, Iterable[Checksums]]) -> None:
    """Refuse a column whose chunks have the labels of `columns["X"]`, but in another order."""
    whole = {name: _joined(chunks) for name, chunks in columns.items()}
    for name, own in whole.items():
        are_same_rows = whole["X"].is_labelled and own[:-1] == whole["X"][:-1]
        if are_same_rows and own.of_order != whole["X"].of_order:
            raise ValueError(
                f"the rows of X and {name} cannot be paired: their indexes hold the same labels in "
                "different orders, as after a shuffle, or after from_pandas has sorted one. Pass "
                f"both as columns of one Dask DataFrame, or {name} as an array in the order of X"
            )


def _joined(chunks: Iterable[Checksums]) -> Checksums:
    rows, is_labelled, of_labels, of_order = 0, False, 0, 0
    for chunk in chunks:
        of_order += chunk.of_order + rows * chunk.of_labels
        rows, of_labels = rows + chunk.rows, of_labels + chunk.of_labels
        is_labelled |= chunk.is_labelled
    return Checksums(rows, is_labelled, of_labels % _MODULUS, of_order % _MODULUS)
