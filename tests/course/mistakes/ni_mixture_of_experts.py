"""Appendix I."""

ROUTE, GEMV = "kernels/moe/route.cu", "kernels/moe/expert_gemv.cu"
TOTAL = "weights /= weights.sum(axis=1, keepdims=True)"

EXERCISES = [
    ("fmaxf(affinity + bias[expert],", "fmaxf(affinity,", "no part in the choice"),
    ("fmaxf(affinity + bias[expert], -FLT_MAX)", "affinity + bias[expert]", "a padded row"),
    ("better < top_k ? affinity : 0.0f", "affinity", "Only the chosen experts"),
    ("-FLT_MAX)", "0.0f)", "A bias can be negative"),
    (" || (scores[other] == score && other < expert)", "", "No barrier will help"),
    ("np.sqrt(queries.shape[1])", "queries.shape[1]", "square root"),
    (TOTAL, TOTAL.replace("weights.sum", "(weights * is_chosen).sum"), "renormalized"),
    ("weights[own, e, None] * expert(x[own])", "expert(weights[own, e, None] * x[own])", "linear"),
    (" / np.sqrt(queries.shape[1])", "", "not been scaled"),
    ("np.sqrt(queries.shape[1])", "np.sqrt(to_keys.shape[2])", "comes from head_dim"),
    ("attend(rows))", "np.vstack([attend(row[None]) for row in rows]))", "call it once"),
    ("logits[token * experts + expert]", "logits[expert]", "the first one's logits"),
    ("chosen[token * top_k + better]", "chosen[better]", "a row of its own"),
    ("weights /= weights.sum(axis=1, keepdims=True)", "pass", "still divides"),
    (
        "weights /= weights.sum(axis=1, keepdims=True)",
        "weights /= weights.sum()",
        "a total of its own",
    ),
    ("weights[own, e, None] * expert", "expert", "not been applied"),
    ("out[own] += w", "out[own] = w", "overwrites"),
]

PROMOTIONS = [
    (
        ROUTE,
        "fmaxf(logits[token * experts + expert], -FLT_MAX)",
        "logits[token * experts + expert]",
        "chosen",
    ),
    (ROUTE, "better < top_k || !renormalize", "better < top_k", "over all of them if not"),
    (GEMV, "wait_for_earlier_kernels();  //", "//", "wait_for_earlier_kernels"),
]

ALSO_RIGHT = [
    ('np.einsum("hd,hdl->hl", queries, to_keys)', "(queries[:, None] @ to_keys)[:, 0]"),
]
