// Builds sparse matrices from lists of entries. An entry's key is its cell's number in row order; the key `dropped`
// is above all of them, and marks an entry to leave out. Counts are doubles, so that the ordinary scan can sum them.

// Takes the cells of `from`, moves them to the corner `row`, `col` of a matrix of `cols` columns, and drops those
// that land in `hole`.
struct Placement {
    Window from;
    size row, col, cols;
    Window hole;
    size dropped;
};

DEVICE bool contains(Window window, size row, size col) {
    return row - window.row < window.shape.rows && col - window.col < window.shape.cols;
}

DEVICE size key_of(const Placement& placement, size row, size col) {
    size new_row = row - placement.from.row + placement.row, new_col = col - placement.from.col + placement.col;
    bool kept = contains(placement.from, row, col) && !contains(placement.hole, new_row, new_col);
    return kept ? new_row * placement.cols + new_col : placement.dropped;
}

KERNEL list_entries(Sparse matrix, size first, size count, Placement placement, Entries out) {
    FOR_EACH(index, count) {
        Place place = place_of(matrix.positions, first + index);
        double value = matrix.values[place.entry];
        out.keys[index] = value != 0.0 ? key_of(placement, place.row, place.col) : placement.dropped;
        out.values[index] = value;
    }
}

// The whole rows from `row` on, which hold `count` entries.
KERNEL copy_rows(Sparse matrix, size row, size rows, size count, size* offsets, unsigned* columns, double* values) {
    size first = matrix.positions.offsets[row];
    FOR_EACH(index, rows + 1) offsets[index] = matrix.positions.offsets[row + index] - first;
    FOR_EACH(index, count) {
        columns[index] = matrix.positions.columns[first + index];
        values[index] = matrix.values[first + index];
    }
}

KERNEL list_cells(Dense matrix, Placement placement, Entries out) {
    Shape shape = placement.from.shape;
    FOR_EACH(index, shape.rows * shape.cols) {
        size row = index / shape.cols, col = index % shape.cols;
        out.values[index] = at(matrix, row, col);
        out.keys[index] = out.values[index] != 0.0 ? key_of(placement, row, col) : placement.dropped;
    }
}

// How many terms of a product each entry of its left operand takes part in.
KERNEL count_terms(Positions left, size entries, Positions right, double* counts) {
    FOR_EACH(entry, entries) {
        size row = left.columns[entry];
        counts[entry] = (double)(right.offsets[row + 1] - right.offsets[row]);
    }
}

// `ends` is the running sum of those counts.
KERNEL list_terms(Sparse left, size entries, Sparse right, const double* ends, size terms, Entries out) {
    FOR_EACH(term, terms) {
        Place place = place_of(left.positions, lower_bound(ends, 0, entries, (double)(term + 1)));
        size other = right.positions.offsets[place.col + 1] - ((size)ends[place.entry] - term);
        out.keys[term] = place.row * right.positions.shape.cols + right.positions.columns[other];
        out.values[term] = left.values[place.entry] * right.values[other];
    }
}

DEVICE bool starts_run(const size* keys, size index, size dropped) {
    return keys[index] != dropped && (index == 0 || keys[index - 1] != keys[index]);
}

KERNEL mark_runs(const size* keys, size count, size dropped, double* marks) {
    FOR_EACH(index, count) marks[index] = starts_run(keys, index, dropped);
}

// Adds up each run of equal keys, in order. `ends` is the running sum of the marks.
KERNEL add_runs(const size* keys, const double* values, size count, size dropped, const double* ends, size cols,
                Entries out, unsigned* columns) {
    FOR_EACH(index, count) {
        if (!starts_run(keys, index, dropped)) continue;
        size key = keys[index], entry = (size)ends[index] - 1;
        double sum = values[index];
        for (size next = index + 1; next < count && keys[next] == key; next++) sum += values[next];
        out.keys[entry] = key;
        out.values[entry] = sum;
        columns[entry] = (unsigned)(key % cols);
    }
}

KERNEL find_offsets(const size* keys, size count, size rows, size keys_per_row, size* offsets) {
    FOR_EACH(row, rows + 1) offsets[row] = lower_bound(keys, 0, count, row * keys_per_row);
}

// A transpose sorts the entries' numbers by their columns; their rows then become its columns.
KERNEL list_columns(Positions positions, size count, size* keys, size* entries) {
    FOR_EACH(entry, count) {
        keys[entry] = positions.columns[entry];
        entries[entry] = entry;
    }
}

KERNEL find_rows(Positions positions, const size* entries, size count, unsigned* rows) {
    FOR_EACH(index, count) rows[index] = (unsigned)place_of(positions, entries[index]).row;
}

KERNEL reorder(const double* values, const size* entries, size count, double* out) {
    FOR_EACH(index, count) out[index] = values[entries[index]];
}

// `out` holds zeros.
KERNEL spread(Sparse matrix, size count, Dense out) {
    FOR_EACH(entry, count) {
        Place place = place_of(matrix.positions, entry);
        at(out, place.row, place.col) = matrix.values[entry];
    }
}
