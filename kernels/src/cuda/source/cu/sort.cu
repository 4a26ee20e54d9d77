// One pass of a stable radix sort. A warp takes `chunk` keys; `counts` holds, digit by digit, each warp's count.

// Visits each key of a chunk with its digit, and with how many keys before it in the chunk have that digit. Leaves the
// chunk's count of each digit in `seen`. The whole warp must call this together.
template <class Visit> DEVICE void rank_by_digit(const size* keys, size first, size end, size shift, unsigned* seen, Visit visit) {
    unsigned lane = threadIdx.x % WARP;
    for (unsigned digit = lane; digit < RADIX; digit += WARP) seen[digit] = 0;
    __syncwarp();
    for (size index = first + lane; index - lane < end; index += WARP) {
        size key = index < end ? keys[index] : 0;
        unsigned digit = (unsigned)(key >> shift) % RADIX;
        unsigned before = seen[digit];
        __syncwarp();
        unsigned alike = __match_any_sync(0xffffffffu, index < end ? digit : RADIX);
        unsigned earlier = __popc(alike & ((1u << lane) - 1));
        if (index < end) {
            if (earlier == 0) seen[digit] = before + __popc(alike);
            visit(index, key, digit, before + earlier);
        }
        __syncwarp();
    }
}

#define FOR_EACH_WARP(item, count) for (size item = thread_index() / WARP; item < (count); item += thread_count() / WARP)

KERNEL count_digits(const size* keys, size count, size chunk, size shift, double* counts) {
    __shared__ unsigned of_warp[BLOCK / WARP][RADIX];
    unsigned* seen = of_warp[threadIdx.x / WARP];
    size chunks = parts_of(count, chunk);
    FOR_EACH_WARP(item, chunks) {
        rank_by_digit(keys, item * chunk, smaller((item + 1) * chunk, count), shift, seen, [](size, size, unsigned, unsigned) {});
        for (unsigned digit = threadIdx.x % WARP; digit < RADIX; digit += WARP) counts[digit * chunks + item] = seen[digit];
    }
}

// `ends` is the running sum of those counts.
KERNEL move_by_digit(const size* keys, const size* payload, size count, size chunk, size shift, const double* ends,
                     size* sorted_keys, size* sorted_payload) {
    __shared__ unsigned of_warp[BLOCK / WARP][RADIX];
    __shared__ size starts_of_warp[BLOCK / WARP][RADIX];
    size* starts = starts_of_warp[threadIdx.x / WARP];
    size chunks = parts_of(count, chunk);
    FOR_EACH_WARP(item, chunks) {
        for (unsigned digit = threadIdx.x % WARP; digit < RADIX; digit += WARP) {
            size slot = digit * chunks + item;
            starts[digit] = slot == 0 ? 0 : (size)ends[slot - 1];
        }
        auto move = [&](size index, size key, unsigned digit, unsigned rank) {
            sorted_keys[starts[digit] + rank] = key;
            sorted_payload[starts[digit] + rank] = payload[index];
        };
        rank_by_digit(keys, item * chunk, smaller((item + 1) * chunk, count), shift, of_warp[threadIdx.x / WARP], move);
    }
}

// For the rows that `numbers` names from 1, an integer that sorts as the cell in `col` should: NaN last, and the two
// zeros together. `flip` turns the order round.
KERNEL list_ranks(Dense matrix, size col, const double* numbers, size count, size flip, size* keys) {
    FOR_EACH(index, count) {
        double value = at(matrix, (size)numbers[index] - 1, col);
        size bits = value == 0.0 ? 0 : (size)__double_as_longlong(value);
        keys[index] = flip ^ (value != value ? ~0ULL : bits >> 63 == 0 ? bits | 1ULL << 63 : ~bits);
    }
}
