// CUDA's vector types, each with the alignment that makes it one load.

#define EMU_VECTORS(T, name)                                                                      \
    struct name##1 { T x; };                                                                      \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                            \
    struct name##3 { T x, y, z; };                                                                \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };                 \
    inline name##1 make_##name##1(T x) { return {x}; }                                            \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                    \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                            \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMU_VECTORS(signed char, char) EMU_VECTORS(unsigned char, uchar)
EMU_VECTORS(short, short) EMU_VECTORS(unsigned short, ushort)
EMU_VECTORS(int, int) EMU_VECTORS(unsigned, uint)
EMU_VECTORS(long, long) EMU_VECTORS(unsigned long, ulong)
EMU_VECTORS(long long, longlong) EMU_VECTORS(unsigned long long, ulonglong)
EMU_VECTORS(float, float) EMU_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
