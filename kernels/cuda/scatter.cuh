#pragma once

#include "kernels/cuda/packs.cuh"

// Updates meet by atomic addition: in a block's private bins first, where those fit in shared memory.

namespace ricci::kernel::scatter {

struct Schedule {
  void* totals;
  i64 bins;
  i64 copies;  ///< of the private bins, a power of two: neighbouring threads use different ones
  i64 packs;
};

template <bool Global, class T>
RICCI_FN void add_to(T* bin, T item) {
  if constexpr (IsComplex<T>) {
    add_to<Global>(&bin->re, item.re);
    add_to<Global>(&bin->im, item.im);
  } else if constexpr (Global && is_same<T, f32>) {
    // The hardware's float32 addition in global memory flushes subnormals to zero.
    if (!(op::fabs(item) < 0x1p-100F)) {
      atomic_add(bin, item);
    } else if (item != 0) {
      auto* const word = reinterpret_cast<u32*>(bin);
      for (u32 old = load_relaxed(word); !compare_and_swap(word, old, bit_cast<u32>(bit_cast<f32>(old) + item));)
        old = load_relaxed(word);
    }
  } else {
    atomic_add(bin, item);
  }
}

template <class Body, class Add>
RICCI_FN void add_updates(const Body& body, Add add) {
  using Index = typename Body::Index;
  constexpr Index tile = Body::threads * Body::packs;
  const auto end = Index(body.schedule.packs);
  for (i64 first = i64{block_number()} * tile + thread_number(); first < end; first += i64{block_count()} * tile) {
    visit_packs<0, Body::rank>(body, {}, Index(first), Body::threads, end,
                               [&](const auto& at, const auto& in, auto width) {
                                 RICCI_UNROLL
                                 for (int lane = 0; lane < width.value; ++lane)
                                   body.run(moved<Body::rank - 1>(at, lane), in, lane, add);
                               });
  }
}

template <class Body>
RICCI_FN void run(const Body& body) {
  using Item = typename Body::Item;
  using Total = typename Body::Total;
  auto* const totals = static_cast<Total*>(body.schedule.totals);
  if constexpr (!Body::private_bins) {
    add_updates(body, [&](i64 bin, Item item) { add_to<true>(totals + bin, convert<Total>(item)); });
  } else {
    auto* const own = shared_memory<Item>(body.schedule.bins * body.schedule.copies);
    const int bins = int(body.schedule.bins);
    const int copies = int(body.schedule.copies);
    const int copy = thread_number() & (copies - 1);
    for (int k = thread_number(); k < bins * copies; k += Body::threads) own[k] = {};
    sync_block();  // the zeros, before any update
    add_updates(body, [&](i64 bin, Item item) { add_to<false>(own + (int(bin) * copies + copy), item); });
    sync_block();  // every update, before the bins are read
    for (int bin = thread_number(); bin < bins; bin += Body::threads) {
      Total total{};
      // Each thread starts at its own copy, so that a warp reads different banks.
      for (int k = 0; k < copies; ++k)
        total = op::add(total, convert<Total>(own[bin * copies + ((copy + k) & (copies - 1))]));
      if (convert<bool>(total)) add_to<true>(totals + bin, total);
    }
  }
}

}  // namespace ricci::kernel::scatter
