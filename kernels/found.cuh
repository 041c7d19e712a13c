// What the steps after the network make of one image.

// It is in the host's memory. `FoundLayout` in crates/cuda/src/head.rs mirrors it.
struct Found {
    unsigned count, not_finite;
    struct Object {
        float box[4], score;
        unsigned label, row;
        // The bits of the row's key points or angle, or an `Outline`. An array cannot be empty.
        unsigned shape[SHAPE_WORDS];
    } objects[MAX_DETECTIONS];
};

// The objects whose masks are to be made. It stays on the GPU.
struct Kept {
    unsigned count;
    struct {
        float box[4];
        unsigned row;
    } objects[MAX_DETECTIONS];
};
