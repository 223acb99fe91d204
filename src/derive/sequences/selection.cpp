#include "derive/sequences/selection.hpp"

#include <limits>

#include "tuning/rounding.hpp"

namespace ricci::sequences {
namespace {

/// An unsigned integer with the item's order: zeros are equal, and NaN is last.
ExprId key_of(Exprs& exprs, ExprId item) {
  const DType from = exprs[item].type;
  const DType type = bytes_of(from) == 8 ? DType::uint64 : DType::uint32;
  if (!is_inexact(from)) return exprs.apply(Op::subtract, exprs.convert(item, type), exprs.literal(lowest(from), type));
  const ExprId middle = exprs.literal(highest(type == DType::uint64 ? DType::int64 : DType::int32), type);
  const ExprId infinity = exprs.apply(Op::bits, exprs.literal(std::numeric_limits<double>::infinity(), from));
  const ExprId magnitude = exprs.apply(Op::min, exprs.apply(Op::bit_and, exprs.apply(Op::bits, item), middle),
                                       exprs.apply(Op::add, infinity, exprs.literal(true, type)));
  const ExprId mask =
      exprs.apply(Op::negate, exprs.convert(exprs.apply(Op::less, item, exprs.literal(false, from)), type));
  return exprs.apply(Op::add, middle, exprs.apply(Op::subtract, exprs.apply(Op::bit_xor, magnitude, mask), mask));
}

class Selector {
 public:
  Selector(Ahead& ahead, const Line& line) : ahead_(ahead), exprs_(ahead.exprs), line_(line) {}

  std::vector<ExprId> run(const std::vector<ExprId>& positions) {
    std::vector<Query> queries;
    for (const ExprId position : positions) queries.push_back({number(0), position});
    const std::int64_t all = 8 * bytes_of(exprs_[line_.item].type);
    const std::int64_t digit = ceil_div(all, ceil_div(all, ahead_.tuning.selection_bits));
    for (std::int64_t left = all; left > 0; left -= digit) {
      const std::int64_t bits = std::min(digit, left);
      const std::vector<Scratch> counts =
          histograms(std::span(queries).first(left == all ? 1 : queries.size()), left, bits, left == all);
      for (std::size_t k = 0; k < queries.size(); ++k)
        queries[k] = narrowed(queries[k], counts[k % counts.size()], bits);
    }
    std::vector<ExprId> places;
    for (const Query& query : queries) {
      Line equals = line_;
      equals.item = exprs_.index(line_.index);
      equals.filter = exprs_.both(line_.filter, exprs_.apply(Op::equal, key_, query.digits));
      places.push_back(
          ahead_.store("selected", equals.read(ahead_.builder.program, Reducer::filter, query.position), line_.rows));
    }
    return places;
  }

 private:
  /// The wanted item is at `position` among those whose keys start with `digits`.
  struct Query {
    ExprId digits;
    ExprId position;
  };

  ExprId number(std::int64_t value) { return exprs_.convert(exprs_.given(value), exprs_[key_].type); }

  /// The running counts of the digit below `top`. Those of all queries are counted in one pass.
  std::vector<Scratch> histograms(std::span<const Query> queries, std::int64_t top, std::int64_t bits, bool is_first) {
    const std::int64_t bins = std::int64_t{1} << bits;
    const DType type = line_.count >> 31 == 0 ? DType::int32 : DType::int64;
    const IndexId bin = ahead_.builder.add_index(bins);
    const ExprId at = exprs_.index(bin);
    std::vector<Scratch> counts;
    while (counts.size() < queries.size())
      ahead_.assign(counts.emplace_back(ahead_.scratch("counts", type, line_.rows, {bins})).at({at}), exprs_.integer(0),
                    with(line_.rows, bin));
    const ExprId digit =
        exprs_.apply(Op::bit_and, exprs_.apply(Op::shift_right, key_, number(top - bits)), number(bins - 1));
    for (std::size_t k = 0; k < queries.size(); ++k) {
      const ExprId agrees =
          exprs_.apply(Op::equal, exprs_.apply(Op::shift_right, key_, number(top)), queries[k].digits);
      const ExprId count = counts[k].at({digit});
      ahead_.assign(count, exprs_.apply(Op::add, count, exprs_.literal(true, type)), with(line_.rows, line_.index),
                    is_first ? line_.filter : exprs_.both(line_.filter, agrees));
    }
    for (Scratch& own : counts) {
      const Scratch running = ahead_.scratch("running counts", type, line_.rows, {bins});
      const ExprId before =
          ahead_.builder.only_if(exprs_.apply(Op::less, exprs_.integer(0), at), running.at({exprs_.plus(at, -1)}));
      ahead_.assign(running.at({at}), exprs_.apply(Op::add, before, own.at({at})), with(line_.rows, bin));
      own = running;
    }
    return counts;
  }

  Query narrowed(const Query& query, const Scratch& running, std::int64_t bits) {
    Program& program = ahead_.builder.program;
    const IndexId bin = ahead_.builder.add_index(std::int64_t{1} << bits);
    const ExprId through = exprs_.convert(running.at({exprs_.index(bin)}), DType::int64);
    const ExprId is_before = exprs_.apply(Op::less_equal, through, query.position);
    const ExprId digit =
        reduce_over(program, Reducer::sum, {bin}, exprs_.convert(is_before, DType::int64), program.always);
    const ExprId before =
        reduce_over(program, Reducer::max, {bin}, ahead_.builder.only_if(is_before, through), program.always);
    const ExprId digits = exprs_.apply(Op::add, exprs_.apply(Op::shift_left, query.digits, number(bits)),
                                       exprs_.convert(digit, exprs_[key_].type));
    return {ahead_.store("digits", digits, line_.rows),
            ahead_.store("position", exprs_.apply(Op::subtract, query.position, before), line_.rows)};
  }

  Ahead& ahead_;
  Exprs& exprs_;
  const Line& line_;
  ExprId key_ = key_of(exprs_, line_.item);
};

Candidates at_places(Ahead& ahead, const Line& line, const Scratch& places, std::int64_t count) {
  const IndexId index = ahead.builder.add_index(count);
  const ExprId item = line.item_at(ahead.builder.program, places.at({ahead.exprs.index(index)}));
  return {{index, count, item, ahead.builder.program.always, line.span, line.rows}, places};
}

}  // namespace

std::vector<ExprId> select_places(Ahead& ahead, const Line& line, const std::vector<ExprId>& positions) {
  return Selector(ahead, line).run(positions);
}

std::optional<Candidates> best_of_parts(Ahead& ahead, const Line& line, const Demand& demand) {
  ProgramBuilder& builder = ahead.builder;
  Exprs& exprs = ahead.exprs;
  const std::int64_t rows = builder.sizes.points(line.rows);
  const std::int64_t kept = demand.kept();
  const std::int64_t least = std::max(ahead.tuning.top_part, 8 * kept);
  if (rows >= ahead.tuning.top_rows || line.count < 4 * least) return std::nullopt;
  const std::int64_t length = ceil_power(std::clamp<std::int64_t>(
      line.count / ceil_div(4 * ahead.tuning.top_rows, rows), least, std::max<std::int64_t>(least, 1 << 20)));
  const std::int64_t parts = ceil_div(line.count, length);
  const IndexId part = builder.add_index(parts);
  const IndexId rank = builder.add_index(kept);
  const ExprId first = exprs.apply(Op::multiply, exprs.index(part), exprs.given(length));
  Line own{builder.add_index(length), length, {}, {}, line.span};
  const ExprId place = exprs.apply(Op::add, first, exprs.index(own.index));
  own.item = line.item_at(builder.program, place);
  own.filter = builder.all({builder.settled(exprs.apply(Op::less, place, exprs.given(line.count))),
                            substitute(builder.program, line.filter, {{line.index, place}})});

  const ExprId items = own.length(builder.program);
  const ExprId position =
      demand.from_end ? exprs.apply(Op::add, items, exprs.apply(Op::subtract, exprs.index(rank), exprs.given(kept)))
                      : exprs.index(rank);
  const ExprId best = exprs.select(is_position(exprs, position, items),
                                   exprs.apply(Op::add, first, own.read(builder.program, Reducer::argsort, position)),
                                   exprs.integer(-1));
  const Scratch places = ahead.scratch("candidates", DType::int64, line.rows, {parts * kept});
  const ExprId slot =
      exprs.apply(Op::add, exprs.apply(Op::multiply, exprs.index(part), exprs.given(kept)), exprs.index(rank));
  Statement made = ahead.assignment(places.at({slot}), best, with(with(line.rows, part), rank));
  made.is_injective = true;
  ahead.add(std::move(made));
  Candidates found = at_places(ahead, line, places, parts * kept);
  found.line.filter = exprs.apply(Op::less_equal, exprs.integer(0), places.at({exprs.index(found.line.index)}));
  return found;
}

Candidates up_to_threshold(Ahead& ahead, const Line& line, const Demand& demand, ExprId length) {
  Program& program = ahead.builder.program;
  Exprs& exprs = ahead.exprs;
  const ExprId count = exprs.apply(Op::min, length, exprs.given(demand.kept()));
  const ExprId position = demand.from_end ? exprs.apply(Op::subtract, length, count) : exprs.plus(count, -1);
  const ExprId place = select_places(ahead, line, {position})[0];
  const ExprId threshold =
      ahead.store("threshold", key_of(exprs, ahead.builder.safe(line.item_at(program, place))), line.rows);
  const auto inside = [&](Op op, ExprId own, ExprId bound) {
    return demand.from_end ? exprs.apply(op, bound, own) : exprs.apply(op, own, bound);
  };
  const ExprId key = key_of(exprs, line.item);
  Line chosen = line;
  chosen.item = exprs.index(line.index);
  const ExprId ties =
      exprs.apply(Op::bit_and, exprs.apply(Op::equal, key, threshold), inside(Op::less_equal, chosen.item, place));
  chosen.filter = exprs.both(line.filter, exprs.apply(Op::bit_or, inside(Op::less, key, threshold), ties));
  const IndexId rank = ahead.builder.add_index(demand.kept());
  const Scratch places = ahead.scratch("candidates", DType::int64, line.rows, {demand.kept()});
  ahead.assign(places.at({exprs.index(rank)}), chosen.read(program, Reducer::filter, exprs.index(rank)),
               with(line.rows, rank));
  Candidates found = at_places(ahead, line, places, demand.kept());
  if (!exprs.is_true(line.filter)) found.line.filter = exprs.apply(Op::less, exprs.index(found.line.index), count);
  return found;
}

}  // namespace ricci::sequences
