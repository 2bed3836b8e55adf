"""The contract: what nl relies on in a plugin, as checks that anyone can run.

The names in `__all__` are the public interface; submodules are not.
"""

from nlcore.testing.runner import Outcome, check, contract

__all__ = ["Outcome", "check", "contract"]
