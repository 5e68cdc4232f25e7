// Hopper's wgmma, with the descriptors and layouts of NVIDIA's PTX manual. A product is made as
// late as it may be, at the wait. So a missing wait shows even outside checked mode.
#pragma once

#include "tensor_cores.h"

namespace wgmma {

constexpr int MOST_PENDING = 64, MOST_COLUMNS = 256;

// A descriptor has room for 18 bits of address, so each shared array is given a place among those.
struct Window { const char* start; uint32_t address, bytes; int region; };

struct Product {
    uint64_t a, b;  // Descriptors. `a` is 0 if A is in registers.
    int columns;
    bool is_transposed, adds;
    uintptr_t caller;
    struct { float* c; uint32_t a[4]; ordering::Time started; int site; } lanes[32];
};

struct Queue { int started, finished, groups, group_ends[MOST_PENDING]; };

Window windows[MAX_SHARED_ARRAYS];
int window_count;
Product products[MAX_THREADS / 32][MOST_PENDING];
Queue queues[MAX_THREADS];
uint32_t block;  // That the queues belong to.

void reset() { window_count = 0, block = ~0u; }

Queue& own_queue() {
    if (block != current_block) memset(queues, 0, sizeof(Queue) * threads::thread_count);
    block = current_block;
    return queues[current_thread];
}

Product& product_at(int number) { return products[current_thread / 32][number % MOST_PENDING]; }

// A matrix in shared memory, of any number of rows (M or N) by 16 (K).
struct Operand {
    uint32_t start, leading, stride, width;  // `width` is the swizzle's, or 16 bytes with none.
    bool is_transposed;
    uintptr_t caller;
    const Window* window = nullptr;

    Operand(uint64_t bits, bool is_transposed, uintptr_t caller)
        : start(16 * (bits & 0x3fff)), leading(16 * (bits >> 16 & 0x3fff)),
          stride(16 * (bits >> 32 & 0x3fff)), width(bits >> 62 ? 256 >> (bits >> 62) : 16),
          is_transposed(is_transposed), caller(caller) {
        for (int i = 0; i < window_count; ++i)
            if (start - windows[i].address < windows[i].bytes) window = &windows[i];
        if (!window) checker::fail(BAD_DESCRIPTOR, sites::finding_at(caller));
    }

    // Chunk `index`, of two for each row. Its eight numbers run along K, or if it is transposed,
    // along the rows.
    struct Chunk { const uint16_t* numbers; int row, k; };
    Chunk chunk(int index) const {
        uint32_t row = is_transposed ? index / 16 * 8 : index / 2;
        uint32_t k = is_transposed ? index % 16 : index % 2 * 8, address = start;
        if (width == 16) address += row / 8 * stride + k / 8 * leading + (row + k) % 8 * 16;
        else if (!is_transposed) address += row / 8 * stride + row % 8 * width + 2 * k;
        else address += 2 * row / width * leading + 2 * row % width + k / 8 * stride + k % 8 * width;
        address ^= (address >> 7) % (width / 16) << 4;  // The swizzle works on address bits.

        const char* at = window->start + address - window->address;
        if (address - window->address + 16ull > window->bytes)
            checker::fail(STRAY_DESCRIPTOR,
                          races::describe({(uintptr_t)at, 16, READ, caller}, window->region));
        return {(const uint16_t*)at, (int)row, (int)k};
    }

    // Widens rows from `first` on into to[k][row - first].
    template <int N> void widen(float (*to)[N], int first, int rows) const {
        for (int index = 2 * first; index < 2 * (first + rows); ++index) {
            auto [numbers, row, k] = chunk(index);
            for (int i = 0; i < 8; ++i)
                to[k + i * !is_transposed][row - first + i * is_transposed] =
                    __builtin_bit_cast(float, (uint32_t)numbers[i] << 16);
        }
    }
};

// The tensor cores may read at any time up to the wait, so each lane answers for a share of the
// chunks twice: when the product starts, and when it has finished.
void check_reads(const Product& product, bool has_finished) {
    int lane = current_thread % 32, strip = current_thread / 32 % 4 * 16;
    auto check = [&](const Operand& operand, int index) {
        races::Event event = {(uintptr_t)operand.chunk(index).numbers, 16, READ, product.caller};
        if (has_finished)
            checker::on_operand_released(event, operand.window->region, product.lanes[lane].started,
                                         product.lanes[lane].site);
        else checker::on_operand_taken(event, operand.window->region);
    };
    if (product.a) check(Operand(product.a, false, product.caller), 2 * strip + lane);
    Operand b(product.b, product.is_transposed, product.caller);
    for (int index = lane; index < 2 * product.columns; index += 32) check(b, index);
}

// One lane works for its whole warp, whose other lanes are asleep.
void multiply(const Product& product) {
    static float left[16][16], right[16][MOST_COLUMNS];  // Both begin with k.
    if (product.a)
        Operand(product.a, false, product.caller).widen(left, current_thread / 32 % 4 * 16, 16);
    for (int lane = 0; lane < 32 && !product.a; ++lane)
        for (int i = 0; i < 4; ++i) {
            int row = lane / 4 + i % 2 * 8, k = lane % 4 * 2 + i / 2 * 8;
            tensor_cores::widen(product.lanes[lane].a[i], left[k][row], left[k + 1][row]);
        }
    Operand(product.b, product.is_transposed, product.caller).widen(right, 0, product.columns);
    for (int row = 0; row < 16; ++row)
        for (int n = 0; n < product.columns; n += 8) {
            float sums[8] = {};
            for (int k = 0; k < 16; ++k)
                for (int i = 0; i < 8; ++i) sums[i] += left[k][row] * right[k][n + i];
            for (int i = 0; i < 8; ++i) {
                float& c = product.lanes[row % 8 * 4 + i / 2].c[n / 2 + row / 8 * 2 + i % 2];
                c = product.adds ? c + sums[i] : sums[i];
            }
        }
}

// Finishes the warp's products up to number `end`.
void finish(int end, uintptr_t caller) {
    Queue& queue = own_queue();
    if (end <= queue.finished) return;
    for (int number = queue.finished; launch->checked && number < end; ++number)
        check_reads(product_at(number), true);
    tensor_cores::gather(0, caller);
    if (current_thread % 32 == 0) {  // The first to wake.
        for (int number = queue.finished; number < end; ++number) multiply(product_at(number));
        if (launch->checked) ordering::warp_barrier(current_thread / 32, ~0u, true);
    }
    queue.finished = end;
    if (launch->checked) accumulators::of_threads[current_thread].finished = end;
}

}  // namespace wgmma

EXPORT uint32_t emu_shared_address(const void* pointer) {
    using namespace wgmma;
    int region = regions::find((uintptr_t)pointer, 1);
    if (region < regions::given) checker::fail(BAD_DESCRIPTOR, sites::finding_at(CALLER));
    Window *window = windows, *end = windows + window_count;
    while (window < end && window->region != region) ++window;
    if (window == end) {
        uint32_t used = window_count++ ? end[-1].address + end[-1].bytes : 1;
        const Region& array = launch->regions[region];
        *window = {(const char*)array.start, (used + 1023) & ~1023, (uint32_t)array.bytes, region};
    }
    return window->address + ((const char*)pointer - window->start);
}

// A comes from `registers`, or if that is null, from where the descriptor `a` says.
EXPORT void emu_wgmma(float* c, int columns, const uint32_t* registers, uint64_t a, uint64_t b,
                      bool is_transposed, bool adds) {
    using namespace wgmma;
    Queue& queue = own_queue();
    if (!registers && !a) checker::fail(BAD_DESCRIPTOR, sites::finding_at(CALLER));
    if (queue.started - queue.finished == MOST_PENDING) finish(queue.started, CALLER);
    Product& product = product_at(queue.started++);
    product.a = a, product.b = b, product.columns = columns, product.caller = CALLER;
    product.is_transposed = is_transposed, product.adds = adds;
    auto& own = product.lanes[current_thread % 32];
    own.c = c;
    if (registers) memcpy(own.a, registers, sizeof own.a);
    if (!launch->checked) return;
    own.started = ++ordering::now, own.site = sites::at(CALLER);
    if (!accumulators::give({(uintptr_t)c, 2ull * columns, queue.started, own.site, false}))
        checker::fail(NO_WGMMA_FENCE, sites::finding_at(CALLER));
    if (registers && !accumulators::lend({(uintptr_t)registers, queue.started, own.site}))
        checker::fail(NO_WGMMA_FENCE, sites::finding_at(CALLER));
    check_reads(product, false);
}

EXPORT void emu_wgmma_fence() {
    if (launch->checked) accumulators::fence();
}

// The warpgroup's threads meet here, which shows up any that has not made the same calls.
EXPORT void emu_wgmma_commit() {
    using namespace wgmma;
    Queue& queue = own_queue();
    int group = queue.groups++, first = current_thread / 128 * 128, next = first;
    queue.group_ends[group % MOST_PENDING] = queue.started, ++threads::progress;
    auto have_all_come = [&] {
        while (next < std::min(first + 128, threads::thread_count) && queues[next].groups > group &&
               queues[next].group_ends[group % MOST_PENDING] == queue.started)
            ++next;
        return next == first + 128;
    };
    if (!threads::wait_until(have_all_come, CALLER)) {
        Finding finding = sites::finding_at(CALLER);
        finding.offset = next;
        checker::fail(SPLIT_WARPGROUP, finding);
    }
}

EXPORT void emu_wgmma_wait(int pending) {
    const wgmma::Queue& queue = wgmma::own_queue();
    if (int done = queue.groups - pending; done > 0)
        wgmma::finish(queue.group_ends[(done - 1) % wgmma::MOST_PENDING], CALLER);
}

EXPORT void emu_proxy_fence() {
    if (launch->checked) ordering::proxy_fence();
}
