// What every kernel shares. The host puts its constants and generated functions between this file and the kernel.
//
// Feature maps are FP16, channels last, with the channels of a pixel padded to a multiple of eight.
// Eight channels, which is 16 bytes and one uint4, are called an octet.

typedef unsigned short half_bits;
typedef unsigned long long u64;

// The one parameter of every kernel.
struct Args {
    u64 batch;
    u64 words[WORDS];

    template <typename T> __device__ __forceinline__ T* at(int index) const { return (T*)words[index]; }
    __device__ __forceinline__ float number(int index) const { return __uint_as_float((unsigned)words[index]); }
};

#define INFINITE __uint_as_float(0x7f800000u)
#define WHOLE_WARP 0xffffffffu

static __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

DEVICE float low_half(unsigned pair) { return half_to_float((half_bits)pair); }
DEVICE float high_half(unsigned pair) { return half_to_float((half_bits)(pair >> 16)); }

DEVICE void unpack_octet(uint4 octet, float* values) {
    const unsigned pairs[4] = {octet.x, octet.y, octet.z, octet.w};
#pragma unroll
    for (int i = 0; i < 4; i++) {
        values[2 * i] = low_half(pairs[i]);
        values[2 * i + 1] = high_half(pairs[i]);
    }
}

DEVICE uint4 pack_octet(const float* v) {
    return make_uint4(pack_halves(v[0], v[1]), pack_halves(v[2], v[3]), pack_halves(v[4], v[5]), pack_halves(v[6], v[7]));
}

DEVICE uint4 max_octets(uint4 a, uint4 b) {
    return make_uint4(max_halves(a.x, b.x), max_halves(a.y, b.y), max_halves(a.z, b.z), max_halves(a.w, b.w));
}

DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

// x * sigmoid(x) with one special-function instruction instead of two.
DEVICE float silu(float x) {
    const float half = 0.5f * x;
    return fmaf(half, rough_tanh(half), half);
}

DEVICE float clamp(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
DEVICE int clamp_index(int index, int size) { return min(max(index, 0), size - 1); }
DEVICE bool is_finite(float x) { return fabsf(x) < INFINITE; }

DEVICE float floored_mod(float a, float b) {
    const float rest = fmodf(a, b);
    return rest != 0.0f && (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
}

DEVICE float whole_quotient(float a, float b) { return b == 0.0f ? 0.0f : (float)((int)a / (int)b); }
