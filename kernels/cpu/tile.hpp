#pragma once

#include "kernels/common/tile.hpp"
#include "kernels/cpu/reduce.hpp"
#include "kernels/cpu/tile_products.hpp"

// A task keeps the totals of at most `Body::task_rows` rows and `Body::task_columns` columns in the cache. For each
// chunk of the depth it stages the rows, and then a panel of columns at a time; a few rows of a panel's totals are in
// registers.

namespace ricci::kernel::tile {

#ifdef __AVX512F__
inline constexpr int vector_bytes = 64;
inline constexpr int panel_vectors = 4;
#else
inline constexpr int vector_bytes = 32;
inline constexpr int panel_vectors = 2;
#endif

template <class Body>
class Task {
 public:
  RICCI_FN Task(const Body& body, i64 number)
      : body_(body), tile_(body, number, body.schedule.height, Body::task_columns) {}

  RICCI_FN void run() {
    if constexpr (Body::nested) {
      run_nested();
    } else {
      pair_all(tile_.columns);
      const Body body = body_;  // which no store can change, so that they become vectors
      for_each_total(tile_.columns,
                     [&](const auto& at, i64 output, const auto& total) RICCI_INLINE { put(body, at, output, total); });
    }
  }

 private:
  using Inner = typename Body::Inner;
  static constexpr int fitting = vector_bytes / int(sizeof(typename Body::InnerItem));
  static constexpr int lanes = Body::width < fitting ? Body::width : fitting;
  static constexpr int vectors = Body::width < panel_vectors * lanes ? Body::width / lanes : panel_vectors;
  static constexpr int width = vectors * lanes;
  static constexpr int chunk = Body::chunk;

  RICCI_FN int row_count() const { return int(tile_.rows.end - tile_.rows.begin); }

  /// Stages a side's places `span` at these depths. Each goes to `slot(place, depth)`, counted from the first.
  template <int Number, bool AlongDepth, class Side, class Slot>
  RICCI_FN void stage(Span<i64> span, Span<i64> depth, Side& side, Slot slot) const {
    constexpr int from = Number == 0 ? Body::row_dim : Body::column_dim;
    constexpr int to = Number == 0 ? Body::column_dim : Body::depth_dim;
    constexpr int run_from = AlongDepth ? Body::depth_dim : from;
    constexpr int run_to = AlongDepth ? Body::rank : to;
    const Span<i64> slow = AlongDepth ? span : depth;
    const Span<i64> fast = AlongDepth ? depth : span;
    const auto stage_line = [&](const auto& start, i64 line) RICCI_INLINE {
      const auto stage_run = [&](const auto& first, i64 position, i64 length) RICCI_INLINE {
        RICCI_LANES
        for (i64 k = 0; k < length; ++k) {
          const i64 along = position - fast.begin + k;
          body_.stage(Phase<Number>{}, moved<run_to - 1>(first, k), side,
                      AlongDepth ? slot(line - slow.begin, along) : slot(along, line - slow.begin));
        }
      };
      for_each_run<run_from, run_to>(body_, start, fast.begin, fast.end, fast.end, stage_run);
    };
    for_each_point<(AlongDepth ? from : Body::depth_dim), (AlongDepth ? to : Body::rank)>(
        body_, tile_.origin, slow.begin, slow.end, stage_line);
  }

  RICCI_FN static i64 row_slot(i64 row, i64 deep) {
    return Body::rows_along_depth ? row * chunk + deep : deep * Body::task_rows + row;
  }
  RICCI_FN static i64 column_slot(i64 column, i64 deep) { return Body::fixed_columns ? column : deep * width + column; }

  RICCI_APART void pair(const Body body, int row, int column, Span<i64> depth) {
    // Each loop over lanes becomes one vector operation, which leaves the totals in registers.
    LaneReducers<Inner, lanes> held[Body::height][vectors];
    const auto for_each = [&](auto visit) RICCI_INLINE {
      RICCI_LANES
      for (i64 lane = 0; lane < lanes; ++lane) {
        RICCI_UNROLL_SHORT
        for (int m = 0; m < Body::height; ++m) {
          RICCI_UNROLL_SHORT
          for (int k = 0; k < vectors; ++k) visit(held[m][k], lane, row + m, k * lanes + lane);
        }
      }
    };
    for_each([&](auto& own, i64 lane, i64 m, i64 n) RICCI_INLINE { own.set(lane, totals_[m].get(column + n)); });
    for (i64 k = 0; k < depth.end - depth.begin; ++k) {
      for_each([&](auto& own, i64 lane, i64 m, i64 n) RICCI_INLINE {
        add_to(own, lane, depth.begin + k, [&](auto deliver) RICCI_INLINE {
          body.pair(rows_, row_slot(m, k), columns_, column_slot(n, k), deliver);
        });
      });
    }
    for_each([&](auto& own, i64 lane, i64 m, i64 n) RICCI_INLINE { totals_[m].set(column + n, own.get(lane)); });
  }

  /// Places beyond the end repeat the first.
  RICCI_FN void pair_all(Span<i64> span) {
#ifdef __AVX512BF16__
    if constexpr (HasFactors<Body>) {
      if (multiply(body_, tile_, span, totals_)) return;
    }
#endif
    const int rows = (row_count() + Body::height - 1) / Body::height * Body::height;
    for (int row = 0; row < rows; ++row) empty(totals_[row]);
    for (i64 deep = tile_.depth.begin; deep < tile_.depth.end; deep += chunk) {
      const Span<i64> depth{deep, lesser(deep + chunk, tile_.depth.end)};
      stage<0, Body::rows_along_depth>(tile_.rows, depth, rows_, [](i64 row, i64 k) { return row_slot(row, k); });
      for (int row = row_count(); row < rows; ++row) {
        for (i64 k = 0; k < depth.end - deep; ++k) rows_.copy(row_slot(row, k), rows_, row_slot(0, k));
      }
      for (i64 first = span.begin; first < span.end; first += width) {
        const i64 count = lesser<i64>(width, span.end - first);
        const i64 depths = Body::fixed_columns ? 1 : depth.end - deep;
        stage<1, Body::columns_along_depth>({first, first + count}, {deep, deep + depths}, columns_,
                                            [](i64 column, i64 k) { return column_slot(column, k); });
        for (i64 k = 0; count < width && k < depths; ++k) {
          for (i64 n = count; n < width; ++n) columns_.copy(column_slot(n, k), columns_, column_slot(0, k));
        }
        for (int row = 0; row < rows; row += Body::height) pair(body_, row, int(first - span.begin), depth);
      }
    }
  }

  /// Calls `visit(at, output, total)`.
  template <class Visit>
  RICCI_FN void for_each_total(Span<i64> span, Visit visit) const {
    for (int row = 0; row < row_count(); ++row) {
      const auto visit_run = [&](const auto& first, i64 column, i64 length) RICCI_INLINE {
        const i64 output = tile_.output(tile_.rows.begin + row, column);
        RICCI_LANES
        for (i64 k = 0; k < length; ++k)
          visit(moved<Body::depth_dim - 1>(first, k), output + k, totals_[row].get(column - span.begin + k));
      };
      for_each_run<Body::column_dim, Body::depth_dim>(body_, tile_.point(tile_.rows.begin + row, 0), span.begin,
                                                      span.end, span.end, visit_run);
    }
  }

  RICCI_FN void run_nested() {
    constexpr int folds = Body::task_columns < 16 ? Body::task_columns : 16;
    LaneReducers<typename Body::Reducer, folds> outer[Body::task_rows];
    for (int row = 0; row < row_count(); ++row) empty(outer[row]);
    for (i64 first = tile_.columns.begin; first < tile_.columns.end; first += Body::task_columns) {
      const Span<i64> span{first, lesser(first + Body::task_columns, tile_.columns.end)};
      pair_all(span);
      for (int row = 0; row < row_count(); ++row) {
        const auto fold_run = [&](const auto& start, i64 column, i64 length) RICCI_INLINE {
          RICCI_LANES
          for (i64 k = 0; k < length; ++k) {
            add_to(outer[row], k, column + k, [&](auto deliver) RICCI_INLINE {
              body_.fold(moved<Body::depth_dim - 1>(start, k), totals_[row].get(column - first + k).result(), deliver);
            });
          }
        };
        for_each_run<Body::column_dim, Body::depth_dim>(body_, tile_.point(tile_.rows.begin + row, 0), span.begin,
                                                        span.end, folds, fold_run);
      }
    }
    for (i64 row = tile_.rows.begin; row < tile_.rows.end; ++row)
      put(body_, tile_.point(row, 0), tile_.output(row, 0), merged<folds / 2>(outer[row - tile_.rows.begin]));
  }

  RICCI_FN void put(const Body& body, const typename Body::Point& at, i64 output,
                    const typename Body::Reducer& total) const {
    if constexpr (Body::split) {
      auto* const partials = static_cast<typename Body::Reducer*>(body.schedule.partials);
      partials[tile_.part * count_points<0, Body::outer_rank>(body) + output] = total;
    } else {
      body.template store<1>(at, {body.finish(at, total.result())});
    }
  }

  const Body& body_;
  const Tile<Body> tile_;
  alignas(64) typename Body::template Side0<Body::task_rows * chunk> rows_;
  alignas(64) typename Body::template Side1<(Body::fixed_columns ? 1 : chunk) * width> columns_;
  alignas(64) LaneReducers<Inner, Body::task_columns> totals_[Body::task_rows];
};

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  Task<Body>(body, task).run();
}

using reduce::finish;

}  // namespace ricci::kernel::tile
