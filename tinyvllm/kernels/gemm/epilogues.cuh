// Promoted from notebooks/25c_skinny_gemm.ipynb.
// An epilogue says which two rows of the weights make a pair, and stores the pair's two results.

// out = x @ weights.T, or with ADDS, out += that. A pair is a row from each half.
template <class Number, bool IS_NORMED, bool ADDS>
struct Store {
    Number* out;
    int outputs;

    static constexpr bool NORMED = IS_NORMED;
    __device__ int2 rows(int pair) const { return {pair, min(pair + (outputs + 1) / 2, outputs - 1)}; }
    __device__ void store(int64_t token, int pair, float upper, float lower) const {
        Number *first = out + token * outputs + pair, *second = out + token * outputs + rows(pair).y;
        bool has_second = pair < outputs / 2;
        if (ADDS) upper += *first;
        if (ADDS && has_second) lower += *second;
        *first = upper;
        if (has_second) *second = lower;
    }
};
using Plain = Store<bf16, false, false>;
using Add = Store<bf16, false, true>;
using Logits = Store<float, true, false>;

// out = silu(gate) * up
struct Gate {
    bf16* out;
    int outputs;

    static constexpr bool NORMED = true;
    __device__ int2 rows(int pair) const { return {pair, outputs + pair}; }
    __device__ void store(int token, int pair, float gate, float up) const {
        out[token * outputs + pair] = gate / (1.0f + __expf(-gate)) * up;
    }
};
