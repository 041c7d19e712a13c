// The first part of conv.cu: where a block's tile lies, and how its halo and sums are laid out.

enum Word { OUTPUT, WEIGHTS, BIAS, FACTORS, PADDING, RESIDUAL, LEAD_WEIGHTS, LEAD_BIAS, TAIL_WEIGHTS, TAIL_BIAS, GATE };

constexpr int WARPS_MN = WARPS_M * WARPS_N;
constexpr int BLOCK_N = WARPS_N * N_TILES * 8;
constexpr int BLOCKS_N = ceil_div(CHANNELS, BLOCK_N);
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

// Columns are grouped by their remainder of the stride, so that neighbouring outputs read neighbouring slots.
// With that and the pitches that the host chooses, ldmatrix meets no bank conflict.
static __device__ constexpr int halo_slot(unsigned y, unsigned x) {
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

#if GATED
// Whether a row has passed whose pixel is in the tile or near it. Each warp finds the same, so none waits for another.
DEVICE bool is_needed(const Args& args, Tile tile) {
    constexpr unsigned HEIGHT = TILE_H + 2 * GATE_MARGIN, WIDTH = TILE_W + 2 * GATE_MARGIN, PIXELS = OUT_H * OUT_W;
    const u64* const keys = args.at<const u64>(GATE);
    if (keys == nullptr) return true;
    u64 passed = 0;
#pragma unroll 4
    for (unsigned at = threadIdx.x % 32; at < HEIGHT * WIDTH; at += 32) {
        const int y = tile.top - GATE_MARGIN + (int)(at / WIDTH), x = tile.left - GATE_MARGIN + (int)(at % WIDTH);
        const int pixel = pixel_number<OUT_H, OUT_W>(args, tile, y, x);
        passed |= pixel >= 0 ? __ldg(keys + pixel / PIXELS * GATE_ROWS + pixel % PIXELS) : 0;
    }
    return __any_sync(WHOLE_WARP, passed != 0);
}
#endif

// A strip is M_TILES pixels, each below the last, and a warp has 16 strips. Row tile m holds pixel m of each.
constexpr int STRIPS = TILE_H * TILE_W / M_TILES;

struct Place {
    unsigned y, x;
};

DEVICE Place place_in_tile(unsigned strip, int m) {
    if (FLAT) return {0, (strip / 16 * M_TILES + m) * 16 + strip % 16};
    return {strip / TILE_W * M_TILES + m, strip % TILE_W};
}

DEVICE int output_pixel(const Args& args, Tile tile, unsigned strip, int m) {
    if (STRIPS < WARPS_M * 16 && strip >= STRIPS) return -1;
    const Place place = place_in_tile(strip, m);
    return pixel_number<OUT_H, OUT_W>(args, tile, tile.top + place.y, tile.left + place.x);
}

#if INTEGERS
typedef int Sum;
#else
typedef float Sum;
#endif
typedef Sum Sums[M_TILES][N_TILES][4];

// How a strip's taps lie in shared memory. Where each line of the window takes whole steps, there are LINES of them,
// GAP lines of the halo apart. A strip's pixels are STRIDE lines apart, and lines are PITCH octets apart.
struct MainTaps {
    static constexpr int LINES = KERNEL_W * WARP_OCTETS % 2 == 0 ? KERNEL_H : 1, LINE_STEPS = STEPS / LINES;
    static constexpr int GAP = DILATION_H, STRIDE = STRIDE_H, PITCH = FLAT ? 16 * PIXEL_PITCH : ROW_PITCH;
    static __device__ constexpr int slot(int unit) { return unit_slot(unit); }
};

// Adds up all taps for the strip at the address `strip`. `weights` gives a step's weights for two column tiles.
// Shared memory is what limits a convolution, so a line of the halo is loaded once for all the pixels that read it.
template <typename Taps, int ROWS, int TILES, typename Weights>
DEVICE void multiply_strips(Sum (&sums)[ROWS][TILES][4], unsigned strip, Weights weights) {
    constexpr int SPAN = (ROWS - 1) * Taps::STRIDE + (Taps::LINES - 1) * Taps::GAP + 1;
    constexpr int PER_STRIDE = ceil_div(Taps::LINES, Taps::STRIDE);
#pragma unroll
    for (int step = 0; step < Taps::LINE_STEPS; step++) {
        // `strip` already steps the upper lanes to the next octet; only a pair that spans two taps needs more.
        const int jump = Taps::slot(2 * step + 1) - Taps::slot(2 * step) - 1;
        const unsigned top = strip + (Taps::slot(2 * step) + (threadIdx.x % 32 >= 16 ? jump : 0)) * 16;
        uint4 a[SPAN];
        bool is_loaded[SPAN] = {};
#pragma unroll
        for (int turn = 0; turn < PER_STRIDE * Taps::STRIDE; turn++) {
            // Lines that share pixels follow each other, which frees their registers early.
            const int line = turn % PER_STRIDE * Taps::STRIDE + turn / PER_STRIDE;
            if (line >= Taps::LINES) continue;
#pragma unroll
            for (int m = 0; m < ROWS; m++) {
                const int y = m * Taps::STRIDE + line * Taps::GAP;
                if (!is_loaded[y]) a[y] = load_matrices(top + y * Taps::PITCH * 16);
                is_loaded[y] = true;
            }
#pragma unroll
            for (int n = 0; n < TILES; n += 2) {
                const uint4 b = weights(line * Taps::LINE_STEPS + step, n);
#pragma unroll
                for (int m = 0; m < ROWS; m++) {
                    multiply_add(sums[m][n], a[m * Taps::STRIDE + line * Taps::GAP], b.x, b.y);
                    multiply_add(sums[m][n + 1], a[m * Taps::STRIDE + line * Taps::GAP], b.z, b.w);
                }
            }
        }
    }
}

// Column tiles come in groups of four, or two at the end. A lane holds two channels of each, and they are consecutive.
static __device__ constexpr int group_tiles(int tiles, int first_tile) { return tiles - first_tile < 4 ? 2 : 4; }
DEVICE int group_channel(int tiles, int first_tile) {
    return first_tile * 8 + threadIdx.x % 4 * 2 * group_tiles(tiles, first_tile);
}

// Sets every row's sums to the bias of their channels.
template <int ROW_TILES, int TILES> DEVICE void start_from_bias(float (&sums)[ROW_TILES][TILES][4], const float* bias) {
#pragma unroll
    for (int n = 0; n < TILES; n += 2) {
        const float4 b = __ldg((const float4*)(bias + group_channel(TILES, n / 4 * 4) + n % 4 * 2));
#pragma unroll
        for (int m = 0; m < ROW_TILES; m++) {
            sums[m][n][0] = sums[m][n][2] = b.x;
            sums[m][n][1] = sums[m][n][3] = b.y;
            sums[m][n + 1][0] = sums[m][n + 1][2] = b.z;
            sums[m][n + 1][1] = sums[m][n + 1][3] = b.w;
        }
    }
}

