#include "derive/sequences/wavelet.hpp"

#include <bit>

#include "tuning/rounding.hpp"

namespace ricci::sequences {
namespace {

constexpr std::int64_t word_bits = 32;

ExprId count_in(Exprs& exprs, ExprId word) {
  return exprs.convert(exprs.apply(Op::shift_right, word, exprs.literal(word_bits, DType::uint64)), DType::uint32);
}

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
      place_(ahead.builder.add_index(size_)),
      levels_(static_cast<int>(bits_for(size_))),
      words_(ahead.scratch("levels", DType::uint64, rows_, {levels_, tiles_, size_ / word_bits + 1})) {
  Scratch ranks = ranks_of(line, keeps_items);
  for (int level = 0; level < levels_; ++level) {
    add_level(ranks, level);
    if (level + 1 < levels_) ranks = partitioned(ranks, level);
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
  const ExprId place = exprs_.apply(
      Op::min, exprs_.apply(Op::add, exprs_.apply(Op::multiply, tile, exprs_.given(stride_)), exprs_.index(own.index)),
      exprs_.given(line.count - 1));
  own.item = line.item_at(program, place);
  own.filter = substitute(program, line.filter, {{line.index, place}});
  const ExprId has_item = is_filtered_ ? exprs_.apply(Op::less, at, own.length(program)) : program.always;

  order_ = ahead_.scratch("order", DType::int32, rows_, {tiles_, size_});
  ahead_.assign(order_.at({tile, at}),
                exprs_.select(has_item, own.read(program, Reducer::argsort, at), exprs_.integer(-1)), loops);
  if (keeps_items) {
    sorted_ = ahead_.scratch("sorted", exprs_[line.item].type, rows_, {tiles_, size_});
    ahead_.assign(sorted_.at({tile, at}), own.read(program, Reducer::sort, at), loops);
  }
  const DType type = size_ <= 1 << 8 ? DType::uint8 : size_ <= 1 << 16 ? DType::uint16 : DType::uint32;
  Scratch ranks = ahead_.scratch("ranks", type, rows_, {tiles_, size_});
  if (is_filtered_) ahead_.assign(ranks.at({tile, at}), exprs_.given(size_ - 1), loops);
  const ExprId origin = order_.at({tile, at});
  const ExprId is_there =
      is_filtered_ ? exprs_.apply(Op::less_equal, exprs_.literal(false, DType::int32), origin) : program.always;
  Statement inverse = ahead_.assignment(ranks.at({tile, origin}), at, loops, is_there);
  inverse.is_injective = true;
  ahead_.add(std::move(inverse));
  return ranks;
}

ExprId Wavelet::bit_of(ExprId rank, int level) const {
  // The shift is an argument, so that one kernel serves every level.
  const ExprId shift = exprs_.convert(exprs_.make(Given{levels_ - 1 - level}, DType::int64), DType::uint32);
  return exprs_.apply(Op::bit_and, exprs_.apply(Op::shift_right, exprs_.convert(rank, DType::uint32), shift),
                      number(1));
}

void Wavelet::add_level(const Scratch& ranks, int level) {
  ProgramBuilder& builder = ahead_.builder;
  const std::int64_t count = size_ / word_bits;
  const ExprId tile = exprs_.index(tile_);
  const IndexId whole = builder.add_index(count);
  const IndexId inside = builder.add_index("e", exprs_.range_to(exprs_.integer(word_bits)));
  const ExprId place = exprs_.apply(Op::add, exprs_.apply(Op::multiply, exprs_.index(whole), exprs_.integer(word_bits)),
                                    exprs_.index(inside));
  const ExprId own = exprs_.apply(Op::shift_left, bit_of(ranks.at({tile, place}), level),
                                  exprs_.convert(exprs_.index(inside), DType::uint32));
  const Scratch bits = ahead_.scratch("bits", DType::uint32, rows_, {tiles_, count});
  ahead_.assign(bits.at({tile, exprs_.index(whole)}),
                reduce_over(builder.program, Reducer::sum, {inside}, own, builder.program.always),
                with(with(rows_, tile_), whole));

  // One more word holds the count of them all.
  const IndexId word = builder.add_index(count + 1);
  const ExprId at = exprs_.index(word);
  const std::vector<IndexId> loops = with(with(rows_, tile_), word);
  const Scratch ones = ahead_.scratch("ones", DType::uint32, rows_, {tiles_, count + 1});
  const ExprId is_later = exprs_.apply(Op::less, exprs_.integer(0), at);
  const auto earlier = [&](const Scratch& array) {
    return builder.only_if(is_later, array.at({tile, exprs_.plus(at, -1)}));
  };
  ahead_.assign(ones.at({tile, at}), exprs_.apply(Op::add, earlier(ones), exprs_.apply(Op::popcount, earlier(bits))),
                loops);
  const ExprId above = exprs_.apply(Op::shift_left, exprs_.convert(ones.at({tile, at}), DType::uint64),
                                    exprs_.literal(word_bits, DType::uint64));
  const ExprId below = builder.only_if(exprs_.apply(Op::less, at, exprs_.given(count)), bits.at({tile, at}));
  ahead_.assign(words_.at({exprs_.given(level), tile, at}),
                exprs_.apply(Op::bit_or, above, exprs_.convert(below, DType::uint64)), loops);
}

/// Stably, with the zeros first.
Scratch Wavelet::partitioned(const Scratch& ranks, int level) {
  const ExprId tile = exprs_.index(tile_);
  const ExprId rank = ranks.at({tile, exprs_.index(place_)});
  const ExprId place = exprs_.convert(exprs_.index(place_), DType::uint32);
  const Words words = [&](ExprId word) { return words_.at({exprs_.given(level), tile, word}); };
  const ExprId moved =
      next_place(words, place, ones_before(words, place), exprs_.apply(Op::negate, bit_of(rank, level)));
  Scratch next = ahead_.scratch("ranks", exprs_[rank].type, rows_, {tiles_, size_});
  Statement statement = ahead_.assignment(next.at({tile, moved}), rank, with(with(rows_, tile_), place_));
  statement.is_injective = true;
  ahead_.add(std::move(statement));
  return next;
}

ExprId Wavelet::ones_before(const Words& words, ExprId place) const {
  const ExprId word = words(exprs_.apply(Op::shift_right, place, number(5)));
  const ExprId later =
      exprs_.apply(Op::shift_left, number(-1), exprs_.apply(Op::bit_and, place, number(word_bits - 1)));
  const ExprId inside = exprs_.apply(Op::bit_and, exprs_.convert(word, DType::uint32), exprs_.apply(Op::invert, later));
  return exprs_.apply(Op::add, count_in(exprs_, word), exprs_.apply(Op::popcount, inside));
}

ExprId Wavelet::next_place(const Words& words, ExprId place, ExprId ones, ExprId mask) const {
  const ExprId zeros = exprs_.apply(Op::subtract, exprs_.convert(exprs_.given(size_), DType::uint32),
                                    count_in(exprs_, words(exprs_.given(size_ / word_bits))));
  const ExprId as_zero = exprs_.apply(Op::subtract, place, ones);
  const ExprId change = exprs_.apply(Op::bit_xor, as_zero, exprs_.apply(Op::add, zeros, ones));
  return exprs_.apply(Op::bit_xor, as_zero, exprs_.apply(Op::bit_and, change, mask));
}

void Wavelet::descend(Ahead& here, const Descent& descent, const Words& words, Items& made) const {
  const auto assign = [&](ExprId scalar, ExprId value) {
    return made.emplace_back(here.assignment(scalar, value, {})), scalar;
  };
  const auto held = [&](ExprId value) { return assign(here.scratch("step", DType::uint32, {}).at(), value); };
  const auto minus = [&](ExprId a, ExprId b) { return exprs_.apply(Op::subtract, a, b); };
  const ExprId before = held(ones_before(words, descent.begin));
  const ExprId through = held(ones_before(words, descent.end));
  const ExprId zeros = held(minus(minus(descent.end, through), minus(descent.begin, before)));
  const ExprId mask = held(
      exprs_.apply(Op::negate, exprs_.convert(exprs_.apply(Op::less_equal, zeros, descent.wanted), DType::uint32)));
  assign(descent.wanted, minus(descent.wanted, exprs_.apply(Op::bit_and, zeros, mask)));
  assign(descent.rank, minus(exprs_.apply(Op::add, descent.rank, descent.rank), mask));
  assign(descent.begin, next_place(words, descent.begin, before, mask));
  assign(descent.end, next_place(words, descent.end, through, mask));
}

/// The levels are a loop, as NVRTC takes a time that doubles with each one that is written out. On a CPU a few descents
/// take turns in it, which hides their latency.
ExprId Wavelet::read(Ahead& here, const Stretch& stretch, ExprId position, bool is_origin,
                     const std::vector<IndexId>& axes) const {
  ProgramBuilder& builder = here.builder;
  const ExprId result =
      here.scratch("selected", is_origin ? DType::int64 : builder.program.arrays[sorted_.array].type, axes).at();
  std::vector<Control> nest;
  const std::int64_t turns = axes.empty() ? 1 : here.tuning.jammed_descents;
  for (const IndexId axis : axes)
    nest.push_back(
        here.block(ceil_div(builder.sizes.steps(axis).count, axis == axes.back() ? turns : 1), Runner::threads));
  Control levels = here.block(levels_, Runner::thread);
  Items before;
  Items after;
  for (std::int64_t turn = 0; turn < turns; ++turn) {
    Values point;
    for (std::size_t k = 0; k < axes.size(); ++k) {
      const Steps steps = builder.sizes.steps(axes[k]);
      ExprId step = exprs_.index(nest[k].index);
      if (k + 1 == axes.size() && turns > 1)
        step = exprs_.apply(Op::min, exprs_.plus(exprs_.apply(Op::multiply, step, exprs_.integer(turns)), turn),
                            exprs_.given(steps.count - 1));
      point[axes[k]] =
          exprs_.apply(Op::add, exprs_.given(steps.start), exprs_.apply(Op::multiply, step, exprs_.given(steps.step)));
    }
    Substitution at(builder.program, point);
    const auto held = [&](ExprId value) {
      const ExprId scalar = here.scratch("descent", DType::uint32, {}).at();
      return before.emplace_back(here.assignment(scalar, at(value), {})), scalar;
    };
    const ExprId begin = held(stretch.begin);
    const ExprId end = held(stretch.end);
    const ExprId tile = tiles_ == 1 ? number(0) : held(exprs_.apply(Op::floor_divide, begin, number(stride_)));
    const ExprId first = exprs_.apply(Op::multiply, tile, number(tiles_ == 1 ? 0 : stride_));
    const ExprId size = exprs_.convert(exprs_.given(size_), DType::uint32);
    const Descent descent{tile, held(exprs_.apply(Op::subtract, begin, first)),
                          held(exprs_.apply(Op::min, exprs_.apply(Op::subtract, end, first), size)), held(position),
                          held(number(0))};
    descend(
        here, descent,
        [&](ExprId word) {
          return at(words_.at({exprs_.index(levels.index), tile, word}));
        },
        levels.body);

    const ExprId rank = exprs_.apply(Op::min, descent.rank, exprs_.apply(Op::subtract, size, number(1)));
    ExprId found = (is_origin ? order_ : sorted_).at({tile, rank});
    if (is_origin) {
      // A position that is out of range still gets a place in the stretch.
      const auto wide = [&](ExprId value) { return exprs_.convert(value, DType::int64); };
      found = exprs_.apply(
          Op::max, exprs_.apply(Op::min, exprs_.apply(Op::add, wide(first), wide(found)), exprs_.plus(wide(end), -1)),
          wide(begin));
    }
    after.emplace_back(here.assignment(at(result), at(found), {}));
  }
  before.emplace_back(std::move(levels));
  std::ranges::move(after, std::back_inserter(before));
  for (auto block = nest.rbegin(); block != nest.rend(); ++block) {
    block->body = std::exchange(before, {});
    before.emplace_back(std::move(*block));
  }
  for (Item& item : before) here.add(std::move(item));
  return result;
}

}  // namespace ricci::sequences
