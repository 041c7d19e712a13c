// Layer normalisation in one pass: LANES threads hold a row in their registers, and write it as FP16.
// The host generates `load`, which gives one octet of one row, with zeros past its end.
//
// Words: 0 the output, 1 each channel's factor and then each one's bias, then what `load` reads.

constexpr int OCTETS = ceil_div(LENGTH, 8);
constexpr int PER_LANE = ceil_div(OCTETS, LANES);

DEVICE float mean_of_row(float own) {
#pragma unroll
    for (int other = LANES / 2; other > 0; other /= 2) own += __shfl_xor_sync(WHOLE_WARP, own, other);
    return own * (1.0f / LENGTH);
}

extern "C" __global__ void __launch_bounds__(THREADS) layer_norm(const Args args) {
    const unsigned own_row = (blockIdx.x * THREADS + threadIdx.x) / LANES, lane = threadIdx.x % LANES;
    // Threads past the end repeat the last row, since a shuffle needs the whole warp.
    const unsigned row = min(own_row, (unsigned)args.batch * ROWS - 1);

    float values[PER_LANE][8], factors[PER_LANE][8], bias[PER_LANE][8], sum = 0.0f, squares = 0.0f;
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
        const int octet = min(i * LANES + (int)lane, OCTETS - 1);
        load(args, row / ROWS, row % ROWS, octet, values[i]);
        load_floats(args.at<const float>(1) + 8 * octet, 8, factors[i]);
        load_floats(args.at<const float>(1) + 8 * (OCTETS + octet), 8, bias[i]);
    }
    const auto exists = [&](int i) { return (i / 8 * LANES + lane) * 8 + i % 8 < LENGTH; };
#pragma unroll
    for (int i = 0; i < 8 * PER_LANE; i++) sum += exists(i) ? values[i / 8][i % 8] : 0.0f;
    const float mean = mean_of_row(sum);
#pragma unroll
    for (int i = 0; i < 8 * PER_LANE; i++) {
        const float centred = values[i / 8][i % 8] -= mean;
        squares += exists(i) ? centred * centred : 0.0f;
    }
    const float share = rsqrtf(mean_of_row(squares) + EPSILON);

#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
#pragma unroll
        for (int c = 0; c < 8; c++) values[i][c] = fmaf(values[i][c] * share, factors[i][c], bias[i][c]);
        if (own_row == row && exists(8 * i)) args.at<uint4>(0)[(u64)row * OCTETS + i * LANES + lane] = pack_octet(values[i]);
    }
}
