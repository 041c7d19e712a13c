// softmax(SCALE * (queries x keys + bias)) x values, whose scores never leave the registers.
//
// A warp holds M_TILES x 16 queries and walks the keys N_TILES x 8 at a time. The block copies keys and values to shared
// memory in chunks of CHUNK_KEYS. Warps along K share out a chunk, and merge their results at the end.
// The host generates `start_of`, which gives the octet at which an operand's matrix starts, and with BIASED `bias`.
//
// Words: those of `Operand`, then what `bias` reads.

enum Operand { OUTPUT, QUERY, KEY, VALUE };

constexpr int BLOCK_QUERIES = WARPS_M * M_TILES * 16;
constexpr int DEPTH_STEPS = ceil_div(DEPTH_OCTETS, 2);
constexpr int OUT_TILES = ceil_div(VALUE_OCTETS, 2) * 2;
constexpr int STEP_KEYS = N_TILES * 8;
constexpr int CHUNKS = ceil_div(KEYS, CHUNK_KEYS);
constexpr int CHUNKS_AHEAD = STAGES >= CHUNKS ? CHUNKS : STAGES - 1;

// The octets of a row in shared memory.
constexpr int KEY_SLOTS = 2 * DEPTH_STEPS, VALUE_SLOTS = OUT_TILES;
constexpr int STAGE_SIZE = CHUNK_KEYS * (KEY_SLOTS + VALUE_SLOTS);

// A row's exponentials are taken from a reference that moves only when one would pass 2^8, which FP16 still holds well.
constexpr float TO_EXPONENT = SCALE * 1.44269504f;
constexpr float HEADROOM = 8.0f / TO_EXPONENT;
// Below every score, but finite, so that a row which is all masked so far gives no NaN.
constexpr float NO_REFERENCE = -1e30f;

template <int OCTETS, int SLOTS, int PITCH> DEVICE void start_rows(unsigned to, const uint4* matrix, int first_key) {
    // Then a thread keeps to one octet, and only constants change from one copy to the next.
    constexpr bool IS_REGULAR = THREADS % SLOTS == 0;
#pragma unroll
    for (int first = 0; first < CHUNK_KEYS * SLOTS; first += THREADS) {
        if (first + THREADS > CHUNK_KEYS * SLOTS && first + threadIdx.x >= CHUNK_KEYS * SLOTS) break;
        const unsigned item = IS_REGULAR ? threadIdx.x : first + threadIdx.x, row = item / SLOTS, octet = item % SLOTS;
        const int down = IS_REGULAR ? first / SLOTS : 0;
        const bool valid = first_key + (int)row < KEYS - down && (OCTETS == SLOTS || octet < OCTETS);
        const unsigned slot = row * SLOTS + swizzled<SLOTS>(row + down % 8, octet);
        copy_async(to + slot * 16 + down * SLOTS * 16, row_address(matrix + octet, first_key + row, PITCH) + down * PITCH, valid);
    }
}

// One lane's part of a warp's queries: two rows of each tile.
struct Rows {
    uint4 queries[M_TILES][DEPTH_STEPS];
    float sums[M_TILES][OUT_TILES][4];
    float reference[2 * M_TILES];
    // A product with ones adds up the rows' exponentials, in the first and the third of these.
    float totals[M_TILES][4];
    unsigned image, matrix, first;

    __device__ __forceinline__ int number(int row) const { return first + row * 8 + threadIdx.x % 32 / 4; }

    __device__ __forceinline__ float& total(int row) { return totals[row / 2][row % 2 * 2]; }

    __device__ __forceinline__ void begin(const Args& args) {
        const uint4* const from = args.at<const uint4>(QUERY) + start_of(QUERY, image, matrix);
        const auto pair = [&](int row, int octet) {
            const uint4* const at = from + min(number(row), QUERIES - 1) * QUERY_PITCH + octet;
            return octet < DEPTH_OCTETS ? __ldg((const unsigned*)at + threadIdx.x % 4) : 0u;
        };
#pragma unroll
        for (int m = 0; m < M_TILES; m++) {
#pragma unroll
            for (int k = 0; k < 2 * DEPTH_STEPS; k += 2) {
                queries[m][k / 2] = make_uint4(pair(2 * m, k), pair(2 * m + 1, k), pair(2 * m, k + 1), pair(2 * m + 1, k + 1));
            }
#pragma unroll
            for (int i = 0; i < 4 * OUT_TILES; i++) sums[m][i / 4][i % 4] = 0.0f;
            reference[2 * m] = reference[2 * m + 1] = NO_REFERENCE;
            totals[m][0] = totals[m][1] = totals[m][2] = totals[m][3] = 0.0f;
        }
    }

    __device__ __forceinline__ void raise_reference(int row, float to) {
        const float factor = rough_exp2((reference[row] - to) * TO_EXPONENT);
        reference[row] = to;
        total(row) *= factor;
#pragma unroll
        for (int i = 0; i < 2 * OUT_TILES; i++) sums[row / 2][i / 2][row % 2 * 2 + i % 2] *= factor;
    }

    // Takes TILES x 8 keys. With LAST, some of them may not exist.
    template <int TILES, bool LAST>
    __device__ __forceinline__ void take(const Args& args, unsigned keys, unsigned values, int first_key) {
        const unsigned lane = threadIdx.x % 32;
        float scores[M_TILES][TILES][4] = {};
#pragma unroll
        for (int i = 0; i < DEPTH_STEPS * TILES / 2; i++) {
            const int step = i / (TILES / 2), n = i % (TILES / 2) * 2;
            const uint4 b = load_matrices(keys + (n * 8 * KEY_SLOTS + swizzled<KEY_SLOTS>(lane, lane / 8 % 2, 2 * step)) * 16);
#pragma unroll
            for (int m = 0; m < M_TILES; m++) {
                multiply_add(scores[m][n], queries[m][step], b.x, b.y);
                multiply_add(scores[m][n + 1], queries[m][step], b.z, b.w);
            }
        }

        float largest[2 * M_TILES];
        bool outgrown = false;
#pragma unroll
        for (int row = 0; row < 2 * M_TILES; row++) {
            largest[row] = reference[row];
#pragma unroll
            for (int i = 0; i < 2 * TILES; i++) {
                float& score = scores[row / 2][i / 2][row % 2 * 2 + i % 2];
                const int key = first_key + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
#if BIASED
                score += BIAS_FACTOR * bias(args, image, matrix, min(number(row), QUERIES - 1), min(key, KEYS - 1));
#endif
                if (LAST && key >= KEYS) score = -INFINITE;
                largest[row] = fmaxf(largest[row], score);
            }
            outgrown |= largest[row] - reference[row] > HEADROOM;
        }
        if (__any_sync(WHOLE_WARP, outgrown)) {
#pragma unroll
            for (int row = 0; row < 2 * M_TILES; row++) {
                const float half = fmaxf(largest[row], __shfl_xor_sync(WHOLE_WARP, largest[row], 1));
                raise_reference(row, fmaxf(half, __shfl_xor_sync(WHOLE_WARP, half, 2)));
            }
        }

#pragma unroll
        for (int n = 0; n < TILES; n += 2) {
            uint4 shares[M_TILES];
#pragma unroll
            for (int m = 0; m < M_TILES; m++) {
                float raised[8];
#pragma unroll
                for (int i = 0; i < 8; i++) {
                    const int row = 2 * m + i / 2 % 2;
                    const float score = scores[m][n + i / 4][i % 4];
                    // A mask makes scores so large that the rounding of the shorter form would overflow.
                    raised[i] = rough_exp2(BIASED ? (score - reference[row]) * TO_EXPONENT
                                                  : fmaf(score, TO_EXPONENT, -reference[row] * TO_EXPONENT));
                }
                shares[m] = pack_octet(raised);
                multiply_add(totals[m], shares[m], ONES, ONES);
            }
#pragma unroll
            for (int tile = 0; tile < OUT_TILES; tile += 2) {
                const unsigned slot = n * 8 * VALUE_SLOTS + swizzled<VALUE_SLOTS>(lane, lane / 16, tile);
                const uint4 b = load_transposed_matrices(values + slot * 16);
#pragma unroll
                for (int m = 0; m < M_TILES; m++) {
                    multiply_add(sums[m][tile], shares[m], b.x, b.y);
                    multiply_add(sums[m][tile + 1], shares[m], b.z, b.w);
                }
            }
        }
    }

    // Leaves the result for all keys in the first warp along K.
    __device__ __forceinline__ void merge(int warp_k) {
        constexpr int SHARE = WARPS_M * 32, PIECES = OUT_TILES + 1;
        float4* const partial = (float4*)shared_memory + threadIdx.x % SHARE;
        __syncthreads();
        if (warp_k > 0) {
#pragma unroll
            for (int m = 0; m < M_TILES; m++) {
                float4* const to = partial + ((warp_k - 1) * M_TILES + m) * PIECES * SHARE;
                to[OUT_TILES * SHARE] = make_float4(reference[2 * m], reference[2 * m + 1], total(2 * m), total(2 * m + 1));
#pragma unroll
                for (int n = 0; n < OUT_TILES; n++) {
                    to[n * SHARE] = make_float4(sums[m][n][0], sums[m][n][1], sums[m][n][2], sums[m][n][3]);
                }
            }
        }
        __syncthreads();
        if (warp_k > 0) return;
#pragma unroll
        for (int i = 0; i < (WARPS_K - 1) * M_TILES; i++) {
            const int m = i % M_TILES;
            const float4* const from = partial + i * PIECES * SHARE;
            const float4 other = from[OUT_TILES * SHARE];
            raise_reference(2 * m, fmaxf(reference[2 * m], other.x));
            raise_reference(2 * m + 1, fmaxf(reference[2 * m + 1], other.y));
            const float upper = rough_exp2((other.x - reference[2 * m]) * TO_EXPONENT);
            const float lower = rough_exp2((other.y - reference[2 * m + 1]) * TO_EXPONENT);
            total(2 * m) += upper * other.z;
            total(2 * m + 1) += lower * other.w;
#pragma unroll
            for (int n = 0; n < OUT_TILES; n++) {
                const float4 four = from[n * SHARE];
                float* const s = sums[m][n];
                s[0] += upper * four.x, s[1] += upper * four.y, s[2] += lower * four.z, s[3] += lower * four.w;
            }
        }
    }

    __device__ __forceinline__ void write(const Args& args) {
        uint4* const out = args.at<uint4>(OUTPUT) + start_of(OUTPUT, image, matrix);
#pragma unroll
        for (int row = 0; row < 2 * M_TILES; row++) {
            const float share = __fdividef(1.0f, total(row));
            if (number(row) >= QUERIES) continue;
#pragma unroll
            for (int n = 0; n < VALUE_OCTETS; n++) {
                const float* const two = sums[row / 2][n] + row % 2 * 2;
                ((unsigned*)(out + number(row) * OUTPUT_PITCH + n))[threadIdx.x % 4] = pack_halves(two[0] * share, two[1] * share);
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) attention(const Args args) {
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, warp_k = WARPS_K == 1 ? 0 : warp / WARPS_M;
    // The last block of each matrix has the least to do, so all of those start last.
    const unsigned matrices = (unsigned)args.batch * MATRICES;
    Rows rows;
    rows.image = blockIdx.x % matrices / MATRICES;
    rows.matrix = blockIdx.x % matrices % MATRICES;
    rows.first = blockIdx.x / matrices * BLOCK_QUERIES + warp % WARPS_M * M_TILES * 16;

    const unsigned base = shared_address(shared_memory);
    const uint4* const keys = args.at<const uint4>(KEY) + start_of(KEY, rows.image, rows.matrix);
    const uint4* const values = args.at<const uint4>(VALUE) + start_of(VALUE, rows.image, rows.matrix);
    const auto start = [&](unsigned chunk) {
        const unsigned to = base + chunk % STAGES * (STAGE_SIZE * 16);
        start_rows<DEPTH_OCTETS, KEY_SLOTS, KEY_PITCH>(to, keys, chunk * CHUNK_KEYS);
        start_rows<VALUE_OCTETS, VALUE_SLOTS, VALUE_PITCH>(to + CHUNK_KEYS * KEY_SLOTS * 16, values, chunk * CHUNK_KEYS);
    };
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS_AHEAD; chunk++) {
        start(chunk);
        commit_copies();
    }
    rows.begin(args);

    const unsigned own_keys = base + (lane % 8 + lane / 16 * 8) * KEY_SLOTS * 16;
    const unsigned own_values = base + (CHUNK_KEYS * KEY_SLOTS + lane % 16 * VALUE_SLOTS) * 16;
#pragma unroll 1
    for (unsigned chunk = 0; chunk < CHUNKS; chunk++) {
        await_copies<CHUNKS_AHEAD - 1>();
        __syncthreads();
        if (CHUNKS_AHEAD < CHUNKS && chunk + CHUNKS_AHEAD < CHUNKS) start(chunk + CHUNKS_AHEAD);
        commit_copies();
        if (rows.first >= QUERIES) continue;
#pragma unroll 1
        for (unsigned in_chunk = warp_k * STEP_KEYS; in_chunk < CHUNK_KEYS; in_chunk += WARPS_K * STEP_KEYS) {
            constexpr int LAST_TILES = ceil_div(KEYS % STEP_KEYS, 16) * 2;
            const unsigned first_key = chunk * CHUNK_KEYS + in_chunk, stage = chunk % STAGES * (STAGE_SIZE * 16);
            const unsigned step_keys = own_keys + stage + in_chunk * (KEY_SLOTS * 16);
            const unsigned step_values = own_values + stage + in_chunk * (VALUE_SLOTS * 16);
            if (first_key + STEP_KEYS <= KEYS) rows.take<N_TILES, false>(args, step_keys, step_values, first_key);
            else if (LAST_TILES > 0 && first_key < KEYS)
                rows.take<LAST_TILES == 0 ? 2 : LAST_TILES, true>(args, step_keys, step_values, first_key);
        }
    }

    if (WARPS_K > 1) rows.merge(warp_k);
    if (warp_k == 0) rows.write(args);
}
