// Ranks an image's candidates, decodes their boxes and suppresses overlaps within a class. A block to an image.
// Only what is kept is written, straight to the host's memory. The host generates `read_box`, and `read_extra` for
// the EXTRAS numbers of a row's key points or angle.
//
// Words: 0 a Found for each image, 1 a Kept for each if it HAS_MASKS, 2 the keys, 3 the IoU threshold.

enum BoxForm { Corners, CentreSize, Grid };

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

// `probabilistic_iou` in crates/model/src/decode/shapes.rs. The angles are read only for boxes within reach of each other.
DEVICE float rotated_iou(const Args& args, unsigned image, float4 a, unsigned row_a, float4 b, unsigned row_b) {
    const float widths[2] = {a.z - a.x, b.z - b.x}, heights[2] = {a.w - a.y, b.w - b.y};
    const float dx = (a.x + a.z - b.x - b.z) / 2, dy = (a.y + a.w - b.y - b.w) / 2;
    const auto length = [](float x, float y) { return sqrtf(x * x + y * y); };
    if (length(dx, dy) > (length(widths[0], heights[0]) + length(widths[1], heights[1])) / 2) return 0.0f;
    float xx = 0.0f, yy = 0.0f, xy = 0.0f;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const float angle = read_extra(args, image, i == 0 ? row_a : row_b, 0), sine = sinf(angle), cosine = cosf(angle);
        const float lengthwise = widths[i] * widths[i] / 12, crosswise = heights[i] * heights[i] / 12;
        xx += lengthwise * cosine * cosine + crosswise * sine * sine;
        yy += lengthwise * sine * sine + crosswise * cosine * cosine;
        xy += (lengthwise - crosswise) * cosine * sine;
    }
    const float determinant = xx * yy - xy * xy;
    const float apart = (xx * dy * dy + yy * dx * dx - 2 * xy * dx * dy) / (4 * determinant);
    const float likeness = expf(-apart) * sqrtf(area(a) * area(b) / (36 * determinant));
    return likeness > 0.0f ? 1.0f - sqrtf(fmaxf(1.0f - likeness, 0.0f)) : 0.0f;
}

extern "C" __global__ void __launch_bounds__(THREADS) suppress(const Args args) {
    static_assert(sizeof(Workspace) <= SHARED_BYTES, "the host must reserve the workspace");
    Workspace& work = *(Workspace*)shared_memory;
    const unsigned image = blockIdx.x;
    const u64* const keys = args.at<const u64>(2) + (u64)image * IMAGE_PITCH;
    const auto label_of = [&](int i) { return key_position(work.ranking.sorted[i]) % CLASSES; };
    const auto row_of = [&](int i) { return key_position(work.ranking.sorted[i]) / CLASSES; };
    const auto overlap = [&](int i, int j) {
        if (ROTATED) return rotated_iou(args, image, work.boxes[i], row_of(i), work.boxes[j], row_of(j));
        return iou(work.boxes[i], work.boxes[j]);
    };

    if (threadIdx.x == 0) work.not_finite = 0;
    const int candidates = work.ranking.select(KEYS, [&](int i) { return __ldg(keys + i); }, work.unsorted);
    unsigned not_finite = 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < KEYS; i += THREADS) not_finite += __ldg(keys + i) == NOT_FINITE;
    for (int i = threadIdx.x; i < candidates; i += THREADS) {
        const float4 box = work.boxes[i] = decode_box(args, image, row_of(i));
        const float angle = ROTATED ? read_extra(args, image, row_of(i), 0) : 0.0f;
        if (is_finite(box.x) && is_finite(box.y) && is_finite(box.z) && is_finite(box.w) && is_finite(angle)) continue;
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
            if (!is_finite(work.boxes[i].x) || label_of(i) != label_of(best)) continue;
            if (overlap(best, i) > args.number(3)) work.boxes[i].x = INFINITE;
        }
        __syncthreads();
    }
    __syncthreads();

    Found& found = args.at<Found>(0)[image];
    if (threadIdx.x == 0) found.count = count, found.not_finite = work.not_finite;
    if (HAS_MASKS && threadIdx.x == 0) args.at<Kept>(1)[image].count = count;
    for (int i = threadIdx.x; i < count; i += THREADS) {
        const int place = work.kept[i];
        const float4 box = work.boxes[place];
        Found::Object& object = found.objects[i];
        object.box[0] = box.x, object.box[1] = box.y, object.box[2] = box.z, object.box[3] = box.w;
        object.score = key_value(work.ranking.sorted[place]);
        object.label = label_of(place);
        object.row = row_of(place);
        if (HAS_MASKS) args.at<Kept>(1)[image].objects[i] = {{box.x, box.y, box.z, box.w}, row_of(place)};
    }
    for (int i = threadIdx.x; i < count * EXTRAS; i += THREADS) {
        const int object = i / SHAPE_WORDS, item = i % SHAPE_WORDS;
        found.objects[object].shape[item] = __float_as_uint(read_extra(args, image, row_of(work.kept[object]), item));
    }
}
