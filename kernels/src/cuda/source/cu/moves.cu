// Kernels that move the cells of dense matrices.

// Copies a matrix that is stored by columns into one that is stored by rows. Passing each tile through shared memory
// lets both the reads and the writes be contiguous; its extra column spreads a column over the banks.
KERNEL transpose(Dense from, Shape shape, Dense to) {
    __shared__ double tile[WARP][WARP + 1];
    size across = parts_of(shape.cols, WARP), tiles = parts_of(shape.rows, WARP) * across;
    unsigned lane = threadIdx.x % WARP;
    for (size index = blockIdx.x; index < tiles; index += gridDim.x) {
        size top = index / across * WARP, left = index % across * WARP;
        for (unsigned col = threadIdx.x / WARP; col < WARP; col += BLOCK / WARP) {
            if (top + lane < shape.rows && left + col < shape.cols) tile[col][lane] = at(from, top + lane, left + col);
        }
        __syncthreads();
        for (unsigned row = threadIdx.x / WARP; row < WARP; row += BLOCK / WARP) {
            if (top + row < shape.rows && left + lane < shape.cols) at(to, top + row, left + lane) = tile[lane][row];
        }
        __syncthreads();
    }
}

// Copies the upper triangle of a square matrix over the lower.
template <class Cell> DEVICE void copy_upper_triangle(Cell* cells, size side) {
    FOR_EACH(index, side * side) {
        size row = index / side, col = index % side;
        if (col < row) cells[index] = cells[col * side + row];
    }
}

KERNEL mirror(double* cells, size side) { copy_upper_triangle(cells, side); }
KERNEL mirror_single(float* cells, size side) { copy_upper_triangle(cells, side); }

// `indexes` count from 1. One that is not among the `rows` sets `fault`.
KERNEL gather_rows(Dense from, size rows, const double* indexes, Shape shape, double* out, double* fault) {
    auto is_valid = [&](double index) { return index >= 1.0 && index < (double)(rows + 1); };
    FOR_EACH(row, shape.rows) {
        if (!is_valid(indexes[row])) *fault = 1.0;
    }
    auto pick = [&](Place place) {
        double index = indexes[place.row];
        return is_valid(index) ? at(from, (size)index - 1, place.col) : 0.0;
    };
    visit_cells(shape, pick, [&](Place place, double value) { out[place.row * shape.cols + place.col] = value; });
}

// Each row of `from` is a series of runs of `run` cells. Writes the first run of every row, then the second, and so on.
KERNEL regroup(Dense from, Shape shape, size run, double* out) {
    FOR_EACH(index, shape.rows * shape.cols) {
        size group = index / run;
        out[index] = at(from, group % shape.rows, group / shape.rows * run + index % run);
    }
}
