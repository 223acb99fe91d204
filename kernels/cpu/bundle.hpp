#pragma once

#include "kernels/common/entries.hpp"
#include "kernels/cpu/runs.hpp"
#include "kernels/cpu/transpose.hpp"

namespace ricci::kernel::entries {

/// Rows that are ordered side by side, one in each lane of a vector. Where there are too few, the rest are absent.
template <class Body>
class Bundle {
 public:
  using Word = typename Code<Body>::Word;
  static constexpr int words = Code<Body>::words;
  static constexpr int lanes = square * 4 / sizeof(Word);
  using Vector = typename Block<Word, lanes>::Vector;
  /// The entries at one position.
  using Column = Entry<Vector, words>;
  static constexpr i64 chunk = 64;

  /// Calls `use(bundle)` for the rows of a task.
  template <class Use>
  RICCI_FN static void for_each(const Body& body, i64 task, Use use) {
    const auto share = share_of(body, task, body.schedule.grain);
    Bundle bundle(body);
    for_each_run<0, Body::outer_rank>(body, {}, share.begin, share.end, is_across ? lanes : 1,
                                      [&](const auto& at, i64 position, i64 count) RICCI_INLINE {
                                        bundle.rows_[bundle.count_] = at;
                                        bundle.count_ += int(count);
                                        if (!is_across && bundle.count_ < lanes && position + 1 < share.end) return;
                                        bundle.begin();
                                        use(bundle);
                                        bundle.count_ = 0;
                                      });
  }

  /// The columns at `count` positions from `first`, at most a chunk. There must be room for whole squares.
  RICCI_FN void read(i64 first, i64 count, Column* columns) {
    body_.meter.count(count * lanes);
    Pack<Word, chunk> lines[words][lanes];
    // Along one line, from its start, whose inputs are `fixed`.
    const auto fetch = [&](const auto& start, const auto& fixed, i64 lane, i64 line, i64 slot,
                           u32& length) RICCI_INLINE {
      const auto at = moved<Body::lane_dim>(start, slot);
      auto inputs = body_.fetch_moving(at, fixed);
      Body::each_staged([&]<class Access>(Access) RICCI_INLINE { Access::of(inputs)[0] = Access::of(staged_)[lane]; });
      const auto entry = Code<Body>::read(body_, at, inputs, length);
      for (int word = 0; word < words; ++word) lines[word][line][slot] = entry.words[word];
    };
    if constexpr (is_across) {
      if (count_ < lanes) __builtin_memset(lines, 0xFF, sizeof lines);
      for (i64 k = 0; k < count; ++k) {
        const auto start = moved<Body::rank - 1>(rows_[0], first + k);
        const auto fixed = body_.template fetch<1>(start);
        const auto fetch_lanes = [&](i64 rows) RICCI_INLINE {
          RICCI_LANES
          for (i64 lane = 0; lane < rows; ++lane) fetch(start, fixed, lane, 0, lane, lengths_[lane]);
        };
        count_ == lanes ? fetch_lanes(lanes) : fetch_lanes(count_);
        for (int word = 0; word < words; ++word)
          __builtin_memcpy(&columns[k].words[word], &lines[word][0], sizeof(Vector));
      }
    } else {
      for (int lane = 0; lane < lanes; ++lane) {
        u32 length = 0;
        const i64 own = lane < count_ ? count : 0;
        for (int word = 0; own < chunk && word < words; ++word)
          __builtin_memset(&lines[word][lane], 0xFF, sizeof lines[0][0]);
        if (own == 0) continue;
        const auto start = moved<Body::rank - 1>(rows_[lane], first);
        const auto fixed = body_.template fetch<1>(start);
        RICCI_INDEPENDENT
        for (i64 k = 0; k < own; ++k) fetch(start, fixed, lane, lane, k, length);
        lengths_[lane] += length;
      }
      for (int word = 0; word < words; ++word) {
        for (int left = 0; left < count; left += lanes) {
          Block<Word, lanes> block;
          block.read_transposed(
              [&](int lane) RICCI_INLINE -> auto& { return lines[word][lane]; }, 0, left);
          RICCI_UNROLL_SHORT
          for (int k = 0; k < lanes; ++k) columns[left + k].words[word] = block.rows[k];
        }
      }
    }
  }

  /// Gives each row's outputs its `kept` least entries, which are in order.
  RICCI_FN void take(const Column* columns, i64 kept) const {
    const auto output = [&](i64 lane, i64 k) RICCI_INLINE {
      const auto entry_at = [&](u32 position) RICCI_INLINE {
        typename Code<Body>::Scalar entry;
        for (int word = 0; word < words; ++word)
          entry.words[word] = reinterpret_cast<const Word*>(columns + position)[word * lanes + lane];
        return entry;
      };
      body_.take(Phase<0>{}, row(lane),
                 Sorted<Body, decltype(entry_at)>{k, lengths_[lane], u32(row_items(body_)), u32(kept), entry_at});
    };
    for (i64 first = 0; first < body_.schedule.outputs; first += chunk) {
      const i64 end = lesser(first + chunk, body_.schedule.outputs);
      for (i64 outer = is_across ? first : 0; outer < (is_across ? end : count_); ++outer) {
        RICCI_INDEPENDENT
        for (i64 inner = is_across ? 0 : first; inner < (is_across ? count_ : end); ++inner)
          is_across ? output(inner, outer) : output(outer, inner);
      }
    }
  }

 private:
  /// Its rows are neighbours in the last outer dimension, and are read across.
  static constexpr bool is_across = Body::lane_dim < Body::outer_rank;

  RICCI_FN explicit Bundle(const Body& body) : body_(body) {}

  RICCI_FN void begin() {
    for (u32& length : lengths_.items) length = 0;
    Body::each_staged([&]<class Access>(Access) RICCI_INLINE {
      for (int lane = 0; lane < count_; ++lane)
        Access::of(staged_)[lane] = kernel::read(Access::address(body_, row(lane)));
    });
  }

  RICCI_FN typename Body::Point row(i64 lane) const {
    return is_across ? moved<Body::lane_dim>(rows_[0], lane) : rows_[lane];
  }

  const Body& body_;
  typename Body::Point rows_[lanes];
  int count_ = 0;
  Pack<u32, lanes> lengths_;
  typename Body::template Staged<lanes> staged_;  ///< what each row reads for all its items
};

}  // namespace ricci::kernel::entries
