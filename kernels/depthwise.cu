// Depthwise convolution, with bias, activation and residual fused.
// A thread computes one octet of RUN neighbouring pixels, which share most of their input columns.
//
// Words: 0 output, 1 FP32 weights by tap and channel with the bias as one more tap, 2 input, 3 residual.

constexpr int RUNS = ceil_div(OUT_W, RUN);
constexpr int COLUMNS = (RUN - 1) * STRIDE_W + (KERNEL_W - 1) * DILATION_W + 1;

DEVICE void load_tap(const Args& args, int tap, int octet, float* weights) {
    const float4* from = args.at<const float4>(1) + (tap * OCTETS + octet) * 2;
    const float4 low = __ldg(from), high = __ldg(from + 1);
    weights[0] = low.x, weights[1] = low.y, weights[2] = low.z, weights[3] = low.w;
    weights[4] = high.x, weights[5] = high.y, weights[6] = high.z, weights[7] = high.w;
}

extern "C" __global__ void __launch_bounds__(THREADS) depthwise(const Args args) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    const int octet = thread % OCTETS, left = thread / OCTETS % RUNS * RUN;
    const int y = thread / (OCTETS * RUNS) % OUT_H, image = thread / (OCTETS * RUNS * OUT_H);
    if (image >= args.batch) return;

    float sums[RUN][8];
#pragma unroll
    for (int i = 0; i < RUN; i++) load_tap(args, KERNEL_H * KERNEL_W, octet, sums[i]);

#pragma unroll(KERNEL_H <= 5 ? KERNEL_H : 1)
    for (int tap_y = 0; tap_y < KERNEL_H; tap_y++) {
        const int in_y = y * STRIDE_H - PAD_H + tap_y * DILATION_H;
        uint4 columns[COLUMNS];
#pragma unroll
        for (int column = 0; column < COLUMNS; column++) {
            const int in_x = left * STRIDE_W - PAD_W + column;
            const bool inside = (unsigned)in_y < IN_H && (unsigned)in_x < IN_W;
            const int at = ((image * IN_H + in_y) * IN_W + in_x) * IN_PITCH + octet;
            columns[column] = inside ? __ldg(args.at<const uint4>(2) + at) : make_uint4(0, 0, 0, 0);
        }
#pragma unroll
        for (int tap_x = 0; tap_x < KERNEL_W; tap_x++) {
            float weights[8];
            load_tap(args, tap_y * KERNEL_W + tap_x, octet, weights);
#pragma unroll
            for (int i = 0; i < RUN; i++) {
                float values[8];
                unpack_octet(columns[i * STRIDE_W + tap_x * DILATION_W], values);
#pragma unroll
                for (int c = 0; c < 8; c++) sums[i][c] = fmaf(values[c], weights[c], sums[i][c]);
            }
        }
    }

#pragma unroll
    for (int i = 0; i < RUN; i++) {
        if (OUT_W % RUN != 0 && left + i >= OUT_W) break;
        const int pixel = (image * OUT_H + y) * OUT_W + left + i;
        float values[8] = {};
        if (RESIDUAL_PITCH > 0) unpack_octet(__ldg(args.at<const uint4>(3) + pixel * RESIDUAL_PITCH + octet), values);
#pragma unroll
        for (int c = 0; c < 8; c++) values[c] = epilogue(sums[i][c], values[c]);
        args.at<uint4>(0)[pixel * OCTETS + octet] = pack_octet(values);
    }
}
