// The part of conv.cu that turns sums into results: the tail, the epilogue, and the store.
//
// With SCALED, a channel's sum has a factor, which FP16 or INT8 weights could not hold. With an EXTREME of 1 or -1,
// only the largest or least of a pixel's first REAL_CHANNELS results is kept, in an FP32 output that starts at infinity.

constexpr int OUT_TILES = TAIL ? ceil_div(OUT_PITCH, 16) * 2 : N_TILES;

// Floats order like signed integers above zero, and like unsigned ones backwards below it.
DEVICE void keep_extreme(float* kept, float value) {
    const unsigned bits = __float_as_uint(value);
    if (bits >> 31 == 0 && EXTREME > 0) atomicMax((int*)kept, (int)bits);
    else if (bits >> 31 == 0) atomicMin((int*)kept, (int)bits);
    else if (EXTREME > 0) atomicMin((unsigned*)kept, bits);
    else atomicMax((unsigned*)kept, bits);
}

// What a lane writes: two rows of each row tile, which are two strips, and one piece of each group.
struct Writer {
    OutputStrip strips[2];
    uint4 residual[2 * M_TILES][ceil_div(OUT_TILES, 4)];
    float largest[2 * M_TILES];
    int warp_channel;
#if NORMALISED
    float norm_factor[2 * M_TILES];
#endif

    __device__ __forceinline__ int channel(int first_tile) const {
        return warp_channel + group_channel(OUT_TILES, first_tile);
    }

    __device__ __forceinline__ bool writes(int row, int first_tile) const {
        return strips[row % 2].has(row / 2) && (OUT_PITCH % (WARPS_N * OUT_TILES * 8) == 0 || channel(first_tile) < OUT_PITCH);
    }

    __device__ __forceinline__ void prepare(const Args& args, Tile tile, unsigned first_strip) {
        strips[0].find(args, tile, first_strip + threadIdx.x % 32 / 4);
        strips[1].find(args, tile, first_strip + threadIdx.x % 32 / 4 + 8);
#pragma unroll
        for (int row = 0; row < 2 * M_TILES; row++) {
            largest[row] = -INFINITE;
#pragma unroll
            for (int n = 0; n < OUT_TILES; n += 4) {
                const int count = 2 * group_tiles(OUT_TILES, n);
                uint4& piece = residual[row][n / 4];
                piece = make_uint4(0, 0, 0, 0);
                if (RESIDUAL_PITCH == 0 || !writes(row, n) || channel(n) >= RESIDUAL_CHANNELS) continue;
#if RESIDUAL_IN_LEAD
                piece = lead_input(strips[row % 2].top, row / 2, channel(n), count);
#else
                const u64 at = strips[row % 2].element(row / 2, RESIDUAL_PITCH, channel(n));
                piece = load_channels(RESIDUAL_CODING, args.at<const char>(RESIDUAL), at, count);
#endif
            }
        }
    }

    // Writes the group of tiles that starts at `n`. Its sums start at `first`.
    template <int TILES>
    __device__ __forceinline__ void write_group(const Args& args, const Sum (&sums)[M_TILES][TILES][4], int first, int n) {
        const int count = 2 * group_tiles(OUT_TILES, n);
        float factors[8], bias[8];
        if (SCALED) {
            load_floats(args.at<const float>(FACTORS) + channel(n), count, factors);
            load_floats(args.at<const float>(BIAS) + channel(n), count, bias);
        }
#pragma unroll
        for (int row = 0; row < 2 * M_TILES; row++) {
            float values[8];
            decode_channels(RESIDUAL_CODING, residual[row][n / 4], values);
#pragma unroll
            for (int i = 0; i < count; i++) {
                float sum = sums[row / 2][first + i / 2][row % 2 * 2 + i % 2];
#if NORMALISED
                sum *= norm_factor[row];
#endif
                values[i] = epilogue(SCALED ? fmaf(sum, factors[i], bias[i]) : sum, values[i]);
                if (EXTREME != 0 && (REAL_CHANNELS % BLOCK_N == 0 || channel(n) + i < REAL_CHANNELS)) {
                    largest[row] = fmaxf(largest[row], EXTREME * values[i]);
                }
            }
            if (EXTREME != 0 || !writes(row, n)) continue;
            store_channels(OUT_CODING, args.at<char>(OUTPUT), strips[row % 2].element(row / 2, OUT_PITCH, channel(n)), count, values);
        }
    }

#if TAIL
    // A warp has all channels of its pixels, and tensor cores leave sums where they take the next product's rows.
    __device__ __forceinline__ void write(const Args& args, const Sums& sums) {
        uint4 rows[M_TILES][N_TILES / 2];
#pragma unroll
        for (int i = 0; i < M_TILES * N_TILES / 2; i++) {
            float values[8];
#pragma unroll
            for (int j = 0; j < 8; j++) values[j] = inner_epilogue(sums[i * 2 / N_TILES][i * 2 % N_TILES + j / 4][j % 4], 0.0f);
            rows[i * 2 / N_TILES][i % (N_TILES / 2)] = pack_octet(values);
        }
#pragma unroll
        for (int n = 0; n + 4 <= OUT_TILES; n += 4) write_tail<4>(args, rows, n);
        if (OUT_TILES % 4 != 0) write_tail<2>(args, rows, OUT_TILES - 2);
    }

    template <int TILES>
    __device__ __forceinline__ void write_tail(const Args& args, const uint4 (&rows)[M_TILES][N_TILES / 2], int n) {
        float sums[M_TILES][TILES][4];
        start_from_bias(sums, args.at<const float>(TAIL_BIAS) + n * 8);
#pragma unroll
        for (int i = 0; i < N_TILES / 2 * TILES / 2; i++) {
            const int step = i / (TILES / 2), tile = i % (TILES / 2) * 2;
            const uint4 b = __ldg(args.at<const uint4>(TAIL_WEIGHTS) + (step * OUT_TILES + n + tile) * 16 + threadIdx.x % 32);
#pragma unroll
            for (int m = 0; m < M_TILES; m++) {
                multiply_add(sums[m][tile], rows[m][step], b.x, b.y);
                multiply_add(sums[m][tile + 1], rows[m][step], b.z, b.w);
            }
        }
        write_group(args, sums, 0, n);
    }
#else
    __device__ __forceinline__ void write(const Args& args, const Sums& sums) {
#if NORMALISED
#pragma unroll
        for (int row = 0; row < 2 * M_TILES; row++) norm_factor[row] = inverse_deviation(strips[row % 2].top.x + row / 2 * 16);
#endif
#pragma unroll
        for (int n = 0; n < N_TILES; n += 4) write_group(args, sums, n, n);
        if (EXTREME == 0) return;
        constexpr int PIXELS = OUT_H * OUT_W;
#pragma unroll
        for (int row = 0; row < 2 * M_TILES; row++) {
            float best = fmaxf(largest[row], __shfl_xor_sync(WHOLE_WARP, largest[row], 1));
            best = fmaxf(best, __shfl_xor_sync(WHOLE_WARP, best, 2));
            if (threadIdx.x % 4 != 0 || !strips[row % 2].has(row / 2)) continue;
            const unsigned pixel = strips[row % 2].element(row / 2, 1, 0);
            const int at = pixel / PIXELS * (ceil_div(PIXELS, 4) * 4) + pixel % PIXELS;
            keep_extreme(args.at<float>(OUTPUT) + at, EXTREME * best);
        }
    }
#endif
};

