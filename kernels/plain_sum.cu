// Convolution, pooling and matrix products in FP32, for a model that FP16 cannot hold. A thread computes one element.
// The host generates `begin`, which gives the bias, and `take`, which adds the terms of one round.
//
// Words: 0 output.

extern "C" __global__ void __launch_bounds__(THREADS) plain_sum(const Args args) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, image = thread / ITEMS, item = thread % ITEMS;
    if (image >= args.batch) return;

    float total = begin(args, image, item), taps = 0.0f;
    for (int round = 0; round < ROUNDS; round++) take(args, image, item, round, total, taps);
    args.at<float>(0)[(u64)image * IMAGE_PITCH + item] = MEAN ? total / fmaxf(taps, 1.0f) : total;
}
