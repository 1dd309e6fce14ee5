"""Remove the effect of protected attributes, train robustly against them, and measure the rest."""

import lazy_loader

# The names in __init__.pyi load on first use, so that only BuDRO's users wait for XGBoost.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
