// A reduction along a long axis, a warp to a row. The host generates `load`, which gives one element of one row.
//
// Words: 0 the FP32 output.

enum Kind { Sum, Mean, Max, Min, ArgMax };

DEVICE void combine(float& result, int& position, float value, int at) {
    if (KIND == Sum || KIND == Mean) result += value;
    else if (KIND == Min) result = fminf(result, value);
    else if (KIND == Max) result = fmaxf(result, value);
    else if (value > result || (value == result && at < position)) result = value, position = at;
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const Args args) {
    const unsigned row = (blockIdx.x * THREADS + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row / ROWS >= args.batch) return;

    float result = KIND == Sum || KIND == Mean ? 0.0f : KIND == Min ? INFINITE : -INFINITE;
    int position = LENGTH - 1;
#pragma unroll 4
    for (int i = lane; i < LENGTH; i += 32) combine(result, position, load(args, row / ROWS, row % ROWS, i), i);
    for (int other = 16; other > 0; other /= 2) {
        const float value = __shfl_xor_sync(WHOLE_WARP, result, other);
        combine(result, position, value, __shfl_xor_sync(WHOLE_WARP, position, other));
    }
    if (lane > 0) return;
    args.at<float>(0)[(u64)(row / ROWS) * IMAGE_PITCH + row % ROWS] =
        KIND == ArgMax ? (float)position : KIND == Mean ? result / LENGTH : result;
}
