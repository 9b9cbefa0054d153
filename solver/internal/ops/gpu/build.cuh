// Building a matrix row by row, when a row is a sum of other rows.
//
// A team makes a row by merging lists into a hash table, one after another. The
// columns of one list are distinct, so its lanes never meet on a value, and each sum
// is in the order of the lists. Where a column lands in the table depends on timing, but
// its place in the row does not: places go to columns in the order in which the lists
// first name them. The teams of a warp keep in step, and then store their rows together,
// so the result is written once, in whole sectors.
//
// The same kernel runs twice: to count each row's entries, and to fill them in.
// A row that outgrows its table while it is counted goes on a list, which the host
// runs again with larger tables: see build.go.
#pragma once
#include "rows.cuh"

constexpr unsigned SHARED_SLOTS = 2048; // for a block; sharedSlots in build.go

// table_words is the memory of so many slots, in doubles. Each has a value and a column, and three in four a place.
__host__ INLINE constexpr size_t table_words(size_t slots) { return slots / 8 * 15; }

struct Build {
    Rows rows;
    const unsigned *list;       // the rows, or null for the first rows.n
    unsigned per_block, bits;   // how many warps of a block have tables; a team's has 2^bits slots
    double *tables;             // null for shared memory
    Matrix to;                  // while counting it has no columns, and its offsets take the counts
    unsigned *spilled;          // the rows that did not fit
    unsigned long long *spills; // their number
};

// List is the entries of some matrix from begin to end, and a number that goes with them.
struct List {
    unsigned begin = 0, end = 0;
    double factor = 0;
};

INLINE List list_of(const Matrix &a, unsigned i, double factor) { return {a.offsets[i], a.offsets[i + 1], factor}; }

// Accumulator is the row that a team is making. One that has no row to make is full from the start.
struct Accumulator : Team {
    double *values;  // by slot, for the whole warp
    unsigned *keys;  // likewise
    unsigned *order; // the slot of each place in this row
    unsigned first_slot, bits, count;
    bool counting;

    INLINE unsigned capacity() const { return 3u << (bits - 2); }
    INLINE bool full() const { return count > capacity(); }
    INLINE unsigned home(unsigned j) const { return first_slot | j * 0x9e3779b1u >> (32 - bits); }
    INLINE unsigned after(unsigned slot) const { return first_slot | ((slot + 1) & ((1u << bits) - 1)); }

    // insert takes a column, or NONE, from each lane of the warp.
    template <class Op, class Value> INLINE void insert(unsigned j, Value value) {
        unsigned slot = home(j), held = 0;
        double v = 0;
        if (j != NONE) {
            if (!counting) v = value();
            while ((held = atomicCAS(keys + slot, NONE, j)) != NONE && held != j) slot = after(slot);
        }
        const unsigned fresh = __ballot_sync(ALL_LANES, held == NONE) & mask;
        if (!counting) {
            if (held == NONE) order[count + __popc(fresh & lower_lanes())] = slot, values[slot] = v;
            else if (j != NONE) values[slot] = Op::of(values[slot], v);
            __syncwarp();
        }
        count += __popc(fresh);
    }

    // merge takes list(u) for each u below lists. Entry k of one has column(k), or is skipped if that
    // is NONE, and value(k, factor). The whole warp must call it. Each lane looks up one list for its team.
    template <class Op = Sum, class Lists, class Column, class Value> INLINE void merge(unsigned lists, Lists list, Column column, Value value) {
        LOOP (unsigned u = lane; __any_sync(ALL_LANES, u < lists && !full()); u += lanes) {
            const List own = u < lists && !full() ? list(u) : List{};
            unsigned turns = __ballot_sync(ALL_LANES, own.begin < own.end); // the lanes at which some team has entries
            LOOP (unsigned half = WARP / 2; half >= lanes; half /= 2) turns = (turns | turns >> half) & ((1u << half) - 1);
            if (__all_sync(ALL_LANES, own.end - own.begin <= 1)) { // as in a tentative prolongator: each lane fetches its own
                const unsigned j = own.begin < own.end ? column(own.begin) : NONE;
                const double v = j == NONE || counting ? 0 : value(own.begin, own.factor);
                LOOP (; turns; turns = counting ? 0 : turns & (turns - 1)) // a count needs no order
                    insert<Op>(counting || lane + 1 == __ffs(turns) ? j : NONE, [=] { return v; });
            }
            LOOP (; turns; turns &= turns - 1) {
                const unsigned from = threadIdx.x % WARP - lane + __ffs(turns) - 1, end = __shfl_sync(ALL_LANES, own.end, from);
                const double factor = counting ? 0 : __shfl_sync(ALL_LANES, own.factor, from);
                unsigned k = __shfl_sync(ALL_LANES, own.begin, from) + lane;
                do {
                    insert<Op>(k < end && !full() ? column(k) : NONE, [&] { return value(k, factor); });
                    k += lanes;
                } while (__any_sync(ALL_LANES, k < end && !full()));
            }
        }
    }

    // add is merge for lists that are multiples of a's rows.
    template <class Lists> INLINE void add(const Matrix &a, unsigned lists, Lists list) {
        merge(lists, list, [&](unsigned k) { return a.columns[k]; }, [&](unsigned k, double factor) { return factor * a.values[k]; });
    }

    // at is the value in place p, and find that in column j, or null. Neither is for use while counting.
    INLINE double &at(unsigned p) const { return values[order[p]]; }
    INLINE double *find(unsigned j) const {
        LOOP (unsigned slot = home(j); keys[slot] != NONE; slot = after(slot))
            if (keys[slot] == j) return values + slot;
        return nullptr;
    }
};

// build_in is build_rows for one warp, whose tables are in memory. It is inlined once for
// shared memory and once for global, so that each has loads and atomics of its own kind.
template <class Make> INLINE void build_in(double *memory, unsigned slots, unsigned id, const Build &b, Make make) {
    const unsigned shift = b.rows.shift, teams = WARP >> shift, lane = threadIdx.x % WARP;
    unsigned *keys = reinterpret_cast<unsigned *>(memory + slots), *order = keys + slots;
    Accumulator row{Team(shift), memory, keys, order, lane >> shift << b.bits, b.bits, 0, !b.to.columns};
    LOOP (unsigned first = id * teams; first < b.rows.n; first += gridDim.x * b.per_block * teams) {
        const unsigned r = first + (lane >> shift), last = min(r, b.rows.n - 1), i = b.list ? b.list[last] : last;
        bool live = r < b.rows.n;
        unsigned entries = 0, start = 0; // the warp's rows lie end to end in order, and entry q of that goes to start + q
        if (!row.counting) {
            const unsigned offset = b.to.offsets[i], length = b.to.offsets[i + 1] - offset;
            live = live && length > 0 && length <= row.capacity();
            const unsigned own = live ? length : 0, through = sum_through(own, row.lanes);
            entries = __shfl_sync(ALL_LANES, through, WARP - 1), start = offset - (through - own), row.order = order + (through - own);
        }
        LOOP (unsigned s = lane; s < slots / 4; s += WARP) reinterpret_cast<uint4 *>(keys)[s] = make_uint4(NONE, NONE, NONE, NONE);
        row.count = live ? 0 : NONE;
        __syncwarp();
        make(row, i);
        __syncwarp();
        if (row.counting && live && row.leads()) {
            if (row.full()) b.spilled[atomicAdd(b.spills, 1)] = i;
            else b.to.offsets[i] = row.count;
        }
        LOOP (unsigned q = lane; q - lane < entries; q += WARP) {
            const unsigned slot = q < entries ? order[q] : 0, at = __shfl_sync(ALL_LANES, start, slot >> b.bits << shift) + q;
            if (q < entries) b.to.columns[at] = keys[slot], b.to.values[at] = memory[slot];
        }
        __syncwarp();
    }
}

// build_rows calls make(row, i) for each row, with all the teams of a warp together.
template <class Make> INLINE void build_rows(const Build &b, Make make) {
    __shared__ __align__(16) double shared[table_words(SHARED_SLOTS)];
    const unsigned warp = threadIdx.x / WARP, id = blockIdx.x * b.per_block + warp, slots = WARP >> b.rows.shift << b.bits;
    if (warp >= b.per_block) return;
    if (b.tables) build_in(b.tables + id * table_words(slots), slots, id, b, make);
    else build_in(shared + warp * unsigned(table_words(slots)), slots, id, b, make);
}
