// Runs a kernel's blocks one after another, each thread as a coroutine that yields at barriers and warp instructions.
//
// A warp runs as far as it can before the next starts, shared memory starts as NaN, and an asynchronous copy lands
// only when it is waited for. So a missing barrier or wait shows as a wrong result.

#include "block.h"

#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

Dimension threadIdx, blockIdx, blockDim;
uint4* shared_memory;

namespace {

constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 64 << 10, GUARD_BYTES = 4096;

struct Copy {
    unsigned to;
    const void* from;
    int group;
};

struct Thread {
    void* resume[5];
    bool started, done;
    int open_group, turn;
    std::deque<Copy> copies;
    alignas(16) char stack[STACK_BYTES];
} threads[MAX_THREADS];

struct Barrier {
    unsigned arrived, generation;
} block_barrier;

// Warp instructions alternate between two tables, so that a lane may go on before the others have read.
struct Warp {
    Barrier barrier;
    unsigned offered[2][32][4];
    float matrices[2][24][16];
    signed char byte_matrices[2][24][32];
} warps[MAX_THREADS / 32];

void* scheduler[5];
Entry kernel;
const void* kernel_parameter;
unsigned live_threads, shared_size;
unsigned long progress;

// swapcontext makes a system call on every switch, and a convolution switches millions of times.
// `noipa` keeps callers from assuming that any register survives a switch.
[[gnu::noipa]] void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void switch_to(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}

void yield() { switch_to(threads[threadIdx.x].resume, scheduler); }

void release_if_full(Barrier& barrier, unsigned members) {
    progress++;
    if (barrier.arrived == members) barrier = {0, barrier.generation + 1};
}

void wait_at(Barrier& barrier, unsigned members) {
    const unsigned generation = barrier.generation;
    barrier.arrived++;
    release_if_full(barrier, members);
    while (barrier.generation == generation) yield();
}

void thread_main() {
    for (;;) {
        kernel(kernel_parameter);
        threads[threadIdx.x].done = true;
        release_if_full(block_barrier, --live_threads);
        yield();
    }
}

[[gnu::noipa]] void start(Thread& thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {thread.stack, 0, STACK_BYTES};
    makecontext(&context, thread_main, 0);
    thread.started = true;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Gives whether any thread of the warp got further.
bool step_warp(unsigned first) {
    const unsigned long before = progress;
    for (unsigned number = first; number < std::min(first + 32, blockDim.x); number++) {
        Thread& thread = threads[number];
        threadIdx.x = number;
        if (!thread.started) start(thread);
        else if (!thread.done) switch_to(scheduler, thread.resume);
    }
    return progress != before;
}

void run_block() {
    live_threads = blockDim.x;
    for (unsigned number = 0; number < blockDim.x; number++) {
        threads[number].done = false;
        threads[number].turn = 0;
        threads[number].copies.clear();
    }
    while (live_threads > 0) {
        const unsigned long before = progress;
        for (unsigned first = 0; first < blockDim.x; first += 32) {
            while (step_warp(first)) {}
        }
        if (progress == before) fault("every thread is waiting");
    }
}

char* shared_piece(unsigned address) {
    if (address % 16 != 0 || address + 16 > shared_size) fault("a shared address is misaligned or out of bounds");
    return (char*)shared_memory + address;
}

// Every lane's four words, once all have offered theirs.
auto& gather(const void* words) {
    Warp& warp = warps[threadIdx.x / 32];
    auto& table = warp.offered[threads[threadIdx.x].turn ^= 1];
    memcpy(table[threadIdx.x % 32], words, 16);
    wait_at(warp.barrier, 32);
    return table;
}

}  // namespace

void fault(const char* what) {
    fprintf(stderr, "GPU emulator: %s (block %u, thread %u)\n", what, blockIdx.x, threadIdx.x);
    abort();
}

void run_grid(Entry entry, const void* parameter, unsigned blocks, unsigned block_threads, unsigned shared_bytes) {
    kernel = entry;
    kernel_parameter = parameter;
    blockDim.x = block_threads;
    shared_size = shared_bytes;
    std::vector<uint4> memory((shared_bytes + GUARD_BYTES) / 16 + 1);
    shared_memory = memory.data();
    const char* const guard = (char*)shared_memory + shared_bytes;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        memset(shared_memory, 0xff, shared_bytes + GUARD_BYTES);
        run_block();
        if (std::count(guard, guard + GUARD_BYTES, '\xff') != GUARD_BYTES) fault("a write went past shared memory");
    }
}

void __syncthreads() { wait_at(block_barrier, live_threads); }

float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

unsigned pack_halves(float low, float high) {
    const _Float16 pair[2] = {(_Float16)low, (_Float16)high};
    return __builtin_bit_cast(unsigned, pair);
}

unsigned exchange_in_warp(unsigned value, int lanes) {
    const unsigned words[4] = {value};
    return gather(words)[(threadIdx.x % 32) ^ lanes][0];
}

uint4 load_matrices(unsigned row) {
    const auto& rows = gather(shared_piece(row));
    const unsigned line = threadIdx.x % 32 / 4, word = threadIdx.x % 4;
    return {rows[line][word], rows[8 + line][word], rows[16 + line][word], rows[24 + line][word]};
}

void multiply_add(float (&sum)[4], uint4 a, unsigned b0, unsigned b1) {
    Warp& warp = warps[threadIdx.x / 32];
    // Sixteen rows of A, then eight columns of B.
    auto& lines = warp.matrices[threads[threadIdx.x].turn ^= 1];
    const unsigned line = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    const auto place = [&](unsigned first_line, unsigned first_k, unsigned halves) {
        lines[first_line + line][first_k + pair] = half_to_float(halves);
        lines[first_line + line][first_k + pair + 1] = half_to_float(halves >> 16);
    };
    place(0, 0, a.x), place(8, 0, a.y), place(0, 8, a.z), place(8, 8, a.w), place(16, 0, b0), place(16, 8, b1);
    wait_at(warp.barrier, 32);
    for (unsigned i = 0; i < 4; i++) {
        for (unsigned k = 0; k < 16; k++) sum[i] += lines[line + i / 2 * 8][k] * lines[16 + pair + i % 2][k];
    }
}

uint4 load_transposed_matrices(unsigned row) {
    const auto& rows = gather(shared_piece(row));
    const unsigned column = threadIdx.x % 32 / 4, line = threadIdx.x % 4 * 2;
    const auto half = [&](unsigned at) { return rows[at][column / 2] >> column % 2 * 16 & 0xffff; };
    const auto pair = [&](unsigned matrix) { return half(8 * matrix + line) | half(8 * matrix + line + 1) << 16; };
    return {pair(0), pair(1), pair(2), pair(3)};
}

void multiply_add(int (&sum)[4], uint4 a, unsigned b0, unsigned b1) {
    Warp& warp = warps[threadIdx.x / 32];
    auto& lines = warp.byte_matrices[threads[threadIdx.x].turn ^= 1];
    const unsigned line = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
    const auto place = [&](unsigned first_line, unsigned first_k, unsigned bytes) {
        memcpy(&lines[first_line + line][first_k + 4 * quarter], &bytes, 4);
    };
    place(0, 0, a.x), place(8, 0, a.y), place(0, 16, a.z), place(8, 16, a.w), place(16, 0, b0), place(16, 16, b1);
    wait_at(warp.barrier, 32);
    for (unsigned i = 0; i < 4; i++) {
        for (unsigned k = 0; k < 32; k++) sum[i] += lines[line + i / 2 * 8][k] * lines[16 + 2 * quarter + i % 2][k];
    }
}

void copy_async(unsigned to, const void* from, bool valid) {
    static const uint4 zeros = {};
    if (valid) check_load(from, 16);
    memset(shared_piece(to), 0xff, 16);
    Thread& thread = threads[threadIdx.x];
    thread.copies.push_back({to, valid ? from : &zeros, thread.open_group});
}

void commit_copies() { threads[threadIdx.x].open_group++; }

void finish_copies(int pending_groups) {
    Thread& thread = threads[threadIdx.x];
    for (; !thread.copies.empty() && thread.copies[0].group < thread.open_group - pending_groups; thread.copies.pop_front()) {
        memcpy(shared_piece(thread.copies[0].to), thread.copies[0].from, 16);
    }
}
