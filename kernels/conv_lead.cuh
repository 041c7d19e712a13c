// The part of conv.cu that computes the halo by a narrow or depthwise convolution, so that the map between the two is never stored.
// Neighbouring blocks each compute the pixels that their halos share.
//
// The lead's own halo, LEAD_HALO_H x LEAD_HALO_W with all its channels, lies behind the one stage of the main convolution.

#if LEAD

constexpr int LEAD_TILES = IN_OCTETS;
constexpr int LEAD_UNITS = LEAD_KERNEL_H * LEAD_KERNEL_W * LEAD_OCTETS;
constexpr int LEAD_STEPS = ceil_div(LEAD_UNITS, 2);
constexpr int LEAD_WEIGHTS_AT = STAGE_SIZE + LEAD_HALO_H * LEAD_ROW_PITCH;
constexpr int LEAD_PIECES = LEAD_STEPS * LEAD_TILES / 2;

static __device__ constexpr int lead_slot(unsigned y, unsigned x) {
    const int column = x % LEAD_STRIDE_W * ceil_div(LEAD_HALO_W, LEAD_STRIDE_W) + x / LEAD_STRIDE_W;
    return y * LEAD_ROW_PITCH + column * LEAD_PIXEL_PITCH;
}

static __device__ constexpr int lead_unit_slot(int unit) {
    const int real = unit < LEAD_UNITS ? unit : LEAD_UNITS - 1;
    const int tap = real / LEAD_OCTETS;
    return lead_slot(tap / LEAD_KERNEL_W, tap % LEAD_KERNEL_W) + real % LEAD_OCTETS;
}

// The lead's strips cover the halo in bands. The last band starts early, so that it ends where the halo does.
constexpr int LEAD_STRIPS = ceil_div(HALO_H, LEAD_M_TILES) * HALO_W;

DEVICE Place top_of_lead_strip(unsigned strip) {
    return {min(strip / HALO_W * LEAD_M_TILES, (unsigned)(HALO_H - LEAD_M_TILES)), strip % HALO_W};
}

// Where a lead's strip goes in the main convolution's halo.
struct HaloStrip {
    uint4* first;
    unsigned map_y;
    bool is_in_columns;
    // The pixels before this one belong to the band above, or do not exist.
    unsigned first_own;

    __device__ __forceinline__ HaloStrip(Tile tile, unsigned strip) {
        const Place top = top_of_lead_strip(strip);
        first = shared_memory + halo_slot(top.y, top.x);
        map_y = tile.top * STRIDE_H - PAD_H + top.y;
        is_in_columns = tile.left * STRIDE_W - PAD_W + top.x < IN_W;
        first_own = strip < LEAD_STRIPS ? strip / HALO_W * LEAD_M_TILES - top.y : LEAD_M_TILES;
    }

    // Pixels outside the map are the main convolution's padding.
    __device__ __forceinline__ bool is_in_map(int m) const { return is_in_columns && map_y + m < IN_H; }
};

// A thread keeps to one octet of one column, so that going down a line is all the arithmetic that a copy takes.
DEVICE void start_lead_halo(const Args& args, Tile tile) {
    constexpr int LINE = LEAD_HALO_W * LEAD_OCTETS, ACROSS = LINE < THREADS ? LINE : THREADS, DOWN = THREADS / ACROSS;
    const int top = (tile.top * STRIDE_H - PAD_H) * LEAD_STRIDE_H - LEAD_PAD_H;
    const int left = (tile.left * STRIDE_W - PAD_W) * LEAD_STRIDE_W - LEAD_PAD_W;
    if (threadIdx.x >= ACROSS * DOWN) return;
#pragma unroll 1
    for (unsigned item = threadIdx.x % ACROSS; item < LINE; item += ACROSS) {
        const unsigned x = item / LEAD_OCTETS, octet = item % LEAD_OCTETS, map_x = left + x;
        const uint4* source;
        int pitch;
        bool coarse;
        find_source(args, octet, source, pitch, coarse);
        const unsigned to = shared_address(shared_memory) + (STAGE_SIZE + lead_slot(0, x) + octet) * 16;
#pragma unroll
        for (int first = 0; first < LEAD_HALO_H; first += DOWN) {
            const unsigned y = first + threadIdx.x / ACROSS, map_y = top + y, line = tile.image * LEAD_IN_H + map_y;
            if (first + DOWN > LEAD_HALO_H && y >= LEAD_HALO_H) break;
            const bool valid = map_x < LEAD_IN_W && map_y < LEAD_IN_H;
            const int from = coarse ? line / UPSAMPLE * (LEAD_IN_W / UPSAMPLE) + map_x / UPSAMPLE : line * LEAD_IN_W + map_x;
            copy_async(to + y * (LEAD_ROW_PITCH * 16), source + (valid ? from * pitch : 0), valid);
        }
    }
}

// Waits for the copies so far, and leaves that of the main convolution's weights under way.
DEVICE void await_lead_halo(const Args& args) {
    commit_copies();
    start_weights(args.at<const uint4>(WEIGHTS) + threadIdx.x, shared_address(shared_memory) + HALO_SIZE * 16);
    commit_copies();
    await_copies<1>();
    __syncthreads();
}

#if LEAD_IS_DEPTHWISE

// A thread computes one octet of one strip. The weights are laid out as for depthwise.cu.
DEVICE void compute_halo(const Args& args, Tile tile) {
    start_lead_halo(args, tile);
    await_lead_halo(args);
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < LEAD_STRIPS * LEAD_OCTETS; item += THREADS) {
        const unsigned strip = item / LEAD_OCTETS, octet = item % LEAD_OCTETS;
        const Place top = top_of_lead_strip(strip);
        const uint4* const from = shared_memory + STAGE_SIZE + top.y * LEAD_STRIDE_H * LEAD_ROW_PITCH + top.x * LEAD_PIXEL_PITCH + octet;
        float weights[LEAD_KERNEL_H * LEAD_KERNEL_W + 1][8], sums[LEAD_M_TILES][8];
#pragma unroll
        for (int tap = 0; tap <= LEAD_KERNEL_H * LEAD_KERNEL_W; tap++) {
            load_floats(args.at<const float>(LEAD_WEIGHTS) + (tap * LEAD_OCTETS + octet) * 8, 8, weights[tap]);
        }
#pragma unroll
        for (int i = 0; i < LEAD_M_TILES * 8; i++) sums[i / 8][i % 8] = weights[LEAD_KERNEL_H * LEAD_KERNEL_W][i % 8];
#pragma unroll
        for (int i = 0; i < LEAD_KERNEL_W * LEAD_KERNEL_H * LEAD_M_TILES; i++) {
            const int x = i / (LEAD_KERNEL_H * LEAD_M_TILES), y = i / LEAD_M_TILES % LEAD_KERNEL_H, m = i % LEAD_M_TILES;
            float values[8];
            unpack_octet(from[lead_slot(m * LEAD_STRIDE_H + y, x)], values);
#pragma unroll
            for (int c = 0; c < 8; c++) sums[m][c] = fmaf(values[c], weights[y * LEAD_KERNEL_W + x][c], sums[m][c]);
        }
        const HaloStrip to(tile, strip);
#pragma unroll
        for (int m = 0; m < LEAD_M_TILES; m++) {
#pragma unroll
            for (int c = 0; c < 8; c++) sums[m][c] = lead_epilogue(sums[m][c], 0.0f);
            if (m >= to.first_own) to.first[m * ROW_PITCH + octet] = to.is_in_map(m) ? pack_octet(sums[m]) : make_uint4(0, 0, 0, 0);
        }
    }
}

#else

struct LeadTaps {
    static constexpr int LINES = LEAD_KERNEL_W * LEAD_OCTETS % 2 == 0 ? LEAD_KERNEL_H : 1, LINE_STEPS = LEAD_STEPS / LINES;
    static constexpr int GAP = 1, STRIDE = LEAD_STRIDE_H, PITCH = LEAD_ROW_PITCH;
    static __device__ constexpr int slot(int unit) { return lead_unit_slot(unit); }
};

DEVICE void store_halo(const float (&sums)[LEAD_M_TILES][LEAD_TILES][4], Tile tile, unsigned first_strip) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const HaloStrip to(tile, first_strip + half * 8 + threadIdx.x % 32 / 4);
#pragma unroll
        for (int m = 0; m < LEAD_M_TILES; m++) {
#pragma unroll
            for (int n = 0; n < LEAD_TILES; n += 4) {
                unsigned pairs[4] = {};
#pragma unroll
                for (int i = 0; i < group_tiles(LEAD_TILES, n); i++) {
                    const float* two = sums[m][n + i] + half * 2;
                    const unsigned pair = pack_halves(lead_epilogue(two[0], 0.0f), lead_epilogue(two[1], 0.0f));
                    pairs[i] = to.is_in_map(m) ? pair : 0;
                }
                if (m < to.first_own) continue;
                half_bits* const piece = (half_bits*)(to.first + m * ROW_PITCH) + group_channel(LEAD_TILES, n);
                if (group_tiles(LEAD_TILES, n) == 4) *(uint4*)piece = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
                else *(uint2*)piece = make_uint2(pairs[0], pairs[1]);
            }
        }
    }
}

DEVICE void compute_halo(const Args& args, Tile tile) {
    const unsigned lane = threadIdx.x % 32, base = shared_address(shared_memory);
    const uint4* const weights = args.at<const uint4>(LEAD_WEIGHTS);
    start_lead_halo(args, tile);
    uint4 held[LEAD_HOLDS_WEIGHTS ? LEAD_PIECES : 1];
    if (LEAD_HOLDS_WEIGHTS) {
#pragma unroll
        for (int piece = 0; piece < LEAD_PIECES; piece++) held[piece] = __ldg(weights + piece * 32 + lane);
    } else {
        for (int at = threadIdx.x; at < LEAD_PIECES * 32; at += THREADS) {
            copy_async_cached(base + (LEAD_WEIGHTS_AT + at) * 16, weights + at);
        }
    }
    float bias[1][LEAD_TILES][4];
    start_from_bias(bias, args.at<const float>(LEAD_BIAS));
    await_lead_halo(args);

#pragma unroll 1
    for (unsigned first = threadIdx.x / 32 * 16; first < LEAD_STRIPS; first += THREADS / 2) {
        const Place top = top_of_lead_strip(min(first + lane % 16, (unsigned)LEAD_STRIPS - 1));
        const unsigned slot = STAGE_SIZE + top.y * LEAD_STRIDE_H * LEAD_ROW_PITCH + top.x * LEAD_PIXEL_PITCH + lane / 16;
        float sums[LEAD_M_TILES][LEAD_TILES][4];
#pragma unroll
        for (int i = 0; i < LEAD_M_TILES * LEAD_TILES * 4; i++) {
            sums[i / 4 / LEAD_TILES][i / 4 % LEAD_TILES][i % 4] = bias[0][i / 4 % LEAD_TILES][i % 4];
        }
        multiply_strips<LeadTaps>(sums, base + slot * 16, [&](int step, int n) {
            const int piece = (step * LEAD_TILES + n) / 2;
            return LEAD_HOLDS_WEIGHTS ? held[LEAD_HOLDS_WEIGHTS ? piece : 0] : shared_memory[LEAD_WEIGHTS_AT + piece * 32 + lane];
        });
        store_halo(sums, tile, first);
    }
}

#endif

// Four or eight channels of the lead's input, at the place of one of the tile's pixels. Both strides are 1.
DEVICE uint4 lead_input(Place place, int channel, int count) {
    const unsigned slot = (place.y + PAD_H + LEAD_PAD_H) * LEAD_ROW_PITCH + (place.x + PAD_W + LEAD_PAD_W) * LEAD_PIXEL_PITCH;
    const half_bits* const from = (const half_bits*)(shared_memory + STAGE_SIZE + slot) + channel;
    if (count == 8) return *(const uint4*)from;
    const uint2 four = *(const uint2*)from;
    return make_uint4(four.x, four.y, 0, 0);
}

#endif

