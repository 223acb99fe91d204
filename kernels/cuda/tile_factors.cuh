#pragma once

#include "kernels/common/tile.hpp"
#include "kernels/cuda/tensor_cores.cuh"

// How one factor of a tile gets to the tensor cores. A chunk of it lies in shared memory as *lines* of *runs*, which
// have 16 bytes each. Runs go along the depth, with a line for each place; or along the places, with one for each
// depth.
//
// A source is read a chunk ahead, into registers; or if it is the factor and lies as a run does, it is simply copied.

namespace ricci::kernel::tile {

/// Adds `by` to dimensions `[From, To)` of `at`, as digits. Only the first can pass its extent.
template <int From, int To, class Body>
RICCI_FN void advance(const Body& body, typename Body::Point& at, const typename Body::Point& by) {
  using Index = typename Body::Index;
  bool carries = false;
  RICCI_UNROLL
  for (int dim = To - 1; dim >= From; --dim) {
    at[dim] += by[dim] + carries;
    carries = dim > From && at[dim] >= Index(body.extent[dim]);
    if (carries) at[dim] -= Index(body.extent[dim]);
  }
}

template <int From, int To, class Body>
RICCI_FN typename Body::Point located(const Body& body, typename Body::Index position, typename Body::Point at = {}) {
  locate<From, To>(body, position, at);
  return at;
}

/// Side `Number` of a block's tile, which has `Length` places.
template <class Body, int Number, int Length>
class Factor {
  using Own = FactorOf<Body, Number>;
  using Index = typename Body::Index;
  using Point = typename Body::Point;
  using Source = typename Own::Source;

 public:
  using Element = typename Own::Element;
  static constexpr int run_length = 16 / int(sizeof(Element));
  using Run = Pack<Element, run_length>;
  static constexpr int size = Length * Body::chunk / run_length;  ///< of a chunk, in runs
  /// One instruction's share of 16 places.
  using Word = If<sizeof(Element) == 8, f64, u32>;
  static constexpr int step_depth = 8 * int(sizeof(Word) / sizeof(Element));
  static constexpr int steps = Body::chunk / step_depth;

  /// Places beyond the end repeat earlier ones.
  RICCI_FN Factor(const Tile<Body>& tile, Index first_place, Index first_depth) : body_(tile.body) {
    const int place = Own::along_depth ? line_ : run_ * run_length;
    const int deep = Own::along_depth ? run_ * run_length : line_;
    spread<from, to>(places_, located<from, to>(body_, first_place + place, tile.origin),
                     Own::along_depth ? down : run_step * run_length);
    spread<Body::depth_dim, Body::rank>(depths_, located<Body::depth_dim, Body::rank>(body_, first_depth + deep),
                                        Own::along_depth ? run_step * run_length : down);
    RICCI_UNROLL
    for (Point& at : places_) at[from] = lesser(at[from], last_start<from, to, !Own::along_depth>());
  }

  /// Starts to read one of `parts` parts of the next chunk, unless that does not `exist`.
  RICCI_FN void fetch(Run* chunk, bool exists, int part = 0, int parts = 1) {
    if constexpr (has_source) {
      RICCI_UNROLL
      for (int k = 0; k < count; ++k) {
        if (k * parts / count != part || is_idle()) continue;
        const auto source = source_at<Number>(body_, point(k, depth_of(k)));
        const bool is_there = exists & is_inside(depth_of(k)) & source.is_there;
        if constexpr (is_copied) {
          copy_or_clear_soon(chunk + slot_of(k), reinterpret_cast<const Run*>(source.first), is_there);
        } else {
          fetched_[k] = read_run(source.first, source.stride, is_there);
        }
      }
    }
  }

  /// After all the parts. The chunk is complete once its copies are. Depths beyond the end hold 0.
  RICCI_FN void publish(Run* chunk, bool exists) {
    if constexpr (!is_copied) {
      RICCI_UNROLL
      for (int k = 0; k < count; ++k) {
        if (exists && !is_idle()) store_pack(chunk + slot_of(k), compute_run(k));
      }
    }
    RICCI_UNROLL
    for (Point& at : depths_) advance<Body::depth_dim, Body::rank>(body_, at, next_chunk_);
  }

  /// Which of 16 places a fragment has in this half, for lanes that hold its `k`th of eight.
  RICCI_FN static int place(int half, int k) {
    return sizeof(Element) == 1 && !Own::along_depth ? 2 * k + half : 8 * half + k;
  }

  /// The 16 places from `first`, at one step of the chunk. Every thread of the warp must call this.
  RICCI_FN static void read_fragment(Word (&words)[4], const Run* chunk, u32 first, int step) {
    const u32 lane = u32(thread_number()) % warp_size;
    if constexpr (!by_matrices) {
      RICCI_UNROLL
      for (int k = 0; k < 4; ++k) {
        const u32 own = first + 8 * place_half(k) + lane / 4;
        const u32 deep = 8 * step + 4 * depth_half(k) + lane % 4;
        const u32 along = Own::along_depth ? deep : own;
        words[k] = bit_cast<Word>(chunk[slot(Own::along_depth ? own : deep, along / run_length)][along % run_length]);
      }
    } else if constexpr (Own::along_depth) {
      const u32 line = 8 * place_half(lane / 8) + lane % 8;
      load_matrices<false>(words, chunk + slot(line, 2 * step + depth_half(lane / 8)) + first * runs);
    } else if constexpr (sizeof(Element) == 2) {
      const u32 line = 8 * depth_half(lane / 8) + lane % 8;
      load_matrices<true>(words, chunk + slot(line, first / 8 + place_half(lane / 8)) + 16 * step * runs);
    } else {
      // Each word has two depths of two places.
      u32 pairs[4];
      const u32 line = lane / 16 * 16 + lane % 8 / 2 * 4 + lane / 8 % 2 * 2 + lane % 2;
      load_matrices<true>(pairs, chunk + slot(line, first / 16) + 32 * step * runs);
      RICCI_UNROLL
      for (int k = 0; k < 4; ++k)
        words[k] = alternate_bytes(pairs[2 * depth_half(k)], pairs[2 * depth_half(k) + 1], place_half(k));
    }
    if constexpr (is_same<Element, f32> && !Own::is_exact) {
      RICCI_UNROLL
      for (u32& word : words) word = ready_for_tf32(word);
    }
  }

 private:
  static constexpr int from = Number == 0 ? Body::row_dim : Body::column_dim;
  static constexpr int to = Number == 0 ? Body::column_dim : Body::depth_dim;
  static constexpr bool has_source = Own::source >= 0;
  static constexpr bool is_plain = Own::is_source && is_same<Source, Element>;
  static constexpr bool is_copied = is_plain && Own::is_packed;
  static constexpr bool by_matrices = sizeof(Element) < 4 || (sizeof(Element) == 4 && Own::along_depth);

  static constexpr int lines = Own::along_depth ? Length : Body::chunk;
  static constexpr int runs = size / lines;
  static constexpr int bank_runs = runs < 8 ? runs : 8;
  // The threads cover `down` lines and `run_step` runs at a time.
  static constexpr int across = Own::lanes_along_runs ? bank_runs : 1;
  static constexpr int down = lines * across < Body::threads ? lines : Body::threads / across;
  static constexpr int run_step = Body::threads / down;
  static constexpr int own_lines = lines / down;
  static constexpr int own_runs = (runs + run_step - 1) / run_step;
  static constexpr int count = own_lines * own_runs;

  RICCI_FN static u32 place_half(u32 word) { return Number == 0 ? word % 2 : word / 2; }
  RICCI_FN static u32 depth_half(u32 word) { return Number == 0 ? word / 2 : word % 2; }

  /// Each line has its runs in another order, so that those which a warp reads together are in different banks.
  RICCI_FN static u32 slot(u32 line, u32 run) {
    return line * runs + (run ^ line / (8 / bank_runs) * (by_matrices ? 1 : 2) % bank_runs);
  }
  RICCI_FN u32 slot_of(int k) const {
    const u32 run = run_ + k % own_runs * run_step;
    const u32 further = k / own_runs * down;
    return down % 8 == 0 ? slot(line_, run) + further * runs : slot(line_ + further, run);
  }
  RICCI_FN bool is_idle() const { return run_step > runs && run_ >= runs; }

  template <int From, int To, int N>
  RICCI_FN void spread(Point (&points)[N], Point at, int distance) const {
    const Point by = located<From, To>(body_, distance);
    RICCI_UNROLL
    for (int k = 0; k < N; ++k) {
      points[k] = at;
      advance<From, To>(body_, at, by);
    }
  }

  /// Along the first of these dimensions.
  template <int From, int To, bool HasRuns>
  RICCI_FN Index last_start() const {
    return (Index(body_.extent[From]) - 1) & -(HasRuns && has_source && To == From + 1 ? run_length : 1);
  }

  RICCI_FN const Point& depth_of(int k) const { return depths_[Own::along_depth ? k % own_runs : k / own_runs]; }
  RICCI_FN bool is_inside(const Point& deep) const {
    return deep[Body::depth_dim] < Index(body_.extent[Body::depth_dim]);
  }

  RICCI_FN Point point(int k, const Point& deep) const {
    Point at = places_[Own::along_depth ? k / own_runs : k % own_runs];
    RICCI_UNROLL
    for (int dim = Body::depth_dim; dim < Body::rank; ++dim) at[dim] = deep[dim];
    at[Body::depth_dim] = lesser(at[Body::depth_dim], last_start<Body::depth_dim, Body::rank, Own::along_depth>());
    return at;
  }

  // Elements that come singly stay in a register each, as packing them would wait for them.
  using Single = If<(sizeof(Source) < 4), u32, Source>;
  using Bits = If<sizeof(Source) == 1, u8, If<sizeof(Source) == 2, u16, Source>>;
  static constexpr int pack_length = sizeof(Source) > sizeof(Element) ? 16 / int(sizeof(Source)) : run_length;
  using Packed = Pack<Bits, pack_length>;
  using Fetched = If<Own::is_packed, Lanes<Packed, run_length / pack_length>, Lanes<Single, run_length>>;

  template <class Offset>
  RICCI_FN static Fetched read_run(const Source* first, Offset stride, bool is_there) {
    Fetched run{};
    if (!is_there) return run;
    RICCI_UNROLL
    for (int k = 0; k < run_length; k += Own::is_packed ? pack_length : 1) {
      if constexpr (Own::is_packed) {
        run[k / pack_length] = load_pack(reinterpret_cast<const Packed*>(first + k));
      } else {
        run[k] = *reinterpret_cast<const Bits*>(first + k * stride);
      }
    }
    return run;
  }

  RICCI_FN Stored<Source> fetched(int k, int lane) const {
    if constexpr (Own::is_packed) {
      return bit_cast<Stored<Source>>(fetched_[k][lane / pack_length][lane % pack_length]);
    } else {
      return bit_cast<Stored<Source>>(Bits(fetched_[k][lane]));
    }
  }

  RICCI_FN Run compute_run(int k) const {
    Run run;
    if constexpr (is_plain) {
      RICCI_UNROLL
      for (int lane = 0; lane < run_length; ++lane) run[lane] = fetched(k, lane);
      return run;
    }
    Lanes<Computed<Element>, run_length> values;
    Point deep = depth_of(k);
    RICCI_UNROLL
    for (int lane = 0; lane < run_length; ++lane) {
      if constexpr (has_source) {
        const Point at = moved<(Own::along_depth ? Body::rank : to) - 1>(point(k, deep), lane);
        values[lane] = Computed<Element>(body_.factor(Phase<Number>{}, at, from_stored<Source>(fetched(k, lane))));
      } else {
        values[lane] = Computed<Element>(body_.factor(Phase<Number>{}, point(k, deep)));
      }
      if (!is_inside(deep)) values[lane] = 0;
      if (!has_source) advance<Body::depth_dim, Body::rank>(body_, deep, moved<Body::rank - 1>(Point{}, 1));
    }
    if constexpr (Half<Element>) {
      Pack<u32, 4> words;
      RICCI_UNROLL
      for (int word = 0; word < 4; ++word) words[word] = pair_of<Element>(values[2 * word], values[2 * word + 1]);
      return bit_cast<Run>(words);
    } else {
      return bit_cast<Run>(values);
    }
  }

  const Body& body_;
  const u32 line_ = u32(thread_number()) / across % down;
  const u32 run_ = u32(thread_number()) % across + u32(thread_number()) / (across * down) * across;
  const Point next_chunk_ = located<Body::depth_dim, Body::rank>(body_, Body::chunk);
  Point places_[Own::along_depth ? own_lines : own_runs];
  Point depths_[Own::along_depth ? own_runs : own_lines];
  Fetched fetched_[count];
};

}  // namespace ricci::kernel::tile
