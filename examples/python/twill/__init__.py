"""twill's physical layer and congestion controllers, on whole buffers.

Each submodule stands for the header of its name, which has the details. An input is bytes, a sequence of integers or a
numpy array, and an output is a numpy array. Packed bits go bit 0 of byte 0 first. Bad input raises ValueError, and
changes nothing. An object serves one thread at a time.
"""
from . import cc, code8b10b, code64b66b, code256b257b, fecstats, firecode, hamming, pam4, pcs, prbs, rates, rsfec

__version__ = "0.2.0"
__all__ = [
    "cc", "code8b10b", "code64b66b", "code256b257b", "fecstats", "firecode", "hamming", "pam4", "pcs", "prbs", "rates",
    "rsfec",
]
