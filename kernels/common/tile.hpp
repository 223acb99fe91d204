#pragma once

#include "kernels/common/points.hpp"

// A reduction whose item pairs values of a row (side 0) with values of a column (side 1), at each depth. The dimensions
// are the batch, the rows, the columns and the depth. Each side's values are computed once for a tile, and staged.
//
// With `Body::fixed_columns`, a column's values do not change with the depth. With `Body::nested`, the columns are not
// outputs: `fold` reduces over them too. The parts share out the columns if so, and otherwise the depth; the reduce
// skeleton's `finish` merges them.

namespace ricci::kernel::tile {

template <class Index>
struct Span {
  Index begin;
  Index end;
};

/// What one block or task covers.
template <class Body>
struct Tile {
  using Index = typename Body::Index;
  using Point = typename Body::Point;

  const Body& body;
  Point origin{};
  Index batch;
  Index part;
  Span<Index> rows;
  Span<Index> columns;
  Span<Index> depth;

  RICCI_FN Tile(const Body& given, Index number, Index height, Index width) : body(given) {
    const Schedule& schedule = body.schedule;
    const auto next_span = [&](i64 count, Index length, Index total) {
      const Index begin = number % Index(count) * length;
      number /= Index(count);
      return Span<Index>{begin, lesser(begin + length, total)};
    };
    columns = next_span(schedule.across, width, column_count());
    rows = next_span(schedule.down, height, row_count());
    depth = {0, count_points<Body::depth_dim, Body::rank>(body)};
    part = number % Index(schedule.parts);
    (Body::nested ? columns : depth) =
        next_span(schedule.parts, Index(schedule.part_length), Body::nested ? column_count() : depth.end);
    locate<0, Body::row_dim>(body, batch = number, origin);
  }

  RICCI_FN Index row_count() const { return count_points<Body::row_dim, Body::column_dim>(body); }
  RICCI_FN Index column_count() const { return count_points<Body::column_dim, Body::depth_dim>(body); }

  RICCI_FN Point point(Index row, Index column, Index deep = 0) const {
    Point at = origin;
    locate<Body::row_dim, Body::column_dim>(body, row, at);
    locate<Body::column_dim, Body::depth_dim>(body, column, at);
    locate<Body::depth_dim, Body::rank>(body, deep, at);
    return at;
  }

  RICCI_FN i64 output(Index row, Index column) const {
    return (i64{batch} * row_count() + row) * (Body::nested ? 1 : column_count()) + column;
  }
};

}  // namespace ricci::kernel::tile
