#pragma once

#include "kernels/common/arithmetic.hpp"
#include "kernels/common/points.hpp"

// A reduction whose item pairs values of a row (side 0) with values of a column (side 1), at each depth. The dimensions
// are the batch, the rows, the columns and the depth. Each side's values are computed once for a tile, and staged.
//
// With `Body::fixed_columns`, a column's values do not change with the depth. With `Body::nested`, the columns are not
// outputs: `fold` reduces over them too. The parts share out the columns if so, and otherwise the depth; the reduce
// skeleton's `finish` merges them.

namespace ricci::kernel::tile {

/// The reduction is a sum of products that matrix instructions can take: `factor` gives a row's and a column's.
template <class Body>
concept HasFactors = requires {
  typename Body::Factor0;
};

template <class Body, int Number>
using FactorOf = If<Number == 0, typename Body::Factor0, typename Body::Factor1>;

/// A factor may have a *source*: a load whose elements for a run of depths, or of places, are evenly spaced, and all
/// there or all missing. `factor` then takes the element, or 0 for one that is missing.
template <class Element, class Offset>
struct SourceRun {
  const Element* first;
  Offset stride;
  bool is_there;
};

template <int Number, class Body>
RICCI_FN auto source_at(const Body& body, const typename Body::Point& at) {
  using Own = FactorOf<Body, Number>;
  If<Number == 0, typename Body::template Side2<1>, typename Body::template Side3<1>> found;
  body.stage(Phase<Number + 2>{}, at, found, 0);
  return SourceRun<typename Own::Source, decltype(+found.s2[0])>{Own::array(body) + found.s0[0], found.s2[0],
                                                                 found.s1[0]};
}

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

/// The tile's depths, without the chunks at either end that a filter rules out for all these columns. One is left.
/// In phases 3 and 4, `factor` gives the ends of a total's depths, which are affine in its row and its column.
template <class Body, class Index = typename Body::Index>
RICCI_FN Span<Index> depths_with_items(const Tile<Body>& tile, Span<Index> columns, int chunk) {
  const Span<Index> all = tile.depth;
  if constexpr (requires { tile.body.factor(Phase<3>{}, tile.origin); }) {
    i64 begin = all.end - 1;
    i64 end = all.begin + 1;
    for (int corner = 0; corner < 4; ++corner) {
      const auto at = tile.point(corner / 2 == 0 ? tile.rows.begin : tile.rows.end - 1,
                                 corner % 2 == 0 ? columns.begin : columns.end - 1);
      begin = op::min(begin, tile.body.factor(Phase<3>{}, at));
      end = op::max(end, tile.body.factor(Phase<4>{}, at));
    }
    begin = all.begin + op::max(begin - all.begin, i64{0}) / chunk * chunk;
    return {Index(begin), Index(op::min(op::max(end, begin + 1), i64{all.end}))};
  } else {
    return all;
  }
}

}  // namespace ricci::kernel::tile
