// The part of conv.cu that copies input and weights into shared memory.

constexpr int PIXELS_PER_PASS = THREADS / CHUNK_OCTETS;
constexpr int PASSES = ceil_div(HALO_H * HALO_W, PIXELS_PER_PASS);
constexpr int WEIGHT_PASSES = ceil_div(CHUNK_WEIGHTS, THREADS);

// Past this, a source that starts inside a line could be read beyond its buffer's end.
constexpr int LAST_COLUMN = (OUT_W - 1) * STRIDE_W - PAD_W + (KERNEL_W - 1) * DILATION_W;

// Starts one pass of the copy of a chunk's weights. `from` is this thread's first octet of them.
DEVICE void start_weights(const uint4* from, unsigned to, int pass) {
    const int first = pass * THREADS;
    if (first + THREADS > CHUNK_WEIGHTS && first + threadIdx.x >= CHUNK_WEIGHTS) return;
    const unsigned own = to + threadIdx.x * 16 + first * 16;
    if (CHUNKS * CHUNK_WEIGHTS * 16 <= CACHED_WEIGHT_BYTES) copy_async_cached(own, from + first);
    else copy_async(own, from + first, true);
}

// Where a thread's octet of a chunk comes from.
struct Chunk {
    unsigned number;
    const uint4* source;
    int pitch;
    bool coarse, exists;

    __device__ __forceinline__ Chunk(const Args& args, unsigned number) : number(number) {
        const int octet = number * CHUNK_OCTETS + threadIdx.x % CHUNK_OCTETS;
        find_source(args, octet, source, pitch, coarse);
        exists = IN_OCTETS % CHUNK_OCTETS == 0 || octet < IN_OCTETS;
    }
};

// One thread's share of a chunk's copies: one octet of every PIXELS_PER_PASS-th pixel of the halo, and then the weights.
struct Loader {
    static constexpr int COPIES = PASSES + WEIGHT_PASSES;

    int pixel[PASSES];
    int coarse_pixel[PASSES];
    int slot[PASSES];
    const uint4* weights;

    __device__ __forceinline__ Loader(const Args& args, Tile tile, int block_n) {
        weights = row_address(args.at<const uint4>(WEIGHTS) + threadIdx.x, block_n, CHUNKS * CHUNK_WEIGHTS);
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            const unsigned index = pass * PIXELS_PER_PASS + threadIdx.x / CHUNK_OCTETS;
            const unsigned y = HALO_H == 1 ? 0 : index / HALO_W, x = HALO_H == 1 ? index : index % HALO_W;
            const bool repeats_first = HALO_H == 1 && STRIDE_W == 1 && PIXELS_PER_PASS % 8 == 0 && pass > 0;
            slot[pass] = repeats_first ? slot[0] + pass * PIXELS_PER_PASS * CHUNK_OCTETS
                                       : MainHalo::slot(y, x, threadIdx.x % CHUNK_OCTETS);
            pixel[pass] = pixel_number<IN_H, IN_W>(args, tile, tile.top * STRIDE_H - PAD_H + y,
                                                   tile.left * STRIDE_W - PAD_W + x);
            if (LAST_COLUMN < IN_W - 1 && tile.left * STRIDE_W - PAD_W + (int)x > LAST_COLUMN) pixel[pass] = -1;
            const unsigned fine = pixel[pass];
            coarse_pixel[pass] = fine / (IN_W * UPSAMPLE) * (IN_W / UPSAMPLE) + fine % IN_W / UPSAMPLE;
        }
    }

    // Starts one of so many equal parts of them.
    __device__ __forceinline__ void start(const Args& args, const Chunk& chunk, int part = 0, int parts = 1) const {
        const unsigned stage = shared_address(shared_memory) + chunk.number % STAGES * (STAGE_SIZE * 16);
#pragma unroll
        for (int copy = 0; copy < COPIES; copy++) {
            if (copy * parts / COPIES != part) continue;
            if (copy < PASSES) start_halo(args, chunk, stage, copy);
            else start_weights(row_address(weights, chunk.number, CHUNK_WEIGHTS), stage + HALO_SIZE * 16, copy - PASSES);
        }
    }

    __device__ __forceinline__ void start_halo(const Args& args, const Chunk& chunk, unsigned halo, int pass) const {
        const int pixels = min(HALO_H * HALO_W - pass * PIXELS_PER_PASS, PIXELS_PER_PASS);
        if (pixels * CHUNK_OCTETS < THREADS && threadIdx.x >= pixels * CHUNK_OCTETS) return;
        const bool valid = pixel[pass] >= 0 && chunk.exists;
        const uint4* const from = row_address(chunk.source, chunk.coarse ? coarse_pixel[pass] : pixel[pass], chunk.pitch);
        const unsigned to = halo + slot[pass] * 16;
        // The byte that stands for zero need not be 0.
        if (INTEGERS && !FLAT) copy_async(to, valid ? from : args.at<const uint4>(PADDING), true);
        else copy_async(to, from, valid);
    }
};

