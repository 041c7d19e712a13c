// Makes the mask of each object that was kept, and writes only its area and its largest outline to the host's memory.
// WORKERS blocks share an image's objects. The host generates `read_map` and `read_coefficient`.
//
// It is the marching squares of crates/core/src/shape/mask.rs, with a thread for each place where an outline may
// start. A thread gives up on meeting an earlier such place, so exactly one gets all the way round each outline.
//
// Words: 0 a Found for each image, 1 room for one mask for each block, 2 a Kept for each image.

// A point is x in the low half and y in the high one, each in 65535ths of the input's side.
struct Outline {
    unsigned count;
    float area;
    unsigned points[MAX_POINTS];
};

// A way round one piece of a mask, or one hole, whose area is then negative.
struct Loop {
    float area;
    int start, length;
};

struct Workspace {
    Loop largest[THREADS];
    float areas[THREADS];
    float coefficients[MIXED ? MAPS : 1];
    Outline outline;
};

struct Point {
    float x, y;
};

// The side of a cell inside the mask that faces one outside.
struct Side {
    int x, y, out_x, out_y;

    __device__ __forceinline__ bool faces_left() const { return out_x < 0; }
};

constexpr float CELL_W = (float)INPUT_W / MAP_W, CELL_H = (float)INPUT_H / MAP_H;

// The cells under an object's box, and the next around them.
struct Window {
    float* values;
    float4 crop;
    int left, top, columns, lines;

    __device__ __forceinline__ bool has(int x, int y) const { return x >= 0 && x < columns && y >= 0 && y < lines; }
    __device__ __forceinline__ bool is_inside(int x, int y) const { return has(x, y) && values[y * columns + x] > 0.0f; }
    __device__ __forceinline__ Side left_side(int cell) const { return {cell % columns, cell / columns, -1, 0}; }

    // The following side, clockwise. Cells that touch at a corner are one piece.
    __device__ __forceinline__ Side next(Side side) const {
        const int step_x = -side.out_y, step_y = side.out_x, x = side.x + step_x, y = side.y + step_y;
        if (is_inside(x + side.out_x, y + side.out_y)) return {x + side.out_x, y + side.out_y, -step_x, -step_y};
        if (is_inside(x, y)) return {x, y, side.out_x, side.out_y};
        return {side.x, side.y, step_x, step_y};
    }

    __device__ __forceinline__ Point crossing(Side side) const {
        const int x = side.x + side.out_x, y = side.y + side.out_y;
        const float inside = values[side.y * columns + side.x];
        const float share = has(x, y) ? inside / (inside - values[y * columns + x]) : 0.5f;
        return {clamp((left + side.x + 0.5f + share * side.out_x) * CELL_W, crop.x, crop.z),
                clamp((top + side.y + 0.5f + share * side.out_y) * CELL_H, crop.y, crop.w)};
    }

    // The loop through the left side of the cell `start`, or one of no length if it has an earlier start.
    __device__ __forceinline__ Loop walk(int start) const {
        Side side = left_side(start);
        const Point first = crossing(side);
        Point last = {0.0f, 0.0f};
        Loop loop = {0.0f, start, 0};
        while (true) {
            side = next(side);
            loop.length++;
            const int cell = side.y * columns + side.x;
            if (side.faces_left() && cell <= start) return cell == start ? loop : Loop{0.0f, start, 0};
            const Point at = crossing(side), point = {at.x - first.x, at.y - first.y};
            loop.area += (last.x * point.y - last.y * point.x) / 2;
            last = point;
        }
    }
};

DEVICE Window window_of(const float* box, float* values) {
    const float4 crop = MIXED ? make_float4(clamp(box[0], 0, INPUT_W), clamp(box[1], 0, INPUT_H),
                                            clamp(box[2], 0, INPUT_W), clamp(box[3], 0, INPUT_H))
                              : make_float4(0, 0, INPUT_W, INPUT_H);
    const int left = clamp_index((int)floorf(crop.x / CELL_W - 0.5f), MAP_W);
    const int top = clamp_index((int)floorf(crop.y / CELL_H - 0.5f), MAP_H);
    const int right = max(left, clamp_index((int)ceilf(crop.z / CELL_W - 0.5f), MAP_W));
    const int bottom = max(top, clamp_index((int)ceilf(crop.w / CELL_H - 0.5f), MAP_H));
    return {values, crop, left, top, right - left + 1, bottom - top + 1};
}

DEVICE bool is_larger(Loop one, Loop other) {
    return one.area > other.area || (one.area == other.area && one.start < other.start);
}

// Goes round the largest loop again. Of one that is too long, it takes evenly spaced points.
DEVICE void write_outline(const Window& window, Workspace& work) {
    Loop largest = work.largest[0];
    float area = work.areas[0];
    for (int thread = 1; thread < THREADS; thread++) {
        if (is_larger(work.largest[thread], largest)) largest = work.largest[thread];
        area += work.areas[thread];
    }
    const int spacing = ceil_div(largest.length, MAX_POINTS);
    unsigned count = 0;
    Side side = window.left_side(largest.start);
    for (int step = 0; step < largest.length; step++, side = window.next(side)) {
        if (step % spacing != 0) continue;
        const Point point = window.crossing(side);
        const unsigned x = point.x * (65535.0f / INPUT_W) + 0.5f, y = point.y * (65535.0f / INPUT_H) + 0.5f;
        work.outline.points[count++] = x | y << 16;
    }
    work.outline.count = count;
    work.outline.area = area;
}

extern "C" __global__ void __launch_bounds__(THREADS) outline(const Args args) {
    static_assert(sizeof(Workspace) <= SHARED_BYTES, "the host must reserve the workspace");
    static_assert(sizeof(Outline) == 4 * SHAPE_WORDS, "the host must reserve the outline");
    Workspace& work = *(Workspace*)shared_memory;
    const unsigned image = blockIdx.x / WORKERS;
    const Kept& kept = args.at<const Kept>(2)[image];
    float* const values = args.at<float>(1) + (u64)blockIdx.x * (MAP_W * MAP_H);

    for (unsigned object = blockIdx.x % WORKERS; object < kept.count; object += WORKERS) {
        const int row = kept.objects[object].row;
        const Window window = window_of(kept.objects[object].box, values);
        const int cells = window.columns * window.lines;
        for (int map = threadIdx.x; MIXED && map < MAPS; map += THREADS) {
            work.coefficients[map] = read_coefficient(args, image, row, map);
        }
        __syncthreads();

        for (int cell = threadIdx.x; cell < cells; cell += THREADS) {
            const int at = (window.top + cell / window.columns) * MAP_W + window.left + cell % window.columns;
            float sum = MIXED ? 0.0f : read_map(args, image, row, at);
#pragma unroll 8
            for (int map = 0; map < (MIXED ? MAPS : 0); map++) sum += work.coefficients[map] * read_map(args, image, map, at);
            values[cell] = clamp(sum, -MASK_LIMIT, MASK_LIMIT);
        }
        __syncthreads();

        Loop largest = {0.0f, 0, 0};
        float area = 0.0f;
        for (int cell = threadIdx.x; cell < cells; cell += THREADS) {
            const Side side = window.left_side(cell);
            if (!window.is_inside(side.x, side.y) || window.is_inside(side.x - 1, side.y)) continue;
            const Loop loop = window.walk(cell);
            area += loop.area;
            if (loop.area > largest.area) largest = loop;
        }
        work.largest[threadIdx.x] = largest;
        work.areas[threadIdx.x] = area;
        __syncthreads();

        if (threadIdx.x == 0) write_outline(window, work);
        __syncthreads();

        unsigned* const shape = args.at<Found>(0)[image].objects[object].shape;
        if (threadIdx.x == 0) shape[0] = work.outline.count, shape[1] = __float_as_uint(work.outline.area);
        for (unsigned point = threadIdx.x; point < work.outline.count; point += THREADS) {
            shape[2 + point] = work.outline.points[point];
        }
    }
}
