// Max or mean pooling with any window. A thread computes one octet of one pixel.
//
// Words: 0 output, 1 input.

extern "C" __global__ void __launch_bounds__(THREADS) pool(const Args args) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    const int octet = thread % OCTETS, x = thread / OCTETS % OUT_W;
    const int y = thread / (OCTETS * OUT_W) % OUT_H, image = thread / (OCTETS * OUT_W * OUT_H);
    if (image >= args.batch) return;

    float result[8];
    for (int c = 0; c < 8; c++) result[c] = MAXIMUM ? -INFINITE : 0.0f;
    int taps = 0;
    for (int tap_y = 0; tap_y < KERNEL_H; tap_y++) {
        for (int tap_x = 0; tap_x < KERNEL_W; tap_x++) {
            const int in_y = y * STRIDE_H - PAD_H + tap_y * DILATION_H, in_x = x * STRIDE_W - PAD_W + tap_x * DILATION_W;
            if ((unsigned)in_y >= IN_H || (unsigned)in_x >= IN_W) continue;
            float values[8];
            unpack_octet(__ldg(args.at<const uint4>(1) + ((image * IN_H + in_y) * IN_W + in_x) * IN_PITCH + octet), values);
            for (int c = 0; c < 8; c++) result[c] = MAXIMUM ? fmaxf(result[c], values[c]) : result[c] + values[c];
            taps++;
        }
    }
    if (!MAXIMUM) {
        const float share = 1.0f / (COUNT_PADDING ? KERNEL_H * KERNEL_W : max(taps, 1));
        for (int c = 0; c < 8; c++) result[c] *= share;
    }
    args.at<uint4>(0)[thread] = pack_octet(result);
}
