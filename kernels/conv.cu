// Convolution as implicit GEMM on tensor cores, with bias, activation and residual fused.
//
// A block computes TILE_H x TILE_W pixels by BLOCK_N channels. It walks the input channels in chunks of CHUNK_OCTETS.
// For each chunk it copies the tile's halo into shared memory once, and every tap reads it there at a fixed offset.
// The input is a list of channel ranges of other buffers (`find_source`), so concatenation, splitting and
// upsampling cost no pass of their own. With FLAT, for 1x1 kernels, a tile is TILE_W consecutive pixels of the batch.
//
// The host packs the weights in the order in which lanes consume them, and permutes their columns so that a lane ends
// up with neighbouring channels and can store them without a pass through shared memory.
//
// Words: 0 output, 1 weights, 2 bias, 3 residual, then the sources.

constexpr int WARPS_MN = WARPS_M * WARPS_N;
constexpr int BLOCK_N = WARPS_N * N_TILES * 8;
constexpr int BLOCKS_N = ceil_div(OUT_PITCH, BLOCK_N);
constexpr int TILES_X = ceil_div(OUT_W, TILE_W);
constexpr int TILES_Y = ceil_div(OUT_H, TILE_H);

// A step of the GEMM takes two units, each one octet of one tap. Warps along K share out a chunk's octets.
constexpr int WARP_OCTETS = CHUNK_OCTETS / WARPS_K;
constexpr int UNITS = KERNEL_H * KERNEL_W * WARP_OCTETS;
constexpr int STEPS = ceil_div(UNITS, 2);

// Sizes in shared memory, in octets.
constexpr int HALO_SIZE = HALO_H * ROW_PITCH;
constexpr int STEP_WEIGHTS = BLOCK_N / 16 * 32;
constexpr int CHUNK_WEIGHTS = WARPS_K * STEPS * STEP_WEIGHTS;
constexpr int STAGE_SIZE = HALO_SIZE + CHUNK_WEIGHTS;
constexpr int CHUNKS_AHEAD = STAGES >= CHUNKS ? CHUNKS : STAGES - 1;

constexpr int PIXELS_PER_PASS = THREADS / CHUNK_OCTETS;
constexpr int PASSES = ceil_div(HALO_H * HALO_W, PIXELS_PER_PASS);

// Columns are grouped by their remainder of the stride, so that neighbouring outputs read neighbouring slots.
// With that and the pitches that the host chooses, ldmatrix meets no bank conflict.
static __device__ constexpr int halo_slot(int y, int x) {
    return y * ROW_PITCH + (x % STRIDE_W * ceil_div(HALO_W, STRIDE_W) + x / STRIDE_W) * PIXEL_PITCH;
}

// An odd last unit is paired with a repeat of itself, whose weights are zero.
static __device__ constexpr int unit_slot(int unit) {
    const int real = unit < UNITS ? unit : UNITS - 1;
    const int tap = real / WARP_OCTETS;
    return halo_slot(tap / KERNEL_W * DILATION_H, tap % KERNEL_W * DILATION_W) + real % WARP_OCTETS;
}

struct Tile {
    int image, top, left;
};

// The pixel's number in the batch, or -1 outside the map.
template <int H, int W> DEVICE int pixel_number(const Args& args, Tile tile, int y, int x) {
    if (FLAT) return x < (int)args.batch * H * W ? x : -1;
    return (unsigned)y < H && (unsigned)x < W ? (tile.image * H + y) * W + x : -1;
}

DEVICE int output_pixel(const Args& args, Tile tile, unsigned row) {
    if (row >= TILE_H * TILE_W) return -1;
    return pixel_number<OUT_H, OUT_W>(args, tile, tile.top + row / TILE_W, tile.left + row % TILE_W);
}

// One thread's share of the copies: one octet of every PIXELS_PER_PASS-th pixel of the halo.
struct Loader {
    int pixel[PASSES];
    int coarse_pixel[PASSES];
    int slot[PASSES];
    const uint4* weights;

    __device__ __forceinline__ Loader(const Args& args, Tile tile, int block_n) {
        weights = args.at<const uint4>(1) + block_n * CHUNKS * CHUNK_WEIGHTS + threadIdx.x;
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            const unsigned index = pass * PIXELS_PER_PASS + threadIdx.x / CHUNK_OCTETS;
            const unsigned y = HALO_H == 1 ? 0 : index / HALO_W, x = HALO_H == 1 ? index : index % HALO_W;
            const unsigned column = x % STRIDE_W * ceil_div(HALO_W, STRIDE_W) + x / STRIDE_W;
            slot[pass] = y * ROW_PITCH + column * PIXEL_PITCH + threadIdx.x % CHUNK_OCTETS;
            pixel[pass] = pixel_number<IN_H, IN_W>(args, tile, tile.top * STRIDE_H - PAD_H + y,
                                                   tile.left * STRIDE_W - PAD_W + x);
            const unsigned fine = pixel[pass];
            coarse_pixel[pass] = fine / (IN_W * UPSAMPLE) * (IN_W / UPSAMPLE) + fine % IN_W / UPSAMPLE;
        }
    }

    __device__ __forceinline__ void start(const Args& args, int chunk, int stage) const {
        const unsigned halo = shared_address(shared_memory) + stage * (STAGE_SIZE * 16);
        const int octet = chunk * CHUNK_OCTETS + threadIdx.x % CHUNK_OCTETS;
        const uint4* source;
        int pitch;
        bool coarse;
        find_source(args, octet, source, pitch, coarse);
        if (THREADS % CHUNK_OCTETS == 0 || threadIdx.x < PIXELS_PER_PASS * CHUNK_OCTETS) {
#pragma unroll
            for (int pass = 0; pass < PASSES; pass++) {
                const int pixels_left = HALO_H * HALO_W - pass * PIXELS_PER_PASS;
                if (pixels_left < PIXELS_PER_PASS && threadIdx.x >= pixels_left * CHUNK_OCTETS) break;
                const bool valid = pixel[pass] >= 0 && (IN_OCTETS % CHUNK_OCTETS == 0 || octet < IN_OCTETS);
                const int from = coarse ? coarse_pixel[pass] : pixel[pass];
                copy_async(halo + slot[pass] * 16, source + (valid ? from * pitch : 0), valid);
            }
        }
#pragma unroll
        for (int first = 0; first < CHUNK_WEIGHTS; first += THREADS) {
            if (first + THREADS > CHUNK_WEIGHTS && first + threadIdx.x >= CHUNK_WEIGHTS) break;
            const unsigned to = halo + (HALO_SIZE + first + threadIdx.x) * 16;
            const uint4* from = weights + chunk * CHUNK_WEIGHTS + first;
            if (CHUNKS * CHUNK_WEIGHTS * 16 <= CACHED_WEIGHT_BYTES) copy_async_cached(to, from);
            else copy_async(to, from, true);
        }
    }
};

typedef float Sums[M_TILES][N_TILES][4];

// Column tiles come in groups of four, or two at the end. A lane holds two channels of each, and they are consecutive.
static __device__ constexpr int group_tiles(int first_tile) { return N_TILES - first_tile < 4 ? 2 : 4; }
DEVICE int group_channel(int warp_channel, int first_tile) {
    return warp_channel + first_tile * 8 + threadIdx.x % 4 * 2 * group_tiles(first_tile);
}

DEVICE void start_from_bias(Sums& sums, const float* bias, int warp_channel, bool first_along_k) {
#pragma unroll
    for (int n = 0; n < N_TILES; n += 2) {
        const float4* four = (const float4*)(bias + group_channel(warp_channel, n / 4 * 4) + n % 4 * 2);
        const float4 b = first_along_k ? __ldg(four) : make_float4(0, 0, 0, 0);
#pragma unroll
        for (int m = 0; m < M_TILES; m++) {
            sums[m][n][0] = sums[m][n][2] = b.x;
            sums[m][n][1] = sums[m][n][3] = b.y;
            sums[m][n + 1][0] = sums[m][n + 1][2] = b.z;
            sums[m][n + 1][1] = sums[m][n + 1][3] = b.w;
        }
    }
}

DEVICE void multiply_chunk(Sums& sums, const unsigned (&rows)[M_TILES], int weights, int stage) {
    const bool second_unit = threadIdx.x % 32 >= 16;
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        // `rows` already steps the upper lanes to the next octet; only a pair that spans two taps needs more.
        const int jump = unit_slot(2 * step + 1) - unit_slot(2 * step) - 1;
        const int offset = (stage * STAGE_SIZE + unit_slot(2 * step) + (second_unit ? jump : 0)) * 16;
        uint4 a[M_TILES];
#pragma unroll
        for (int m = 0; m < M_TILES; m++) a[m] = load_matrices(rows[m] + offset);
#pragma unroll
        for (int n = 0; n < N_TILES; n += 2) {
            const uint4 b = shared_memory[stage * STAGE_SIZE + weights + step * STEP_WEIGHTS + n * 16];
#pragma unroll
            for (int m = 0; m < M_TILES; m++) {
                multiply_add(sums[m][n], a[m], b.x, b.y);
                multiply_add(sums[m][n + 1], a[m], b.z, b.w);
            }
        }
    }
}

// Leaves the total in the first warp along K.
DEVICE void add_partial_sums(Sums& sums, int warp_k) {
    constexpr int SHARE = WARPS_MN * 32;
    float4* partial = (float4*)shared_memory + threadIdx.x % SHARE;
    __syncthreads();
    if (warp_k > 0) {
#pragma unroll
        for (int i = 0; i < M_TILES * N_TILES; i++) {
            const float* s = sums[i / N_TILES][i % N_TILES];
            partial[((warp_k - 1) * M_TILES * N_TILES + i) * SHARE] = make_float4(s[0], s[1], s[2], s[3]);
        }
    }
    __syncthreads();
    if (warp_k > 0) return;
#pragma unroll
    for (int i = 0; i < (WARPS_K - 1) * M_TILES * N_TILES; i++) {
        float* s = sums[i / N_TILES % M_TILES][i % N_TILES];
        const float4 other = partial[i * SHARE];
        s[0] += other.x, s[1] += other.y, s[2] += other.z, s[3] += other.w;
    }
}

// What a lane writes: two rows of each row tile, and one piece of each group.
struct Writer {
    int pixel[2 * M_TILES];
    uint4 residual[2 * M_TILES][ceil_div(N_TILES, 4)];
    int warp_channel;

    __device__ __forceinline__ bool writes(int row, int first_tile) const {
        return pixel[row] >= 0 && (OUT_PITCH % BLOCK_N == 0 || group_channel(warp_channel, first_tile) < OUT_PITCH);
    }

    __device__ __forceinline__ void prepare(const Args& args, Tile tile, int warp_row) {
#pragma unroll
        for (int row = 0; row < 2 * M_TILES; row++) {
            pixel[row] = output_pixel(args, tile, warp_row + row * 8 + threadIdx.x % 32 / 4);
#pragma unroll
            for (int n = 0; n < N_TILES; n += 4) {
                uint4& piece = residual[row][n / 4];
                piece = make_uint4(0, 0, 0, 0);
                if (RESIDUAL_PITCH == 0 || !writes(row, n)) continue;
                const half_bits* from = args.at<const half_bits>(3) + (u64)pixel[row] * RESIDUAL_PITCH +
                                        group_channel(warp_channel, n);
                if (group_tiles(n) == 4) {
                    piece = __ldg((const uint4*)from);
                } else {
                    const uint2 four = __ldg((const uint2*)from);
                    piece.x = four.x, piece.y = four.y;
                }
            }
        }
    }

    __device__ __forceinline__ void write(const Args& args, const Sums& sums) const {
#pragma unroll
        for (int row = 0; row < 2 * M_TILES; row++) {
#pragma unroll
            for (int n = 0; n < N_TILES; n += 4) {
                float values[8];
                unpack_octet(residual[row][n / 4], values);
#pragma unroll
                for (int i = 0; i < 2 * group_tiles(n); i++) {
                    values[i] = epilogue(sums[row / 2][n + i / 2][row % 2 * 2 + i % 2], values[i]);
                }
                const uint4 piece = pack_octet(values);
                if (!writes(row, n)) continue;
                half_bits* to = args.at<half_bits>(0) + (u64)pixel[row] * OUT_PITCH + group_channel(warp_channel, n);
                if (group_tiles(n) == 4) *(uint4*)to = piece;
                else *(uint2*)to = make_uint2(piece.x, piece.y);
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) conv(const Args args) {
    const unsigned block_n = blockIdx.x % BLOCKS_N, number = blockIdx.x / BLOCKS_N;
    const Tile tile = FLAT ? Tile{0, 0, (int)number * TILE_W}
                           : Tile{(int)(number / (TILES_X * TILES_Y)), (int)(number / TILES_X % TILES_Y * TILE_H),
                                  (int)(number % TILES_X * TILE_W)};
    const Loader loader(args, tile, block_n);
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS_AHEAD; chunk++) {
        loader.start(args, chunk, chunk);
        commit_copies();
    }

    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const unsigned warp_n = warp % WARPS_N, warp_k = WARPS_K == 1 ? 0 : warp / WARPS_MN;
    const unsigned warp_row = warp / WARPS_N % WARPS_M * M_TILES * 16;
    unsigned rows[M_TILES];
#pragma unroll
    for (int m = 0; m < M_TILES; m++) {
        const unsigned row = min(warp_row + m * 16 + lane % 16, (unsigned)(TILE_H * TILE_W - 1));
        const unsigned slot = row / TILE_W * STRIDE_H * ROW_PITCH + row % TILE_W * PIXEL_PITCH;
        rows[m] = shared_address(shared_memory) + (slot + warp_k * WARP_OCTETS + lane / 16) * 16;
    }
    const int weights = HALO_SIZE + warp_k * STEPS * STEP_WEIGHTS + warp_n * N_TILES * 16 + lane;

    Writer writer;
    writer.warp_channel = block_n * BLOCK_N + warp_n * N_TILES * 8;
    Sums sums;
    start_from_bias(sums, args.at<const float>(2), writer.warp_channel, warp_k == 0);
    // A small tile has the registers to fetch its residual while the main loop runs.
    constexpr bool PREPARE_EARLY = M_TILES * N_TILES <= 8;
    if (PREPARE_EARLY && warp_k == 0) writer.prepare(args, tile, warp_row);

#pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        await_copies<CHUNKS_AHEAD - 1>();
        __syncthreads();
        const unsigned next = chunk + CHUNKS_AHEAD;
        if (CHUNKS_AHEAD < CHUNKS && next < CHUNKS) loader.start(args, next, next % STAGES);
        commit_copies();
        multiply_chunk(sums, rows, weights, (unsigned)chunk % STAGES);
    }

    if (WARPS_K > 1) add_partial_sums(sums, warp_k);
    if (warp_k > 0) return;
    if (!PREPARE_EARLY) writer.prepare(args, tile, warp_row);
    writer.write(args, sums);
}
