#pragma once

#include "kernels/cpu/bundle.hpp"

// Sorts a bundle of rows by a bitonic network, three stages at a time in registers. The network is that of the next
// power of two, in which the columns beyond the end are absent, and so never move.

namespace ricci::kernel::sort_rows {

using Schedule = RowsInOrder;

template <class Column>
struct Network {
  Column* columns;
  i64 count;

  /// Applies `stages` to `N` columns, whose positions rise.
  template <int N, class Position, class Stages>
  RICCI_FN void in_registers(Position position, Stages stages) const {
    Column held[N];
    const auto apply = [&](bool is_whole) RICCI_INLINE {
      RICCI_UNROLL_SHORT
      for (int k = 0; k < N; ++k) held[k] = is_whole || position(k) < count ? columns[position(k)] : Column::absent();
      stages(held);
      RICCI_UNROLL_SHORT
      for (int k = 0; k < N; ++k) {
        if (is_whole || position(k) < count) columns[position(k)] = held[k];
      }
    };
    position(N - 1) < count ? apply(true) : apply(false);
  }

  /// Sorts each `size` columns, which are bitonic, from `first` up to `end`.
  template <int N = 8>
  RICCI_APART void sort_bitonic(i64 first, i64 end, i64 size) const {
    if constexpr (N > 2) {
      if (size < N) return sort_bitonic<N / 2>(first, end, size);
    }
    const i64 stride = size / N;
    for (i64 start = first; start < lesser(end, count); start += size) {
      for (i64 at = start; at < lesser(start + stride, count - stride); ++at)
        in_registers<N>([&](int k) RICCI_INLINE { return at + k * stride; },
                        [](Column* held) RICCI_INLINE { entries::sort_bitonic<N>(held); });
      if (stride > 1) sort_bitonic(start, start + size, stride);
    }
  }

  RICCI_APART void sort(i64 first, i64 size) const {
    if (first >= count) return;
    if (size == 8)
      return in_registers<8>([&](int k) RICCI_INLINE { return first + k; },
                             [](Column* held) RICCI_INLINE { entries::sort<8>(held); });
    sort(first, size / 2);
    if (first + size / 2 >= count) return;
    sort(first + size / 2, size / 2);
    const i64 stride = size / 8;
    for (i64 offset = 0; offset < stride; ++offset) {
      in_registers<8>([&](int k) RICCI_INLINE { return first + k * stride + (k < 4 ? offset : stride - 1 - offset); },
                      [](Column* held) RICCI_INLINE { entries::merge_halves<8>(held); });
    }
    sort_bitonic(first, first + size, stride);
  }
};

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  using Bundle = entries::Bundle<Body>;
  using Column = typename Bundle::Column;
  const i64 count = row_items(body);
  Bundle::for_each(body, task, [&](Bundle& bundle) RICCI_INLINE {
    Column columns[Body::capacity];
    for (i64 first = 0; first < count; first += Bundle::chunk)
      bundle.read(first, lesser(Bundle::chunk, count - first), columns + first);
    Network<Column>{columns, count}.sort(0, Body::capacity);
    bundle.take(columns, count);
  });
}

}  // namespace ricci::kernel::sort_rows
