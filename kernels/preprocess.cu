// Frames of any format, size and orientation to the normalised, letterboxed FP16 input, four halves to a pixel.
// The sampling rule is the one stated in the model crate's `contract::Input`.
// A thread takes RUN pixels, each below the last, so that they share what they read of the frame's description.
//
// Words: 0 the network's input, 1 a FrameInfo for each image.

// Where the samples of Y, U or V lie, or those of R, G or B.
struct Channel {
    const unsigned char* first;
    // The bytes from one sample to the next, along the upright picture's x and y.
    unsigned steps[2];
    // 1 if two pixels each way share a sample.
    unsigned shift;
    // The sample has 16 bits.
    unsigned is_wide;
};

// Mirrors `describe` in crates/cuda/src/frames.rs. Pairs are x and y of the upright picture.
struct FrameInfo {
    Channel channels[3];
    int size[2], is_mirrored[2], placed_at[2], placed_size[2];
    // To colours from 0 to 1.
    float to_rgb[3][4];
};

// The two columns, or the two lines, between which a pixel of the input lies.
struct Neighbours {
    unsigned offsets[2][3];
    float weights[2];
    bool is_in_picture;

    __device__ __forceinline__ Neighbours(const FrameInfo& frame, int axis, int at) {
        const int placed = at - frame.placed_at[axis], size = frame.size[axis];
        is_in_picture = placed >= 0 && placed < frame.placed_size[axis];
        const float source = clamp((placed + 0.5f) * ((float)size / frame.placed_size[axis]) - 0.5f, 0.0f, size - 1.0f);
        weights[1] = source - (int)source;
        weights[0] = 1.0f - weights[1];
#pragma unroll
        for (int i = 0; i < 6; i++) {
            const Channel& channel = frame.channels[i % 3];
            const int upright = min((int)source + i / 3, size - 1);
            const unsigned stored = frame.is_mirrored[axis] ? size - 1 - upright : upright;
            offsets[i / 3][i % 3] = (stored >> channel.shift) * channel.steps[axis];
        }
    }
};

template <bool IS_WIDE> DEVICE void blend(const FrameInfo& frame, const Neighbours& columns, const Neighbours& lines, float (&rgb)[3]) {
#pragma unroll
    for (int corner = 0; corner < 4; corner++) {
        float samples[3];
#pragma unroll
        for (int c = 0; c < 3; c++) {
            const unsigned char* const at = frame.channels[c].first + (columns.offsets[corner % 2][c] + lines.offsets[corner / 2][c]);
            samples[c] = IS_WIDE ? __ldg(at + 1) + __ldg(at) * (1.0f / 256.0f) : __ldg(at);
        }
        const float weight = columns.weights[corner % 2] * lines.weights[corner / 2];
#pragma unroll
        for (int c = 0; c < 3; c++) {
            const float* const row = frame.to_rgb[c];
            rgb[c] += weight * __saturatef(row[3] + row[0] * samples[0] + row[1] * samples[1] + row[2] * samples[2]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) preprocess(const Args args) {
    constexpr unsigned RUNS = ceil_div(HEIGHT, RUN);
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, image = thread / (WIDTH * RUNS);
    if (image >= args.batch) return;
    const FrameInfo frame = args.at<const FrameInfo>(1)[image];
    const unsigned x = thread % WIDTH, top = thread / WIDTH % RUNS * RUN;
    const Neighbours columns(frame, 0, x);
#pragma unroll 2
    for (unsigned y = top; y < min(top + RUN, (unsigned)HEIGHT); y++) {
        const Neighbours lines(frame, 1, y);
        const bool is_padding = !columns.is_in_picture || !lines.is_in_picture;
        float rgb[3] = {};
        if (!is_padding && frame.channels[0].is_wide) blend<true>(frame, columns, lines, rgb);
        else if (!is_padding) blend<false>(frame, columns, lines, rgb);
        constexpr float scale[3] = SCALE, offset[3] = OFFSET;
        const auto channel = [&](int c) { return (is_padding ? PADDING : 255.0f * rgb[BGR ? 2 - c : c]) * scale[c] + offset[c]; };
        args.at<uint2>(0)[(image * HEIGHT + y) * WIDTH + x] = make_uint2(pack_halves(channel(0), channel(1)), pack_halves(channel(2), 0.0f));
    }
}
