"""Notebook 12."""

LOOP = "token = threadIdx.x; token < vocab; token += blockDim.x"
WHOLE_ROUNDS = "token = threadIdx.x; token < vocab / blockDim.x * blockDim.x; token += blockDim.x"
LARGEST = "i < vocab; i += blockDim.x) largest"
ONE_BY_ONE = ", ".join(f"row[leading + 4 * vector + {i}]" for i in range(4))
ATTENTION, DECODER = "layers/self_attention.py", "models/decoder.py"

EXERCISES = [
    ("    add(residual, scratch)\n", "", "stream has not changed"),
    ("frequencies, heads + kv_heads)", "frequencies, heads)", "keys are not"),
    ("frequencies, heads + kv_heads)", "frequencies, heads + 2 * kv_heads)", "values are rotated"),
    ("frequencies, heads + kv_heads)", "frequencies, heads + 1)", "elements are wrong"),
    ("config.rms_norm_eps", "1e-5", "eps from the config"),
    ("best = -INFINITY", "best = 0.0f", "search start from"),
    ("best = -INFINITY", "best = -10.0f", "search start from"),
    ("best = -INFINITY", "best = -1e9f", "search start from"),
    ("leading + 4 * vector + i", "4 * vector + i", "counted from the boundary"),
    ("trailing_token < vocab &&", "false &&", "after the last whole vector"),
    ("four[i] > best", "four[i] >= best", "tokens of one thread tie"),
    ("vector += blockDim.x", "vector += vectors", "9,001 logits"),
    ("min(to_boundary, vocab)", "0", "16"),
    ("= aligned[vector]", f"= {{{ONE_BY_ONE}}}", "as float4"),
    ("largest = -INFINITY", "largest = 0.0f", "zero below"),
    (LARGEST, "i < vocab; i += vocab) largest", "infinite above"),
    ("block_max(largest)", "warp_max(largest)", "wrong"),
    ("tokens[blockIdx.x]", "tokens[0]", "first row's token"),
    ("]] - largest - logf", "]] - logf", "not off the token's logit"),
    (
        "row[tokens[blockIdx.x]] - largest - logf(total)",
        "logf(expf(row[tokens[blockIdx.x]] - largest) / total)",
        "zero below",
    ),
    (f"threadIdx.x; {LARGEST}", "0; i < vocab; ++i) largest", "Share it out"),
]

PROMOTIONS = [
    ("kernels/sampling/argmax.cu", LOOP, WHOLE_ROUNDS, "last round"),
    ("kernels/sampling/argmax.cu", "logit > best", "!(logit <= best)", "out of range"),
    ("kernels/sampling/argmax.cu", "best = -INFINITY", "best = -1e30f", "largest and smallest"),
    ("kernels/sampling/argmax.cu", "best_token = 0", "best_token = 1", "!first row"),
    (
        "kernels/sampling/best.cuh",
        "-block_max(is_winner ? -index",
        "block_max(is_winner ? index",
        "tie",
    ),
    ("kernels/sampling/best.cuh", "score == block_max", "score == warp_max", "should be"),
    ("loading/weights.py", "row += shape[0]", "pass", "q_proj then"),
    ("models/llama.py", "config.tied_head", "True", "lm_head"),
    ("loading/weights.py", "to_bf16(self.checkpoint[name])", "self.checkpoint[name]", "float32"),
    (ATTENTION, "self.config.heads + self.config.kv_heads", "0", "RoPE has not been applied"),
    (ATTENTION, " + self.config.kv_heads", "", "keys are not"),
    (DECODER, "residual, self.mlp_norm", "residual, self.attention_norm", "layer 1"),
    (DECODER, "final_norm, self.config.rms_norm_eps", "final_norm, 1e-5", "logits"),
    (DECODER, "mlp_norm, self.eps", "mlp_norm, 1e-5", "layer 1"),
    (DECODER, "rewritten = rewrite(", "rewrite(", "the list that ran"),
    ("kernels/sampling/argmax.cu", "int best_token", "short best_token", "16 bits"),
    (
        "loading/weights.py",
        "to_bf16(self.checkpoint[name])",
        "(self.checkpoint[name].astype('f4').view('u4') >> 16).astype('u2').view(stacked.dtype)",
        "saved in float32",
    ),
]

ALSO_RIGHT = [
    ("best = -INFINITY", "best = row[0]"),
    ("best = -INFINITY", "best = -1e30f"),
    ("if (threadIdx.x == 0) out[blockIdx.x] = winner", "out[blockIdx.x] = winner"),
    ("- largest - logf(total)", "- (largest + logf(total))"),
]
