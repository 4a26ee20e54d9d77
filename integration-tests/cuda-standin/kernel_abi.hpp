// What the stand-in and a compiled kernel know of each other. It includes nothing, to keep kernels quick to compile.
#pragma once

namespace standin {

struct Index {
    unsigned x, y, z;
};

struct Runtime {
    Index thread, block, block_size, grid_size;
    void (*barrier)();
    double (*shuffle_down)(unsigned mask, double value, unsigned distance, int width);
    unsigned (*match_any)(unsigned mask, unsigned value);
};

struct Kernel {
    void (*run_thread)(Runtime* runtime, void** parameters);
    // The size of each parameter, and then zero.
    const unsigned long* parameter_bytes;
};

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, void** parameters);

}  // namespace standin
