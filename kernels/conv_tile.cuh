// The part of conv.cu that says where a block's tile lies, and how its shared memory and sums are laid out.

enum Word { OUTPUT, WEIGHTS, BIAS, FACTORS, PADDING, RESIDUAL, LEAD_WEIGHTS, LEAD_BIAS, TAIL_WEIGHTS, TAIL_BIAS, GATE };

constexpr int WARPS_MN = WARPS_M * WARPS_N;
constexpr int BLOCK_N = WARPS_N * N_TILES * 8;
constexpr int BLOCKS_N = ceil_div(CHANNELS, BLOCK_N);
constexpr int TILES_X = ceil_div(OUT_W, TILE_W);
constexpr int TILES_Y = ceil_div(OUT_H, TILE_H);

// Warps along K share out a chunk's octets. With FLAT, 16 pixels count as a line.
constexpr int WARP_OCTETS = CHUNK_OCTETS / WARPS_K;
using MainHalo = Halo<CHUNK_OCTETS, STRIDE_W, HALO_PLANE, FLAT ? 16 * CHUNK_OCTETS : HALO_PITCH, HALO_SKEW>;
using MainTaps = Taps<MainHalo, KERNEL_H, KERNEL_W, WARP_OCTETS, STRIDE_H, STRIDE_W, DILATION_H, DILATION_W>;
constexpr int STEPS = MainTaps::STEPS;

// Sizes in shared memory, in octets. Each part starts at a multiple of 128 bytes, as its source does.
constexpr int HALO_SIZE = ceil_div(HALO_H * HALO_PITCH, 8) * 8;
constexpr int STEP_WEIGHTS = BLOCK_N / 16 * 32;
constexpr int CHUNK_WEIGHTS = WARPS_K * STEPS * STEP_WEIGHTS;
constexpr int STAGE_SIZE = HALO_SIZE + CHUNK_WEIGHTS;
constexpr int CHUNKS_AHEAD = STAGES >= CHUNKS ? CHUNKS : STAGES - 1;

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

DEVICE Place top_of_strip(unsigned strip) {
    if (FLAT) return {0, strip / 16 * M_TILES * 16 + strip % 16};
    return {strip / TILE_W * M_TILES, strip % TILE_W};
}

// A strip in the output. Its pixels are a constant apart, so that only the first needs an address of its own.
struct OutputStrip {
    static constexpr int STEP = FLAT ? 16 : OUT_W;

    Place top;
    unsigned first_pixel;
    // Pixel m exists if m * STEP is less.
    int room;

    __device__ __forceinline__ void find(const Args& args, Tile tile, unsigned strip) {
        top = top_of_strip(strip);
        const int y = tile.top + top.y, x = tile.left + top.x;
        first_pixel = FLAT ? x : (tile.image * OUT_H + y) * OUT_W + x;
        room = FLAT ? (int)args.batch * OUT_H * OUT_W - x : OUT_H % TILE_H == 0 ? M_TILES * STEP : (OUT_H - y) * STEP;
        if (!FLAT && OUT_W % TILE_W != 0 && x >= OUT_W) room = 0;
        if (STRIPS < WARPS_M * 16 && strip >= STRIPS) room = 0;
    }

    __device__ __forceinline__ bool has(int m) const { return m * STEP < room; }

    // The number of a channel of pixel m, in a map with `pitch` channels to a pixel.
    __device__ __forceinline__ u64 element(int m, int pitch, unsigned channel) const {
        return (u64)first_pixel * pitch + channel + (u64)m * STEP * pitch;
    }
};

typedef Sum Sums[M_TILES][N_TILES][4];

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

