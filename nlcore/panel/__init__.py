"""A panel of quick classifiers, which held-out labels judge: p of the clean class, and how labels go wrong."""
