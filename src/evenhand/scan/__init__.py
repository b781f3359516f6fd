"""From a DataSpec and its classifiers to Predictions."""
