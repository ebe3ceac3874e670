"""Lessons in the weights of a local model. PyTorch is imported only once a model is needed."""
