// Picks and sorts the largest of many keys with one block. Top-k and box suppression share it.

// Orders by value, and then by position with the lowest first. No such key is below FIRST_KEY.
DEVICE u64 rank_key(float value, unsigned position) {
    const unsigned bits = __float_as_uint(value + 0.0f);
    return (u64)max(bits & 0x80000000u ? ~bits : bits | 0x80000000u, 1u) << 32 | ~position;
}
constexpr u64 FIRST_KEY = 1ull << 32;

DEVICE unsigned key_position(u64 key) { return ~(unsigned)key; }
DEVICE float key_value(u64 key) {
    const unsigned bits = key >> 32;
    return __uint_as_float(bits & 0x80000000u ? bits & 0x7fffffffu : ~bits);
}

template <int LIMIT> struct Ranking {
    u64 sorted[LIMIT];
    u64 floor;
    unsigned histogram[256];
    unsigned count, wanted;

    // Puts the largest keys in `sorted` and returns how many there are. Keys below FIRST_KEY do not take part.
    // `unsorted` is shared memory for LIMIT keys, which is free again on return.
    template <typename Keys> __device__ __forceinline__ int select(int length, Keys key_at, u64* unsorted) {
        gather(length, key_at, FIRST_KEY, unsorted);
        if (count > LIMIT) gather(length, key_at, find_floor(length, key_at), unsorted);
        for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
            const u64 key = unsorted[i];
            int place = 0;
            for (unsigned other = 0; other < count; other++) place += unsorted[other] > key;
            sorted[place] = key;
        }
        __syncthreads();
        return count;
    }

    template <typename Keys> __device__ __forceinline__ void gather(int length, Keys key_at, u64 lowest, u64* unsorted) {
        __syncthreads();
        if (threadIdx.x == 0) count = 0;
        __syncthreads();
#pragma unroll 4
        for (int i = threadIdx.x; i < length; i += blockDim.x) {
            const u64 key = key_at(i);
            if (key < lowest) continue;
            const unsigned place = atomicAdd(&count, 1u);
            if (place < LIMIT) unsorted[place] = key;
        }
        __syncthreads();
    }

    // The value that exactly LIMIT keys reach, found a byte at a time from the top.
    template <typename Keys> __device__ __forceinline__ u64 find_floor(int length, Keys key_at) {
        if (threadIdx.x == 0) floor = 0, wanted = LIMIT;
        for (int shift = 56; shift >= 0; shift -= 8) {
            for (int i = threadIdx.x; i < 256; i += blockDim.x) histogram[i] = 0;
            __syncthreads();
            if (wanted == 0) break;
#pragma unroll 4
            for (int i = threadIdx.x; i < length; i += blockDim.x) {
                const u64 key = key_at(i);
                if ((key ^ floor) >> shift < 256) atomicAdd(&histogram[key >> shift & 255], 1u);
            }
            __syncthreads();
            if (threadIdx.x == 0) {
                unsigned digit = 255, rest = wanted;
                while (histogram[digit] < rest) rest -= histogram[digit--];
                floor |= (u64)digit << shift;
                wanted = histogram[digit] == rest ? 0 : rest;
            }
            __syncthreads();
        }
        return floor;
    }
};
