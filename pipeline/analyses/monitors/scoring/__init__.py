"""Operating points, ROC curves and transcripts, from the results of probing and transfer."""
