#pragma once

#include "kernels/common/sequence.hpp"

// What sorting networks move. Entries that are equal stand for the same item, so any sort of them is stable. A `Word`
// may be a CPU's vector, with a row in each lane.

namespace ricci::kernel::entries {

template <class Word, int Words>
struct Entry {
  Word words[Words];  ///< the most significant first

  RICCI_FN auto operator<(const Entry& other) const {
    if constexpr (Words == 1)
      return words[0] < other.words[0];
    else
      return (words[0] < other.words[0]) | ((words[0] == other.words[0]) & (words[1] < other.words[1]));
  }

  /// It stands for no item, and none comes after it.
  RICCI_FN static Entry absent() {
    Entry entry;
    RICCI_UNROLL_SHORT
    for (Word& word : entry.words) word = ~Word{};
    return entry;
  }
};

template <class Word, int Words>
RICCI_FN void order(Entry<Word, Words>& low, Entry<Word, Words>& high) {
  const Entry<Word, Words> a = low;
  const Entry<Word, Words> b = high;
  if constexpr (Words == 1) {
    const Word x = a.words[0];
    const Word y = b.words[0];
    low.words[0] = y < x ? y : x;
    high.words[0] = y < x ? x : y;
  } else {
    const auto swaps = b < a;
    low = {{swaps ? b.words[0] : a.words[0], swaps ? b.words[1] : a.words[1]}};
    high = {{swaps ? a.words[0] : b.words[0], swaps ? a.words[1] : b.words[1]}};
  }
}

// Batcher's bitonic networks, in the form in which every comparison has one direction. `N` is a power of two.

/// Sorts entries that rise and then fall, or fall and then rise.
template <int N, class Entry>
RICCI_FN void sort_bitonic(Entry* entries) {
  if constexpr (N > 1) {
    RICCI_UNROLL_SHORT
    for (int k = 0; k < N / 2; ++k) order(entries[k], entries[k + N / 2]);
    sort_bitonic<N / 2>(entries);
    sort_bitonic<N / 2>(entries + N / 2);
  }
}

template <int N, class Entry>
RICCI_FN void merge_halves(Entry* entries) {
  RICCI_UNROLL_SHORT
  for (int k = 0; k < N / 2; ++k) order(entries[k], entries[N - 1 - k]);
  sort_bitonic<N / 2>(entries);
  sort_bitonic<N / 2>(entries + N / 2);
}

template <int N, class Entry>
RICCI_FN void sort(Entry* entries) {
  if constexpr (N > 1) {
    sort<N / 2>(entries);
    sort<N / 2>(entries + N / 2);
    merge_halves<N>(entries);
  }
}

/// An entry is the item's key, and with `Body::has_origins` a tag: its position and its sign. Without, only a zero has
/// a tag, in its key. With `Body::from_end` all is inverted, so that the least entry is the last item.
template <class Body>
struct Code {
  using Item = typename Body::Item;
  using Key = keys::Key<Item>;
  using Word = If<Body::has_origins, u64, Key>;
  static constexpr int words = Body::has_origins && sizeof(Key) == 8 ? 2 : 1;
  static constexpr Word flip = Body::from_end ? ~Word{} : 0;
  using Scalar = Entry<Word, words>;

  RICCI_FN static Scalar entry_of(Item item, u32 position) {
    const u32 tag = 2 * position + keys::sign_of(item);
    if constexpr (!Body::has_origins)
      return {{keys::key_of(item, tag) ^ flip}};
    else if constexpr (words == 1)
      return {{(u64{keys::key_of(item)} << 32 | tag) ^ flip}};
    else
      return {{keys::key_of(item) ^ flip, tag ^ flip}};
  }

  RICCI_FN static u32 tag_of(const Scalar& entry) { return u32(entry.words[words - 1] ^ flip); }

  RICCI_FN static Item item_of(const Scalar& entry) {
    const auto key = Key((entry.words[0] ^ flip) >> 8 * (sizeof(Word) - sizeof(Key)));
    if constexpr (Real<Item> && Body::has_origins)
      return keys::item_of<Item>(key + (key == keys::zero<Item> ? tag_of(entry) & 1 : 0));
    return keys::item_of<Item>(key);
  }

  /// Counts it in `length` if it passes the filter.
  template <class Inputs>
  RICCI_FN static Scalar read(const Body& body, const typename Body::Point& at, const Inputs& inputs, u32& length) {
    Scalar entry = Scalar::absent();
    body.run(at, inputs, 0, [&](Item item) {
      entry = entry_of(item, u32(at[Body::rank - 1]));
      if constexpr (Body::is_filtered) ++length;
    });
    return entry;
  }
};

/// What `Body::take` sees of a row, for one of its outputs. `entry_at(k)` is the `k`th of the `kept` least entries.
template <class Body, class EntryAt>
struct Sorted {
  i64 output;
  i64 items;  ///< that have passed
  u32 all;
  u32 kept;
  EntryAt entry_at;

  RICCI_FN i64 position() const { return output; }
  RICCI_FN i64 length() const { return Body::is_filtered ? items : all; }
  RICCI_FN auto item(i64 at) const { return Code<Body>::item_of(entry(at)); }
  RICCI_FN i64 origin(i64 at) const { return lesser(Code<Body>::tag_of(entry(at)) / 2, all - 1); }
  RICCI_FN auto entry(i64 at) const { return entry_at(lesser(u32(Body::from_end ? length() - 1 - at : at), kept - 1)); }
};

}  // namespace ricci::kernel::entries
