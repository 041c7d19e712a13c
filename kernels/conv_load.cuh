// The part of conv.cu that copies input and weights into shared memory.

constexpr int PIXELS_PER_PASS = THREADS / CHUNK_OCTETS;
constexpr int PASSES = ceil_div(HALO_H * HALO_W, PIXELS_PER_PASS);

// Past this, a source that starts inside a line could be read beyond its buffer's end.
constexpr int LAST_COLUMN = (OUT_W - 1) * STRIDE_W - PAD_W + (KERNEL_W - 1) * DILATION_W;

// Starts the copy of one chunk's weights. `from` is this thread's first octet of them.
DEVICE void start_weights(const uint4* from, unsigned to) {
#pragma unroll
    for (int first = 0; first < CHUNK_WEIGHTS; first += THREADS) {
        if (first + THREADS > CHUNK_WEIGHTS && first + threadIdx.x >= CHUNK_WEIGHTS) break;
        const unsigned own = to + (first + threadIdx.x) * 16;
        if (CHUNKS * CHUNK_WEIGHTS * 16 <= CACHED_WEIGHT_BYTES) copy_async_cached(own, from + first);
        else copy_async(own, from + first, true);
    }
}

// One thread's share of the copies: one octet of every PIXELS_PER_PASS-th pixel of the halo.
struct Loader {
    int pixel[PASSES];
    int coarse_pixel[PASSES];
    int slot[PASSES];
    const uint4* weights;

    __device__ __forceinline__ Loader(const Args& args, Tile tile, int block_n) {
        weights = args.at<const uint4>(WEIGHTS) + block_n * CHUNKS * CHUNK_WEIGHTS + threadIdx.x;
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            const unsigned index = pass * PIXELS_PER_PASS + threadIdx.x / CHUNK_OCTETS;
            const unsigned y = HALO_H == 1 ? 0 : index / HALO_W, x = HALO_H == 1 ? index : index % HALO_W;
            const unsigned column = x % STRIDE_W * ceil_div(HALO_W, STRIDE_W) + x / STRIDE_W;
            slot[pass] = y * ROW_PITCH + column * PIXEL_PITCH + threadIdx.x % CHUNK_OCTETS;
            pixel[pass] = pixel_number<IN_H, IN_W>(args, tile, tile.top * STRIDE_H - PAD_H + y,
                                                   tile.left * STRIDE_W - PAD_W + x);
            if (LAST_COLUMN < IN_W - 1 && tile.left * STRIDE_W - PAD_W + (int)x > LAST_COLUMN) pixel[pass] = -1;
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
                const unsigned to = halo + slot[pass] * 16;
                // The byte that stands for zero need not be 0.
                if (INTEGERS && !FLAT) copy_async(to, valid ? source + from * pitch : args.at<const uint4>(PADDING), true);
                else copy_async(to, source + (valid ? from * pitch : 0), valid);
            }
        }
        start_weights(weights + chunk * CHUNK_WEIGHTS, halo + HALO_SIZE * 16);
    }
};

