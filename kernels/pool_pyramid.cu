// Several square max pools of one small map, at stride 1 and growing radius, in one pass.
// A maximum of maxima is a maximum over the summed radius, so each level widens the last, by rows and then by columns.
// A block holds one octet of one whole map. The levels lie side by side in the output's channels.
//
// Words: 0 output, 1 input.

constexpr int PIXELS = HEIGHT * WIDTH;

extern "C" __global__ void __launch_bounds__(THREADS) pool_pyramid(const Args args) {
    const int octet = blockIdx.x % OCTETS, first_pixel = blockIdx.x / OCTETS * PIXELS;
    uint4* const level_map = shared_memory;
    uint4* const widened = shared_memory + PIXELS;
    for (int pixel = threadIdx.x; pixel < PIXELS; pixel += THREADS) {
        level_map[pixel] = __ldg(args.at<const uint4>(1) + (first_pixel + pixel) * IN_PITCH + octet);
    }
    constexpr int growth[LEVELS] = GROWTH;
#pragma unroll
    for (int level = 0; level < LEVELS; level++) {
        __syncthreads();
        for (int pixel = threadIdx.x; pixel < PIXELS; pixel += THREADS) {
            const int x = pixel % WIDTH;
            uint4 best = level_map[pixel];
            for (int d = -growth[level]; d <= growth[level]; d++) {
                best = max_octets(best, level_map[pixel - x + clamp_index(x + d, WIDTH)]);
            }
            widened[pixel] = best;
        }
        __syncthreads();
        for (int pixel = threadIdx.x; pixel < PIXELS; pixel += THREADS) {
            uint4 best = widened[pixel];
            for (int d = -growth[level]; d <= growth[level]; d++) {
                best = max_octets(best, widened[clamp_index(pixel / WIDTH + d, HEIGHT) * WIDTH + pixel % WIDTH]);
            }
            level_map[pixel] = best;
            args.at<uint4>(0)[((first_pixel + pixel) * LEVELS + level) * OCTETS + octet] = best;
        }
    }
}
