#pragma once

#include "kernels/common/tile.hpp"
#include "kernels/cpu/runs.hpp"
#include "kernels/cpu/transpose.hpp"

namespace ricci::kernel::tile {

/// One side's bfloat16 factors for a chunk, as words of two depths each. A row's words lie together. Columns come in
/// groups of `Group`, which lie together at each pair of depths. Zeros fill the last square of pairs.
template <class Body, int Number, int Places, int Group = square>
class Panel {
 public:
  static constexpr int chunk = 2 * Body::chunk;
  static constexpr int pairs = (chunk / 2 + square - 1) / square * square;
  /// In words: between rows, which so start in different sets of the cache; or between a group's pairs.
  static constexpr int pitch = Number == 0 ? pairs + square : Group;

  /// Returns whether matrix instructions treat these factors as the loop does. They take subnormal numbers for 0, and
  /// would multiply a filter's 0 by an infinity or a NaN.
  RICCI_FN bool stage(const Body& body, const Tile<Body>& tile, Span<i64> span, Span<i64> depth) {
    Checks checks;
    if constexpr (along_depth) {
      stage_by_places(body, tile, span, depth, checks);
    } else {
      stage_by_depths(body, tile, span, depth, checks);
    }
    return checks.are_passed();
  }

  RICCI_FN u32* word(i64 place, i64 pair) {
    return words_ +
           (Number == 0 ? place * pitch + pair : (u64(place) / Group * pairs + pair) * Group + u64(place) % Group);
  }

 private:
  using Own = FactorOf<Body, Number>;
  static constexpr bool along_depth = Own::source >= 0 ? Own::along_depth
                                      : Number == 0    ? Body::rows_along_depth
                                                       : Body::columns_along_depth;
  static constexpr int from = Number == 0 ? Body::row_dim : Body::column_dim;
  static constexpr int to = Number == 0 ? Body::column_dim : Body::depth_dim;
  static constexpr int padded = (Places + 2 * square - 1) / (2 * square) * (2 * square);
  static constexpr int runs_ahead = 8;
  using Halves = typename Block<u16, 2 * square>::Vector;
  using Words = Block<u32, square>;

  struct Checks {
    Halves least = ~Halves{};  ///< of the sizes less 1, so that 0 is the most
    Halves most{};

    RICCI_FN void add(Halves bits) {
      const Halves size = bits & 0x7FFF;
      least = size - 1 < least ? size - 1 : least;
      if (Body::is_filtered) most = size > most ? size : most;
    }
    /// Products of factors from 2^-56 on are multiples of the least normal number.
    RICCI_FN bool are_passed() const {
      bool all = true;
      for (int k = 0; k < 2 * square; ++k) all &= least[k] >= (127 - 56) << 7 && most[k] < 0x7F80;
      return all;
    }
  };

  RICCI_FN void copy(u16* target, const bf16* source, i64 length) {
    // Runs tend to be evenly spaced, and too far apart for the processor to foresee.
    const auto address = reinterpret_cast<u64>(source);
    const u64 ahead = address + runs_ahead * (address - last_run_);
    last_run_ = address;
    i64 k = 0;
    for (; k + 2 * square <= length; k += 2 * square) {
      prefetch_line(reinterpret_cast<const void*>(ahead + 2 * k));  // NOLINT(performance-no-int-to-ptr)
      Halves bits = from_bytes<Halves>(source + k);
#ifdef __AVX512BW__
      asm("" : "+v"(bits));  // or the loop becomes a call, which is slow for such short runs
#endif
      __builtin_memcpy(target + k, &bits, sizeof bits);
    }
    for (; k < length; ++k) target[k] = source[k].bits;
  }

  /// Writes the bits of the factors in `span` of dimensions `[From, To)`, and zeros up to a whole vector.
  template <int From, int To>
  RICCI_FN void stage_line(const Body& body, const typename Body::Point& start, Span<i64> span, void* line,
                           Checks& checks) {
    auto* const bits = static_cast<u16*>(line);
    const i64 count = span.end - span.begin;
    if (count % (2 * square) != 0) __builtin_memset(bits + (count & -2 * square), 0, sizeof(Halves));
    const auto stage_run = [&](const auto& first, i64 position, i64 length) RICCI_INLINE {
      u16* const run = bits + (position - span.begin);
      if constexpr (Own::source >= 0) {
        const auto source = source_at<Number>(body, first);
        source.is_there ? copy(run, source.first, length) : void(__builtin_memset(run, 0, 2 * length));
      } else {
        RICCI_LANES
        for (i64 k = 0; k < length; ++k)
          run[k] = u16(bit_cast<u32>(f32(body.factor(Phase<Number>{}, moved<To - 1>(first, k)))) >> 16);
      }
    };
    for_each_run<From, To>(body, start, span.begin, span.end, span.end, stage_run);
    for (i64 k = 0; k < count; k += 2 * square) checks.add(from_bytes<Halves>(bits + k));
  }

  RICCI_FN void stage_by_places(const Body& body, const Tile<Body>& tile, Span<i64> span, Span<i64> depth,
                                Checks& checks) {
    alignas(64) u32 lines[square][pairs];
    const auto stage_place = [&](const auto& start, i64 position) RICCI_INLINE {
      const i64 place = position - span.begin;
      stage_line<Body::depth_dim, Body::rank>(body, start, depth, Number == 0 ? word(place, 0) : lines[place % square],
                                              checks);
      if (Number == 0 || (place % square < square - 1 && position + 1 < span.end)) return;
      for (int pair = 0; 2 * pair < depth.end - depth.begin; pair += square) {
        Words block;
        block.read_transposed([&](int k) { return lines[k]; }, 0, pair);
        block.write([&](int k) { return word(place & -square, k); }, pair, 0);
      }
    };
    for_each_point<from, to>(body, tile.origin, span.begin, span.end, stage_place);
  }

  RICCI_FN void stage_by_depths(const Body& body, const Tile<Body>& tile, Span<i64> span, Span<i64> depth,
                                Checks& checks) {
    alignas(64) u16 lines[2 * square][padded];
    for (i64 first = depth.begin; first < depth.end; first += 2 * square) {
      const i64 end = lesser(first + 2 * square, depth.end);
      for_each_point<Body::depth_dim, Body::rank>(
          body, tile.origin, first, end, [&](const auto& start, i64 deep) RICCI_INLINE {
            stage_line<from, to>(body, start, span, lines[deep - first], checks);
          });
      for (i64 deep = end - first; deep < 2 * square; ++deep) __builtin_memset(lines[deep], 0, sizeof lines[deep]);
      const int pair = int(first - depth.begin) / 2;
      for (int place = 0; place < span.end - span.begin; place += 2 * square) {
        alignas(64) u32 zipped[2][square][square];
        for (int k = 0; k < square; ++k) {
          const auto even = from_bytes<Halves>(lines[2 * k] + place);
          const auto odd = from_bytes<Halves>(lines[2 * k + 1] + place);
          const Halves both[2] = {Block<u16, 2 * square>::zip<0>(even, odd), Block<u16, 2 * square>::zip<1>(even, odd)};
          for (int half = 0; half < 2; ++half)
            __builtin_memcpy(Number == 0 ? zipped[half][k] : word(place + half * square, pair + k), both + half,
                             sizeof(Halves));
        }
        for (int half = 0; Number == 0 && half < 2; ++half) {
          Words block;
          block.read_transposed([&](int k) { return zipped[half][k]; }, 0, 0);
          block.write([&](int k) { return word(k, pair); }, place + half * square, 0);
        }
      }
    }
  }

  u64 last_run_ = 0;
  alignas(64) u32 words_[padded * (Number == 0 ? pitch : pairs)];
};

}  // namespace ricci::kernel::tile
