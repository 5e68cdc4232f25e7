"""The benchmark: its workloads, their limits, and how they are timed."""
