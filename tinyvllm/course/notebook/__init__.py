"""The running notebook: what its cells say now, and how to build things from that text alone."""
