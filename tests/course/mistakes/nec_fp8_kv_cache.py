"""Appendix Ec."""

CHUNK, WRITE = "kernels/attention/fp8_chunk.cuh", "kernels/attention/fp8_write.cu"

EXERCISES = [
    ("i += 2 * blockDim.x", "i += width", "never written"),
    ("1.0f / scales[i / head_dim]", "scales[i / head_dim]", "Divide by the scale"),
    ("1.0f / scales[i / head_dim]", "1.0f / scales[0]", "first head's scale"),
    ("1.0f / scales[i / head_dim]", "1.0f", "not been applied"),
    ("from[i] * shrink, from[i + 1]", "from[i + 1] * shrink, from[i]", "low byte"),
    ("slot = slots[blockIdx.x]", "slot = blockIdx.x", "slots[token]"),
    ("if (slot < 0) return;", "", "cache"),
    ("np.clip(x / scale, -448, 448)", "(x / scale)", "must saturate"),
    ("np.clip(x / scale, -448, 448)", "(np.clip(x, -448, 448) / scale)", "must saturate"),
    ("@ query * k_scale /", "@ query /", "elements are wrong"),
    ("key - sample.mean(axis=0)", "key", "other keys"),
    ("key - sample.mean(axis=0)", "key - key.mean()", "other keys"),
    ("key - sample.mean(axis=0)", "key / np.abs(sample).max(axis=0)", "other keys"),
]

PROMOTIONS = [
    (CHUNK, "widen_fp8(words.y, 0)", "widen_fp8(words.x, 0)", "read by PagedBackend"),
    (WRITE, "two[1] << 16", "two[1] << 8", "the keys' bytes"),
    (WRITE, "HEADS + KV_HEADS) + chunk", "HEADS) + chunk", "the values' bytes"),
    (WRITE, "wait_for_earlier_kernels();", "", "wait_for_earlier_kernels"),
    ("attention/fp8_cache.py", "self.reader.reset()", "pass", "reset the reader"),
]

ALSO_RIGHT = [
    ("key - sample.mean(axis=0)", "key - np.median(sample, axis=0)"),
]
