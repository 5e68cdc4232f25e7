"""What each `tinyvllm` command does. cli.py imports only the one that is run."""
