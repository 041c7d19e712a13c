// The part of conv.cu that says how a halo lies in shared memory, and multiplies the windows in it by weights.

#if INTEGERS
typedef int Sum;
#else
typedef float Sum;
#endif

// Columns are grouped in planes by their remainder of the stride, so that neighbouring outputs read neighbouring pixels.
// With the PITCH and SKEW of a line that the host chooses, that order also runs on from one band of strips to the next.
template <int OCTETS, int STRIDE, int PLANE, int PITCH, int SKEW, int SWIZZLED_OCTETS = OCTETS> struct Halo {
    static __device__ constexpr int pixel_slot(unsigned y, unsigned x) {
        return y * PITCH + (x % STRIDE * PLANE + x / STRIDE) * OCTETS;
    }

    static __device__ constexpr unsigned phase(unsigned y, unsigned x) { return y * SKEW + x / STRIDE; }

    DEVICE unsigned place_of_octet(unsigned phase, unsigned own, int fixed = 0) {
        return swizzled<SWIZZLED_OCTETS>(phase, own, fixed);
    }

    DEVICE unsigned slot(unsigned y, unsigned x, unsigned octet) { return pixel_slot(y, x) + place_of_octet(phase(y, x), octet); }
};

// A window over a halo. A step of the GEMM takes two units, each one of the OCTETS that a warp has of one tap.
template <typename Layout, int H, int W, int OCTETS, int STRIDE_Y, int STRIDE_X, int GAP_Y, int GAP_X> struct Taps {
    static constexpr int UNITS = H * W * OCTETS, STEPS = ceil_div(UNITS, 2);
    // Where each line of the window takes whole steps, the lines are taken apart, so that they can share their loads.
    static constexpr int LINES = W * OCTETS % 2 == 0 ? H : 1, LINE_STEPS = STEPS / LINES;
    static constexpr int STRIDE = STRIDE_Y, GAP = GAP_Y;

    unsigned corner, phase, first_octet;

    // The window of the output pixel at `y` and `x`, in the halo that starts at the octet `halo`.
    __device__ __forceinline__ Taps(unsigned halo, unsigned y, unsigned x, unsigned first_octet)
        : corner(shared_address(shared_memory) + (halo + Layout::pixel_slot(y * STRIDE_Y, x * STRIDE_X)) * 16),
          phase(Layout::phase(y * STRIDE_Y, x * STRIDE_X)),
          first_octet(first_octet) {}

    // An odd last unit is paired with a repeat of itself, whose weights are zero.
    __device__ __forceinline__ unsigned unit_offset(int unit, int down, unsigned own) const {
        const int real = unit < UNITS ? unit : UNITS - 1, tap = real / OCTETS;
        const int y = down + tap / W * GAP_Y, x = tap % W * GAP_X;
        return (Layout::pixel_slot(y, x) + Layout::place_of_octet(phase + Layout::phase(y, x) % 8, own, real % OCTETS)) * 16;
    }

    // The lane's row for ldmatrix, `down` lines below the window. The upper lanes give the step's second unit.
    __device__ __forceinline__ unsigned row(int step, int down) const {
        const unsigned is_upper = threadIdx.x % 32 / 16;
        if (OCTETS % 2 == 0) return corner + unit_offset(2 * step, down, first_octet + is_upper);
        const unsigned lower = unit_offset(2 * step, down, first_octet);
        return corner + lower + is_upper * (unit_offset(2 * step + 1, down, first_octet) - lower);
    }
};

// Adds up all taps for the strip whose top pixel has the window `taps`. Its pixels lie each below the last.
// `weights` gives a step's weights for two column tiles, and `meanwhile` is called after each step with a rising number.
// Shared memory is what limits a convolution, so a line of the halo is loaded once for all the pixels that read it.
template <typename Taps, int ROWS, int TILES, typename Weights, typename Meanwhile>
DEVICE void multiply_strips(Sum (&sums)[ROWS][TILES][4], Taps taps, Weights weights, Meanwhile meanwhile) {
    constexpr int SPAN = (ROWS - 1) * Taps::STRIDE + (Taps::LINES - 1) * Taps::GAP + 1;
    constexpr int PER_STRIDE = ceil_div(Taps::LINES, Taps::STRIDE);
    int steps_done = 0;
#pragma unroll
    for (int step = 0; step < Taps::LINE_STEPS; step++) {
        uint4 a[SPAN];
        bool is_loaded[SPAN] = {};
#pragma unroll
        for (int turn = 0; turn < PER_STRIDE * Taps::STRIDE; turn++) {
            // Lines that share pixels follow each other, which frees their registers early.
            const int line = turn % PER_STRIDE * Taps::STRIDE + turn / PER_STRIDE;
            if (line >= Taps::LINES) continue;
#pragma unroll
            for (int m = 0; m < ROWS; m++) {
                const int y = m * Taps::STRIDE + line * Taps::GAP;
                if (!is_loaded[y]) a[y] = load_matrices(taps.row(step, y));
                is_loaded[y] = true;
            }
#pragma unroll
            for (int n = 0; n < TILES; n += 2) {
                const uint4 b = weights(line * Taps::LINE_STEPS + step, n);
#pragma unroll
                for (int m = 0; m < ROWS; m++) {
                    multiply_add(sums[m][n], a[m * Taps::STRIDE + line * Taps::GAP], b.x, b.y);
                    multiply_add(sums[m][n + 1], a[m * Taps::STRIDE + line * Taps::GAP], b.z, b.w);
                }
            }
            meanwhile(steps_done++);
        }
    }
}

