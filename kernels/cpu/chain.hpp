#pragma once

#include "kernels/common/chain.hpp"
#include "kernels/cpu/runs.hpp"

// A task keeps `Body::height` rows, which lie across the vector lanes. So a row's peak and sums need no shuffles, and
// both kinds of product multiply some vectors of rows by single numbers.

namespace ricci::kernel::chain {

#ifdef __AVX512F__
inline constexpr int vector_bytes = 64;
inline constexpr int panel_vectors = 4;
#else
inline constexpr int vector_bytes = 32;
inline constexpr int panel_vectors = 2;
#endif

template <class Body, bool Careful>
class Task {
 public:
  using Score = typename Body::Score;

  RICCI_FN explicit Task(const Tile<Body>& tile) : tile_(tile), band_(tile.band(tile.place * height, height)) {}

  RICCI_FN void run() {
    start();
    if constexpr (Careful && Body::has_peak) {
      take_columns();
      __builtin_memset(sums_, 0, sizeof(sums_));
      __builtin_memset(totals_, 0, sizeof(totals_));
    }
    take_columns();
    conclude(tile_.body);
  }

 private:
  RICCI_APART void take_columns() {
    for (i64 column = 0; column < tile_.columns; column += step) {
      const Overlap overlap = tile_.template visit_of<Careful>(band_, column, step);
      if (overlap == none) continue;
      const int count = int(lesser<i64>(step, tile_.columns - column));
      fetch(column, count);
      for_each<Body::scores>([&](auto k) RICCI_INLINE { find_scores<k.number>(); });
      if (!Careful && overlap == wholly && band_.end - band_.begin == height) {
        weigh<!Careful>(tile_.body, tile_.point(band_.begin, column), count);
      } else {
        weigh<false>(tile_.body, tile_.point(band_.begin, column), count);
      }
      for_each<Body::products>([&](auto k) RICCI_INLINE { add_products<k.number>(count); });
      poll();
    }
  }

  static constexpr int height = Body::height;
  static constexpr int step = Body::step;
  static constexpr int group = 4;  ///< of the lines of totals that are in registers together
  static constexpr int lanes = vector_bytes / sizeof(Score) < height ? vector_bytes / sizeof(Score) : height;
  static constexpr int vectors = height < panel_vectors * lanes ? height / lanes : panel_vectors;
  static constexpr int width = width_of<Body>;
  using Line = Score[height];

  template <int K>
  static constexpr int padded = (Body::depths[K] + group - 1) / group* group;

  template <int K>
  RICCI_FN static constexpr int numbers_before() {
    if constexpr (K == 0) {
      return 0;
    } else {
      return numbers_before<K - 1>() + (Body::of_rows[K - 1] ? height : step) * padded<K - 1>;
    }
  }

  /// By depth and then row, or by column and then depth.
  template <int K>
  RICCI_FN Score* staged() {
    return matrices_ + numbers_before<K>();
  }

  /// Rows beyond the end repeat the last.
  RICCI_FN void start() {
    for (int r = 0; r < height; ++r) {
      const i64 row = lesser(band_.begin + r, band_.end - 1);
      tile_.body.stage(Phase<row_side>{}, tile_.point(row, 0), row_values_, r);
      peaks_[r] = lowest<Score>();
      for_each<Body::matrices>([&](auto k) RICCI_INLINE {
        for (int deep = 0; Body::of_rows[k.number] && deep < Body::depths[k.number]; ++deep)
          staged<k.number>()[deep * height + r] = read(tile_.template line<k.number>(row) + deep);
      });
    }
  }

  RICCI_APART void fetch(i64 first, int count) {
    for (int n = 0; n < count; ++n) {
      tile_.body.stage(Phase<column_side>{}, tile_.point(0, first + n), column_values_, n);
      for_each<Body::matrices>([&](auto k) RICCI_INLINE {
        const auto* const from = tile_.template line<k.number>(first + n);
        Score* const to = staged<k.number>() + n * padded<k.number>;
        RICCI_INDEPENDENT
        for (int deep = 0; deep < (Body::of_rows[k.number] ? 0 : Body::depths[k.number]); ++deep)
          to[deep] = read(from + deep);
      });
    }
  }

  /// Takes `totals[n][r] = add(totals[n][r], n, k, r)` for each `k` below `count`, from 0 or with `Adds`, from what is
  /// there. Each loop over lanes becomes one vector operation, which leaves the totals in registers.
  template <bool Adds, class Add>
  RICCI_FN static void multiply(Line* totals, int lines, i64 count, Add add) {
    for (i64 first = 0; first < height; first += vectors * lanes) {
      for (i64 line = 0; line < lines; line += group) {
        Score held[group][vectors][lanes];
        const auto for_all = [&](auto visit) RICCI_INLINE {
          RICCI_LANES
          for (i64 lane = 0; lane < lanes; ++lane) {
            RICCI_UNROLL_SHORT
            for (int k = 0; k < group * vectors; ++k)
              visit(held[k / vectors][k % vectors][lane], line + k / vectors, first + k % vectors * lanes + lane);
          }
        };
        for_all([&](Score& own, i64 n, i64 r) RICCI_INLINE { own = Adds ? totals[n][r] : 0; });
        RICCI_NO_UNROLL
        for (i64 k = 0; k < count; ++k)
          for_all([&](Score& own, i64 n, i64 r) RICCI_INLINE { own = add(own, n, k, r); });
        for_all([&](Score& own, i64 n, i64 r) RICCI_INLINE { totals[n][r] = own; });
      }
    }
  }

  template <int K>
  RICCI_APART void find_scores() {
    constexpr int right = Body::rights[K];
    const Body body = tile_.body;
    const Score* const rows = staged<Body::lefts[K]>();
    const Score* const columns = staged<right>();
    multiply<false>(scores_[K], step, Body::depths[right], [&](Score total, i64 n, i64 deep, i64 r) RICCI_INLINE {
      return add_item<K>(body, total, rows[deep * height + r], columns[n * padded<right> + deep]);
    });
  }

  template <int K>
  RICCI_APART void add_products(int count) {
    constexpr int matrix = Body::values[K];
    const Score* const values = staged<matrix>();
    multiply<true>(totals_[K], padded<matrix>, count, [&](Score total, i64 e, i64 n, i64 r) RICCI_INLINE {
      const Score more = op::fused(weights_[K][n][r], values[n * padded<matrix> + e], total);
      return Careful ? elementary::select(passes_[K][n][r] != 0, more, total) : more;
    });
  }

  /// Raises the peaks, and adds to the plain sums.
  template <bool Whole>
  RICCI_APART void weigh(const Body body, const typename Body::Point first, int count) {
    const i64 last = band_.end - band_.begin - 1;
    const auto for_each_pair = [&](auto phase, auto take) RICCI_INLINE {
      for (i64 n = 0; n < count; ++n) {
        RICCI_LANES
        for (i64 r = 0; r < height; ++r) {
          Score scores[Body::scores];
          Score weights[Body::sums + 1];
          bool passes[Body::sums + 1];
          for_each<Body::scores>([&](auto k) RICCI_INLINE { scores[k.number] = scores_[k.number][n][r]; });
          if constexpr (Body::watches && !Whole && phase.number == chain::weights)
            for_each<Body::scores>([&](auto k) RICCI_INLINE { strays_[r] += scores[k.number] * 0; });
          body.weigh(Phase<phase.number + (Whole ? unmasked : 0)>{},
                     moved<Body::row_dim>(moved<Body::row_dim + 1>(first, n), Whole ? r : lesser(r, last)), row_values_,
                     r, column_values_, n, Pair<Score>{scores, weights, passes, items_[n][r], shifts_[r]});
          take(n, r, weights, passes);
        }
      }
    };
    if constexpr (Body::has_peak) {
      Line ratios;
      for (int r = 0; r < height; ++r) ratios[r] = peaks_[r];
      for_each_pair(Phase<peaks>{}, [&](i64 n, i64 r, const Score* item, const bool* /*passes*/)
                                        RICCI_INLINE { peaks_[r] = op::max(peaks_[r], items_[n][r] = item[0]); });
      RICCI_LANES
      for (int r = 0; r < height; ++r) {
        shifts_[r] = shift_for(peaks_[r]);
        ratios[r] = op::exp(elementary::select(ratios[r] == peaks_[r], Score{}, ratios[r] - shifts_[r]));
      }
      rescale(ratios);
    }
    for_each_pair(Phase<weights>{}, [&](i64 n, i64 r, const Score* own, const bool* passes) RICCI_INLINE {
      for_each<Body::sums>([&](auto sum) RICCI_INLINE {
        if constexpr (sum.number >= Body::products) {
          sums_[sum.number][r] += own[sum.number];
        } else {
          weights_[sum.number][n][r] = own[sum.number];
          if constexpr (Careful) passes_[sum.number][n][r] = passes[sum.number];
        }
      });
    });
  }

  RICCI_FN void rescale(const Line& ratios) {
    for_each<Body::sums>([&](auto sum) RICCI_INLINE {
      constexpr bool is_product = sum.number < Body::products;
      Line* const lines = is_product ? totals_[is_product ? sum.number : 0] : sums_ + sum.number;
      for (int e = 0; Body::scaled[sum.number] && e < (is_product ? width : 1); ++e) {
        RICCI_LANES
        for (int r = 0; r < height; ++r) lines[e][r] *= ratios[r];
      }
    });
  }

  RICCI_APART void conclude(const Body body) {
    int strays = 0;
    for (i64 r = 0; r < band_.end - band_.begin; ++r) {
      Lanes<Score, Body::sums + 1 + most_factors> totals{};
      for (int sum = Body::products; sum < Body::sums; ++sum)
        strays |= op::isfinite(totals[sum] = sums_[sum][r]) ? 0 : 1;
      strays |= op::isfinite(shift_for(totals[Body::sums] = peaks_[r]) + strays_[r]) ? 0 : 1;
      const auto first = tile_.point(band_.begin + r, 0);
      body.take(Phase<conclusion>{}, first, Numbers<Score>{totals.items});
      if constexpr (Body::products > 0) {
        body.take(Phase<factors>{}, first, Numbers<Score>{totals.items});
        RICCI_INDEPENDENT
        for (i64 e = 0; e < width; ++e) {
          auto own = totals;
          for_each<Body::products>([&](auto sum) RICCI_INLINE {
            strays |= op::isfinite(own[sum.number] = totals_[sum.number][e][r]) ? 0 : 1;
          });
          const auto at = moved<Body::rank - 1>(first, e);
          body.template store<1>(at, {body.finish(at, Numbers<Score>{own.items})});
        }
      }
    }
    if constexpr (Body::is_doubtful && !Careful) tile_.doubt(tile_.place) = strays != 0;
  }

  const Tile<Body>& tile_;
  const typename Tile<Body>::Band band_;
  alignas(64) Score matrices_[numbers_before<Body::matrices>()]{};
  alignas(64) typename Body::template Side0<height> row_values_;
  typename Body::template Side1<step> column_values_;
  alignas(64) Line scores_[Body::scores][step];
  alignas(64) Line items_[step]{};
  alignas(64) Line weights_[Body::products + 1][step];
  alignas(64) Wrapping<Score> passes_[Body::products + 1][Careful ? step : 1][height];
  alignas(64) Line peaks_;
  alignas(64) Line shifts_{};
  alignas(64) Line strays_{};  ///< NaN once a score has not been finite
  alignas(64) Line sums_[Body::sums + 1]{};
  alignas(64) Line totals_[Body::products > 0 ? Body::products : 1][(width + group - 1) / group * group]{};
};

template <class Body>
RICCI_FN void run(const Body body, i64 task) {
  const Tile<Body> tile(body, task, Body::height);
  Task<Body, false>(tile).run();
}

template <class Body>
RICCI_FN void finish(const Body body, i64 task) {
  const Tile<Body> tile(body, task, Body::height);
  for (i64 other = 0; other < body.schedule.down; ++other) {
    if (tile.doubt(other)) return Task<Body, true>(tile).run();
  }
}

}  // namespace ricci::kernel::chain
