// The part of conv.cu that computes the halo by a narrow or depthwise convolution, so that the map between the two is never stored.
// Neighbouring blocks each compute the pixels that their halos share.
//
// The lead's own halo, LEAD_HALO_H x LEAD_HALO_W with all its channels, lies behind the one stage of the main convolution.

#if LEAD

// A depthwise lead reads whole pixels, which meets no bank conflict.
using LeadHalo = Halo<LEAD_OCTETS, LEAD_STRIDE_W, LEAD_HALO_PLANE, LEAD_HALO_PITCH, LEAD_HALO_SKEW, LEAD_IS_DEPTHWISE ? 1 : LEAD_OCTETS>;
using LeadTaps = Taps<LeadHalo, LEAD_KERNEL_H, LEAD_KERNEL_W, LEAD_OCTETS, LEAD_STRIDE_H, LEAD_STRIDE_W, 1, 1>;

constexpr int LEAD_TILES = IN_OCTETS;
constexpr int LEAD_WEIGHTS_AT = STAGE_SIZE + ceil_div(LEAD_HALO_H * LEAD_HALO_PITCH, 8) * 8;
constexpr int LEAD_PIECES = LeadTaps::STEPS * LEAD_TILES / 2;

// The lead's strips cover the halo in bands. The last band starts early, so that it ends where the halo does.
constexpr int LEAD_STRIPS = ceil_div(HALO_H, LEAD_M_TILES) * HALO_W;
constexpr int LEAD_OVERLAP = ceil_div(HALO_H, LEAD_M_TILES) * LEAD_M_TILES - HALO_H;

DEVICE Place top_of_lead_strip(unsigned strip) {
    return {min(strip / HALO_W * LEAD_M_TILES, (unsigned)(HALO_H - LEAD_M_TILES)), strip % HALO_W};
}

// Where a lead's strip goes in the main convolution's halo.
struct HaloStrip {
    uint4* first;
    unsigned phase, map_y;
    bool exists, is_in_columns;
    // The pixels before this one belong to the band above.
    unsigned first_own;

    __device__ __forceinline__ HaloStrip(Tile tile, unsigned strip) {
        const Place top = top_of_lead_strip(strip);
        first = shared_memory + MainHalo::pixel_slot(top.y, top.x);
        phase = MainHalo::phase(top.y, top.x);
        map_y = tile.top * STRIDE_H - PAD_H + top.y;
        exists = strip < LEAD_STRIPS;
        is_in_columns = tile.left * STRIDE_W - PAD_W + top.x < IN_W;
        first_own = strip / HALO_W * LEAD_M_TILES - top.y;
    }

    __device__ __forceinline__ bool owns(int m) const { return exists && (m >= LEAD_OVERLAP || m >= first_own); }

    __device__ __forceinline__ uint4* octet(int m, unsigned number) const {
        return first + MainHalo::place_of_octet(phase + m * HALO_SKEW % 8, number) + m * HALO_PITCH;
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
        const unsigned first_y = DOWN == 1 ? 0 : threadIdx.x / ACROSS, phase = LeadHalo::phase(first_y, x);
        const unsigned to = shared_address(shared_memory) + (STAGE_SIZE + LeadHalo::pixel_slot(first_y, x)) * 16;
        const uint4* const first_pixel = row_address(source, (tile.image * LEAD_IN_H + top + first_y) * LEAD_IN_W + map_x, pitch);
#pragma unroll
        for (int first = 0; first < LEAD_HALO_H; first += DOWN) {
            const unsigned y = first + first_y, map_y = top + y, line = tile.image * LEAD_IN_H + map_y;
            if (first + DOWN > LEAD_HALO_H && y >= LEAD_HALO_H) break;
            const bool valid = map_x < LEAD_IN_W && map_y < LEAD_IN_H;
            const int coarse_pixel = line / UPSAMPLE * (LEAD_IN_W / UPSAMPLE) + map_x / UPSAMPLE;
            const uint4* const from = coarse ? row_address(source, coarse_pixel, pitch) : first_pixel + first * LEAD_IN_W * pitch;
            const unsigned place = LeadHalo::place_of_octet(phase + first * LEAD_HALO_SKEW % 8, octet);
            copy_async(to + (first * LEAD_HALO_PITCH + place) * 16, from, valid);
        }
    }
}

// Waits for the copies so far, and leaves that of the main convolution's weights under way.
DEVICE void await_lead_halo(const Args& args) {
    commit_copies();
#pragma unroll
    for (int pass = 0; pass < WEIGHT_PASSES; pass++) {
        start_weights(args.at<const uint4>(WEIGHTS) + threadIdx.x, shared_address(shared_memory) + HALO_SIZE * 16, pass);
    }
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
        const uint4* const from = shared_memory + STAGE_SIZE + LeadHalo::slot(top.y * LEAD_STRIDE_H, top.x * LEAD_STRIDE_W, octet);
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
            unpack_octet(from[LeadHalo::pixel_slot(m * LEAD_STRIDE_H + y, x)], values);
#pragma unroll
            for (int c = 0; c < 8; c++) sums[m][c] = fmaf(values[c], weights[y * LEAD_KERNEL_W + x][c], sums[m][c]);
        }
        const HaloStrip to(tile, strip);
#pragma unroll
        for (int m = 0; m < LEAD_M_TILES; m++) {
#pragma unroll
            for (int c = 0; c < 8; c++) sums[m][c] = lead_epilogue(sums[m][c], 0.0f);
            if (to.owns(m)) *to.octet(m, octet) = to.is_in_map(m) ? pack_octet(sums[m]) : make_uint4(0, 0, 0, 0);
        }
    }
}

#else

// Stores a lane's channels of the group of column tiles that starts at `n`.
DEVICE void store_group(const HaloStrip& to, int m, int n, const unsigned (&pairs)[4]) {
    const unsigned channel = group_channel(LEAD_TILES, n);
    half_bits* const piece = (half_bits*)to.octet(m, channel / 8) + channel % 8;
    if (group_tiles(LEAD_TILES, n) == 4) *(uint4*)piece = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    else *(uint2*)piece = make_uint2(pairs[0], pairs[1]);
}

DEVICE void store_halo(const float (&sums)[LEAD_M_TILES][LEAD_TILES][4], Tile tile, unsigned first_strip) {
    const HaloStrip strips[2] = {{tile, first_strip + threadIdx.x % 32 / 4}, {tile, first_strip + threadIdx.x % 32 / 4 + 8}};
#pragma unroll
    for (int row = 0; row < 2 * LEAD_M_TILES; row++) {
#pragma unroll
        for (int n = 0; n < LEAD_TILES; n += 4) {
            unsigned pairs[4] = {};
#pragma unroll
            for (int i = 0; i < group_tiles(LEAD_TILES, n); i++) {
                const float* two = sums[row / 2][n + i] + row % 2 * 2;
                pairs[i] = pack_halves(lead_epilogue(two[0], 0.0f), lead_epilogue(two[1], 0.0f));
            }
            if (strips[row % 2].owns(row / 2)) store_group(strips[row % 2], row / 2, n, pairs);
        }
    }
    // Few strips meet the map's edge, so only those pay for a test of each pixel.
#pragma unroll
    for (const HaloStrip& to : strips) {
        if (to.is_in_map(0) && to.is_in_map(LEAD_M_TILES - 1)) continue;
#pragma unroll
        for (int m = 0; m < LEAD_M_TILES; m++) {
#pragma unroll
            for (int n = 0; n < LEAD_TILES; n += 4) {
                if (to.owns(m) && !to.is_in_map(m)) store_group(to, m, n, {});
            }
        }
    }
}

DEVICE void compute_halo(const Args& args, Tile tile) {
    const unsigned lane = threadIdx.x % 32;
    const uint4* const weights = args.at<const uint4>(LEAD_WEIGHTS);
    start_lead_halo(args, tile);
    uint4 held[LEAD_HOLDS_WEIGHTS ? LEAD_PIECES : 1];
    if (LEAD_HOLDS_WEIGHTS) {
#pragma unroll
        for (int piece = 0; piece < LEAD_PIECES; piece++) held[piece] = __ldg(weights + piece * 32 + lane);
    } else {
        for (int at = threadIdx.x; at < LEAD_PIECES * 32; at += THREADS) {
            copy_async_cached(shared_address(shared_memory) + (LEAD_WEIGHTS_AT + at) * 16, weights + at);
        }
    }
    float bias[1][LEAD_TILES][4];
    start_from_bias(bias, args.at<const float>(LEAD_BIAS));
    await_lead_halo(args);

#pragma unroll 1
    for (unsigned first = threadIdx.x / 32 * 16; first < LEAD_STRIPS; first += THREADS / 2) {
        const Place top = top_of_lead_strip(min(first + lane % 16, (unsigned)LEAD_STRIPS - 1));
        float sums[LEAD_M_TILES][LEAD_TILES][4];
#pragma unroll
        for (int i = 0; i < LEAD_M_TILES * LEAD_TILES * 4; i++) {
            sums[i / 4 / LEAD_TILES][i / 4 % LEAD_TILES][i % 4] = bias[0][i / 4 % LEAD_TILES][i % 4];
        }
        const auto piece_of = [&](int step, int n) {
            const int piece = (step * LEAD_TILES + n) / 2;
            return LEAD_HOLDS_WEIGHTS ? held[LEAD_HOLDS_WEIGHTS ? piece : 0] : shared_memory[LEAD_WEIGHTS_AT + piece * 32 + lane];
        };
        multiply_strips(sums, LeadTaps(STAGE_SIZE, top.y, top.x, 0), piece_of, [](int) {});
        store_halo(sums, tile, first);
    }
}

#endif

// Four or eight channels of the lead's input, `down` lines below one of the tile's pixels. Both strides are 1.
DEVICE uint4 lead_input(Place place, int down, unsigned channel, int count) {
    const unsigned y = place.y + PAD_H + LEAD_PAD_H, x = place.x + PAD_W + LEAD_PAD_W;
    const unsigned octet = LeadHalo::place_of_octet(LeadHalo::phase(y, x) + down * LEAD_HALO_SKEW % 8, channel / 8);
    const uint4* const top = shared_memory + (STAGE_SIZE + LeadHalo::pixel_slot(y, x) + octet);
    const half_bits* const from = (const half_bits*)top + channel % 8 + down * LEAD_HALO_PITCH * 8;
    if (count == 8) return *(const uint4*)from;
    const uint2 four = *(const uint2*)from;
    return make_uint4(four.x, four.y, 0, 0);
}

#endif

