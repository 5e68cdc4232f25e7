"""Runs a saved exercise notebook in a process of its own, for `tinyvllm check`."""
