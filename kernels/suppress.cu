// Ranks an image's candidates, decodes their boxes and suppresses overlaps within a class. A block to an image.
// Only what is kept is written, straight to the host's memory. The host generates `read_box`.
//
// Words: 0 a Found for each image, 1 the keys, 2 the IoU threshold.

enum BoxForm { Corners, CentreSize, Grid };

// Mirrors `Found` in crates/cuda/src/head.rs.
struct Found {
    unsigned count, not_finite;
    struct {
        float box[4], score;
        unsigned label;
    } objects[MAX_DETECTIONS];
};

// It must fit the 99 KB that a block gets on most desktop GPUs.
struct Workspace {
    union {
        u64 unsorted[MAX_CANDIDATES];
        float4 boxes[MAX_CANDIDATES];  // An x that is not finite marks one that is dropped.
    };
    Ranking<MAX_CANDIDATES> ranking;
    unsigned not_finite;
    unsigned short kept[MAX_DETECTIONS];
};

DEVICE float4 decode_box(const Args& args, unsigned image, unsigned row) {
    float x = read_box(args, image, row, 0), y = read_box(args, image, row, 1);
    float w = read_box(args, image, row, 2), h = read_box(args, image, row, 3);
    if (BOX_FORM == Grid) {
        constexpr int levels[][3] = GRID_LEVELS;  // first row, columns, stride
        int cell = 0, columns = 1, stride = 1;
#pragma unroll
        for (int level = 0; level < sizeof(levels) / sizeof(levels[0]); level++) {
            if (row >= levels[level][0]) cell = row - levels[level][0], columns = levels[level][1], stride = levels[level][2];
        }
        x = (x + cell % columns) * stride, y = (y + cell / columns) * stride;
        w = expf(w) * stride, h = expf(h) * stride;
    }
    const float4 box = BOX_FORM == Corners ? make_float4(x, y, w, h) : make_float4(x - w / 2, y - h / 2, x + w / 2, y + h / 2);
    return make_float4(box.x * SCALE_X, box.y * SCALE_Y, box.z * SCALE_X, box.w * SCALE_Y);
}

DEVICE float area(float4 box) { return fmaxf(box.z - box.x, 0.0f) * fmaxf(box.w - box.y, 0.0f); }

DEVICE float iou(float4 a, float4 b) {
    const float shared = area(make_float4(fmaxf(a.x, b.x), fmaxf(a.y, b.y), fminf(a.z, b.z), fminf(a.w, b.w)));
    const float either = area(a) + area(b) - shared;
    return either > 0.0f ? shared / either : 0.0f;
}

extern "C" __global__ void __launch_bounds__(THREADS) suppress(const Args args) {
    static_assert(sizeof(Workspace) <= SHARED_BYTES, "the host must reserve the workspace");
    Workspace& work = *(Workspace*)shared_memory;
    const unsigned image = blockIdx.x;
    const u64* const keys = args.at<const u64>(1) + (u64)image * IMAGE_PITCH;
    const auto label_of = [&](int i) { return key_position(work.ranking.sorted[i]) % CLASSES; };

    if (threadIdx.x == 0) work.not_finite = 0;
    const int candidates = work.ranking.select(KEYS, [&](int i) { return __ldg(keys + i); }, work.unsorted);
    unsigned not_finite = 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < KEYS; i += THREADS) not_finite += __ldg(keys + i) == NOT_FINITE;
    for (int i = threadIdx.x; i < candidates; i += THREADS) {
        const float4 box = work.boxes[i] = decode_box(args, image, key_position(work.ranking.sorted[i]) / CLASSES);
        if (is_finite(box.x) && is_finite(box.y) && is_finite(box.z) && is_finite(box.w)) continue;
        work.boxes[i].x = INFINITE;
        not_finite++;
    }
    if (not_finite > 0) atomicAdd(&work.not_finite, not_finite);
    __syncthreads();

    // Every thread walks the same list, so all of them agree on `count` and meet at the same barriers.
    int count = 0;
    for (int best = 0; best < candidates && count < MAX_DETECTIONS; best++) {
        if (!is_finite(work.boxes[best].x)) continue;
        if (threadIdx.x == 0) work.kept[count] = best;
        count++;
        if (!NEEDS_NMS) continue;
        __syncthreads();
        for (int i = best + 1 + threadIdx.x; i < candidates; i += THREADS) {
            const bool overlaps = label_of(i) == label_of(best) && iou(work.boxes[i], work.boxes[best]) > args.number(2);
            if (overlaps) work.boxes[i].x = INFINITE;
        }
        __syncthreads();
    }
    __syncthreads();

    Found& found = args.at<Found>(0)[image];
    if (threadIdx.x == 0) found.count = count, found.not_finite = work.not_finite;
    for (int i = threadIdx.x; i < count; i += THREADS) {
        const float4 box = work.boxes[work.kept[i]];
        found.objects[i] = {{box.x, box.y, box.z, box.w}, key_value(work.ranking.sorted[work.kept[i]]), label_of(work.kept[i])};
    }
}
