"""IMFL (arXiv 2310.20153) as PyTorch Lightning parts.

`__init__.pyi` lists the public names. Each is imported on first use, since torch loads slowly.
"""

import lazy_loader

from imfl_pl import telemetry

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
telemetry.switch_off()
