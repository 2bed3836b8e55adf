"""One job of a user's each, built on runs: the audit, the bench and the scikit-learn classifier."""
