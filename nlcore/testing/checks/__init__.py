"""The checks for each kind of plugin, in the order in which they run."""

from nlcore.testing.checks import backbones, data, estimators, methods, noise, plugins, utilizers

CHECKS = {
    "estimator": (*plugins.CHECKS, *methods.CHECKS, *estimators.CHECKS),
    "utilizer": (*plugins.CHECKS, *methods.CHECKS, *utilizers.CHECKS, *methods.LEARNING),
    "strategy": (*plugins.CHECKS, *methods.CHECKS, *methods.LEARNING),
    "noise": (*plugins.CHECKS, *noise.CHECKS),
    "backbone": (*plugins.CHECKS, *backbones.CHECKS),
    "data": (*plugins.CHECKS, *data.CHECKS),
}
