// The K largest elements of each row and their positions, a block to a row. The host generates `load`.
//
// Words: 0 the values and 1 the positions, both FP32, row after row.

extern "C" __global__ void __launch_bounds__(THREADS) top_k(const Args args) {
    const unsigned image = blockIdx.x / ROWS, row = blockIdx.x % ROWS;
    Ranking<K>& ranking = *(Ranking<K>*)shared_memory;
    ranking.select(LENGTH, [&](int i) { return rank_key(load(args, image, row, i), i); }, (u64*)(&ranking + 1));
    for (int i = threadIdx.x; i < K; i += THREADS) {
        const u64 at = (u64)image * IMAGE_PITCH + row * K + i;
        args.at<float>(0)[at] = key_value(ranking.sorted[i]);
        args.at<float>(1)[at] = (float)key_position(ranking.sorted[i]);
    }
}
