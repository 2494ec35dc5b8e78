"""Fine-tuning: training a whole model on a corpus's labels."""
