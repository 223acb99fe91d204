#include "schedule/sequence/sequence.hpp"

#include "fuse/short_reductions.hpp"
#include "graph/extents.hpp"
#include "ir/extremes.hpp"
#include "schedule/pointwise/own_maps.hpp"

namespace ricci {
namespace {

/// The iterations that no item reaches, as a map. `length` is the sequence's.
void plan_rest(PlanBuilder& builder, const Reading& reading, const Statement& statement, ExprId length) {
  Program& program = builder.program;
  Exprs& exprs = program.exprs;
  const sequences::Readers own = shared_in(program, {&statement, 1});
  std::map<ExprId, ExprId> known;
  for (const ExprId id : own.lengths) known[id] = length;
  for (const ExprId id : own.reads) known[id] = exprs.literal(false, exprs[id].type);
  Statement rest = statement;
  ExprId is_left = program.always;
  if (!own.reads.empty()) {
    const ExprId position = exprs[own.reads[0]].operands.back();
    const auto bounds = bounds_of(program, builder.request.sizes, position);
    if (bounds && bounds->low >= 0) {
      if (exprs[length].uniform() && bounds->high < reading.count) return;
      for (const ExprId id : own.lengths) known[exprs.apply(Op::less, position, id)] = exprs.boolean(false);
    }
    is_left = exprs.apply(Op::invert, is_position(exprs, position, length));
  }
  replacing(program, known)(rest);
  rest.filter = builder.terms.all({is_left, rest.filter});
  if (!exprs.is_false(rest.filter)) plan_own_maps(builder, {rest}, "what lies beyond the sequence");
}

void plan_stream(PlanBuilder& builder, const Reading& reading) {
  const Expr& pattern = builder.program[reading.pattern];
  ExprId length = builder.program.exprs.given(reading.count);
  std::optional<BufferId> lengths;
  if (reading.demand.method == sequences::Method::filter || !builder.program.exprs.is_true(pattern.operands[1])) {
    lengths = builder.add_scratch(DType::int64, {points_of(builder, reading.rows)});

    length =
        builder.terms.load(builder.add_array(*lengths), {builder.terms.iteration_number(loops_over(reading.rows))});
  }
  if (reading.demand.method == sequences::Method::filter) {
    plan_filter(builder, reading, lengths.value());
  } else {
    plan_radix_sort(builder, reading, lengths, 8 * bytes_of(builder.program[pattern.operands[0]].type));
  }
  for (const Statement& statement : reading.statements) plan_rest(builder, reading, statement, length);
}

}  // namespace

SequenceNest::SequenceNest(PlanBuilder& builder, const Reading& reading, bool has_items)
    : nest(builder.request, builder.plan), builder_(builder), reading_(reading), lowering_(builder, nest) {
  Program& program = builder.program;
  const Expr& pattern = program[reading.pattern];
  const bool is_filter = reading.demand.method == sequences::Method::filter;
  // Launches that share scratch must number the rows alike.
  for (int group = 0; const IndexId row : reading.rows)
    lowering_.add_axis({row}, false, reading.demand.streams() ? group++ : 0);
  lowering_.add_axis({index_of(pattern)}, true, static_cast<int>(reading.rows.size()));
  nest.routine.sinks.sequence = {is_filter ? DType::boolean : program[pattern.operands[0]].type,
                                 !program.exprs.is_true(pattern.operands[1]), reading.demand.has_origins,
                                 reading.demand.method == sequences::Method::top_k && reading.demand.from_end};
  if (!has_items) return;
  std::vector<IndexId> loops = reading.rows;
  loops.push_back(index_of(pattern));
  std::array parts = {builder.terms.statement({}, {}, is_filter ? program.always : pattern.operands[0], loops),
                      builder.terms.statement({}, {}, pattern.operands[1], loops)};
  write_out_short_reductions(builder, parts, true);
  lowering_.begin(Role::run);
  const Pass items{reading.pattern, parts[0].value, parts[1].value};
  lowering_.deliver({&items, 1});
}

void SequenceNest::take_output(const Statement& statement, std::int64_t outputs) {
  const std::vector<IndexId> others = reading_.others(statement);
  const auto store = [&] {
    Reg rest = lowering_.ask("position", DType::int64);
    for (std::size_t k = others.size(); k-- > 0;) {
      const Reg count = k == 0 ? rest : nest.size(builder_.count(others[k]));
      lowering_.bind({others[k]}, k == 0 ? rest : nest.apply(Op::modulo, rest, count));
      if (k > 0) rest = nest.apply(Op::floor_divide, rest, count);
    }
    lowering_.iterate(statement);
  };
  const std::int64_t own = points_of(builder_, others);
  lowering_.branch(own == outputs ? nest.literal(true, DType::boolean)
                                  : nest.apply(Op::less, lowering_.ask("position", DType::int64), nest.size(own)),
                   store);
}

void SequenceNest::take_item(const Statement& statement) {
  Program& program = builder_.program;
  const sequences::Readers own = shared_in(program, {&statement, 1});
  if (own.reads.empty()) return;
  const sequences::Stream stream =
      sequences::as_stream(builder_.terms, statement, own, reading_.others(statement)).value();
  Values first;
  for (const IndexId index : reading_.others(statement))
    first[index] = program.exprs.given(builder_.request.sizes.steps(index).start);
  const ExprId start = substitute(program, stream.position, first);
  const std::int64_t count = stream.mover ? builder_.count(*stream.mover) : 1;
  const auto known = builder_.request.sizes.affine(start);
  const bool is_whole = known && known->coefficients.empty() && count >= reading_.count &&
                        known->constant == (stream.falls ? reading_.count - 1 : 0);
  const Reg position = lowering_.ask("position", DType::int64);
  const Reg origin = lowering_.lower(start);
  const Reg steps =
      stream.falls ? nest.apply(Op::subtract, origin, position) : nest.apply(Op::subtract, position, origin);
  lowering_.branch(is_whole ? nest.literal(true, DType::boolean)
                            : nest.emit(Code::within, DType::boolean, {steps, nest.size(count)}),
                   [&] {
                     for (const IndexId index : reading_.others(statement))
                       lowering_.bind({index}, index == stream.mover ? steps : nest.size(0));
                     lowering_.iterate(stream.present);
                   });
}

std::int64_t SequenceNest::add_take() {
  std::int64_t outputs = 0;
  for (const Statement& statement : reading_.statements)
    outputs = std::max(outputs, points_of(builder_, reading_.others(statement)));
  lowering_.begin(Role::take);
  nest.note_calls(nest.routine.functions.size() - 1,
                  static_cast<double>(points_of(builder_, reading_.rows)) *
                      static_cast<double>(reading_.demand.streams() ? std::min(outputs, reading_.count) : outputs));
  for (const Statement& statement : reading_.statements)
    reading_.demand.streams() ? take_item(statement) : take_output(statement, outputs);
  return outputs;
}

bool plan_sequence(PlanBuilder& builder, std::span<const Statement> statements) {
  const sequences::Readers readers = shared_in(builder.program, statements);
  if (readers.reads.size() == 1 && is_search(builder.program[readers.reads[0]]))
    return plan_search(builder, statements[0], readers.reads[0]);
  const auto reading = reading_of(builder, statements);
  if (!reading) return false;
  if (reading->demand.streams()) {
    plan_stream(builder, *reading);
  } else {
    (reading->demand.method == sequences::Method::top_k ? plan_top_k : plan_network)(builder, *reading);
  }
  return true;
}

}  // namespace ricci
