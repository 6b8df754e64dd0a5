"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Single = np.float32
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Coordinates = NDArray[np.floating[Any]]
Indices = NDArray[np.int32]
Mask = NDArray[np.bool_]
