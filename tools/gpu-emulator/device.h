// Stands in for kernels/ptx.cuh and CUDA's built-ins, so that a kernel compiles as plain C++.

#include <math.h>
#include <string.h>

#include "block.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __expf expf
#define DEVICE static inline

struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(8) float2 {
    float x, y;
};
struct alignas(16) float4 {
    float x, y, z, w;
};

DEVICE uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
DEVICE uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
DEVICE float2 make_float2(float x, float y) { return {x, y}; }
DEVICE float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

DEVICE float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
DEVICE unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
DEVICE float __fdividef(float a, float b) { return a / b; }
DEVICE float __fmul_rn(float a, float b) { return a * b; }
DEVICE float __saturatef(float x) { return fminf(fmaxf(x, 0.0f), 1.0f); }
DEVICE float rough_tanh(float x) { return tanhf(x); }
DEVICE float rough_exp2(float x) { return exp2f(x); }
DEVICE float rsqrtf(float x) { return 1.0f / sqrtf(x); }
template <typename T> DEVICE T min(T a, T b) { return a < b ? a : b; }
template <typename T> DEVICE T max(T a, T b) { return a > b ? a : b; }

template <typename T> DEVICE T __ldg(const T* from) {
    check_load(from, sizeof(T));
    return *from;
}

template <typename T> DEVICE T __shfl_xor_sync(unsigned, T value, int lanes) {
    return __builtin_bit_cast(T, exchange_in_warp(__builtin_bit_cast(unsigned, value), lanes));
}

DEVICE bool __any_sync(unsigned, bool own) {
    for (int lanes = 16; lanes > 0; lanes /= 2) own |= exchange_in_warp(own, lanes);
    return own;
}

DEVICE unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long both = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= (both >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

// Threads change only at barriers, so nothing comes between the read and the write.
DEVICE unsigned atomicAdd(unsigned* total, unsigned amount) { return (*total += amount) - amount; }
template <typename T> DEVICE void atomicMax(T* largest, T value) { *largest = max(*largest, value); }
template <typename T> DEVICE void atomicMin(T* least, T value) { *least = min(*least, value); }

DEVICE unsigned max_halves(unsigned a, unsigned b) {
    return pack_halves(fmaxf(half_to_float(a), half_to_float(b)), fmaxf(half_to_float(a >> 16), half_to_float(b >> 16)));
}

DEVICE unsigned shared_address(const void* pointer) { return (const char*)pointer - (const char*)shared_memory; }
DEVICE const uint4* row_address(const uint4* first, int row, int pitch) { return first + (long)row * pitch; }
DEVICE void copy_async_cached(unsigned to, const void* from) { copy_async(to, from, true); }
template <int PENDING> DEVICE void await_copies() { finish_copies(PENDING); }
