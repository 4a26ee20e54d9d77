// What every kernel starts with: the types of its parameters, and its loops.
//
// Grids and blocks have one dimension, and a kernel is right for any number of blocks. Every field of a parameter is
// 64 bits wide, and in the order in which its `Argument` encodes it.

// Most kernels use few of these functions, and a warning for each of the others would bury an error.
#pragma nv_diag_suppress 177

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "Matloom needs a GPU of compute capability 7.0 or later"
#endif

#define DEVICE static __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK)

typedef unsigned long long size;

struct Shape {
    size rows, cols;
};

struct Window {
    size row, col;
    Shape shape;
};

// A cell. `entry` is its position among the stored cells of the sparse matrix that drives the kernel, if one does.
struct Place {
    size row, col, entry;
};

// A side of length one has a stride of zero, which repeats it.
struct Dense {
    double* cells;
    size row_stride, col_stride;
};

struct Single {
    float* cells;
    size row_stride, col_stride;
};

struct Ramp {
    double start, step;
    size first, row_stride, col_stride;
};

struct Positions {
    const size* offsets;
    const unsigned* columns;
    Shape shape;
};

struct Sparse {
    Positions positions;
    const double* values;
};

// Values by the number of their cell in row order.
struct Entries {
    size* keys;
    double* values;
};

// A product that is computed only at the cells that are asked for.
struct Factors {
    Dense left, right;
    size length;
};

DEVICE size thread_index() { return (size)blockIdx.x * BLOCK + threadIdx.x; }
DEVICE size thread_count() { return (size)gridDim.x * BLOCK; }
DEVICE size smaller(size a, size b) { return a < b ? a : b; }
DEVICE size parts_of(size total, size each) { return (total + each - 1) / each; }
DEVICE double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

#define FOR_EACH(item, count) for (size item = thread_index(); item < (count); item += thread_count())

// The first position in `low..high` of ascending `values` that holds `wanted` or more.
template <class T> DEVICE size lower_bound(const T* values, size low, size high, T wanted) {
    while (low < high) {
        size middle = (low + high) / 2;
        if (values[middle] < wanted) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

DEVICE Place place_of(const Positions& positions, size entry) {
    size row = lower_bound(positions.offsets, 0, positions.shape.rows + 1, entry + 1) - 1;
    return {row, positions.columns[entry], entry};
}

DEVICE double& at(const Dense& matrix, size row, size col) {
    return matrix.cells[row * matrix.row_stride + col * matrix.col_stride];
}

DEVICE float& at(const Single& matrix, size row, size col) {
    return matrix.cells[row * matrix.row_stride + col * matrix.col_stride];
}

DEVICE double read(double constant, Place) { return constant; }
DEVICE double read(const Dense& matrix, Place place) { return at(matrix, place.row, place.col); }
DEVICE double read(const Single& matrix, Place place) { return at(matrix, place.row, place.col); }
DEVICE double read(const double* entries, Place place) { return entries[place.entry]; }

DEVICE double read(const Ramp& ramp, Place place) {
    return ramp.start + ramp.step * (double)(ramp.first + place.row * ramp.row_stride + place.col * ramp.col_stride);
}

DEVICE double read(const Sparse& matrix, Place place) {
    const Positions& positions = matrix.positions;
    size row = positions.shape.rows == 1 ? 0 : place.row;
    unsigned col = positions.shape.cols == 1 ? 0 : (unsigned)place.col;
    size end = positions.offsets[row + 1], entry = lower_bound(positions.columns, positions.offsets[row], end, col);
    return entry < end && positions.columns[entry] == col ? matrix.values[entry] : 0.0;
}

DEVICE double read(const Factors& factors, Place place) {
    double sum = 0.0;
    for (size k = 0; k < factors.length; k++) {
        sum = fma(at(factors.left, place.row, k), at(factors.right, k, place.col), sum);
    }
    return sum;
}

// The loads that a thread keeps in flight.
const int TOGETHER = 4;

// Gives this thread's share of the cells to `use`. The place advances by additions, as dividing is slow, and several
// cells are computed before any is used, so that their loads are in flight together.
template <class Compute, class Use> DEVICE void visit_cells(Shape shape, Compute compute, Use use) {
    size cells = shape.rows * shape.cols, stride = thread_count(), index = thread_index();
    if (index >= cells) return;
    size row_step = stride / shape.cols, col_step = stride % shape.cols;
    Place next = {index / shape.cols, index % shape.cols, 0};
    auto advance = [&]() {
        Place place = next;
        next.row += row_step;
        next.col += col_step;
        if (next.col >= shape.cols) {
            next.col -= shape.cols;
            next.row += 1;
        }
        return place;
    };
    for (; index + (TOGETHER - 1) * stride < cells; index += TOGETHER * stride) {
        Place places[TOGETHER];
        double values[TOGETHER];
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) {
            places[i] = advance();
            values[i] = compute(places[i]);
        }
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) use(places[i], values[i]);
    }
    for (; index < cells; index += stride) {
        Place place = advance();
        use(place, compute(place));
    }
}
