// Every PTX instruction that the kernels use. All of them exist on Orin (sm_87).
// NVRTC is given no CUDA headers, so that a board needs none; FP16 travels as raw bits.

#define DEVICE static __device__ __forceinline__

extern __shared__ uint4 shared_memory[];

// A byte address in shared memory, as ldmatrix and cp.async take it.
DEVICE unsigned shared_address(const void* pointer) { return (unsigned)__cvta_generic_to_shared(pointer); }

DEVICE float half_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE unsigned pack_halves(float low, float high) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE unsigned max_halves(unsigned a, unsigned b) {
    unsigned pair;
    asm("max.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b));
    return pair;
}

// Good to about 2^-11, which is what an FP16 result keeps.
DEVICE float rough_tanh(float x) {
    float value;
    asm("tanh.approx.f32 %0, %1;" : "=f"(value) : "f"(x));
    return value;
}

DEVICE float rough_exp2(float x) {
    float value;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(x));
    return value;
}

// `first + row * pitch` in one instruction. Left to itself, the compiler regroups such sums and spends five.
DEVICE const uint4* row_address(const uint4* first, int row, int pitch) {
    const uint4* address;
    asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(row), "r"(16 * pitch), "l"(first));
    return address;
}

// Starts a 16-byte copy to shared memory. Without `valid` it writes zeros and reads nothing.
DEVICE void copy_async(unsigned to, const void* from, bool valid) {
    asm volatile("{ .reg .pred skip; setp.eq.u32 skip, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, skip; }"
                 :
                 : "r"(to), "l"(from), "r"((unsigned)valid)
                 : "memory");
}

// The same through L1, for data that the next block on this SM will want too.
DEVICE void copy_async_cached(unsigned to, const void* from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> DEVICE void await_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }

// Four 8x8 FP16 matrices. Lanes 8i to 8i+7 give the row addresses of matrix i.
DEVICE uint4 load_matrices(unsigned row) {
    uint4 m;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(row)
                 : "memory");
    return m;
}

// The same, with each matrix transposed.
DEVICE uint4 load_transposed_matrices(unsigned row) {
    uint4 m;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(row)
                 : "memory");
    return m;
}

// sum (16x8, INT32) += a (16x32, INT8) * b (32x8).
DEVICE void multiply_add(int (&sum)[4], uint4 a, unsigned b0, unsigned b1) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// sum (16x8, FP32) += a (16x16) * b (16x8).
DEVICE void multiply_add(float (&sum)[4], uint4 a, unsigned b0, unsigned b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}
