#pragma once

#include "kernels/cuda/tile_factors.cuh"

// A tile whose pairs are products, on tensor cores. A warp holds `Body::height` by `Body::width` totals, and there are
// `Body::threads_down` warps down a block. While it multiplies one chunk, the next `Body::buffers - 1` are on their
// way. The totals then go through shared memory, so that a thread has neighbouring columns of one row for the sinks.

namespace ricci::kernel::tile {

/// The total of `at`'s row and column over these depths, as the loop has it.
template <class Body>
RICCI_COLD typename Body::Inner pair_in_order(const Body& body, typename Body::Point at,
                                              Span<typename Body::Index> depth) {
  auto total = Body::Inner::none();
  RICCI_NO_UNROLL
  for (auto deep = depth.begin; deep < depth.end; ++deep) {
    locate<Body::depth_dim, Body::rank>(body, deep, at);
    typename Body::template Side0<1> row;
    typename Body::template Side1<1> column;
    body.stage(Phase<0>{}, at, row, 0);
    body.stage(Phase<1>{}, at, column, 0);
    body.pair(row, 0, column, 0, [&](auto... item) { total.add(item..., deep); });
  }
  return total;
}

/// Every thread of the block must make the same calls.
template <class Body>
class ProductBlock {
 public:
  RICCI_FN explicit ProductBlock(const Body& body) : body_(body), tile_(body, block_number(), height, width) {}

  RICCI_FN void run() {
    if constexpr (Body::nested) {
      run_nested();
    } else {
      multiply(tile_.columns.begin);
      put_all();
    }
  }

 private:
  using Index = typename Body::Index;
  using Point = typename Body::Point;
  using Reducer = typename Body::Reducer;
  static constexpr int warps_across = Body::threads / warp_size / Body::threads_down;
  static constexpr int height = Body::threads_down * Body::height;
  static constexpr int width = warps_across * Body::width;
  using Rows = Factor<Body, 0, height>;
  using Columns = Factor<Body, 1, width>;
  using Word = typename Rows::Word;
  using Total = If<Integer<typename Rows::Element>, i32, Computed<typename Rows::Element>>;
  using Totals = Total[Body::height / 16][Body::width / 8][4];
  static constexpr int pitch = width + (Body::nested ? 2 : totals_padding);  ///< so that rows start in different banks

  struct Chunk {
    typename Rows::Run rows[Rows::size];
    typename Columns::Run columns[Columns::size];
  };

  struct Fragments {
    Word rows[Body::height / 16][4];
    Word columns[Body::width / 16][4];
  };

  RICCI_FN static u32 first_row() { return u32(thread_number()) / warp_size / warps_across * Body::height; }
  RICCI_FN static u32 first_column() { return u32(thread_number()) / warp_size % warps_across * Body::width; }
  RICCI_FN static Total* shared_totals() { return shared_memory<Total>(height * pitch); }

  /// Where a column is in its row. A thread that reads eight does so in two halves, which are apart.
  RICCI_FN static u32 spot_of(u32 column) {
    return Body::lanes < 8 ? column : column / 4 % 2 * (width / 2 + 4) + column / 8 * 4 + column % 4;
  }

  /// Leaves the totals of the columns from `first` in shared memory.
  RICCI_FN void multiply(Index first) const {
    Chunk* const chunks = shared_memory<Chunk>(Body::buffers);
    const auto depth = depths_with_items(tile_, {first, lesser(first + width, tile_.columns.end)}, Body::chunk);
    Rows rows(tile_, tile_.rows.begin, depth.begin);
    Columns columns(tile_, first, depth.begin);
    const Index count = (depth.end - depth.begin + Body::chunk - 1) / Body::chunk;
    const auto fetch = [&](Chunk& chunk, bool exists, int part, int parts) {
      rows.fetch(chunk.rows, exists, part, parts);
      columns.fetch(chunk.columns, exists, part, parts);
    };
    const auto publish = [&](Chunk& chunk, bool exists) {
      end_copy_group();
      rows.publish(chunk.rows, exists);
      columns.publish(chunk.columns, exists);
    };
    RICCI_NO_UNROLL
    for (int k = 0; k < Body::buffers - 1; ++k) {
      fetch(chunks[k], k < count, 0, 1);
      publish(chunks[k], k < count);
    }
    Totals totals{};
    // A chunk that is needed next must start at once.
    constexpr int parts = Body::buffers > 2 ? Rows::steps : 1;
    int current = 0;
    int vacant = Body::buffers - 1;
    RICCI_NO_UNROLL
    for (Index left = count; left > 0; --left) {
      await_copy_groups<Body::buffers - 2>();
      sync_block();  // this chunk's writes before its reads, and the last chunk's reads before the writes in its place
      RICCI_UNROLL
      for (int step = 0; step < Rows::steps; ++step) {
        const Fragments fragments = read_fragments(chunks[current], step);
        if (step < parts) fetch(chunks[vacant], left >= Body::buffers, step, parts);
        add_products(totals, fragments);
      }
      publish(chunks[vacant], left >= Body::buffers);
      vacant = current;
      current = current + 1 == Body::buffers ? 0 : current + 1;
    }
    await_copy_groups<0>();
    sync_block();  // the chunks' reads and writes before the totals take their place
    share(totals);
    sync_block();  // the totals' writes before their reads
  }

  RICCI_FN static Fragments read_fragments(const Chunk& chunk, int step) {
    Fragments own;
    RICCI_UNROLL
    for (int m = 0; m < Body::height / 16; ++m)
      Rows::read_fragment(own.rows[m], chunk.rows, first_row() + 16 * m, step);
    RICCI_UNROLL
    for (int n = 0; n < Body::width / 16; ++n)
      Columns::read_fragment(own.columns[n], chunk.columns, first_column() + 16 * n, step);
    return own;
  }

  RICCI_FN static void add_products(Totals& totals, const Fragments& own) {
    RICCI_UNROLL
    for (int n = 0; n < Body::width / 8; ++n) {
      RICCI_UNROLL
      for (int m = 0; m < Body::height / 16; ++m) {
        multiply_elements<typename Rows::Element, typename Columns::Element>(
            totals[m][n], own.rows[m], own.columns[n / 2][n % 2 * 2], own.columns[n / 2][n % 2 * 2 + 1]);
      }
    }
  }

  RICCI_FN static void share(const Totals& totals) {
    const int lane = int(u32(thread_number()) % warp_size);
    Total* const corner = shared_totals() + first_row() * pitch + spot_of(first_column());
    RICCI_UNROLL
    for (int m = 0; m < Body::height / 8; ++m) {
      RICCI_UNROLL
      for (int n = 0; n < Body::width / 8; ++n) {
        Total* const line = corner + (m / 2 * 16 + Rows::place(m % 2, lane / 4)) * pitch + spot_of(n / 2 * 16);
        const Pack<Total, 2> two{totals[m / 2][n][m % 2 * 2], totals[m / 2][n][m % 2 * 2 + 1]};
        Total* const first = line + spot_of(Columns::place(n % 2, lane % 4 * 2));
        if (Columns::place(0, 1) == 1) {
          store_pack(reinterpret_cast<Pack<Total, 2>*>(first), two);
        } else {
          first[0] = two[0];
          first[Columns::place(0, 1)] = two[1];
        }
      }
    }
  }

  /// The totals of `N` columns. A filter's 0 that meets an infinity or a NaN makes a NaN which the loop may not have.
  template <int N>
  RICCI_FN Lanes<typename Body::Inner, N> totals_at(int row, int column, const Point& at) const {
    constexpr int most = N < 4 ? N : 4;
    Pack<Total, most> sums[N / most];
    RICCI_UNROLL
    for (int k = 0; k < N; k += most)
      sums[k / most] =
          load_pack(reinterpret_cast<const Pack<Total, most>*>(shared_totals() + row * pitch + spot_of(column + k)));
    Lanes<typename Body::Inner, N> totals;
    bool has_nan = false;
    RICCI_UNROLL
    for (int k = 0; k < N; ++k) {
      totals[k] = {typename Body::InnerItem(sums[k / most][k % most])};
      if (!body_.factor(Phase<2>{}, moved<Body::depth_dim - 1>(at, k))) totals[k] = Body::Inner::none();
      has_nan |= op::isnan(totals[k].value);
    }
    if (!Body::is_filtered || !has_nan) return totals;
    RICCI_UNROLL
    for (int k = 0; k < N; ++k) {
      if (op::isnan(totals[k].value)) totals[k] = pair_in_order(body_, moved<Body::depth_dim - 1>(at, k), tile_.depth);
    }
    return totals;
  }

  /// The columns are whole packs.
  RICCI_FN void put_all() const {
    constexpr int lanes = Body::lanes;
    constexpr int across = width / lanes < Body::threads ? width / lanes : Body::threads;
    constexpr int down = Body::threads / across;
    const int top = int(u32(thread_number()) / across);
    const Point by = located<Body::row_dim, Body::column_dim>(body_, down);
    const int rows = int(tile_.rows.end - tile_.rows.begin);
    for (int column = int(u32(thread_number()) % across) * lanes; column < tile_.columns.end - tile_.columns.begin;
         column += across * lanes) {
      Point at = tile_.point(tile_.rows.begin + top, tile_.columns.begin + column);
      RICCI_UNROLL_BY(Body::unrolled)
      for (int row = top; row < rows; row += down) {
        put(at, tile_.output(tile_.rows.begin + row, tile_.columns.begin + column), totals_at<lanes>(row, column, at));
        advance<Body::row_dim, Body::column_dim>(body_, at, by);
      }
    }
  }

  template <int N>
  RICCI_FN void put(const Point& at, i64 output, const Lanes<Reducer, N>& totals) const {
    if constexpr (Body::split) {
      auto* const partials = static_cast<Reducer*>(body_.schedule.partials);
      Reducer* const first = partials + i64{tile_.part} * count_points<0, Body::outer_rank>(body_) + output;
      if constexpr (N == 1) {
        *first = totals[0];
      } else {
        store_pack(reinterpret_cast<Pack<Reducer, N>*>(first), bit_cast<Pack<Reducer, N>>(totals));
      }
    } else {
      Pack<typename Body::Value, N> values;
      RICCI_UNROLL
      for (int k = 0; k < N; ++k) values[k] = body_.finish(moved<Body::lane_dim>(at, k), totals[k].result());
      body_.store(at, values);
    }
  }

  /// `across` neighbouring threads fold the columns of one row.
  RICCI_FN void run_nested() const {
    constexpr int across = Body::threads > height ? Body::threads / height : 1;
    constexpr int down = Body::threads / across;
    const int left = int(u32(thread_number()) % across);
    const int top = int(u32(thread_number()) / across);
    const Point by = located<Body::column_dim, Body::depth_dim>(body_, across);
    const auto row_of = [&](int m) { return lesser(tile_.rows.begin + top + m * down, tile_.rows.end - 1); };
    Lanes<Reducer, 1> outer[height / down];
    RICCI_UNROLL
    for (auto& total : outer) total[0] = Reducer::none();
    for (Index first = tile_.columns.begin; first < tile_.columns.end; first += width) {
      multiply(first);
      const int columns = int(lesser(Index{width}, tile_.columns.end - first));
      RICCI_UNROLL
      for (int m = 0; m < height / down; ++m) {
        Point at = tile_.point(row_of(m), first + left);
        RICCI_UNROLL_BY(Body::unrolled)
        for (int column = left; column < columns; column += across) {
          body_.fold(at, totals_at<1>(top + m * down, column, at)[0].result(),
                     [&, m, column](auto... item) { outer[m][0].add(item..., first + column); });
          advance<Body::column_dim, Body::depth_dim>(body_, at, by);
        }
      }
      sync_block();  // the totals' reads before the next chunks take their place
    }
    RICCI_UNROLL
    for (int m = 0; m < height / down; ++m) {
      merge_lanes(outer[m][0], across);
      if (left == 0 && tile_.rows.begin + top + m * down < tile_.rows.end)
        put(tile_.point(row_of(m), 0), tile_.output(row_of(m), 0), outer[m]);
    }
  }

  const Body& body_;
  const Tile<Body> tile_;
};

/// Each part's totals lie together. `finish_lanes` threads share an output.
template <class Body>
RICCI_FN void finish_products(const Body& body) {
  const i64 outputs = count_points<0, Body::outer_rank>(body);
  const i64 output = (i64{block_number()} * Body::threads + thread_number()) / finish_lanes;
  const int lane = int(u32(thread_number()) % finish_lanes);
  const auto* const partials = static_cast<const typename Body::Reducer*>(body.schedule.partials);
  auto total = Body::Reducer::none();
  RICCI_UNROLL_BY(8)
  for (int part = lane; part < int(body.schedule.parts); part += finish_lanes)
    total.merge(partials[part * outputs + lesser(output, outputs - 1)]);
  merge_lanes(total, finish_lanes);
  if (lane != 0 || output >= outputs) return;
  const auto at = located<0, Body::outer_rank>(body, typename Body::Index(output));
  body.template store<1>(at, {body.finish(at, total.result())});
}

}  // namespace ricci::kernel::tile
