"""Fine-tuning a model on labelled sentences or words."""
