#include "derive/sequences/wavelet.hpp"

#include <bit>

#include "tuning/rounding.hpp"

namespace ricci::sequences {
namespace {

constexpr std::int64_t word_bits = 32;

}  // namespace

Wavelet::Wavelet(Ahead& ahead, const Line& line, std::int64_t widest, bool keeps_items)
    : ahead_(ahead),
      exprs_(ahead.exprs),
      rows_(line.rows),
      is_filtered_(!exprs_.is_true(line.filter)),
      size_(std::min(ceil_power(std::max(4 * widest, word_bits)), round_up(line.count, word_bits))),
      stride_(size_ >= line.count ? size_ + 1 : size_ / 4 * 3),
      tiles_(line.count / stride_ + 1),
      tile_(ahead.builder.add_index(tiles_)),
      place_(ahead.builder.add_index(size_)) {
  Scratch ranks = ranks_of(line, keeps_items);
  for (int bit = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size_ - 1))); bit-- > 0;) {
    levels_.push_back(level_of(ranks, bit));
    if (bit > 0) ranks = partitioned(ranks, levels_.back(), bit);
  }
}

/// An item that fails the filter has the last rank.
Scratch Wavelet::ranks_of(const Line& line, bool keeps_items) {
  Program& program = ahead_.builder.program;
  const ExprId tile = exprs_.index(tile_);
  const ExprId at = exprs_.index(place_);
  const std::vector<IndexId> loops = with(with(rows_, tile_), place_);
  Line own{ahead_.builder.add_index(size_), size_, {}, {}, line.span};
  // Past the line's end stands its last item again, which no stretch has.
  const ExprId place = exprs_.apply(Op::min, exprs_.apply(Op::add, exprs_.apply(Op::multiply, tile, exprs_.given(stride_)), exprs_.index(own.index)),
                                    exprs_.given(line.count - 1));
  own.item = line.item_at(program, place);
  own.filter = substitute(program, line.filter, {{line.index, place}});
  const ExprId has_item = is_filtered_ ? exprs_.apply(Op::less, at, own.length(program)) : program.always;

  order_ = ahead_.scratch("order", DType::int32, rows_, {tiles_, size_});
  ahead_.assign(order_.at({tile, at}), exprs_.select(has_item, own.read(program, Reducer::argsort, at), exprs_.integer(-1)), loops);
  if (keeps_items) {
    sorted_ = ahead_.scratch("sorted", exprs_[line.item].type, rows_, {tiles_, size_});
    ahead_.assign(sorted_.at({tile, at}), own.read(program, Reducer::sort, at), loops);
  }
  const DType type = size_ <= 1 << 8 ? DType::uint8 : size_ <= 1 << 16 ? DType::uint16 : DType::uint32;
  Scratch ranks = ahead_.scratch("ranks", type, rows_, {tiles_, size_});
  if (is_filtered_) ahead_.assign(ranks.at({tile, at}), exprs_.given(size_ - 1), loops);
  const ExprId origin = order_.at({tile, at});
  const ExprId is_there = is_filtered_ ? exprs_.apply(Op::less_equal, exprs_.literal(false, DType::int32), origin) : program.always;
  Statement inverse = ahead_.assignment(ranks.at({tile, origin}), at, loops, is_there);
  inverse.is_injective = true;
  ahead_.add(std::move(inverse));
  return ranks;
}

ExprId Wavelet::bit_of(ExprId rank, int bit) const {
  // The shift is an argument, so that one kernel serves every level.
  const ExprId shift = exprs_.convert(exprs_.make(Given{bit}, DType::int64), DType::uint32);
  return exprs_.apply(Op::bit_and, exprs_.apply(Op::shift_right, exprs_.convert(rank, DType::uint32), shift), number(1));
}

Wavelet::Level Wavelet::level_of(const Scratch& ranks, int bit) {
  ProgramBuilder& builder = ahead_.builder;
  const std::int64_t count = size_ / word_bits;
  const ExprId tile = exprs_.index(tile_);
  const IndexId whole = builder.add_index(count);
  const IndexId inside = builder.add_index("e", {exprs_.integer(0), exprs_.integer(word_bits), exprs_.integer(1)});
  const ExprId place = exprs_.apply(Op::add, exprs_.apply(Op::multiply, exprs_.index(whole), exprs_.integer(word_bits)), exprs_.index(inside));
  const ExprId own = exprs_.apply(Op::shift_left, bit_of(ranks.at({tile, place}), bit), exprs_.convert(exprs_.index(inside), DType::uint32));
  const Scratch bits = ahead_.scratch("bits", DType::uint32, rows_, {tiles_, count});
  ahead_.assign(bits.at({tile, exprs_.index(whole)}), reduce_over(builder.program, Reducer::sum, {inside}, own, builder.program.always),
                with(with(rows_, tile_), whole));

  // One more word holds the count of them all.
  const IndexId word = builder.add_index(count + 1);
  const ExprId at = exprs_.index(word);
  const std::vector<IndexId> loops = with(with(rows_, tile_), word);
  const Scratch ones = ahead_.scratch("ones", DType::uint32, rows_, {tiles_, count + 1});
  const ExprId is_later = exprs_.apply(Op::less, exprs_.integer(0), at);
  const auto earlier = [&](const Scratch& array) { return builder.only_if(is_later, array.at({tile, exprs_.plus(at, -1)})); };
  ahead_.assign(ones.at({tile, at}), exprs_.apply(Op::add, earlier(ones), exprs_.apply(Op::popcount, earlier(bits))), loops);
  Level level{ahead_.scratch("level", DType::uint64, rows_, {tiles_, count + 1}), std::nullopt};
  const ExprId above = exprs_.apply(Op::shift_left, exprs_.convert(ones.at({tile, at}), DType::uint64), exprs_.literal(word_bits, DType::uint64));
  const ExprId below = builder.only_if(exprs_.apply(Op::less, at, exprs_.given(count)), bits.at({tile, at}));
  ahead_.assign(level.words.at({tile, at}), exprs_.apply(Op::bit_or, above, exprs_.convert(below, DType::uint64)), loops);
  const std::int64_t run = std::int64_t{1} << bit;
  if (!is_filtered_) level.zeros = size_ / (2 * run) * run + std::min(size_ % (2 * run), run);
  return level;
}

/// Stably, with the zeros first.
Scratch Wavelet::partitioned(const Scratch& ranks, const Level& level, int bit) {
  const ExprId tile = exprs_.index(tile_);
  const ExprId rank = ranks.at({tile, exprs_.index(place_)});
  const ExprId place = next_place(level, tile, exprs_.convert(exprs_.index(place_), DType::uint32), exprs_.apply(Op::negate, bit_of(rank, bit)));
  Scratch next = ahead_.scratch("ranks", exprs_[rank].type, rows_, {tiles_, size_});
  Statement moved = ahead_.assignment(next.at({tile, place}), rank, with(with(rows_, tile_), place_));
  moved.is_injective = true;
  ahead_.add(std::move(moved));
  return next;
}

ExprId Wavelet::ones_before(const Level& level, ExprId tile, ExprId place) const {
  const ExprId word = level.words.at({tile, exprs_.apply(Op::shift_right, place, number(5))});
  const ExprId earlier = exprs_.apply(Op::shift_left, number(-1), exprs_.apply(Op::bit_and, place, number(word_bits - 1)));
  const ExprId inside = exprs_.apply(Op::bit_and, exprs_.convert(word, DType::uint32), exprs_.apply(Op::invert, earlier));
  const ExprId before = exprs_.apply(Op::shift_right, word, exprs_.literal(word_bits, DType::uint64));
  return exprs_.apply(Op::add, exprs_.convert(before, DType::uint32), exprs_.apply(Op::popcount, inside));
}

ExprId Wavelet::next_place(const Level& level, ExprId tile, ExprId place, ExprId mask) const {
  const ExprId size = exprs_.convert(exprs_.given(size_), DType::uint32);
  const ExprId zeros = level.zeros ? exprs_.convert(exprs_.given(*level.zeros), DType::uint32)
                                   : exprs_.apply(Op::subtract, size, ones_before(level, tile, size));
  const ExprId ones = ones_before(level, tile, place);
  const ExprId as_zero = exprs_.apply(Op::subtract, place, ones);
  const ExprId change = exprs_.apply(Op::bit_xor, as_zero, exprs_.apply(Op::add, zeros, ones));
  return exprs_.apply(Op::bit_xor, as_zero, exprs_.apply(Op::bit_and, change, mask));
}

ExprId Wavelet::read(const Stretch& stretch, ExprId position, bool is_origin) const {
  const ExprId tile = tiles_ == 1 ? number(0) : exprs_.apply(Op::floor_divide, exprs_.convert(stretch.begin, DType::uint32), number(stride_));
  const ExprId first = tiles_ == 1 ? number(0) : exprs_.apply(Op::multiply, tile, number(stride_));
  const auto in_tile = [&](ExprId place) { return exprs_.apply(Op::subtract, exprs_.convert(place, DType::uint32), first); };
  const ExprId last = exprs_.convert(exprs_.given(size_ - 1), DType::uint32);
  ExprId begin = in_tile(stretch.begin);
  ExprId end = exprs_.apply(Op::min, in_tile(stretch.end), exprs_.apply(Op::add, last, number(1)));
  ExprId wanted = exprs_.convert(position, DType::uint32);
  ExprId rank = number(0);
  for (const Level& level : levels_) {
    const auto zeros_before = [&](ExprId place) { return exprs_.apply(Op::subtract, place, ones_before(level, tile, place)); };
    const ExprId zeros = exprs_.apply(Op::subtract, zeros_before(end), zeros_before(begin));
    const ExprId mask = exprs_.apply(Op::negate, exprs_.convert(exprs_.apply(Op::less_equal, zeros, wanted), DType::uint32));
    wanted = exprs_.apply(Op::subtract, wanted, exprs_.apply(Op::bit_and, zeros, mask));
    rank = exprs_.apply(Op::subtract, exprs_.apply(Op::add, rank, rank), mask);
    begin = next_place(level, tile, begin, mask);
    end = next_place(level, tile, end, mask);
  }
  rank = exprs_.apply(Op::min, rank, last);
  if (!is_origin) return sorted_.at({tile, rank});
  // A position that is out of range still gets a place in the stretch.
  const ExprId place = exprs_.apply(Op::add, exprs_.convert(first, DType::int64), exprs_.convert(order_.at({tile, rank}), DType::int64));
  return exprs_.apply(Op::max, exprs_.apply(Op::min, place, exprs_.plus(stretch.end, -1)), stretch.begin);
}

}  // namespace ricci::sequences
