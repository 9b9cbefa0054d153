// Building a matrix row by row, when a row is a sum of other rows.
//
// A team makes a row by merging lists into it, one after another. The columns of
// one list are distinct, so its lanes never meet on a value, and each sum is in
// the order of the lists. A hash table finds a column's place in the row. Where a
// column lands in that table depends on timing, but its place does not: places go
// to columns in the order in which the lists first name them.
//
// The same kernel runs twice: to count each row's entries, and to fill them in.
// A row that outgrows its table while it is counted goes on a list, which the host
// runs again with larger tables: see build.go.
#pragma once
#include "rows.cuh"

// A slot is a column and its place. In shared memory each lane brings 16, and 4
// words of padding that spread the teams over the banks.
constexpr unsigned SHARED_WORDS = 2 * 16 + 4;

struct Build {
    Rows rows;
    const unsigned *list;    // the rows, or null for the first rows.n
    unsigned teams, bits;    // how many tables there are, each of 2^bits slots
    unsigned *tables;        // null for shared memory
    Matrix to;               // while counting it has no columns, and its offsets take the counts
    unsigned *spilled;       // the rows that did not fit
    unsigned long long *spills; // their number
};

// Accumulator is the row that a team is making. The whole team must call each method but find.
struct Accumulator : Team {
    unsigned *keys, bits;
    unsigned *columns;
    double *values;
    unsigned count;

    INLINE unsigned slots() const { return 1u << bits; }
    INLINE unsigned capacity() const { return slots() / 4 * 3; }
    INLINE bool counting() const { return !columns; }
    INLINE bool full() const { return count > capacity(); }
    INLINE unsigned home(unsigned j) const { return j * 0x9e3779b1u >> (32 - bits); }
    INLINE unsigned after(unsigned slot) const { return (slot + 1) & (slots() - 1); }

    // merge takes a list of the entries from begin to end. It skips one whose column(k) is NONE.
    template <class Op = Sum, class Column, class Value> INLINE void merge(unsigned begin, unsigned end, Column column, Value value) {
        LOOP (; begin < end && !full(); begin += lanes) {
            const unsigned k = begin + lane, j = k < end ? column(k) : NONE;
            unsigned slot = home(j), held = 0;
            if (j != NONE)
                while ((held = atomicCAS(keys + slot, NONE, j)) != NONE && held != j) slot = after(slot);
            const bool fresh = held == NONE;
            const unsigned p = enlist(fresh, count);
            if (counting()) continue;
            if (j != NONE) {
                unsigned *place = keys + slots() + slot;
                const double v = value(k);
                if (fresh) *place = p, columns[p] = j, values[p] = v;
                else values[*place] = Op::of(values[*place], v);
            }
            sync();
        }
    }

    // add merges factor() times row i of a.
    template <class Factor> INLINE void add(const Matrix &a, unsigned i, Factor factor) {
        merge(a.offsets[i], a.offsets[i + 1], [&](unsigned k) { return a.columns[k]; },
              [&](unsigned k) { return factor() * a.values[k]; });
    }

    // find is the value in column j, or null. It is not for use while counting.
    INLINE double *find(unsigned j) const {
        LOOP (unsigned slot = home(j); keys[slot] != NONE; slot = after(slot))
            if (keys[slot] == j) return values + keys[slots() + slot];
        return nullptr;
    }
};

// ROW_ENTRIES is the loop in which a whole team visits each entry of row i of a.
#define ROW_ENTRIES(k, a, i, row) LOOP (unsigned k = (a).offsets[i], k##_end = (a).offsets[(i) + 1]; k < k##_end && !(row).full(); k++)

// build_rows calls make(row, i) for each row.
template <class Make> INLINE void build_rows(const Build &b, Make make) {
    __shared__ __align__(16) unsigned shared[THREADS * SHARED_WORDS];
    const unsigned id = blockIdx.x * (THREADS >> b.rows.shift) + (threadIdx.x >> b.rows.shift);
    if (id >= b.teams) return;
    Accumulator row{Team(b.rows.shift), nullptr, b.bits};
    row.keys = b.tables ? b.tables + (size_t(2 * id) << b.bits) : shared + (threadIdx.x - row.lane) * SHARED_WORDS;
    LOOP (unsigned r = id; r < b.rows.n; r += b.teams) {
        const unsigned i = b.list ? b.list[r] : r;
        if (b.to.columns) {
            const unsigned length = b.to.length(i);
            if (length == 0 || length > row.capacity()) continue;
            row.columns = b.to.columns + b.to.offsets[i], row.values = b.to.values + b.to.offsets[i];
        }
        LOOP (unsigned s = row.lane; s < row.slots() / 4; s += row.lanes)
            reinterpret_cast<uint4 *>(row.keys)[s] = make_uint4(NONE, NONE, NONE, NONE);
        row.count = 0;
        row.sync();
        make(row, i);
        row.sync();
        if (!row.counting() || !row.leads()) continue;
        if (row.full()) b.spilled[atomicAdd(b.spills, 1)] = i;
        else b.to.offsets[i] = row.count;
    }
}
