// Any chain of element-wise operators, views, gathers and short reductions.
// The host generates `compute`, which reads stored tensors and writes a few elements of the result.

extern "C" __global__ void __launch_bounds__(THREADS) elementwise(const Args args) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    if (thread / ITEMS < args.batch) compute(args, thread / ITEMS, thread % ITEMS);
}
