// Convolution as implicit GEMM on tensor cores, with bias, activation and residual fused.
//
// A block computes TILE_H x TILE_W pixels by BLOCK_N channels. It walks the input channels in chunks of CHUNK_OCTETS.
// For each chunk it copies the tile's halo into shared memory once, and every tap reads it there.
// The input is a list of channel ranges of other buffers (`find_source`), so concatenation, splitting and
// upsampling cost no pass of their own. With FLAT, for 1x1 kernels, a tile is TILE_W consecutive pixels of the batch.
//
// The host packs the weights in the order in which lanes consume them, and permutes their columns so that a lane ends
// up with neighbouring channels and can store them without a pass through shared memory.
//
// With INTEGERS, an octet's 16 bytes hold 16 channels of INT8. Tensor cores take those in the same places.
// With LEAD the halo is computed by another convolution, and with TAIL the sums feed a 1x1 convolution.
// With NORMALISED, each pixel goes through a layer norm first. With GATED, only the tiles near a passing score run.
//
// The conv_*.cuh files come before this one. Words: those of `Word`, then the sources.

struct alignas(16) FourSums {
    Sum of[4];
};

// Leaves the total in the first warp along K.
DEVICE void add_partial_sums(Sums& sums, int warp_k) {
    constexpr int SHARE = WARPS_MN * 32;
    FourSums* partial = (FourSums*)shared_memory + threadIdx.x % SHARE;
    __syncthreads();
    if (warp_k > 0) {
#pragma unroll
        for (int i = 0; i < M_TILES * N_TILES; i++) {
            const Sum* s = sums[i / N_TILES][i % N_TILES];
            partial[((warp_k - 1) * M_TILES * N_TILES + i) * SHARE] = FourSums{{s[0], s[1], s[2], s[3]}};
        }
    }
    __syncthreads();
    if (warp_k > 0) return;
#pragma unroll
    for (int i = 0; i < (WARPS_K - 1) * M_TILES * N_TILES; i++) {
        Sum* s = sums[i / N_TILES % M_TILES][i % N_TILES];
        const FourSums other = partial[i * SHARE];
        s[0] += other.of[0], s[1] += other.of[1], s[2] += other.of[2], s[3] += other.of[3];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) conv(const Args args) {
    const unsigned block_n = blockIdx.x % BLOCKS_N, number = blockIdx.x / BLOCKS_N;
    const Tile tile = FLAT ? Tile{0, 0, (int)number * TILE_W}
                           : Tile{(int)(number / (TILES_X * TILES_Y)), (int)(number / TILES_X % TILES_Y * TILE_H),
                                  (int)(number % TILES_X * TILE_W)};
#if GATED
    if (!is_needed(args, tile)) return;
#endif
#if LEAD
    compute_halo(args, tile);
#else
    const Loader loader(args, tile, block_n);
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS_AHEAD; chunk++) {
        loader.start(args, Chunk(args, chunk));
        commit_copies();
    }
#endif

    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const unsigned warp_n = warp % WARPS_N, warp_k = WARPS_K == 1 ? 0 : warp / WARPS_MN;
    const unsigned first_strip = warp / WARPS_N % WARPS_M * 16;
    const Place top = top_of_strip(min(first_strip + lane % 16, (unsigned)STRIPS - 1));
    const int own_weights = HALO_SIZE + warp_k * STEPS * STEP_WEIGHTS + warp_n * N_TILES * 16 + lane;

    Writer writer;
    writer.warp_channel = block_n * BLOCK_N + warp_n * N_TILES * 8;
    Sums sums = {};
#if !SCALED
    if (warp_k == 0) start_from_bias(sums, args.at<const float>(BIAS) + writer.warp_channel);
#endif
    // A small tile has the registers to fetch its residual while the main loop runs.
    constexpr bool PREPARE_EARLY = M_TILES * OUT_TILES <= 8 || (WARPS_K > 1 && M_TILES * OUT_TILES <= 16);
    if (PREPARE_EARLY && warp_k == 0) writer.prepare(args, tile, first_strip);

#if NORMALISED
    Moments moments = {};
#endif
#pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        await_copies<CHUNKS_AHEAD - 1>();
        __syncthreads();
        const unsigned stage = (unsigned)chunk % STAGES * STAGE_SIZE;
        const uint4* const weights = shared_memory + (stage + own_weights);
        const auto weights_of = [&](int step, int n) { return weights[step * STEP_WEIGHTS + n * 16]; };
#if LEAD
        const auto start_some_copies = [](int) {};
#else
        // All copies at once would fill the queue in which the loads of the first products must wait too.
        const Chunk next(args, chunk + CHUNKS_AHEAD);
        const auto start_some_copies = [&](int steps_done) {
            if (CHUNKS_AHEAD < CHUNKS && next.number < CHUNKS) loader.start(args, next, steps_done, ceil_div(STEPS, 2));
        };
#endif
        multiply_strips(sums, MainTaps(stage, top.y, top.x, warp_k * WARP_OCTETS), weights_of, start_some_copies);
        commit_copies();
#if NORMALISED
        moments.add_chunk(stage);
#endif
    }

#if NORMALISED
    moments.share();
#endif
    if (WARPS_K > 1) add_partial_sums(sums, warp_k);
    if (warp_k > 0) return;
    if (!PREPARE_EARLY) writer.prepare(args, tile, first_strip);
    writer.write(args, sums);
}
