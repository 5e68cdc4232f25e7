"""Appendix Ib."""

GROUP = "kernels/moe/group_by_expert.cu"

EXERCISES = [
    ("i += 32) padded[i] = -1;", "i += 32);", "the last layer's"),
    ("cursors[expert] = 4 * tile;", "cursors[expert] = tile;", "No barrier will help"),
    ("out[own] =", "out[first : first + len(own)] =", "in sorted order"),
    ("], 1)] = i;", "], 1)] = chosen[i];", "holds experts"),
    ("first + tile[2]]", "first + 4]", "next expert's assignments"),
    ("x[own // top_k]", "x[own % len(x)]", "token * top_k + choice"),
    ("np.argsort(-loads)", "range(len(loads))", "The busiest card"),
    ("np.where(held < len(loads) // cards, totals, np.inf)", "totals", "has room for"),
    ("atomicAdd(&counts[chosen[i]], 1)", "counts[chosen[i]]++", "need `atomicAdd`"),
    ("i += 32)\n        padded", "i += 999)\n        padded", "more of them than threads"),
    ("first + tile[2]]", "tile[2]]", "ends at first + count"),
    ("x[own // top_k]", "x[own % top_k]", "the quotient"),
    ("return homes", "return dict(enumerate(homes))", "a list or an array"),
]

PROMOTIONS = [
    (GROUP, "tiles[i] = {};", ";", "An unused tile"),
    (GROUP, "first += counts", "first = counts", "all lower experts"),
    ("kernels/moe/grouped_gemm.py", "max(experts, count)", "count", "among 128 experts"),
    ("models/qwen_moe.py", "SelfAttention(config, n,", "SelfAttention(config, 0,", "KV cache"),
    ("models/qwen_moe.py", 'load(f"{n}.qkv")', 'load("0.qkv")', "should be 1.qkv"),
    ("layers/moe.py", "out[rows], x[rows]", "out[rows], x[: len(x[rows])]", "workspace for 9"),
    ("layers/moe.py", "<= GEMV_TOKENS", "< GEMV_TOKENS", "more than GEMV_TOKENS"),
]

ALSO_RIGHT = [
    ("x[own // top_k]", "np.repeat(x, top_k, axis=0)[own]"),
]
