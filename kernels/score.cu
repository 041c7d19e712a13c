// Turns each row of a detector's head into ranking keys: one for its best class, or with EVERY_CLASS one for each.
// A key's position is row * CLASSES + class. A key of 0 did not pass, and NOT_FINITE marks a broken score.
// The host generates `read_score`, `read_objectness` and `read_class`.
//
// Words: 0 the keys, 1 the score threshold.

enum Activation { None, Sigmoid, Softmax, SoftmaxWithBackground };

DEVICE u64 candidate(const Args& args, float score, unsigned row, unsigned label) {
    if (!is_finite(score)) return NOT_FINITE;
    return score >= args.number(1) ? rank_key(score, row * CLASSES + label) : 0;
}

extern "C" __global__ void __launch_bounds__(THREADS) score(const Args args) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, image = thread / ROWS, row = thread % ROWS;
    if (image >= args.batch) return;
    u64* const keys = args.at<u64>(0) + (u64)image * IMAGE_PITCH + row * (EVERY_CLASS ? CLASSES : 1);

    if (CHOSEN) {
        const float label = rintf(read_class(args, image, row, 0));
        const u64 key = candidate(args, read_score(args, image, row, 0), row, (unsigned)label);
        *keys = key == NOT_FINITE || (label >= 0.0f && label < CLASSES) ? key : 0;
        return;
    }

    float largest = -INFINITE, total = 0.0f;
    if (ACTIVATION >= Softmax) {
        constexpr int items = CLASSES + (ACTIVATION == SoftmaxWithBackground);
        for (int c = 0; c < items; c++) largest = fmaxf(largest, read_score(args, image, row, c));
        for (int c = 0; c < items; c++) total += expf(read_score(args, image, row, c) - largest);
    }
    const float objectness = read_objectness(args, image, row, 0);
    const auto probability = [&](float raw) {
        return objectness * (ACTIVATION == None ? raw : ACTIVATION == Sigmoid ? sigmoid(raw) : expf(raw - largest) / total);
    };

    float best = -INFINITE;
    int best_label = 0;
    bool broken = false;
#pragma unroll 16
    for (int c = 0; c < CLASSES; c++) {
        const float raw = read_score(args, image, row, c);
        if (EVERY_CLASS) keys[c] = candidate(args, probability(raw), row, c);
        if (raw > best) best = raw, best_label = c;
        broken |= raw != raw;
    }
    if (!EVERY_CLASS) *keys = broken ? NOT_FINITE : candidate(args, probability(best), row, best_label);
}
