"""Some data sets are published as pickles, which can run code. This reads their data and nothing else."""

import pickle
from typing import IO, Any

import numpy as np

_REBUILD_ARRAY = np.empty(0).__reduce__()[0]
_ADMITTED = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): _REBUILD_ARRAY,
    ("numpy._core.multiarray", "_reconstruct"): _REBUILD_ARRAY,
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),  # how protocol 2 spells bytes
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ADMITTED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and nl admits only NumPy arrays")
        return _ADMITTED[module, name]


def load_arrays(file: IO[bytes]) -> Any:
    """Dictionaries, lists, text, numbers and NumPy arrays, also as Python 2 wrote them."""
    return _ArraysOnly(file, encoding="latin1").load()
