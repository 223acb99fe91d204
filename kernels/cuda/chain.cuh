#pragma once

#include "kernels/common/chain.hpp"
#include "kernels/cuda/tensor_cores.cuh"

// A warp keeps `Body::height` rows. Its scores and totals lie in registers as the tensor cores have them, so weights
// become the rows of the next product where they are. The next step's columns are on their way to shared memory
// meanwhile.

namespace ricci::kernel::chain {

/// Every thread of the block must make the same calls.
template <class Body, bool Careful>
class Block {
 public:
  using Index = typename Body::Index;
  using Score = typename Body::Score;

  RICCI_FN explicit Block(const Tile<Body>& tile)
      : body_(tile.body),
        tile_(tile),
        all_(tile.band(tile.place * height, height)),
        own_(tile.band(all_.begin + warp_number() * Body::height, Body::height)) {}

  static constexpr int height = Body::threads / warp_size * Body::height;

  RICCI_FN void run() {
    for_each<Body::matrices>([&](auto k) {
      if constexpr (Body::of_rows[k.number]) copy<k.number>(0, all_.begin, tile_.rows);
    });
    Visit next = following();
    fetch(next, 0);
    RICCI_UNROLL
    for (int r = 0; r < 2 * down; ++r) {
      body_.stage(Phase<row_side>{}, tile_.point(lesser(row(r), tile_.rows - 1), 0), row_values_, r);
      peaks_[r] = lowest<Score>();
    }
    publish(0);
    if constexpr (Body::holds_rows) hold_rows();
    bool is_early = Careful && Body::has_peak;  // it goes through the columns once for the peaks alone
    for (int buffer = 0; next.column < tile_.columns; buffer ^= 1) {
      await_copy_groups<0>();
      sync_block();  // this step's columns before their reads, and the last step's reads before the next columns
      const Visit visit = next;
      next = following();
      const bool starts_again = is_early && next.column >= tile_.columns;
      if (starts_again) tested_ = -warp_size * step, next = following(), is_early = false;
      fetch(next, buffer ^ 1);
      if (visit.overlap != none) take_step(visit, buffer);
      if (starts_again) clear_sums();
      publish(buffer ^ 1);
    }
    conclude();
  }

 private:
  static constexpr int step = Careful ? 16 : Body::step;
  static constexpr int down = Body::height / 16;
  static constexpr int across = step / 8;
  static constexpr int width = width_of<Body>;
  static constexpr int wide = (width + 15) / 16 * 2;
  using Pairs = Score[down][across][4];
  using Totals = Score[down][wide][4];
  using ColumnValues = typename Body::template Side1<step>;

  // In shared memory, lines are whole instructions long, and an odd number of packs apart.

  template <int K>
  static constexpr int packs = (Body::depths[K] + 15) / 16 * sizeof(Element<Body, K>);
  template <int K>
  static constexpr int pitch = (packs<K> + 1) * 16;

  template <int K>
  RICCI_FN static constexpr int bytes_before() {
    if constexpr (K == 0) {
      return 0;
    } else {
      return bytes_before<K - 1>() + (Body::of_rows[K - 1] ? height : 2 * step) * pitch<K - 1>;
    }
  }

  template <int K>
  RICCI_FN u8* staged(int buffer, int line) const {
    return memory_ + bytes_before<K>() + (buffer * step + line) * pitch<K>;
  }

  RICCI_FN ColumnValues& column_values(int buffer) const {
    return reinterpret_cast<ColumnValues*>(memory_ + bytes_before<Body::matrices>())[buffer];
  }

  RICCI_FN static int row_in_block(int r) { return warp_number() * Body::height + 8 * r + lane_number() / 4; }
  RICCI_FN Index row(int r) const { return all_.begin + row_in_block(r); }
  RICCI_FN static int column_in_step(int n, int k) { return 8 * n + lane_number() % 4 * 2 + k % 2; }

  struct Visit {
    Index column;
    Overlap overlap;  ///< with this warp's rows
  };

  /// The next step that any warp takes. A warp's lanes each test one.
  RICCI_FN Visit following() {
    while (steps_ == 0) {
      if ((tested_ += warp_size * step) >= tile_.columns) return {tile_.columns, none};
      const Index column = tested_ + lane_number() * step;
      const Overlap own = tile_.template visit_of<Careful>(own_, column, step);
      steps_ = ballot(tile_.template visit_of<Careful>(all_, column, step) != none);
      own_steps_ = ballot(own != none);
      whole_steps_ = ballot(own == wholly);
    }
    const int number = lowest_bit(steps_);
    steps_ &= steps_ - 1;
    return {tested_ + number * step, Overlap((own_steps_ >> number & 1) + (whole_steps_ >> number & 1))};
  }

  /// What lies beyond the ends is zeros.
  template <int K>
  RICCI_FN void copy(int buffer, Index first, Index end) const {
    using Moved = Pack<u32, 4>;
    constexpr int lines = Body::of_rows[K] ? height : step;
    constexpr int filled = (Body::depths[K] * sizeof(Element<Body, K>) + 15) / 16;
    constexpr int lines_at_once = Body::threads / packs<K>;
    static_assert(lines_at_once > 0);
    const int pack = int(u32(thread_number()) % packs<K>);
    const int line = int(u32(thread_number()) / packs<K>);
    if (Body::threads % packs<K> != 0 && line >= lines_at_once) return;
    const auto* from = tile_.template line<K>(first + line);
    const int left = filled < packs<K> && pack >= filled ? 0 : int(lesser(end - first, Index{lines})) - line;
    RICCI_UNROLL
    for (int k = 0; k < lines; k += lines_at_once, from += lines_at_once * body_.schedule.strides[K]) {
      auto* const to = reinterpret_cast<Moved*>(staged<K>(buffer, line + k)) + pack;
      if (k < left) {
        copy_soon<false>(to, reinterpret_cast<const Moved*>(from) + pack);
      } else if (lines % lines_at_once == 0 || line + k < lines) {
        store_pack(to, Moved{});
      }
    }
  }

  RICCI_FN void fetch(Visit visit, int buffer) {
    if (visit.column >= tile_.columns) return;
    for_each<Body::matrices>([&](auto k) {
      if constexpr (!Body::of_rows[k.number]) copy<k.number>(buffer, visit.column, tile_.columns);
    });
    end_copy_group();
    if (thread_number() < step)
      body_.stage(Phase<column_side>{}, tile_.point(0, lesser(visit.column + thread_number(), tile_.columns - 1)),
                  fetched_, 0);
  }

  RICCI_FN void publish(int buffer) const {
    if (thread_number() < step) column_values(buffer).copy(thread_number(), fetched_, 0);
  }

  template <int K>
  RICCI_FN void load_rows(u32 (&words)[4], int m, int deep) const {
    const int line = warp_number() * Body::height + 16 * m + lane_number() % 16;
    load_matrices<false>(words, staged<K>(0, line) + 32 * deep + lane_number() / 16 * 16);
  }

  RICCI_FN void hold_rows() {
    await_copy_groups<0>();
    sync_block();  // the rows, before their reads
    for_each<Body::scores>([&](auto k) {
      constexpr int left = Body::lefts[k.number];
      RICCI_UNROLL
      for (int m = 0; m < down; ++m) {
        RICCI_UNROLL
        for (int deep = 0; deep < packs<left> / 2; ++deep) load_rows<left>(held_[k.number][m][deep], m, deep);
      }
    });
  }

  /// The same bits come of the same two matrices, whichever is that of the rows.
  template <int How, class Type>
  RICCI_FN static void multiply(Score (&totals)[4], const u32 (&rows)[4], u32 first, u32 second) {
    if constexpr (How == halves) {
      multiply_matrices<factors_of<Type>>(totals, rows, first, second);
    } else {
      const u32 high[] = {nearest_tf32(rows[0]), nearest_tf32(rows[1]), nearest_tf32(rows[2]), nearest_tf32(rows[3])};
      const u32 low[] = {rest_of(rows[0]), rest_of(rows[1]), rest_of(rows[2]), rest_of(rows[3])};
      const u32 columns[] = {Half<Type> ? first : nearest_tf32(first), Half<Type> ? second : nearest_tf32(second)};
      if constexpr (How == split) multiply_matrices<Factors::tf32>(totals, low, columns[0], columns[1]);
      if constexpr (How != tf32 && !Half<Type>)
        multiply_matrices<Factors::tf32>(totals, high, rest_of(first), rest_of(second));
      if constexpr (How == swapped) multiply_matrices<Factors::tf32>(totals, low, columns[0], columns[1]);
      multiply_matrices<Factors::tf32>(totals, high, columns[0], columns[1]);
    }
  }

  template <int K>
  RICCI_FN void find_scores(Pairs& scores, int buffer) {
    constexpr int left = Body::lefts[K];
    constexpr int right = Body::rights[K];
    constexpr int how = Body::methods[K];
    if constexpr (how < halves || (Careful && how != halves)) {
      add_items<K>(scores, buffer);
    } else {
      RICCI_UNROLL
      for (int deep = 0; deep < packs<left> / 2; ++deep) {
        u32 rows[down][4];
        RICCI_UNROLL
        for (int m = 0; m < down; ++m) {
          if constexpr (!Body::holds_rows) load_rows<left>(rows[m], m, deep);
        }
        RICCI_UNROLL
        for (int n = 0; n < across; n += 2) {
          u32 columns[4];
          const int line = 8 * n + lane_number() % 8 + lane_number() / 16 * 8;
          load_matrices<false>(columns, staged<right>(buffer, line) + 32 * deep + lane_number() / 8 % 2 * 16);
          RICCI_UNROLL
          for (int m = 0; m < 2 * down; ++m) {
            multiply<how, Element<Body, left>>(scores[m / 2][n + m % 2],
                                               Body::holds_rows ? held_[K][m / 2][deep] : rows[m / 2],
                                               columns[m % 2 * 2], columns[m % 2 * 2 + 1]);
          }
        }
      }
      if constexpr (how != halves) watch(scores);
    }
  }

  template <int K>
  RICCI_FN void add_items(Pairs& scores, int buffer) const {
    constexpr int left = Body::lefts[K];
    constexpr int depth = Body::depths[left];
    using Type = Element<Body, left>;
    constexpr int lanes = Careful ? 1 : 16 / sizeof(Type);
    using Run = Pack<Type, lanes>;
    RICCI_NO_UNROLL
    for (int deep = 0; deep * lanes < depth; ++deep) {
      Run rows[2 * down];
      RICCI_UNROLL
      for (int r = 0; r < 2 * down; ++r)
        rows[r] = load_pack(reinterpret_cast<const Run*>(staged<left>(0, row_in_block(r))) + deep);
      RICCI_UNROLL
      for (int n = 0; n < 2 * across; ++n) {
        const Run column =
            load_pack(reinterpret_cast<const Run*>(staged<Body::rights[K]>(buffer, column_in_step(n / 2, n))) + deep);
        RICCI_UNROLL
        for (int k = 0; k < lanes * 2 * down; ++k) {
          const int lane = k / (2 * down);
          const int r = k % (2 * down);
          Score& total = scores[r / 2][n / 2][r % 2 * 2 + n % 2];
          if (depth % lanes == 0 || deep * lanes + lane < depth)
            total = add_item<K, Body, Score>(body_, total, from_stored<Type>(rows[r][lane]),
                                             from_stored<Type>(column[lane]));
        }
      }
    }
  }

  template <class Take>
  RICCI_FN static void for_each_pair(Take take) {
    RICCI_UNROLL
    for (int k = 0; k < 4 * down * across; ++k) take(k / 4 % down, k / 4 / down, k % 4);
  }

  struct Step {
    Pairs scores[Body::scores];
    Pairs weights[Body::products + 1];
    bool passes[Body::products + 1][down][across][4];
  };

  /// Raises the peaks, and adds to the plain sums.
  template <bool Whole>
  RICCI_FN void weigh(Step& own, Index first, int buffer) {
    Pairs items{};
    Score weights[Body::sums + 1];
    bool passes[Body::sums + 1];
    Score shifts[2 * down]{};
    const auto ask = [&](auto phase, int m, int n, int k) {
      const int r = 2 * m + k / 2;
      const Index column = first + column_in_step(n, k);
      Score scores[Body::scores];
      RICCI_UNROLL
      for (int number = 0; number < Body::scores; ++number) scores[number] = own.scores[number][m][n][k];
      body_.weigh(Phase<phase.number + (Whole ? unmasked : 0)>{},
                  tile_.point(lesser(row(r), tile_.rows - 1), Whole ? column : lesser(column, tile_.columns - 1)),
                  row_values_, r, column_values(buffer), column_in_step(n, k),
                  Pair<Score>{scores, weights, passes, items[m][n][k], shifts[r]});
      return Whole || column < tile_.columns;
    };
    if constexpr (Body::has_peak) {
      Score peaks[2 * down];
      RICCI_UNROLL
      for (int r = 0; r < 2 * down; ++r) peaks[r] = peaks_[r];
      for_each_pair([&](int m, int n, int k) {
        items[m][n][k] = ask(Phase<chain::peaks>{}, m, n, k) ? weights[0] : lowest<Score>();
        peaks[2 * m + k / 2] = op::max(peaks[2 * m + k / 2], items[m][n][k]);
      });
      RICCI_UNROLL
      for (int r = 0; r < 2 * down; ++r) {
        RICCI_UNROLL
        for (int distance = 1; distance < 4; distance *= 2)
          peaks[r] = op::max(peaks[r], shuffle(peaks[r], lane_number() ^ distance));
        shifts[r] = shift_for(peaks[r]);
        rescale(r, peaks[r] == peaks_[r] ? 1 : exponential(peaks_[r] - shifts[r]));
        peaks_[r] = peaks[r];
      }
    }
    for_each_pair([&](int m, int n, int k) {
      const bool exists = ask(Phase<chain::weights>{}, m, n, k);
      RICCI_UNROLL
      for (int sum = 0; sum < Body::sums; ++sum) {
        const Score weight = exists ? weights[sum] : Score{};
        if (sum >= Body::products) {
          sums_[2 * m + k / 2][sum] += weight;
        } else {
          own.weights[sum][m][n][k] = weight;
          own.passes[sum][m][n][k] = exists && passes[sum];
        }
      }
    });
  }

  RICCI_FN static Score exponential(Score x) {
    if constexpr (Body::methods[0] == halves) return rough::exp(x);
    return op::exp(x);
  }

  RICCI_FN void rescale(int r, Score factor) {
    for_each<Body::sums>([&](auto sum) {
      if constexpr (Body::scaled[sum.number] && sum.number >= Body::products) {
        sums_[r][sum.number] *= factor;
      } else if constexpr (Body::scaled[sum.number]) {
        RICCI_UNROLL
        for (int e = 0; e < 2 * wide; ++e) totals_[sum.number][r / 2][e / 2][r % 2 * 2 + e % 2] *= factor;
      }
    });
  }

  RICCI_FN void clear_sums() {
    RICCI_UNROLL
    for (int k = 0; k < 2 * down * Body::sums; ++k) sums_[k % (2 * down)][k / (2 * down)] = 0;
    RICCI_UNROLL
    for (int k = 0; k < Body::products * down * wide * 4; ++k)
      totals_[k / 4 / wide / down][k / 4 / wide % down][k / 4 % wide][k % 4] = 0;
  }

  /// The weights may hide a number that is not finite.
  RICCI_FN void watch(const Pairs& scores) {
    for_each_pair([&](int m, int n, int k) { strays_ = op::fused(scores[m][n][k], Score{}, strays_); });
  }

  /// 16 columns by 16 values.
  template <int K>
  RICCI_FN void load_values(u32 (&words)[4], int buffer, int n, int e) const {
    load_matrices<true>(words, staged<K>(buffer, 8 * n + lane_number() % 16) + 16 * (e + lane_number() / 16));
  }

  template <int K>
  RICCI_FN void multiply_halves(const Pairs& weights, int buffer) {
    using Type = Element<Body, Body::values[K]>;
    RICCI_UNROLL
    for (int n = 0; n < across; n += 2) {
      u32 rows[down][4];
      RICCI_UNROLL
      for (int k = 0; k < 4 * down; ++k) {
        const Score* const two = weights[k / 4][n + k % 4 / 2] + k % 2 * 2;
        rows[k / 4][k % 4] = pair_of<Type>(two[0], two[1]);
      }
      RICCI_UNROLL
      for (int e = 0; e < wide; e += 2) {
        u32 values[4];
        load_values<Body::values[K]>(values, buffer, n, e);
        RICCI_UNROLL
        for (int m = 0; m < 2 * down; ++m)
          multiply<halves, Type>(totals_[K][m / 2][e + m % 2], rows[m / 2], values[m % 2 * 2], values[m % 2 * 2 + 1]);
      }
    }
  }

  /// A thread's two columns stand where the instruction has two that are four apart, in both factors.
  template <int K>
  RICCI_FN void multiply_singles(const Pairs& weights, int buffer) {
    constexpr int matrix = Body::values[K];
    using Type = Element<Body, matrix>;
    // Tensor cores cut their totals short, which would add up along a row.
    constexpr bool is_apart = Body::weights[K] != tf32;
    Totals part{};
    RICCI_UNROLL
    for (int k = 0; k < across * wide / 4; ++k) {
      const int n = k / (wide / 2) * 2;
      const int e = k % (wide / 2) * 2;
      u32 words[4];
      if constexpr (Half<Type>) load_values<matrix>(words, buffer, n, e);
      RICCI_UNROLL
      for (int m = 0; m < 4 * down; ++m) {
        const auto value = [&](int second) {
          if constexpr (Half<Type>) return bit_cast<u32>(widen(Type{u16(words[m % 4] >> 16 * second)}));
          const u8* const line = staged<matrix>(buffer, column_in_step(n + m % 2, second));
          return reinterpret_cast<const u32*>(line)[8 * (e + m % 4 / 2) + lane_number() / 4];
        };
        const Score(&own)[4] = weights[m / 4][n + m % 2];
        const u32 rows[] = {bit_cast<u32>(own[0]), bit_cast<u32>(own[2]), bit_cast<u32>(own[1]), bit_cast<u32>(own[3])};
        multiply<Body::weights[K], Type>((is_apart ? part : totals_[K])[m / 4][e + m % 4 / 2], rows, value(0),
                                         value(1));
      }
    }
    RICCI_UNROLL
    for (int k = 0; k < (is_apart ? 4 * down * wide : 0); ++k)
      totals_[K][k / 4 / wide][k / 4 % wide][k % 4] += part[k / 4 / wide][k / 4 % wide][k % 4];
  }

  template <int K>
  RICCI_FN void multiply_items(const Step& own, int buffer) {
    using Type = Element<Body, Body::values[K]>;
    RICCI_NO_UNROLL
    for (int lane = 0; lane < 4; ++lane) {
      for_each_pair([&](int m, int n, int k) {
        const Score weight = shuffle(own.weights[K][m][n][k], lane_number() / 4 * 4 + lane);
        if (Careful && !shuffle(own.passes[K][m][n][k], lane_number() / 4 * 4 + lane)) return;
        const auto* const line =
            reinterpret_cast<const Type*>(staged<Body::values[K]>(buffer, 8 * n + 2 * lane + k % 2));
        RICCI_UNROLL
        for (int e = 0; e < 2 * wide; ++e) {
          Score& total = totals_[K][m][e / 2][k / 2 * 2 + e % 2];
          total = op::fused(weight, Score(read(line + column_in_step(e / 2, e))), total);
        }
      });
    }
  }

  RICCI_FN void take_step(Visit visit, int buffer) {
    Step own{};
    for_each<Body::scores>([&](auto k) { find_scores<k.number>(own.scores[k.number], buffer); });
    if (!Careful && visit.overlap == wholly) {
      weigh<!Careful>(own, visit.column, buffer);
    } else {
      for_each<Body::watches && !Careful ? Body::scores : 0>([&](auto k) { watch(own.scores[k.number]); });
      weigh<false>(own, visit.column, buffer);
    }
    for_each<Body::products>([&](auto k) {
      if constexpr (Careful || Body::weights[k.number] == scalar) {
        multiply_items<k.number>(own, buffer);
      } else if constexpr (Body::weights[k.number] == halves) {
        multiply_halves<k.number>(own.weights[k.number], buffer);
      } else {
        multiply_singles<k.number>(own.weights[k.number], buffer);
      }
    });
  }

  RICCI_FN void conclude() {
    RICCI_UNROLL
    for (int r = 0; r < 2 * down; ++r) {
      Score(&totals)[Body::sums + 1 + most_factors] = sums_[r];
      Score strays = shift_for(totals[Body::sums] = peaks_[r]) * 0;
      RICCI_UNROLL
      for (int sum = Body::products; sum < Body::sums; ++sum) {
        RICCI_UNROLL
        for (int distance = 1; distance < 4; distance *= 2)
          totals[sum] += shuffle(totals[sum], lane_number() ^ distance);
        strays = op::fused(totals[sum], Score{}, strays);
      }
      if (row(r) >= tile_.rows) continue;
      auto at = tile_.point(row(r), 0);
      if (lane_number() % 4 == 0) body_.take(Phase<conclusion>{}, at, Numbers<Score>{totals});
      if constexpr (Body::products > 0) {
        body_.take(Phase<factors>{}, at, Numbers<Score>{totals});
        RICCI_UNROLL
        for (int e = 0; e < (width + 7) / 8; ++e) {
          const int first = column_in_step(e, 0);
          const int count = width % 8 == 0 ? 2 : lesser(width - first, 2);
          Pack<typename Body::Value, 2> values;
          RICCI_UNROLL
          for (int k = 0; k < 2; ++k) {
            RICCI_UNROLL
            for (int sum = 0; sum < Body::products; ++sum) {
              totals[sum] = totals_[sum][r / 2][e][r % 2 * 2 + k];
              strays = op::fused(totals[sum], Score{}, strays);
            }
            at[Body::rank - 1] = first + k;
            if (k < count) values[k] = body_.finish(at, Numbers<Score>{totals});
          }
          at[Body::rank - 1] = first;
          if (count > 0) body_.store(at, values, count);
        }
      }
      strays_ += strays;
    }
    if constexpr (Body::is_doubtful && !Careful) {
      const bool is_doubted = sync_any(op::isnan(strays_));
      if (thread_number() == 0) tile_.doubt(tile_.place) = is_doubted;
    }
  }

  template <int K = 0>
  RICCI_FN static constexpr int most_packs() {
    if constexpr (K == Body::scores) {
      return 2;
    } else {
      return packs<Body::lefts[K]> > most_packs<K + 1>() ? packs<Body::lefts[K]> : most_packs<K + 1>();
    }
  }

  const Body& body_;
  const Tile<Body>& tile_;
  const typename Tile<Body>::Band all_;
  const typename Tile<Body>::Band own_;
  u8* const memory_ = shared_memory<u8>(bytes_before<Body::matrices>() + 2 * sizeof(ColumnValues));
  Index tested_ = -warp_size * step;  ///< the first column of the steps that these bits stand for
  u32 steps_ = 0;
  u32 own_steps_ = 0;
  u32 whole_steps_ = 0;
  u32 held_[Body::scores][down][most_packs() / 2][4];
  typename Body::template Side0<2 * down> row_values_;
  typename Body::template Side1<1> fetched_{};
  Score peaks_[2 * down];
  Score sums_[2 * down][Body::sums + 1 + most_factors]{};
  Totals totals_[Body::products + 1]{};
  Score strays_ = 0;  ///< NaN once a number has not been finite
};

template <class Body>
RICCI_FN void run(const Body& body) {
  const Tile<Body> tile(body, block_number(), Block<Body, false>::height);
  Block<Body, false>(tile).run();
}

/// A few blocks share out the tiles.
template <class Body>
RICCI_FN void finish(const Body& body) {
  using Index = typename Body::Index;
  const auto has_any = [](const bool* doubts, Index count) {
    bool any = false;
    for (Index k = thread_number(); k < count; k += Body::threads) any |= doubts[k];
    return sync_any(any);  // also the last tile's reads of shared memory, before the next one's writes
  };
  const auto tiles = Index(body.schedule.batches * body.schedule.down);
  if (!has_any(body.schedule.doubts, tiles)) return;
  for (Index number = block_number(); number < tiles; number += block_count()) {
    const Tile<Body> tile(body, number, Block<Body, true>::height);
    if (has_any(&tile.doubt(0), Index(body.schedule.down))) Block<Body, true>(tile).run();
  }
}

}  // namespace ricci::kernel::chain
