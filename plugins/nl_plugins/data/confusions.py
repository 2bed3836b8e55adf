"""Which class is mistaken for which, as the literature on asymmetric noise has it."""

from collections.abc import Sequence

DIGITS = {2: 7, 3: 8, 5: 6, 6: 5}
GARMENTS = {0: 6, 2: 4, 5: 7}  # T-shirt to shirt, pullover to coat, sandal to sneaker

_CIFAR10_CLASSES = {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"}
_CIFAR10 = {"truck": "automobile", "bird": "airplane", "deer": "horse", "cat": "dog", "dog": "cat"}


def cifar10_confusions(classes: Sequence[str]) -> dict[int, int]:
    """Goes by the names, so that it serves any copy of CIFAR-10. Other classes have no map."""
    if set(classes) != _CIFAR10_CLASSES:
        return {}
    return {classes.index(source): classes.index(target) for source, target in _CIFAR10.items()}
