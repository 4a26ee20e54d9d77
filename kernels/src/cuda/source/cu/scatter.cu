// Aggregates values by the cell that their indexes name. The key past the last cell marks a value to leave out.

// The three operands have the shape `from`, and their indexes count from 1. An index below that sets `fault`.
KERNEL list_triples(Dense rows, Dense cols, Dense values, Shape from, Shape to, Entries out, double* fault) {
    FOR_EACH(index, from.rows * from.cols) {
        Place place = {index / from.cols, index % from.cols, 0};
        double row = read(rows, place), col = read(cols, place);
        bool is_inside = row >= 1.0 && col >= 1.0 && row < (double)(to.rows + 1) && col < (double)(to.cols + 1);
        if (row == row && col == col && (row < 1.0 || col < 1.0)) *fault = 1.0;
        out.keys[index] = is_inside ? ((size)row - 1) * to.cols + (size)col - 1 : to.rows * to.cols;
        out.values[index] = read(values, place);
    }
}

// In a sorted list, totals each `piece` values that all belong to one cell, so that no thread has a long run to itself.
KERNEL total_pieces(const size* keys, const double* values, size pieces, size piece, Pair* totals) {
    auto share = [&](size index, size lane) {
        size first = index * piece, end = keys[first] == keys[first + piece - 1] ? first + piece : first;
        return join_strided<Accumulator>(first + lane, end, WARP, [&](size at) { return Accumulator::of(values[at], 0); });
    };
    reduce_groups<Accumulator>(pieces, WARP, share, [&](size index, Pair pair) { totals[index] = pair; });
}

// Puts the aggregate of each run of equal keys at its start, unless it is zero, and leaves out the rest.
KERNEL join_runs(const size* keys, const double* values, size count, size dropped, size piece, const Pair* totals, Entries out) {
    FOR_EACH(index, count) {
        size key = keys[index], end = key != dropped && (index == 0 || keys[index - 1] != key) ? count : index;
        Pair pair = Accumulator::start();
        for (size next = index; next < end && keys[next] == key;) {
            bool is_totalled = (next & (piece - 1)) == 0 && next + piece <= count && keys[next + piece - 1] == key;
            pair = Accumulator::join(pair, is_totalled ? totals[next / piece] : Accumulator::of(values[next], 0));
            next += is_totalled ? piece : 1;
        }
        double total = Accumulator::finish(pair);
        out.keys[index] = end > index && total != 0.0 ? key : dropped;
        out.values[index] = total;
    }
}
