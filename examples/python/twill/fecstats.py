"""fecstats.h: the loss of frames, predicted from a port's FEC histogram."""
from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._checks import Integers, stream
from ._native import Struct, must


class Prediction(NamedTuple):
    """The line's sum is pessimistic; the optimistic figures assume independent errors."""

    codeword_error_ratio: float
    frame_loss_ratio: float
    optimistic_codeword_error_ratio: float
    optimistic_frame_loss_ratio: float
    symbol_error_ratio: float
    intercept: float  # bin i holds the share 10 ** (intercept + i * slope)
    slope: float
    r_squared: float
    fitted_bins: list[int]


def predict(histogram: Integers, interleave: int = 1, n: int = 544, t: int = 15) -> Prediction:
    """`histogram` has t + 1 counts of codewords, by corrected symbols. ValueError also means "cannot tell"."""
    config = Struct("fecstats_config", codeword_symbols=n, correctable_symbols=t, interleave=interleave)
    counts, found = stream(histogram, "histogram", np.uint64), Struct("fecstats_prediction")
    if counts.size != t + 1:
        raise ValueError(f"the histogram must have {t + 1} bins, not {counts.size}")
    must("fecstats_predict", found, counts, config)

    def ratio(name: str) -> float:
        return float(10 ** (found[name + ".log10_e6"] / 1e6))

    return Prediction(
        ratio("predicted.codewords"), ratio("predicted.frames"), ratio("optimistic.codewords"),
        ratio("optimistic.frames"), ratio("symbols"), found["intercept_log10_e6"] / 1e6, found["slope_log10_e6"] / 1e6,
        found["r_squared_ppm"] / 1e6, [i for i in range(t + 1) if found["fitted_bins"] >> i & 1])
