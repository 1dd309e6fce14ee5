"""scikit-learn estimators that find the signal in data and remove what should not count."""

import lazy_loader

from skrank._saved.moved import serve_old_modules

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, so that nobody waits for a library they do not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

serve_old_modules()
