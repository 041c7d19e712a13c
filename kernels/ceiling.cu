// The two ceilings that `linewatch bench` sets each layer against: copying memory, or with ROUNDS, bare mma.sync.
//
// Words: 0 where to write, 1 what to read.

extern "C" __global__ void __launch_bounds__(THREADS) ceiling(const Args args) {
    uint4 data[PIECES];
    const unsigned first = blockIdx.x * THREADS * PIECES + threadIdx.x;
#pragma unroll
    for (int i = 0; i < PIECES; i++) data[i] = __ldg(args.at<const uint4>(1) + first + i * THREADS);

    float sums[PIECES][4] = {};
    for (int round = 0; round < ROUNDS; round++) {
#pragma unroll
        for (int i = 0; i < PIECES; i++) multiply_add(sums[i], data[i], data[0].x, data[0].y);
    }
#pragma unroll
    for (int i = 0; i < PIECES; i++) {
        if (ROUNDS > 0) data[i].x = pack_halves(sums[i][0] + sums[i][1], sums[i][2] + sums[i][3]);
        args.at<uint4>(0)[first + i * THREADS] = data[i];
    }
}
