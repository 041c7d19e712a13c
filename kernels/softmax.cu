// Softmax along a long axis, a warp to a row. The host generates `load`, which gives one element of one row.
//
// Words: 0 the FP32 output, row after row.

constexpr int PER_LANE = ceil_div(LENGTH, 32);
// A row that fits in registers is computed once rather than three times.
constexpr bool KEPT = PER_LANE <= 32;

extern "C" __global__ void __launch_bounds__(THREADS) softmax(const Args args) {
    const unsigned row = (blockIdx.x * THREADS + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row / ROWS >= args.batch) return;
    const auto fetch = [&](int i) {
        return i * 32 + lane < LENGTH ? load(args, row / ROWS, row % ROWS, i * 32 + lane) : -INFINITE;
    };

    float kept[KEPT ? PER_LANE : 1], largest = -INFINITE, total = 0.0f;
#pragma unroll(KEPT ? PER_LANE : 4)
    for (int i = 0; i < PER_LANE; i++) largest = fmaxf(largest, kept[KEPT ? i : 0] = fetch(i));
    for (int other = 16; other > 0; other /= 2) largest = fmaxf(largest, __shfl_xor_sync(WHOLE_WARP, largest, other));
#pragma unroll(KEPT ? PER_LANE : 4)
    for (int i = 0; i < PER_LANE; i++) total += kept[KEPT ? i : 0] = __expf((KEPT ? kept[i] : fetch(i)) - largest);
    for (int other = 16; other > 0; other /= 2) total += __shfl_xor_sync(WHOLE_WARP, total, other);

    float* const out = args.at<float>(0) + (u64)(row / ROWS) * IMAGE_PITCH + row % ROWS * LENGTH;
    const float share = 1.0f / total;
#pragma unroll(KEPT ? PER_LANE : 4)
    for (int i = 0; i < PER_LANE; i++) {
        if (i * 32 + lane < LENGTH) out[i * 32 + lane] = (KEPT ? kept[i] : __expf(fetch(i) - largest)) * share;
    }
}
