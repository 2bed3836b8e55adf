"""Flags, files, presets and defaults become one frozen value: `Request`, then `Choices`, then `Config`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
