"""Notebook 19."""

POOL, PAGING, KERNEL = (
    "stages/simple_pool.py",
    "kernels/attention/paging.cuh",
    "kernels/attention/kv_write.cu",
)
BATCH, CACHE = "engine/batch.py", "attention/kv_cache.py"
LOOP = "i = threadIdx.x; i < width; i += blockDim.x"

EXERCISES = [
    ("table[position / block_size]", "(position / block_size)", "has not been used"),
    ("] * block_size +", "] +", "multiplied by block_size"),
    ("position + 1 - window", "position - window", "includes the token itself"),
    ("max(0, position + 1 - window)", "position + 1 - window", "past the start"),
    (" + position % block_size", "", "place in its KV block"),
    ("i += blockDim.x", "i += width", "never written"),
    (LOOP, "i = 0; i < width; ++i", "several threads"),
    ("out[position * width + i]", "out[i]", "!your loop"),
    ("(tokens + block_size - 1)", "tokens", "partly filled"),
    ("del table[keep:]", "table = table[:keep]", "caller's list"),
    ("extend(table[keep:])", "extend(table[keep - len(table) :])", "none may be freed"),
    ("position + 1 - window", "position - window // block_size * block_size", "!token itself"),
    ("oldest // block_size", "-(-oldest // block_size)", "wholly before"),
]

PROMOTIONS = [
    (
        POOL,
        "math.ceil(len(request.tokens) / self.block_size)",
        "len(request.tokens) // self.block_size",
        "Round up",
    ),
    (
        POOL,
        "math.ceil(len(request.tokens) / self.block_size)",
        "len(request.tokens) // self.block_size + 1",
        "just full",
    ),
    (POOL, "missing > self.free_blocks", "missing >= self.free_blocks", "With room for"),
    (
        POOL,
        "            return False",
        "            request.blocks.extend(self.blank.pop() for _ in range(self.free_blocks))\n"
        "            return False",
        "change nothing",
    ),
    (POOL, "request.computed = 0", "pass", "After release, request.computed"),
    (POOL, "self.blank.append(request.blocks.pop())", "request.blocks.pop()", "free_blocks"),
    (POOL, "request.blocks.pop()", "request.blocks[-1]", "never ends"),
    (PAGING, "(int64_t)table[", "table[", "overflowed 32 bits"),
    (PAGING, "qkv_offset(int64_t token", "qkv_offset(int token", "overflowed 32 bits"),
    (PAGING, "KV_HEADS + kv_head", "KV_HEADS", "!overflowed"),
    (KERNEL, "tables + table_starts[token]", "tables", "table_starts[token]"),
    (KERNEL, "[token], position, 0", "[token], token, 0", "not its position"),
    (KERNEL, "if (position < 0) return;", "", "padding has been stored"),
    (KERNEL, "position < 0", "position <= 0", "!padding has been stored"),
    (KERNEL, "HEADS + KV_HEADS)", "HEADS)", "stored as values"),
    (KERNEL, "chunk += blockDim.x", "chunk += KV_HEADS * CHUNKS", "65 KV heads"),
    (KERNEL, "chunk += blockDim.x", "++chunk", "several threads"),
    (CACHE, "config.kv_heads", "config.heads", "shape of each layer's keys"),
    (BATCH, "arange(start, end,", "arange(row, row + count,", "not its position"),
    (BATCH, "arange(start, end,", "arange(count,", "`positions`"),
    (BATCH, "[len(batch.tables)]) * count", "[0]) * count", "table at table_starts"),
    (BATCH, "chunk.num_logits", "1", "newest token"),
    (BATCH, " or batch.tile_starts", "", "`tile_starts`"),
]

ALSO_RIGHT = [
    ("del table[keep:]", "table[:] = table[:keep]"),
    ("oldest // block_size", "sum(n * block_size <= oldest for n in range(1, position + 1))"),
    ("int64_t slot = (int64_t)", "int slot = "),
]
