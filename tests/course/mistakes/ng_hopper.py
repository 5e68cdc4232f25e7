"""Notebook G."""

EXERCISES = [
    ("(chunk ^ (row / 2 % 4))", "chunk", "has not made"),
    ("row / 2 % 4", "row % 4", "bits 6 and 7"),
    (" + 2 * column, stride", ", stride", "same columns"),
    ("stride = 8 * 64", "stride = 0", "stride offset"),
    ("return start / 16", "return start", "descriptor"),
    ("wait(n / 2 - 1)", "wait(n / 2)", "deadlock"),
    ("proxy_fence(), wgmma_fence();", "wgmma_fence();", "proxy fence"),
    (
        "wgmma_wait<0>(c), empty[n % 2].arrive();",
        "empty[n % 2].arrive(), wgmma_wait<0>(c);",
        "goes on reading",
    ),
    ("fmaxf(pair[0], 0.0f), fmaxf(pair[1], 0.0f)", "pair[0], pair[1]", "ReLU"),
    (
        "<true>(c, a[k], down.descriptor(16 * k, 0))",
        "<false>(c, a[k], down.descriptor(0, 16 * k))",
        "down.T",
    ),
    ("wgmma_wait<0>(hidden);", "", "still in use"),
    (
        "uint32_t a[4][4];",
        "uint32_t a[4][4]; c[0][0] = 1e-9f * x.at(0, 0)->at[0];",
        "Leave that to wgmma",
    ),
    ("stride = 8 * 64", "stride = 1024", "Check its stride offset"),
    ("wait(n / 2 - 1)", "wait(n / 2)", "empty[n % 2].wait(n / 2);"),
    ("wgmma_fence();\n    for (int k = 0; k < 4;", "for (int k = 0; k < 4;", "missing wgmma_fence"),
    (
        "for (int k = 0; k < 4; ++k) wgmma<true>(c, a[k], down.descriptor(16 * k, 0));",
        "uint32_t b[4]; for (int k = 0; k < 4; ++k) { for (int i = 0; i < 4; ++i) b[i] = a[k][i];"
        " wgmma_fence(); wgmma<true>(c, b, down.descriptor(16 * k, 0)); }",
        "A in registers that was overwritten",
    ),
]

SWIZZLE, WGMMA, RING = (f"kernels/common/{name}.cuh" for name in ("swizzle", "wgmma", "ring"))
STAGE = "stages/kernels/gemm_stage.cuh"

PROMOTIONS = [
    (SWIZZLE, "(chunk ^ row) % 8", "chunk % 8", "wrong"),
    (SWIZZLE, " + (PANEL / 16 << 16)", "", "N = 128"),
    (WGMMA, "nullptr, a, b, TRANSPOSED, ADD", "nullptr, a, b, TRANSPOSED, true", "overwritten"),
    (RING, "empty[n % COUNT].wait(n / COUNT - 1);", "", "ring of two stages"),
    (RING, "arrive(32)", "arrive()", "deadlock"),
    (STAGE, "proxy_fence(), ", "", "proxy fence"),
]

ALSO_RIGHT = [
    ("4 * row + (chunk ^ (row / 2 % 4))", "(4 * row + chunk) ^ ((4 * row + chunk) >> 3 & 3)"),
    ("empty[n % 2].wait(n / 2 - 1);", "if (n >= 2) empty[n % 2].wait(n / 2 + 1);"),
]
