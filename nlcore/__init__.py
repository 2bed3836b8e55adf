"""Train classifiers on wrong labels.

The names in `__init__.pyi`, and those of `nlcore.testing`, are the public interface; submodules are not.
They load on first use, so that `import nlcore` does not import torch.
"""

import lazy_loader

from nlcore.migrations.pickles import register_former_modules as _register_former_modules

_register_former_modules()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
