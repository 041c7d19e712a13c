// What a kernel's threads can ask of the emulated block. The names shared with kernels/ptx.cuh mean the same.

#pragma once

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct Dimension {
    unsigned x;
};

extern Dimension threadIdx, blockIdx, blockDim;
extern uint4* shared_memory;

void __syncthreads();
unsigned exchange_in_warp(unsigned value, int lanes);
uint4 load_matrices(unsigned row);
uint4 load_transposed_matrices(unsigned row);
void multiply_add(float (&sum)[4], uint4 a, unsigned b0, unsigned b1);
void multiply_add(int (&sum)[4], uint4 a, unsigned b0, unsigned b1);
void copy_async(unsigned to, const void* from, bool valid);
void commit_copies();
void finish_copies(int pending_groups);
float half_to_float(unsigned short bits);
unsigned pack_halves(float low, float high);

// Ends the process unless the load is aligned and inside an allocation.
void check_load(const void* from, unsigned size);
[[noreturn]] void fault(const char* what);

using Entry = void (*)(const void* parameter);
void run_grid(Entry entry, const void* parameter, unsigned blocks, unsigned threads, unsigned shared_bytes);
