"""A Llama: its files, its tokenizer and its forward pass."""
