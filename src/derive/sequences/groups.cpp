#include "derive/sequences/groups.hpp"

#include "ir/contents.hpp"

namespace ricci::sequences {
namespace {

/// `value(position)` at each position of the line's sequence.
Scratch table_of(Ahead& ahead, std::string name, const Line& line, const std::function<ExprId(ExprId)>& value) {
  Exprs& exprs = ahead.exprs;
  const IndexId rank = ahead.builder.add_index(line.count);
  const ExprId own = value(exprs.index(rank));
  Scratch table = ahead.scratch(std::move(name), exprs[own].type, line.rows, {line.count});
  const ExprId is_there = exprs.apply(Op::less, exprs.index(rank), line.length(ahead.builder.program));
  ahead.assign(table.at({exprs.index(rank)}), own, with(line.rows, rank), ahead.builder.settled(is_there));
  return table;
}

Answers answers_in(Ahead& ahead, const Question& question, const Line& line, KeyTest group) {
  ProgramBuilder& builder = ahead.builder;
  Program& program = builder.program;
  Exprs& exprs = ahead.exprs;
  const Readers& readers = question.readers;
  const bool is_filtered = !exprs.is_true(line.filter);
  const ExprId length = is_filtered ? ahead.store("length", line.length(program), line.rows) : line.length(program);
  const Reducer reducer = exprs[readers.reads[0]].as<Reduce>()->reducer;
  Line places = line;
  if (reducer == Reducer::filter) places.item = exprs.index(line.index);
  const Scratch by_item = table_of(ahead, "order", line, [&](ExprId rank) {
    return places.read(program, reducer == Reducer::filter ? reducer : Reducer::argsort, rank);
  });

  const DType type = exprs[group.key].type;
  group.key = before_widening(exprs, group.key);
  Line keyed{builder.add_index(line.count), line.count, {}, program.always, line.span, line.rows};
  const auto place_at = [&](ExprId rank) { return clamped(exprs, by_item.at({rank}), line.count); };
  if (is_filtered) keyed.filter = exprs.apply(Op::less, exprs.index(keyed.index), length);
  keyed.item = builder.safe(substitute(program, group.key, {{line.index, place_at(exprs.index(keyed.index))}}));
  const Scratch keys =
      table_of(ahead, "keys", keyed, [&](ExprId rank) { return keyed.read(program, Reducer::sort, rank); });
  const auto table_for = [&](bool has_places) {
    return table_of(ahead, has_places ? "places" : "sorted", keyed, [&](ExprId rank) {
      const ExprId place = place_at(keyed.read(program, Reducer::argsort, rank));
      return has_places ? place : builder.safe(line.item_at(program, place));
    });
  };

  const auto bound = [&](Op op) {
    const ExprId stop = exprs.apply(Op::min, length, exprs.given(line.count));
    const IndexId index = builder.add_index("e", exprs.range_to(stop));
    program.indices[index].is_searched = true;
    const ExprId test = exprs.apply(op, exprs.convert(keys.at({exprs.index(index)}), type), group.query);
    return make_reduce(program, {Reducer::bisect, {index}}, test, program.always);
  };
  const ExprId begin = bound(Op::less);
  const ExprId count = exprs.apply(Op::subtract, bound(Op::less_equal), begin);
  Answers answers;
  std::map<bool, Scratch> tables;
  for (const ExprId read : readers.reads) {
    const bool has_places = exprs[read].as<Reduce>()->reducer == Reducer::argsort;
    if (!tables.contains(has_places)) tables[has_places] = table_for(has_places);
    const ExprId slot = clamped(exprs, exprs.apply(Op::add, begin, exprs[read].operands.back()), line.count);
    const ExprId found = tables[has_places].at({slot});
    answers[read] = question.laid.result_of(exprs, read, has_places ? clamped(exprs, found, line.count) : found);
  }
  for (const ExprId own : readers.lengths) answers[own] = count;
  return answers;
}

}  // namespace

std::optional<KeyTest> take_key(ProgramBuilder& builder, const Tuning& tuning, Line& line) {
  Exprs& exprs = builder.exprs;
  const std::vector<ExprId> tests = builder.conditions_in(line.filter);
  for (const ExprId test : tests) {
    if (!exprs[test].is(Op::equal) || builder.has_reduction(test) || has_foreign(exprs, test)) continue;
    KeyTest group{exprs[test].operands[0], exprs[test].operands[1]};
    if (contains(exprs[group.query].free, line.index)) std::swap(group.key, group.query);
    if (kind_of(exprs[group.key].type) == Kind::complex || contains(exprs[group.query].free, line.index)) continue;
    std::vector<ExprId> rest = tests;
    std::erase(rest, test);
    const ExprId filter = builder.all(rest);
    std::vector<IndexId> own = exprs[group.query].free;
    std::erase_if(own, [&](IndexId index) {
      return !builder.program.is_fixed(index) || any_of(std::array{line.item, filter, group.key},
                                                        [&](ExprId id) { return contains(exprs[id].free, index); });
    });
    if (builder.sizes.points(own) < tuning.sorted_groups) continue;
    line.filter = filter;
    if (!cannot_fail(builder, group.query)) group.query = builder.safe(group.query);
    return group;
  }
  return std::nullopt;
}

Answers answer_by_key(Ahead& ahead, const Question& question, const KeyTest& group) {
  return answers_in(ahead, question, question.laid.line, group);
}

Answers answer_by_segment(Ahead& ahead, const Question& question) {
  ProgramBuilder& builder = ahead.builder;
  Exprs& exprs = ahead.exprs;
  Line line = question.laid.line;
  const ExprId begin = builder.safe(question.laid.stretch.value().begin);
  const ExprId end = builder.safe(question.laid.stretch.value().end);
  const ExprId has_items = exprs.apply(Op::less, begin, end);
  const ExprId at = exprs.index(line.index);
  const std::vector<IndexId> places = with(line.rows, line.index);

  // How far the stretches that begin at a place reach, and where the last one began.
  const Scratch reach = ahead.scratch("ends", DType::int32, line.rows, {line.count});
  const Scratch began = ahead.scratch("segments", DType::int32, line.rows, {line.count});
  const auto wide = [&](const Scratch& array, ExprId place) {
    return exprs.convert(array.at({clamped(exprs, place, line.count)}), DType::int64);
  };
  ahead.assign(reach.at({at}), exprs.integer(0), places);
  const ExprId own = reach.at({clamped(exprs, begin, line.count)});
  ahead.assign(own, exprs.apply(Op::max, own, exprs.convert(end, DType::int32)), ahead.axes_of({own, end}), has_items);
  const ExprId before = builder.only_if(exprs.apply(Op::less, exprs.integer(0), at), began.at({exprs.plus(at, -1)}));
  const ExprId begins = builder.only_if(exprs.convert(reach.at({at}), DType::boolean), exprs.convert(at, DType::int32));
  ahead.assign(began.at({at}), exprs.apply(Op::max, before, begins), places);

  const ExprId key = exprs.convert(began.at({at}), DType::int64);
  line.filter = exprs.both(exprs.apply(Op::less, at, wide(reach, key)), line.filter);
  Answers answers = answers_in(ahead, question, line, {key, exprs.select(has_items, begin, exprs.integer(-1))});
  const ExprId is_alone = exprs.either(exprs.apply(Op::invert, has_items),
                                       exprs.both(exprs.apply(Op::equal, wide(reach, begin), end),
                                                  exprs.apply(Op::equal, wide(began, exprs.plus(end, -1)), begin)));
  for (auto& [id, answer] : answers) {
    const ExprId alone = Substitution(builder.program).rebind(id);
    builder.program.indices[index_of(exprs[alone])].is_in_order = true;
    answer = exprs.select(is_alone, answer, alone);
  }
  return answers;
}

}  // namespace ricci::sequences
