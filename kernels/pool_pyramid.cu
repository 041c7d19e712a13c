// Several square max pools of one small map, at stride 1 and growing radius, in one pass.
// A maximum of maxima is a maximum over the summed radius, so each level widens the last, by rows and then by columns.
// A block holds DEPTH octets of one whole map. The levels lie side by side in the output's channels.
//
// Words: 0 output, 1 input.

constexpr int PIXELS = HEIGHT * WIDTH;
// An odd number of pixels, so that neither direction meets a bank conflict.
constexpr int LINE = (WIDTH | 1) * DEPTH;
// The results of one thread, which share their loads.
constexpr int RUN = 4;

// Gives `keep` each maximum along LINES lines of LENGTH pixels, with its line, its place in the line and its octet.
template <int LINES, int LENGTH, int ACROSS, int ALONG, typename Keep> DEVICE void widen(const uint4* map, int radius, Keep keep) {
    for (unsigned item = threadIdx.x; item < ceil_div(LENGTH, RUN) * LINES * DEPTH; item += THREADS) {
        const int octet = item % DEPTH, line = item / DEPTH % LINES, first = item / (DEPTH * LINES) * RUN;
        const auto at = [&](int offset) { return map[line * ACROSS + clamp_index(first + offset, LENGTH) * ALONG + octet]; };
        uint4 best[RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++) best[i] = at(i - radius);
        for (int offset = 1 - radius; offset < RUN + radius; offset++) {
            const uint4 value = at(offset);
#pragma unroll
            for (int i = 0; i < RUN; i++) {
                if (offset > i - radius && offset <= i + radius) best[i] = max_octets(best[i], value);
            }
        }
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            if (LENGTH % RUN == 0 || first + i < LENGTH) keep(line, first + i, octet, best[i]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) pool_pyramid(const Args args) {
    const int first_octet = blockIdx.x % (OCTETS / DEPTH) * DEPTH, first_pixel = blockIdx.x / (OCTETS / DEPTH) * PIXELS;
    uint4* const level_map = shared_memory;
    uint4* const widened = shared_memory + HEIGHT * LINE;
    for (unsigned item = threadIdx.x; item < PIXELS * DEPTH; item += THREADS) {
        const int pixel = item / DEPTH, octet = item % DEPTH;
        const uint4* const from = args.at<const uint4>(1) + (first_pixel + pixel) * IN_PITCH + first_octet + octet;
        copy_async(shared_address(level_map + pixel / WIDTH * LINE + pixel % WIDTH * DEPTH + octet), from, true);
    }
    commit_copies();
    await_copies<0>();
    constexpr int growth[LEVELS] = GROWTH;
#pragma unroll
    for (int level = 0; level < LEVELS; level++) {
        __syncthreads();
        widen<HEIGHT, WIDTH, LINE, DEPTH>(level_map, growth[level], [&](int y, int x, int octet, uint4 best) {
            widened[y * LINE + x * DEPTH + octet] = best;
        });
        __syncthreads();
        widen<WIDTH, HEIGHT, DEPTH, LINE>(widened, growth[level], [&](int x, int y, int octet, uint4 best) {
            level_map[y * LINE + x * DEPTH + octet] = best;
            args.at<uint4>(0)[((first_pixel + y * WIDTH + x) * LEVELS + level) * OCTETS + first_octet + octet] = best;
        });
    }
}
