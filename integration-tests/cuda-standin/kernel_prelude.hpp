// The part of CUDA C that Matloom's kernels use, for the host's compiler. It is put before each kernel's source.
#include "kernel_abi.hpp"

static standin::Runtime* standin_runtime;

#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
// Blocks run one after the other, so they can all use the same memory.
#define __shared__ static

#define threadIdx (standin_runtime->thread)
#define blockIdx (standin_runtime->block)
#define blockDim (standin_runtime->block_size)
#define gridDim (standin_runtime->grid_size)
#define __syncthreads standin_runtime->barrier
#define __shfl_down_sync standin_runtime->shuffle_down
#define __match_any_sync standin_runtime->match_any
#define __syncwarp() (void)__match_any_sync(0xffffffffu, 0)
#define __popc __builtin_popcount

extern "C" {
double fabs(double), floor(double), ceil(double), trunc(double), sqrt(double), exp(double), log(double);
double sin(double), cos(double), tan(double), asin(double), acos(double), atan(double);
double sinh(double), cosh(double), tanh(double), pow(double, double), fma(double, double, double);
}

static inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
static inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

// NVIDIA's pow is not correctly rounded, even where the result is a whole number, so this one is always a little off.
static inline double standin_pow(double x, double y) {
    double result = pow(x, y);
    bool is_special = fabs(result) == 1.0 || result == 0.0 || result - result != 0.0;
    return is_special ? result : __longlong_as_double(__builtin_bit_cast(long long, result) - 1);
}
#define pow standin_pow

namespace standin {

template <int... Positions> struct Sequence {};
template <int Count, int... Rest> struct Counted : Counted<Count - 1, Count - 1, Rest...> {};
template <int... Positions> struct Counted<0, Positions...> : Sequence<Positions...> {};

template <auto Function> struct Export;

template <class... Parameters, void (*Function)(Parameters...)> struct Export<Function> {
    template <int... Positions> static void call(void** parameters, Sequence<Positions...>) {
        Function(*static_cast<Parameters*>(parameters[Positions])...);
    }
    static void run_thread(Runtime* runtime, void** parameters) {
        standin_runtime = runtime;
        call(parameters, Counted<sizeof...(Parameters)>{});
    }
    static constexpr unsigned long parameter_bytes[] = {sizeof(Parameters)..., 0};
    static constexpr Kernel kernel = {run_thread, parameter_bytes};
};

}  // namespace standin

#define STANDIN_EXPORT(name) \
    extern "C" __attribute__((visibility("default"))) const standin::Kernel standin_kernel_##name = standin::Export<name>::kernel;
