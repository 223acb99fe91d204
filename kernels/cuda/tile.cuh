#pragma once

#include "kernels/common/tile.hpp"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/tile_products.cuh"

// A thread holds `Body::height` by `Body::width` totals. While the block pairs one chunk of the depth from shared
// memory, the next is on its way through registers.

namespace ricci::kernel::tile {

template <class Body, int Number, int N>
using Side = If<Number == 0, typename Body::template Side0<N>, typename Body::template Side1<N>>;

/// One side of a block's tile, along which there are `Threads` threads with `Own` places each.
template <class Body, int Number, int Threads, int Own, bool AlongDepth>
class Stage {
 public:
  using Index = typename Body::Index;
  static constexpr int length = Threads * Own;
  /// Padded, so that threads along the depth write to different banks.
  static constexpr int pitch = length < 4 ? length : length + 4;
  using Shared = Side<Body, Number, Body::chunk * pitch>;

  /// A thread's places come in runs of four, so that neighbouring threads read neighbouring packs.
  RICCI_FN static int place(int thread, int k) {
    return Own < 4 ? thread * Own + k : (k / 4 * Threads + thread) * 4 + k % 4;
  }

  /// Places and depths beyond the end repeat the last.
  RICCI_FN void fetch(const Tile<Body>& tile, Span<Index> span, Index deep) {
    RICCI_UNROLL
    for (int k = 0; k < count; ++k) {
      const Index own = lesser(span.begin + place_of(k), span.end - 1);
      const auto at =
          tile.point(Number == 0 ? own : 0, Number == 0 ? 0 : own, lesser(deep + depth_of(k), tile.depth.end - 1));
      tile.body.stage(Phase<Number>{}, at, fetched_, k);
    }
  }

  RICCI_FN void publish(Shared& shared) const {
    RICCI_UNROLL
    for (int k = 0; k < count; ++k) shared.copy(depth_of(k) * pitch + place_of(k), fetched_, k);
  }

 private:
  static constexpr int total = length * Body::chunk;
  static constexpr int count = (total + Body::threads - 1) / Body::threads;

  RICCI_FN static int item(int k) {
    return int(u32(thread_number()) % (total < Body::threads ? total : Body::threads)) + k * Body::threads;
  }
  RICCI_FN static int place_of(int k) { return AlongDepth ? u32(item(k)) / Body::chunk : u32(item(k)) % length; }
  RICCI_FN static int depth_of(int k) { return AlongDepth ? u32(item(k)) % Body::chunk : u32(item(k)) / length; }

  Side<Body, Number, count> fetched_;
};

/// Every thread of the block must make the same calls.
template <class Body>
class Block {
 public:
  using Index = typename Body::Index;
  static constexpr int across = Body::threads / Body::threads_down;
  using Rows = Stage<Body, 0, Body::threads_down, Body::height, Body::rows_along_depth>;
  using Columns = Stage<Body, 1, across, Body::width, Body::columns_along_depth>;

  RICCI_FN explicit Block(const Body& body) : body_(body), tile_(body, block_number(), Rows::length, Columns::length) {}

  RICCI_FN void run() {
    if constexpr (Body::nested) {
      run_nested();
    } else {
      pair_all(tile_.columns);
      RICCI_UNROLL
      for (int m = 0; m < Body::height; ++m) {
        RICCI_UNROLL
        for (int n = 0; n < Body::width; n += Body::lanes)
          put<Body::lanes>(row(m), column(tile_.columns, n), totals_[m] + n);
      }
    }
  }

 private:
  struct Shared {
    typename Rows::Shared rows;
    If<Body::fixed_columns, u8, typename Columns::Shared> columns;
  };

  RICCI_FN Index row(int m) const { return tile_.rows.begin + Rows::place(y_, m); }
  RICCI_FN Index column(Span<Index> span, int n) const { return span.begin + Columns::place(x_, n); }

  RICCI_FN void pair(const Shared& shared, int deep, Index position) {
    Side<Body, 0, Body::height> rows;
    RICCI_UNROLL
    for (int m = 0; m < Body::height; ++m) rows.copy(m, shared.rows, deep * Rows::pitch + Rows::place(y_, m));
    if constexpr (!Body::fixed_columns) {
      RICCI_UNROLL
      for (int n = 0; n < Body::width; ++n)
        columns_.copy(n, shared.columns, deep * Columns::pitch + Columns::place(x_, n));
    }
    RICCI_UNROLL
    for (int m = 0; m < Body::height; ++m) {
      RICCI_UNROLL
      for (int n = 0; n < Body::width; ++n)
        body_.pair(rows, m, columns_, n, [&, m, n](auto... item) { totals_[m][n].add(item..., position); });
    }
  }

  RICCI_FN void pair_all(Span<Index> span) {
    RICCI_UNROLL
    for (int n = 0; n < Body::width; ++n) {
      if constexpr (Body::fixed_columns)
        body_.stage(Phase<1>{}, tile_.point(0, lesser(column(span, n), span.end - 1)), columns_, n);
      RICCI_UNROLL
      for (int m = 0; m < Body::height; ++m) totals_[m][n] = Body::Inner::none();
    }
    Rows rows;
    Columns columns;
    const auto fetch = [&](Index deep) {
      rows.fetch(tile_, tile_.rows, deep);
      if constexpr (!Body::fixed_columns) columns.fetch(tile_, span, deep);
    };
    fetch(tile_.depth.begin);
    for (Index deep = tile_.depth.begin; deep < tile_.depth.end; deep += Body::chunk) {
      Shared& shared = shared_memory<Shared>(2)[buffer_ ^= 1];
      rows.publish(shared.rows);
      if constexpr (!Body::fixed_columns) columns.publish(shared.columns);
      sync_block();  // this chunk's writes before its reads, and the last chunk's reads before the next one's writes
      const Index left = tile_.depth.end - deep;
      if (left > Body::chunk) fetch(deep + Body::chunk);
      if (left >= Body::chunk) {
        RICCI_UNROLL_BY(Body::unrolled)
        for (int k = 0; k < Body::chunk; ++k) pair(shared, k, deep + k);
      } else {
        RICCI_NO_UNROLL
        for (int k = 0; k < left; ++k) pair(shared, k, deep + k);
      }
    }
  }

  RICCI_FN void run_nested() {
    typename Body::Reducer outer[Body::height];
    RICCI_UNROLL
    for (auto& total : outer) total = Body::Reducer::none();
    for (Span<Index> span = tile_.columns; span.begin < span.end; span.begin += Columns::length) {
      pair_all(span);
      RICCI_UNROLL
      for (int n = 0; n < Body::width; ++n) {
        const Index own = column(span, n);
        if (own >= span.end) continue;
        RICCI_UNROLL
        for (int m = 0; m < Body::height; ++m) {
          body_.fold(tile_.point(lesser(row(m), tile_.rows.end - 1), own), totals_[m][n].result(),
                     [&, m](auto... item) { outer[m].add(item..., own); });
        }
      }
    }
    RICCI_UNROLL
    for (int m = 0; m < Body::height; ++m) {
      merge_lanes(outer[m], across);
      if (x_ == 0) put<1>(row(m), 0, outer + m);
    }
  }

  /// The columns are whole packs of `N`.
  template <int N>
  RICCI_FN void put(Index own_row, Index first, const typename Body::Reducer* totals) const {
    if (own_row >= tile_.rows.end || first >= tile_.columns.end) return;
    const auto at = tile_.point(own_row, first);
    Pack<typename Body::Value, N> values;
    RICCI_UNROLL
    for (int k = 0; k < N; ++k) {
      if constexpr (Body::split) {
        auto* const partials = static_cast<typename Body::Reducer*>(body_.schedule.partials);
        partials[tile_.output(own_row, first + k) * body_.schedule.parts + tile_.part] = totals[k];
      } else {
        values[k] = body_.finish(moved<Body::lane_dim>(at, k), totals[k].result());
      }
    }
    if constexpr (!Body::split) body_.store(at, values);
  }

  const Body& body_;
  const Tile<Body> tile_;
  const int x_ = int(u32(thread_number()) % across);
  const int y_ = int(u32(thread_number()) / across);
  int buffer_ = 0;
  Side<Body, 1, Body::width> columns_;
  typename Body::Inner totals_[Body::height][Body::width];
};

template <class Body>
RICCI_FN void run(const Body& body) {
  If<HasFactors<Body>, ProductBlock<Body>, Block<Body>>(body).run();
}

template <class Body>
RICCI_FN void finish(const Body& body) {
  if constexpr (HasFactors<Body>) {
    finish_products(body);
  } else {
    reduce::finish(body);
  }
}

}  // namespace ricci::kernel::tile
