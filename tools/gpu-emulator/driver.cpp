// The calls of the CUDA driver that the engine makes, on host memory. Work is done when it is queued.

#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "block.h"

namespace {

struct Launch {
    Entry entry;
    unsigned blocks, threads, shared_bytes;
    std::vector<uint64_t> parameter;
};
using Graph = std::vector<Launch>;

std::mutex device;
std::map<uintptr_t, size_t> allocations;
thread_local Graph* capturing;

template <typename T, typename Value> int answer(T* result, Value value) {
    *result = value;
    return 0;
}

}  // namespace

void check_load(const void* from, unsigned size) {
    const uintptr_t address = (uintptr_t)from;
    auto holder = allocations.upper_bound(address);
    if (address % size != 0) fault("a load is misaligned");
    if (holder == allocations.begin() || (--holder, address + size > holder->first + holder->second)) {
        fault("a load is out of bounds");
    }
}

#define SUCCEEDS(name) int name() { return 0; }
#define GIVES_HANDLE(name) int name(void** handle) { return answer(handle, &device); }

extern "C" {

SUCCEEDS(cuInit)
SUCCEEDS(cuDevicePrimaryCtxSetFlags_v2)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuStreamUpdateCaptureDependencies)
SUCCEEDS(cuGraphDestroy)
GIVES_HANDLE(cuDevicePrimaryCtxRetain)
GIVES_HANDLE(cuStreamCreate)
GIVES_HANDLE(cuEventCreate)

int cuGetErrorName(int, const char** name) { return answer(name, "not emulated"); }
int cuGetErrorString(int, const char** text) { return answer(text, "not emulated"); }
// Times here would mean nothing. With all of them equal, tuning runs through and keeps the cost model's tiles.
int cuEventElapsedTime(float* milliseconds) { return answer(milliseconds, 0); }
int cuDeviceGet(int* ordinal) { return answer(ordinal, 0); }
int cuDriverGetVersion(int* version) { return answer(version, 12060); }

int cuDeviceGetName(char* name) {
    strcpy(name, "Emulated Orin");
    return 0;
}

int cuDeviceGetAttribute(int* value, int attribute) {
    // Multiprocessors, compute capability, and shared memory per multiprocessor.
    const std::map<int, int> orin = {{16, 8}, {75, 8}, {76, 7}, {81, 164 << 10}};
    return answer(value, orin.at(attribute));
}

int cuMemAlloc_v2(void** memory, size_t size) {
    const std::lock_guard lock(device);
    *memory = memset(aligned_alloc(256, (size + 255) / 256 * 256), 0xff, size);
    allocations[(uintptr_t)*memory] = size;
    return 0;
}

int cuMemFree_v2(void* memory) {
    const std::lock_guard lock(device);
    allocations.erase((uintptr_t)memory);
    free(memory);
    return 0;
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t size) {
    memcpy(to, from, size);
    return 0;
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t size) { return cuMemcpyHtoDAsync_v2(to, from, size); }
int cuMemHostAlloc(void** memory, size_t size) { return cuMemAlloc_v2(memory, size); }
int cuMemFreeHost(void* memory) { return cuMemFree_v2(memory); }
int cuMemHostGetDevicePointer_v2(void** address, void* host) { return answer(address, host); }

// A "cubin" is the path of the shared object that compiler.cpp built.
int cuModuleLoadData(void** module, const char* path) {
    if (!(*module = dlopen(path, RTLD_NOW))) fault(dlerror());
    return 0;
}

int cuModuleGetFunction(void** function, void* module) { return answer(function, module); }
int cuStreamBeginCapture_v2() { return answer(&capturing, new Graph); }
int cuStreamEndCapture(void*, Graph** graph) { return answer(graph, capturing); }
int cuStreamGetCaptureInfo_v2(void*, void*, void*, void*, Graph*** last_node) { return answer(last_node, &capturing); }
int cuGraphInstantiateWithFlags(Graph** runnable, Graph* graph) { return answer(runnable, graph); }

int cuLaunchKernel(void* function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, void*, const uint64_t** parameters) {
    const int words = 1 + *(int*)dlsym(function, "emulated_words");
    const Entry entry = (Entry)dlsym(function, "emulated_entry");
    capturing->push_back({entry, blocks, threads, shared_bytes, {parameters[0], parameters[0] + words}});
    return 0;
}

int cuGraphLaunch(const Graph* graph) {
    const std::lock_guard lock(device);
    for (const Launch& launch : *graph) {
        run_grid(launch.entry, launch.parameter.data(), launch.blocks, launch.threads, launch.shared_bytes);
    }
    return 0;
}

int cuGraphExecDestroy(Graph* graph) {
    delete graph;
    return 0;
}
}
