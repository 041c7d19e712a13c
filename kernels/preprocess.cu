// Frames of any format, size and orientation to the normalised, letterboxed FP16 input, four halves to a pixel.
// The sampling rule is the one stated in the model crate's `contract::Input`.
//
// Words: 0 the network's input, 1 a FrameInfo for each image.

enum Format { Nv12, P010, I420, Rgb, Rgba, Gray };

// Mirrors `FrameInfo` in crates/cuda/src/frames.rs.
struct FrameInfo {
    const unsigned char* planes[3];
    unsigned strides[3];
    int format;
    int width, height;  // upright
    int transpose, mirror_x, mirror_y;
    int left, top, placed_width, placed_height;
    float yuv_to_rgb[3][4];
    int unused;
};

DEVICE float sample(const FrameInfo& frame, int plane, int y, int byte) {
    return __ldg(frame.planes[plane] + (u64)y * frame.strides[plane] + byte);
}

DEVICE float wide_sample(const FrameInfo& frame, int plane, int y, int index) {
    return sample(frame, plane, y, 2 * index + 1) + sample(frame, plane, y, 2 * index) * (1.0f / 256.0f);
}

DEVICE void add_pixel(const FrameInfo& frame, int upright_x, int upright_y, float weight, float (&rgb)[3]) {
    if (frame.mirror_x) upright_x = frame.width - 1 - upright_x;
    if (frame.mirror_y) upright_y = frame.height - 1 - upright_y;
    const int x = frame.transpose ? upright_y : upright_x, y = frame.transpose ? upright_x : upright_y;
    if (frame.format >= Rgb) {
        const int bytes = frame.format == Rgb ? 3 : frame.format == Rgba ? 4 : 1;
#pragma unroll
        for (int c = 0; c < 3; c++) rgb[c] += weight * sample(frame, 0, y, x * bytes + (bytes > 1 ? c : 0));
        return;
    }
    float luma, u, v;
    if (frame.format == P010) {
        luma = wide_sample(frame, 0, y, x);
        u = wide_sample(frame, 1, y / 2, x & ~1), v = wide_sample(frame, 1, y / 2, x | 1);
    } else {
        const bool planar = frame.format == I420;
        luma = sample(frame, 0, y, x);
        u = sample(frame, 1, y / 2, planar ? x / 2 : x & ~1);
        v = planar ? sample(frame, 2, y / 2, x / 2) : sample(frame, 1, y / 2, x | 1);
    }
#pragma unroll
    for (int c = 0; c < 3; c++) {
        const float* row = frame.yuv_to_rgb[c];
        rgb[c] += weight * clamp(row[0] * luma + row[1] * u + row[2] * v + row[3], 0.0f, 255.0f);
    }
}

DEVICE float source_coordinate(int placed_at, int placed_size, int size) {
    return clamp((placed_at + 0.5f) * ((float)size / placed_size) - 0.5f, 0.0f, size - 1.0f);
}

extern "C" __global__ void __launch_bounds__(THREADS) preprocess(const Args args) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, image = thread / (WIDTH * HEIGHT);
    if (image >= args.batch) return;
    const FrameInfo& frame = args.at<const FrameInfo>(1)[image];
    const int x = (int)(thread % WIDTH) - frame.left, y = (int)(thread / WIDTH % HEIGHT) - frame.top;

    float rgb[3] = {PADDING, PADDING, PADDING};
    if (x >= 0 && x < frame.placed_width && y >= 0 && y < frame.placed_height) {
        const float source_x = source_coordinate(x, frame.placed_width, frame.width);
        const float source_y = source_coordinate(y, frame.placed_height, frame.height);
        const int x0 = (int)source_x, x1 = min(x0 + 1, frame.width - 1);
        const int y0 = (int)source_y, y1 = min(y0 + 1, frame.height - 1);
        const float right = source_x - x0, lower = source_y - y0;
        rgb[0] = rgb[1] = rgb[2] = 0.0f;
        add_pixel(frame, x0, y0, (1.0f - right) * (1.0f - lower), rgb);
        add_pixel(frame, x1, y0, right * (1.0f - lower), rgb);
        add_pixel(frame, x0, y1, (1.0f - right) * lower, rgb);
        add_pixel(frame, x1, y1, right * lower, rgb);
    }
    constexpr float scale[3] = SCALE, offset[3] = OFFSET;
    const auto channel = [&](int c) { return rgb[BGR ? 2 - c : c] * scale[c] + offset[c]; };
    args.at<uint2>(0)[thread] = make_uint2(pack_halves(channel(0), channel(1)), pack_halves(channel(2), 0.0f));
}
