"""Runs CUDA source on the CPU. docs/emulator.md says how, and what it cannot do."""
