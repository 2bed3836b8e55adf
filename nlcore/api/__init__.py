"""All that a plugin's author sees. Import its names from `nlcore`, and read it in this order.

plugin, options, hooks   a plugin is an attrs class with options and state, which a hook registers
methods                  Estimator, Utilizer, Strategy, and the Learner that joins the first two
batch, transition        what they are handed in a step
stage, context, network  how they ask for training, networks and predictions
mixture, per_sample      mixup, and parameters for each sample
predictors, members      who gives out-of-fold predictions
out_of_fold, fitted      what they give, and the models that they leave
sparse_scores            N x K tables that stay small
sources                  DataSource, NoiseModel and Backbone
data, labels, input_kind samples, their labels, and what sort of thing a sample is
registry                 how nl finds what the hooks register
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
