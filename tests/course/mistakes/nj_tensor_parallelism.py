"""Appendix J."""

RING, NCCL = "distributed/ring.py", "distributed/nccl.py"
SHARDING, LAYERS = "distributed/sharding.py", "distributed/parallel_layers.py"
KERNELS = "kernels/elementwise/vocab_shards.cu"
ONE_RUN = "gate_up[2 * own.start : 2 * own.stop]"
OWN_SUMS = "np.exp(shard - top[:, None]).sum(axis=1)"
ONE_MAXIMUM = "np.exp(shard - top.max()).sum(axis=1) / np.exp(top - top.max())"

EXERCISES = [
    ("np.concatenate([gate[own], up[own]])", ONE_RUN, "only gates"),
    ("bias * (rank == 0)", "bias", "once for each rank"),
    ("bias * (rank == 0)", "bias * 0", "No rank adds"),
    ("down[:, own]", "down[own]", "shapes are"),
    ("(rank + 1) * width // size", "rank * width // size + width // size", "add up to"),
    ("rank * width // size, (rank + 1) * width // size", "None", "more than its share"),
    ("x + all_reduce(update)", "x + update", "partial sum"),
    ("x + all_reduce(update)", "all_reduce(x + update)", "once for each"),
    ("x + all_reduce(update)", "x + (update if rank else all_reduce(update))", "hang"),
    ("x + all_reduce(update)", "x + all_reduce(all_reduce(update)) / size", "are enough"),
    ("all_reduce((q**2).mean(axis=1, keepdims=True)) / size", "(q**2).mean(1)[:, None]", "mean"),
    ("keepdims=True)) / size", "keepdims=True))", "sum of the ranks' means"),
    ("slice(rank * share, (rank + 1) * share)", "slice(share)", "another rank's heads"),
    ("winner * shard.shape[1] + ", "", "place in a shard"),
    ("tops.argmax(axis=0)", "len(tops) - 1 - tops[::-1].argmax(axis=0)", "take the lowest"),
    (OWN_SUMS, ONE_MAXIMUM, "each token's own maximum"),
    ("sums * np.exp(tops - tops.max(axis=0))", "sums", "Rescale"),
    ("tops - tops.max(axis=0)", "tops + np.nan", "not finite"),
    ("top = shard.max(axis=1)", "top = shard.max(axis=1); all_gather(shard)", "at most 4"),
    ("gate[own], up[own]", "up[own], gate[own]", "before its ups"),
    ("x + all_reduce(update)", "all_reduce(update)", "Add x"),
    ("x + all_reduce(update)", "x + all_reduce(update) / size", "Do not take their mean"),
    ("ids, -np.log(", "ids, np.log(", "sign is wrong"),
    ("ids, -np.log(", "ids, 1 / (", "the probability"),
    ("ids, -np.log(", "ids, tops.max(axis=0) + 0 * (", "the logit"),
]

PROMOTIONS = [
    (SHARDING, "self.rank // copies * part", "self.rank * part % whole", "k_proj"),
    (SHARDING, "experts.width // size", "experts.width", "experts"),
    (RING, "pieces[sent - 1] += ", "pieces[sent - 1][:] = ", "an all-reduce"),
    (RING, "self.reduce_scatter, self.gather", "self.reduce_scatter", "an all-reduce"),
    (NCCL, "at + self.rank * each", "at", "source is 0, and it should be 320"),
    (NCCL, "array.size, BFLOAT16", "array.nbytes, BFLOAT16", "count is 80"),
    (NCCL, "SUM, stream", "SUM, 0", "stream is 0"),
    (KERNELS, "row < rows", "row <= rows", "table"),
    (LAYERS, "layer.mlp = RowParallel(layer.mlp, group)", "pass", "made 3 all-reduces"),
    (LAYERS, "group.rank * width", "0", "elements are wrong"),
    (LAYERS, "drawn[0]", "drawn[group.rank]", "kept its own"),
]

ALSO_RIGHT = [
    ("bias * (rank == 0)", "bias / size"),
    ("bias * (rank == 0)", "0 if rank else bias"),
    ("x + all_reduce(update)", "all_reduce(x / size + update)"),
]
