"""What probing and fine-tuning share: splits, folds, baselines and tables of predictions."""
