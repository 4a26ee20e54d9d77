// Runs the threads of a grid on one host thread.
//
// A fiber runs one thread after another until one of them has to wait at a barrier or a shuffle; only then does another
// fiber take over. So a kernel that never waits costs one switch a block. Fibers start through makecontext, and then
// switch with _longjmp, which unlike swapcontext makes no system call.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdlib>
#include <vector>

#include "kernel_abi.hpp"
#include "standin.hpp"

namespace standin {
namespace {

const unsigned WARP = 32, MOST_THREADS = 1024;
const std::size_t STACK_BYTES = 128 << 10;

struct Fiber {
    jmp_buf resume;
    bool has_started = false;
};

struct Warp {
    // Shuffles alternate between two rows, as a lane may start the next one before the others have read this one.
    double values[2][WARP];
    unsigned row = 0;
    std::vector<Fiber*> waiting;
};

struct Scheduler {
    Runtime runtime;
    const Kernel* kernel;
    void** parameters;
    unsigned started, finished;
    jmp_buf resume;
    Fiber* running;
    std::vector<Fiber*> idle, ready, at_barrier;
    Warp warps[MOST_THREADS / WARP];
};

Scheduler& scheduler = *new Scheduler();

void park(std::vector<Fiber*>& list) {
    unsigned thread = scheduler.runtime.thread.x;
    list.push_back(scheduler.running);
    if (_setjmp(scheduler.running->resume) == 0) _longjmp(scheduler.resume, 1);
    scheduler.runtime.thread.x = thread;
}

// Returns whether the caller was the last to arrive.
bool meet(std::vector<Fiber*>& waiting, unsigned count) {
    if (waiting.size() + 1 < count) {
        park(waiting);
        return false;
    }
    scheduler.ready.insert(scheduler.ready.end(), waiting.begin(), waiting.end());
    waiting.clear();
    return true;
}

void barrier() { meet(scheduler.at_barrier, scheduler.runtime.block_size.x); }

// Gives the values of the whole warp, once each of its threads has brought one.
const double* exchange(unsigned mask, double value) {
    REQUIRE(mask == ~0u);
    Warp& warp = scheduler.warps[scheduler.runtime.thread.x / WARP];
    double* values = warp.values[warp.row];
    values[scheduler.runtime.thread.x % WARP] = value;
    if (meet(warp.waiting, WARP)) warp.row ^= 1;
    return values;
}

double shuffle_down(unsigned mask, double value, unsigned distance, int width) {
    REQUIRE(width > 0 && width <= static_cast<int>(WARP) && (width & (width - 1)) == 0);
    unsigned lane = scheduler.runtime.thread.x % WARP, segment = width;
    const double* values = exchange(mask, value);
    return lane % segment + distance < segment ? values[lane + distance] : value;
}

unsigned match_any(unsigned mask, unsigned value) {
    const double* values = exchange(mask, value);
    unsigned alike = 0;
    for (unsigned lane = 0; lane < WARP; lane++) alike |= static_cast<unsigned>(values[lane] == value) << lane;
    return alike;
}

void run_threads() {
    while (true) {
        while (scheduler.started < scheduler.runtime.block_size.x) {
            scheduler.runtime.thread.x = scheduler.started++;
            scheduler.kernel->run_thread(&scheduler.runtime, scheduler.parameters);
            scheduler.finished += 1;
        }
        park(scheduler.idle);
    }
}

[[noreturn]] void start(Fiber* fiber) {
    static ucontext_t context;
    fiber->has_started = true;
    getcontext(&context);
    context.uc_stack = {std::malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, run_threads, 0);
    setcontext(&context);
    misuse("a fiber did not start");
}

void run_last_of(std::vector<Fiber*>& list) {
    scheduler.running = list.back();
    list.pop_back();
    if (_setjmp(scheduler.resume) != 0) return;
    if (!scheduler.running->has_started) start(scheduler.running);
    _longjmp(scheduler.running->resume, 1);
}

void run_block() {
    scheduler.started = scheduler.finished = 0;
    while (scheduler.finished < scheduler.runtime.block_size.x) {
        if (!scheduler.ready.empty()) {
            run_last_of(scheduler.ready);
        } else if (scheduler.started < scheduler.runtime.block_size.x) {
            if (scheduler.idle.empty()) scheduler.idle.push_back(new Fiber());
            run_last_of(scheduler.idle);
        } else {
            misuse("threads wait at a barrier or a shuffle that others never reach");
        }
    }
}

}  // namespace

// Blocks run from the last to the first, and threads from the first to the last, so that neither order can be relied on.
void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, void** parameters) {
    REQUIRE(threads <= MOST_THREADS);
    scheduler.runtime = {{}, {}, {threads, 1, 1}, {blocks, 1, 1}, barrier, shuffle_down, match_any};
    scheduler.kernel = &kernel;
    scheduler.parameters = parameters;
    for (unsigned block = blocks; block-- > 0;) {
        scheduler.runtime.block.x = block;
        run_block();
    }
}

}  // namespace standin
