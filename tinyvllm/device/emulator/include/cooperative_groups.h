// Cooperative groups: the block, its tiles, the lanes that are running together, and the grid's
// ranks.
#pragma once
#include "integers.h"

namespace cooperative_groups {

// Any group. One that fits in a warp is a mask of lanes, and a larger one a run of threads.
class thread_group {
protected:
    unsigned count, lanes, parent_rank = 0, parent_count = 1;
    bool is_block = false;

public:
    thread_group(unsigned count, unsigned lanes) : count(count), lanes(lanes) {}

    unsigned size() const { return count; }
    unsigned num_threads() const { return count; }
    unsigned thread_rank() const {
        return lanes ? __popc(lanes & ((1u << emu::lane()) - 1)) : emu::thread_rank() % count;
    }

    void sync() const {
        if (is_block) __syncthreads();
        else if (lanes) __syncwarp(lanes);
        else emu_tile_shuffle(count, 0, 0);
    }

    // The tile of `size` ranks in which this thread is.
    thread_group emu_tile(unsigned size) const {
        unsigned first = thread_rank() / size * size, mask = 0;
        for (unsigned rank = first; rank < first + size && rank < count && size <= 32; ++rank)
            mask |= 1u << (lanes ? __fns(lanes, 0, rank + 1) : rank % 32);
        thread_group tile(lanes ? __popc(mask) : size, mask);
        tile.parent_rank = first / size, tile.parent_count = (count + size - 1) / size;
        return tile;
    }
};

struct thread_block : thread_group {
    thread_block() : thread_group(blockDim.x * blockDim.y * blockDim.z, 0) { is_block = true; }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 dim_threads() { return blockDim; }
    static dim3 group_dim() { return blockDim; }
};

// A group whose threads can hand each other values.
struct coalesced_group : thread_group {
    coalesced_group(const thread_group& group) : thread_group(group) {}
    // As on a GPU, a whole block cannot shuffle or reduce. Take its tiles.
    coalesced_group(const thread_block& block) = delete;

    unsigned meta_group_rank() const { return parent_rank; }
    unsigned meta_group_size() const { return parent_count; }

    template <class T> T shfl(T value, int source) const {
        unsigned rank = (unsigned)source % count;
        for (size_t done = 0; done < sizeof(T); done += 8) {
            unsigned long long word = 0;
            size_t bytes = min(sizeof(T) - done, sizeof word);
            memcpy(&word, (char*)&value + done, bytes);
            word = lanes ? emu_shuffle(lanes, word, __fns(lanes, 0, rank + 1))
                         : emu_tile_shuffle(count, word, rank);
            memcpy((char*)&value + done, &word, bytes);
        }
        return value;
    }
    template <class T> T shfl_down(T value, unsigned by) const {
        return from(value, thread_rank() + by);
    }
    template <class T> T shfl_up(T value, unsigned by) const {
        return from(value, thread_rank() - by);
    }
    template <class T> T shfl_xor(T value, unsigned by) const {
        return from(value, thread_rank() ^ by);
    }

    int any(int vote) const {
        if (lanes) return __any_sync(lanes, vote);
        for (unsigned by = 1; by < count; by *= 2) vote |= shfl_xor(vote, by);
        return vote != 0;
    }
    int all(int vote) const { return !any(!vote); }
    unsigned ballot(int vote) const { return by_rank(__ballot_sync(lanes, vote)); }
    template <class T> unsigned match_any(T value) const {
        return by_rank(__match_any_sync(lanes, value));
    }
    template <class T> unsigned match_all(T value, int& are_same) const {
        return by_rank(__match_all_sync(lanes, value, &are_same));
    }

    template <class T> coalesced_group emu_those_with(T label) const {
        unsigned same = __match_any_sync(lanes, label);
        return thread_group(__popc(same), same);
    }

private:
    template <class T> T from(T value, unsigned rank) const {
        return shfl(value, rank < count ? rank : thread_rank());
    }

    unsigned by_rank(unsigned chosen) const {
        unsigned result = 0, rank = 0;
        for (unsigned left = lanes; left; left &= left - 1)
            result |= (unsigned)!!(chosen & left & -left) << rank++;
        return result;
    }
};

template <unsigned SIZE, class Parent = void> struct thread_block_tile : coalesced_group {
    static_assert(SIZE && SIZE <= 512 && !(SIZE & (SIZE - 1)),
                  "a tile has 1, 2, 4, ... or 512 threads");
    explicit thread_block_tile(const thread_group& group) : coalesced_group(group) {}
    template <class Other>
    thread_block_tile(const thread_block_tile<SIZE, Other>& tile) : coalesced_group(tile) {}
    static constexpr unsigned size() { return SIZE; }
    static constexpr unsigned num_threads() { return SIZE; }
};

struct grid_group {
    static dim3 block_index() { return blockIdx; }
    static dim3 dim_blocks() { return gridDim; }
    static dim3 group_dim() { return gridDim; }
    static unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
    static unsigned long long block_rank() {
        return blockIdx.x + gridDim.x * (blockIdx.y + 1ull * gridDim.y * blockIdx.z);
    }
    static unsigned long long num_threads() { return num_blocks() * thread_block().size(); }
    static unsigned long long size() { return num_threads(); }
    static unsigned long long thread_rank() {
        return block_rank() * thread_block().size() + emu::thread_rank();
    }
    static bool is_valid() { return false; }  // For a sync, which needs a cooperative launch.
};

template <unsigned MOST_THREADS = 1024> struct block_tile_memory { char unused; };

inline thread_block this_thread_block() { return {}; }
template <unsigned MOST> thread_block this_thread_block(block_tile_memory<MOST>&) { return {}; }
inline grid_group this_grid() { return {}; }
inline thread_block_tile<1> this_thread() {
    return thread_block_tile<1>(thread_block().emu_tile(1));
}

inline coalesced_group coalesced_threads() {
    unsigned lanes = __activemask();
    return thread_group(__popc(lanes), lanes);
}

template <unsigned SIZE, class Parent>
thread_block_tile<SIZE, Parent> tiled_partition(const Parent& parent) {
    return thread_block_tile<SIZE, Parent>(parent.emu_tile(SIZE));
}
inline coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
    return parent.emu_tile(size);
}
template <class T> coalesced_group labeled_partition(const coalesced_group& parent, T label) {
    return parent.emu_those_with(label);
}
inline coalesced_group binary_partition(const coalesced_group& parent, bool side) {
    return parent.emu_those_with(side);
}

template <class Group> void sync(const Group& group) { group.sync(); }
template <class Group> auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> auto group_size(const Group& group) { return group.size(); }

template <class Group, class Work, class... T>
void invoke_one(const Group& group, Work work, T... arguments) {
    if (group.thread_rank() == 0) work(arguments...);
}
template <class Work, class... T>
auto invoke_one_broadcast(const coalesced_group& group, Work work, T... arguments) {
    return group.shfl(
        group.thread_rank() == 0 ? work(arguments...) : decltype(work(arguments...))(), 0);
}

}  // namespace cooperative_groups
