// Depthwise convolution, with bias, activation and residual fused.
// A thread computes DEPTH channels of RUN neighbouring pixels, which share most of their input columns.
// Pitches are in channels.
//
// Words: 0 output, 1 FP32 weights by tap and channel with the bias as one more tap, 2 input, 3 residual.

constexpr int RUNS = ceil_div(OUT_W, RUN), GROUPS = CHANNELS / DEPTH;
constexpr int COLUMNS = (RUN - 1) * STRIDE_W + (KERNEL_W - 1) * DILATION_W + 1;

// What one line of the window reads.
struct Line {
    uint4 columns[COLUMNS];
    float weights[KERNEL_W][DEPTH];
};

extern "C" __global__ void __launch_bounds__(THREADS) depthwise(const Args args) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    const int channel = thread % GROUPS * DEPTH, left = thread / GROUPS % RUNS * RUN;
    const int y = thread / (GROUPS * RUNS) % OUT_H, image = thread / (GROUPS * RUNS * OUT_H);
    if (image >= args.batch) return;

    const float* const table = args.at<const float>(1) + channel;
    const auto load_line = [&](int tap_y, Line& line) {
        const int in_y = y * STRIDE_H - PAD_H + tap_y * DILATION_H, first_x = left * STRIDE_W - PAD_W;
        const long long first = (long long)((image * IN_H + in_y) * IN_W + first_x) * IN_PITCH + channel;
#pragma unroll
        for (int column = 0; column < COLUMNS; column++) {
            const bool inside = (unsigned)in_y < IN_H && (unsigned)(first_x + column) < IN_W;
            line.columns[column] = inside ? load_channels(IN_CODING, args.at<const char>(2), first + column * IN_PITCH, DEPTH)
                                          : zero_channels(IN_CODING);
        }
#pragma unroll
        for (int tap_x = 0; tap_x < KERNEL_W; tap_x++) {
            load_floats(table + (tap_y * KERNEL_W + tap_x) * CHANNELS, DEPTH, line.weights[tap_x]);
        }
    };

    float sums[RUN][DEPTH];
#pragma unroll
    for (int i = 0; i < RUN; i++) load_floats(table + KERNEL_H * KERNEL_W * CHANNELS, DEPTH, sums[i]);
    // Each line is asked for a turn early. Left to itself, the compiler waits for one load after another.
    Line next;
    load_line(0, next);
#pragma unroll(KERNEL_H * COLUMNS <= 56 ? KERNEL_H : 1)
    for (int tap_y = 0; tap_y < KERNEL_H; tap_y++) {
        const Line line = next;
        if (tap_y + 1 < KERNEL_H) load_line(tap_y + 1, next);
#pragma unroll
        for (int tap_x = 0; tap_x < KERNEL_W; tap_x++) {
#pragma unroll
            for (int i = 0; i < RUN; i++) {
                float values[8];
                decode_channels(IN_CODING, line.columns[i * STRIDE_W + tap_x * DILATION_W], values);
#pragma unroll
                for (int c = 0; c < DEPTH; c++) sums[i][c] = fmaf(values[c], line.weights[tap_x][c], sums[i][c]);
            }
        }
    }

#pragma unroll
    for (int i = 0; i < RUN; i++) {
        if (OUT_W % RUN != 0 && left + i >= OUT_W) break;
        const u64 pixel = (image * OUT_H + y) * OUT_W + left + i;
        float values[8] = {};
        if (RESIDUAL_PITCH > 0) {
            const uint4 stored = load_channels(RESIDUAL_CODING, args.at<const char>(3), pixel * RESIDUAL_PITCH + channel, DEPTH);
            decode_channels(RESIDUAL_CODING, stored, values);
        }
#pragma unroll
        for (int c = 0; c < DEPTH; c++) values[c] = epilogue(sums[i][c], values[c]);
        store_channels(OUT_CODING, args.at<char>(0), pixel * OUT_PITCH + channel, DEPTH, values);
    }
}
