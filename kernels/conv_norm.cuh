// The part of conv.cu that does a layer norm of a FLAT input, so that the normalised rows are never stored.
//
// The host folds the norm's scale and bias into the weights, and centres them, so the mean drops out of every sum.
// What is left is one factor for each pixel. Its moments lie at MOMENTS_AT, in as many parts as warps share a pixel.

#if NORMALISED

constexpr int BLOCK_TILES = WARPS_M * M_TILES, WARPS = THREADS / 32;
constexpr int OWN_TILES = ceil_div(BLOCK_TILES, WARPS), MOMENT_PARTS = WARPS < BLOCK_TILES ? 1 : WARPS / BLOCK_TILES;

DEVICE float2* moments_of(unsigned part, unsigned pixel) {
    return (float2*)(shared_memory + MOMENTS_AT) + part * TILE_W + pixel;
}

// Eight pixels and eight rows of ones, times the same pixels, give the squares on the diagonal and the sums below it.
struct Moments {
    float products[OWN_TILES][2][4];

    __device__ __forceinline__ static unsigned part() { return threadIdx.x / 32 / BLOCK_TILES; }
    __device__ __forceinline__ static unsigned row_tile(int own) { return threadIdx.x / 32 % BLOCK_TILES + own * WARPS; }
    __device__ __forceinline__ static bool has(int own) { return part() < MOMENT_PARTS && row_tile(own) < BLOCK_TILES; }

    __device__ __forceinline__ void add_chunk(unsigned stage) {
        const unsigned lane = threadIdx.x % 32;
#pragma unroll
        for (int own = 0; own < OWN_TILES; own++) {
            if (!has(own)) continue;
            const unsigned slot = stage + (row_tile(own) * 16 + lane % 16) * CHUNK_OCTETS;
#pragma unroll
            for (int first = 0; first < CHUNK_OCTETS; first += 2 * MOMENT_PARTS) {
                const unsigned octet = first + 2 * part();
                if (first + 2 * MOMENT_PARTS > CHUNK_OCTETS && octet >= CHUNK_OCTETS) break;
                const unsigned place = MainHalo::place_of_octet(lane, 2 * part() + lane / 16, first);
                const uint4 a = load_matrices(shared_address(shared_memory) + (slot + place) * 16);
                multiply_add(products[own][0], make_uint4(a.x, ONES, a.z, ONES), a.x, a.z);
                multiply_add(products[own][1], make_uint4(a.y, ONES, a.w, ONES), a.y, a.w);
            }
        }
    }

    __device__ __forceinline__ void share() const {
        const unsigned row = threadIdx.x % 32 / 4;
#pragma unroll
        for (int i = 0; i < 2 * OWN_TILES; i++) {
            if (!has(i / 2) || threadIdx.x % 4 != row / 2) continue;
            const float* const four = products[i / 2][i % 2];
            *moments_of(part(), row_tile(i / 2) * 16 + i % 2 * 8 + row) =
                row % 2 == 0 ? make_float2(four[2], four[0]) : make_float2(four[3], four[1]);
        }
        __syncthreads();
    }
};

DEVICE float inverse_deviation(unsigned pixel) {
    float mean = 0.0f, square = 0.0f;
#pragma unroll
    for (int part = 0; part < MOMENT_PARTS; part++) {
        const float2 moments = *moments_of(part, pixel);
        mean = fmaf(moments.x, 1.0f / (8 * IN_OCTETS), mean);
        square = fmaf(moments.y, 1.0f / (8 * IN_OCTETS), square);
    }
    return rsqrtf(fmaxf(square - mean * mean, 0.0f) + EPSILON);
}

#endif

