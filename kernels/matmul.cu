// The product of two computed matrices on tensor cores, with FP32 sums and result.
// (A product with constant weights runs as a convolution.)
//
// The host generates `load_a` and `load_b`. Each gives eight elements, zero past the edge, along whichever axis its
// operand is cheapest to read. Four warps share a tile of 32 x 32.
//
// Words: 0 the output.

constexpr int TILE = 32;
// Halves from one row of a tile to the next: an odd number of octets, against bank conflicts.
constexpr int PITCH = TILE_K + 8;
constexpr int PASSES = TILE * TILE_K / 8 / THREADS;

template <bool ALONG_K> struct Operand {
    uint4 octets[PASSES];

    template <typename Load> __device__ __forceinline__ void fetch(int first_row, int first_k, Load load) {
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            const unsigned item = pass * THREADS + threadIdx.x;
            float values[8];
            if (ALONG_K) load(first_row + item / (TILE_K / 8), first_k / 8 + item % (TILE_K / 8), values);
            else load(first_k + item % TILE_K, first_row / 8 + item / TILE_K, values);
            octets[pass] = pack_octet(values);
        }
    }

    __device__ __forceinline__ void store(half_bits* tile) const {
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            const unsigned item = pass * THREADS + threadIdx.x;
            if (ALONG_K) {
                *(uint4*)(tile + item / (TILE_K / 8) * PITCH + item % (TILE_K / 8) * 8) = octets[pass];
                continue;
            }
            const unsigned pairs[4] = {octets[pass].x, octets[pass].y, octets[pass].z, octets[pass].w};
#pragma unroll
            for (int i = 0; i < 8; i++) tile[(item / TILE_K * 8 + i) * PITCH + item % TILE_K] = pairs[i / 2] >> i % 2 * 16;
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) matmul(const Args args) {
    constexpr int TILES_N = ceil_div(N, TILE), TILES = ceil_div(M, TILE) * TILES_N;
    const unsigned image = blockIdx.x / (TILES * MATRICES), matrix = blockIdx.x / TILES % MATRICES;
    const int top = blockIdx.x % TILES / TILES_N * TILE, left = blockIdx.x % TILES_N * TILE;
    const int lane = threadIdx.x % 32, warp_top = threadIdx.x / 64 * 16, warp_left = threadIdx.x / 32 % 2 * 16;
    half_bits* const tile_a = (half_bits*)shared_memory;
    half_bits* const tile_b = tile_a + TILE * PITCH;

    Operand<A_ALONG_K> a;
    Operand<B_ALONG_K> b;
    const auto fetch = [&](int k) {
        a.fetch(top, k, [&](int across, int octet, float* to) { load_a(args, image, matrix, across, octet, to); });
        b.fetch(left, k, [&](int across, int octet, float* to) { load_b(args, image, matrix, across, octet, to); });
    };
    float sums[2][4] = {};
#pragma unroll 1
    for (int k = 0; k < K; k += TILE_K) {
        fetch(k);
        __syncthreads();
        a.store(tile_a);
        b.store(tile_b);
        __syncthreads();
#pragma unroll
        for (int step = 0; step < TILE_K; step += 16) {
            const int within = lane % 16 * PITCH + step + lane / 16 * 8;
            const uint4 rows = load_matrices(shared_address(tile_a + warp_top * PITCH + within));
            const uint4 columns = load_matrices(shared_address(tile_b + warp_left * PITCH + within));
            multiply_add(sums[0], rows, columns.x, columns.z);
            multiply_add(sums[1], rows, columns.y, columns.w);
        }
    }

    float* const out = args.at<float>(0) + (u64)image * IMAGE_PITCH + matrix * M * N;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int row = top + warp_top + lane / 4 + i / 2 % 2 * 8, column = left + warp_left + i / 4 * 8 + lane % 4 * 2 + i % 2;
        if (row < M && column < N) out[row * N + column] = sums[i / 4][i % 4];
    }
}
