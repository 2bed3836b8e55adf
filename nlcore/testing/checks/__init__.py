"""The checks for each kind of plugin, in the order in which they run."""

from nlcore.testing.checks import (
    backbones,
    data,
    detectors,
    estimators,
    methods,
    noise,
    plugins,
    predictors,
    utilizers,
)
from nlcore.testing.promises import with_images

CHECKS = {
    "estimator": (*plugins.CHECKS, *with_images([*methods.CHECKS, *estimators.CHECKS])),
    "utilizer": (
        *plugins.CHECKS,
        *with_images([*methods.CHECKS, *utilizers.CHECKS, *methods.LEARNING]),
        utilizers.works_in_a_plain_loop,
    ),
    "strategy": (*plugins.CHECKS, *with_images([*methods.CHECKS, *methods.LEARNING])),
    "predictor": (*plugins.CHECKS, *predictors.CHECKS),
    "member": (*plugins.CHECKS, *predictors.CHECKS),
    "noise": (*plugins.CHECKS, *noise.CHECKS),
    "backbone": (*plugins.CHECKS, *backbones.CHECKS),
    "data": (*plugins.CHECKS, *data.CHECKS),
    "detector": (*plugins.CHECKS, *detectors.CHECKS),
}
