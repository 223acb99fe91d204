#pragma once

#include "kernels/common/arithmetic.hpp"
#include "kernels/common/points.hpp"

// Two kinds of product, with any expression between them, as in attention. The dimensions are the batch, the rows, the
// columns and, if there are products, their width. A block or task keeps some rows, and takes the columns a step at a
// time:
//
//   scores    sums over the depth of a row's matrix and a column's, for each pair
//   the peak  a running maximum along each row. `Body::weigh` gives its items, in the phase `peaks`
//   weights   what `Body::weigh` makes of a pair's scores, of the staged values of its row and column, and of the peak
//   sums      of the weights along each row. The first `Body::products` multiply them by a column's matrix of values
//
// A scaled sum has the factor `exp(-peak)`, so it is rescaled as the peak rises, after Milakov and Gimelshein, "Online
// Normalizer Calculation for Softmax" (2018), and Dao et al., "FlashAttention" (2022).
//
// `run` skips the tiles that a mask rules out, takes a filtered item as a weight of 0, and may round or split factors.
// All of that holds only for finite numbers. So it visits each row and each column at least once, where any other
// number shows in a score or a total. `finish` takes the batches of such *doubtful* totals again, carefully, and finds
// the peaks before it starts the sums.

namespace ricci::kernel {

/// For scores of halves. Its error is like that of rounding its argument, and what is subnormal becomes 0.
namespace rough {
#if defined(__CUDACC_RTC__) && !defined(RICCI_EMULATED)
RICCI_FN f32 exp(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504F));
  return x;
}
#else
using op::exp;
#endif
}  // namespace rough

namespace chain {

enum Overlap : int { none, partly, wholly };

template <int Count, int K = 0, class Visit>
RICCI_FN void for_each(Visit visit) {
  if constexpr (K < Count) {
    visit(Phase<K>{});
    for_each<Count, K + 1>(visit);
  }
}

template <class Body, int K>
using Element = decltype(Body::element(Phase<K>{}));

template <class Body>
inline constexpr int width_of = Body::products > 0 ? Body::depths[Body::values[0]] : 1;

// What the body's functions ask of their last argument.

/// It reads the scores, and the last two in the phase `weights`. It puts a weight for each sum, or the peak's item.
template <class Score>
struct Pair {
  const Score* scores;
  Score* weights;
  bool* passes;
  Score own_item;
  Score own_shift;

  // clang-format off
  RICCI_FN Score score(i64 k) const { return scores[k]; }
  RICCI_FN Score item() const { return own_item; }
  RICCI_FN Score shift() const { return own_shift; }
  RICCI_FN bool put(i64 k, Score weight, bool is_item) const { return weights[k] = weight, passes[k] = is_item; }
  // clang-format on
};

template <class T>
struct Numbers {
  T* items;

  // clang-format off
  RICCI_FN T get(i64 k) const { return items[k]; }
  RICCI_FN bool put(i64 k, T value) const { return items[k] = value, true; }
  // clang-format on
};

/// What stands for the peak in the weights.
template <class Score>
RICCI_FN Score shift_for(Score peak) {
  return peak == lowest<Score>() ? Score{} : peak;
}

template <int K, class Body, class Score>
RICCI_FN Score add_item(const Body& body, Score total, Score left, Score right) {
  if constexpr (Body::methods[K] == by_items) {
    Score numbers[] = {total, left, right};
    return body.take(Phase<first_item + K>{}, {}, Numbers<Score>{numbers});
  } else {
    return op::fused(left, right, total);
  }
}

/// The rows of one block or task.
template <class Body>
struct Tile {
  using Index = typename Body::Index;
  using Score = typename Body::Score;

  const Body& body;
  typename Body::Point origin{};
  Index rows = Index(body.extent[Body::row_dim]);
  Index columns = Index(body.extent[Body::row_dim + 1]);
  Index batch;
  Index place;  ///< among its batch's tiles
  i64 offsets[Body::matrices];

  RICCI_FN Tile(const Body& given, Index number, Index height) : body(given) {
    const Schedule& schedule = body.schedule;
    const auto down = Index(schedule.down);
    const Index group = number / (Index(schedule.together) * down) * Index(schedule.together);
    const Index members = lesser(Index(schedule.together), Index(schedule.batches) - group);
    number -= group * down;
    locate<0, Body::row_dim>(body, batch = group + number % members, origin);
    // Under a mask, the rows with the most columns come first.
    place = number / members;
    if (overlap_of(rows - 1, rows, 0, lesser(height, columns)) != none) place = down - 1 - place;
    body.take(Phase<addresses>{}, origin, Numbers<i64>{offsets});
  }

  RICCI_FN typename Body::Point point(Index row, Index column) const {
    auto at = origin;
    at[Body::row_dim] = row;
    at[Body::row_dim + 1] = column;
    return at;
  }

  template <int K>
  RICCI_FN const Element<Body, K>* line(Index number) const {
    return static_cast<const Element<Body, K>*>(body.schedule.matrices[K]) + offsets[K] +
           number * body.schedule.strides[K];
  }

  /// Of the mask with some rows and columns, none of which are beyond the end.
  RICCI_FN Overlap overlap_of(Index first_row, Index end_row, Index first_column, Index end_column) const {
    if constexpr (Body::skips) {
      i64 corners[] = {first_row, end_row - 1, first_column, end_column - 1};
      return Overlap(body.take(Phase<overlap>{}, origin, Numbers<i64>{corners}));
    }
    return wholly;
  }

  /// Some rows, with the columns that they visit whatever the mask says.
  struct Band {
    Index begin;
    Index end;
    Index first_column;
    Index end_column;
  };

  RICCI_FN Band band(Index begin, Index height) const {
    const Index end = lesser(begin + height, rows);
    if (rows == columns) return {begin, end, begin, end};
    return {begin, end, Index(i64{begin} * columns / rows), Index((i64{end} * columns + rows - 1) / rows)};
  }

  /// With the `step` columns from this one on.
  template <bool Careful>
  RICCI_FN Overlap visit_of(const Band& band, Index column, Index step) const {
    if (band.begin >= rows || column >= columns) return none;
    if (Careful) return partly;
    const Overlap masked = overlap_of(band.begin, band.end, column, lesser(column + step, columns));
    if ((Body::watches || masked == none) && column < band.end_column && band.first_column < column + step)
      return partly;
    return masked == wholly && column + step > columns ? partly : masked;
  }

  RICCI_FN bool& doubt(Index tile) const { return body.schedule.doubts[batch * Index(body.schedule.down) + tile]; }
};

}  // namespace chain
}  // namespace ricci::kernel
