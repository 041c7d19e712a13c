// What every kernel shares. The host puts its constants and generated functions between this file and the kernel.
//
// Feature maps are FP16, channels last, with the channels of a pixel padded to a multiple of eight.
// Eight channels, which is 16 bytes and one uint4, are called an octet. A quantised model's maps may be bytes.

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
// Two halves.
#define ONES 0x3c003c00u

static __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

// Rows lie in shared memory without gaps, because an asynchronous copy to a padded row fetches its sectors twice.
// Against bank conflicts, a row's octets change places by its `phase`, which must differ among the eight rows of a matrix.
// This gives the place of the octet `own + fixed`. What is `fixed` at compile time costs few registers.
template <int OCTETS> DEVICE unsigned swizzled(unsigned phase, unsigned own, int fixed = 0) {
    constexpr unsigned GROUP = (OCTETS | 8) & -(OCTETS | 8);
    return fixed / GROUP * GROUP + ((own + fixed % GROUP) ^ (phase / (8 / GROUP) % GROUP));
}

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

DEVICE void load_floats(const float* from, int count, float* to) {
#pragma unroll
    for (int i = 0; i < count; i += 4) {
        const float4 four = __ldg((const float4*)(from + i));
        to[i] = four.x, to[i + 1] = four.y, to[i + 2] = four.z, to[i + 3] = four.w;
    }
}

DEVICE uint4 max_octets(uint4 a, uint4 b) {
    return make_uint4(max_halves(a.x, b.x), max_halves(a.y, b.y), max_halves(a.z, b.z), max_halves(a.w, b.w));
}

DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

// x * sigmoid(x) with one special-function instruction instead of two.
DEVICE float silu_from_half(float half) { return fmaf(half, rough_tanh(half), half); }
DEVICE float silu(float x) { return silu_from_half(0.5f * x); }

// Within 0.00004 of erf(k * x) but for the error of `rough_tanh`, at a fifth of the instructions. A constant `k` is free.
DEVICE float rough_erf(float x, float k = 1.0f) {
    const float square = fminf(x * x, 16.0f / (k * k)), cube = k * k * k;
    return rough_tanh(x * fmaf(square, fmaf(square, -0.001785378f * cube * k * k, 0.10407971f * cube), 1.1281446f * k));
}

DEVICE float gelu_from_half(float half) { return fmaf(half, rough_erf(half, 1.41421356f), half); }

DEVICE float clamp(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
DEVICE int clamp_index(int index, int size) { return min(max(index, 0), size - 1); }
DEVICE bool is_finite(float x) { return fabsf(x) < INFINITE; }

DEVICE float floored_mod(float a, float b) {
    const float rest = fmodf(a, b);
    return rest != 0.0f && (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
}

DEVICE float whole_quotient(float a, float b) { return b == 0.0f ? 0.0f : (float)((int)a / (int)b); }

// How a map holds its numbers: as FP16, or as bytes that stand for (byte - zero) * scale.
struct Coding {
    bool bytes;
    float scale, zero;
};

// Bytes become floats and back by way of a float's last bits, since the instructions that convert are slow.
DEVICE float decode_byte(Coding coding, unsigned four, int which) {
    const float raised = __uint_as_float(__byte_perm(four ^ 0x80808080u, 0x4b000000u, 0x7440 + which));
    return (raised - (8388608.0f + 128.0f + coding.zero)) * coding.scale;
}

DEVICE unsigned encode_bytes(Coding coding, const float* values) {
    constexpr float WHOLE = 12582912.0f;
    unsigned bits[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float level = fmaf(values[i], 1.0f / coding.scale, WHOLE + coding.zero);
        bits[i] = __float_as_uint(clamp(level, WHOLE - 128.0f, WHOLE + 127.0f));
    }
    return __byte_perm(__byte_perm(bits[0], bits[1], 0x40), __byte_perm(bits[2], bits[3], 0x40), 0x5410);
}

// Eight channels that are all zero, as they are stored.
DEVICE uint4 zero_channels(Coding coding) {
    const unsigned four = coding.bytes ? ((int)coding.zero & 0xff) * 0x01010101u : 0;
    return make_uint4(four, four, 0, 0);
}

// Four or eight channels from element `at` of a map on, as they are stored.
DEVICE uint4 load_channels(Coding coding, const char* map, u64 at, int count) {
    const int size = coding.bytes ? 1 : 2;
    if (size * count == 16) return __ldg((const uint4*)(map + at * size));
    if (size * count == 4) return make_uint4(__ldg((const unsigned*)(map + at * size)), 0, 0, 0);
    const uint2 two = __ldg((const uint2*)(map + at * size));
    return make_uint4(two.x, two.y, 0, 0);
}

DEVICE void decode_channels(Coding coding, uint4 stored, float* values) {
    if (!coding.bytes) return unpack_octet(stored, values);
#pragma unroll
    for (int i = 0; i < 8; i++) values[i] = decode_byte(coding, i < 4 ? stored.x : stored.y, i % 4);
}

DEVICE void store_channels(Coding coding, char* map, u64 at, int count, const float* v) {
    if (coding.bytes && count == 8) *(uint2*)(map + at) = make_uint2(encode_bytes(coding, v), encode_bytes(coding, v + 4));
    else if (coding.bytes) *(unsigned*)(map + at) = encode_bytes(coding, v);
    else if (count == 8) *(uint4*)(map + at * 2) = pack_octet(v);
    else *(uint2*)(map + at * 2) = make_uint2(pack_halves(v[0], v[1]), pack_halves(v[2], v[3]));
}
