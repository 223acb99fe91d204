// The part of lowering that runs blocks in one thread.

#include "classify/update.hpp"
#include "ir/extremes.hpp"
#include "lower/lowering.hpp"

namespace ricci {
namespace {

/// Steps of a GPU's loops between two looks at whether the call has been interrupted.
constexpr std::int64_t poll_period = 1 << 10;

std::int64_t most_steps(const PlanBuilder& builder, IndexId loop) {
  const Program& program = builder.program;
  if (program.is_fixed(loop)) return builder.count(loop);
  if (!program.has_formula_range(loop)) return endless;
  return most_count(program, builder.request.sizes, program.indices[loop].range).value_or(endless);
}

}  // namespace

bool may_never_end(const PlanBuilder& builder, const Control& loop) {
  return loop.condition && !loop.is_branch && most_steps(builder, loop.index) > budget::bounded_iterations;
}

std::map<ArrayId, Affine> Lowering::own_elements(std::span<const Item> items) {
  std::map<ArrayId, std::set<std::vector<ExprId>>> touched;
  std::set<ArrayId> repeated;
  for (const Touch& touch : touches_of(program_, items)) {
    touched[touch.array].insert(touch.subscripts);
    if (touch.writes && any_of(touch.around, [](const Control* control) { return !control->is_branch; }))
      repeated.insert(touch.array);
  }
  std::map<ArrayId, Affine> elements;
  for (const ArrayId array : builder_.computed.empty() ? repeated : std::set<ArrayId>{}) {
    const std::vector<ExprId>& subscripts = *touched[array].begin();
    const auto is_axis = [&](IndexId index) { return axes_.contains(index); };
    const auto is_steady = [&](ExprId id) { return all_of(program_[id].free, is_axis); };
    const auto has_subscript = [&](const auto& axis) {
      return contains(subscripts, builder_.program.exprs.index(axis.first));
    };
    if (subscripts.empty() || touched[array].size() > 1 || is_half(program_.arrays[array].type) ||
        !all_of(subscripts, is_steady) || !all_of(axes_, has_subscript))
      continue;
    if (const auto offset = offset_of(builder_.buffers[array], subscripts)) elements[array] = *offset;
  }
  return elements;
}

void Lowering::run_in_thread(std::span<const Item> items, bool is_alone) {
  written_ = arrays_written(items);
  const auto can_fail = [&](const Control& /*any*/) { return builder_.reads == Reads::as_written; };
  if (any_control(items, can_fail) || is_polled(items)) has_failed_ = nest_.emit(Code::variable, DType::boolean);
  if (is_polled(items)) steps_taken_ = nest_.emit(Code::variable, DType::uint32);
  std::map<ArrayId, Affine> in_memory = own_elements(items);
  for (const ArrayId array : written_) {
    const bool is_number = program_.arrays[array].shape.empty();
    if (is_number && is_alone) in_memory[array] = {};
    if (!is_number && !in_memory.contains(array)) continue;
    const BufferId buffer = builder_.buffers[array];
    const DType type = computed(program_.arrays[array].type);
    registers_[array] = nest_.emit(Code::variable, type);
    if (!in_memory.contains(array)) continue;
    const Reg first = nest_.emit(Code::load, type, {evaluate_offset(buffer, in_memory[array])}, pointer(buffer));
    nest_.emit(Code::assign, type, {registers_[array], first});
  }
  run(items);
  for (const auto& [array, offset] : in_memory) write(builder_.buffers[array], offset, registers_[array]);
}

bool Lowering::is_polled(std::span<const Item> items) const {
  return builder_.is_gpu() && !builder_.request.deferred &&
         any_control(items, [&](const Control& loop) { return may_never_end(builder_, loop); });
}

void Lowering::run(std::span<const Item> items, std::optional<ArrayId> goes_on) {
  for (std::size_t k = 0; k < items.size(); ++k) {
    const std::pair marks(known_.mark(), tested_.mark());
    const bool has_else = k + 1 < items.size() && are_alternatives(items[k], items[k + 1]);
    const std::span own = items.subspan(k, has_else ? 2 : 1);
    const auto ending = k + own.size() == items.size() ? goes_on : std::nullopt;
    const Control* const control = items[k].control();
    if (const Statement* const statement = items[k].statement()) {
      builder_.statement = statement->origin;
      // Faults are those of the first statement in the text to meet them.
      if (builder_.can_fail()) {
        if (statement->turn.own < latest_turn_) known_.forget_if([&](ExprId id) { return !program_[id].formula; });
        latest_turn_ = std::max(latest_turn_, statement->turn.own);
      }
      run_loops(*statement, 0);
      // Compilers do not always see that this is a `break`.
      if (statement->array == ending && statement->loops.empty() && program_.exprs.is_true(statement->filter) &&
          program_.exprs.is_false(statement->value))
        nest_.emit(Code::stop, DType::boolean);
    } else if (control->is_branch) {
      const Control* const other = has_else ? items[++k].control() : nullptr;
      branch(
          holds(control->condition.value()), [&] { run(control->body, ending); },
          other ? std::function<void()>([&] { run(other->body, ending); }) : nullptr);
    } else {
      run_steps(items[k]);
    }
    // A later statement may share only what has been tested.
    const bool is_tested = builder_.reads != Reads::as_written || (!control && !own[0].statement()->is_safe);
    if (!is_tested || known_.mark() > budget::known_values) known_.leave(marks.first);
    tested_.leave(marks.second);
    forget_readers_of(arrays_written(own));
  }
}

void Lowering::forget_readers_of(const std::set<ArrayId>& arrays) {
  std::unordered_map<ExprId, bool> seen;
  const std::function<bool(ExprId)> reads_one = [&](ExprId id) {
    const Expr& expr = program_[id];
    if (expr.formula) return false;
    if (const auto known = seen.find(id); known != seen.end()) return known->second;
    const bool does = (expr.as<Load>() && (arrays.contains(expr.as<Load>()->array) ||
                                           builder_.computed.contains(expr.as<Load>()->array))) ||
                      expr.as<Reduce>() || expr.as<Foreign>() || any_of(expr.operands, reads_one);
    return seen[id] = does;
  };
  known_.forget_if(reads_one);
}

Reg Lowering::holds(Flag flag) {
  const Reg value = lower(builder_.terms.load(flag.array, {}));
  return flag.truth ? value : nest_.apply(Op::invert, value);
}

void Lowering::run_loops(const Statement& statement, std::size_t depth) {
  if (depth < statement.loops.size()) {
    const auto [index, backward] = statement.loops[depth];
    if (axes_.contains(index)) return run_loops(statement, depth + 1);
    const Range range = program_.indices[index].range;
    return run_through(index, backward ? builder_.program.exprs.reversed(range) : range,
                       [&](Reg /*position*/) { run_loops(statement, depth + 1); });
  }
  if (!registers_.contains(statement.array))
    return statement.is_atomic ? add_atomically(statement) : iterate(statement);
  // In terms of the version before its own, its value shares nodes with those of earlier statements.
  ExprId value = statement.value;
  if (statement.loops.empty() && builder_.reads != Reads::as_written) {
    Exprs& exprs = builder_.program.exprs;
    const auto load = [&](VersionId version) {
      return exprs.make(Load{statement.array, version}, program_[value].type, {});
    };
    value = replacing(builder_.program, {{load(statement.result), load(statement.previous)}})(value);
  }
  only_if(statement.filter, [&] {
    nest_.emit(Code::assign, program_[value].type, {registers_[statement.array], lower(value)});
  });
}

void Lowering::add_atomically(const Statement& statement) {
  const std::vector<ExprId> old = classify_update(builder_.program, statement).old;
  const auto fold = fold_of(builder_.program, statement, old);
  RICCI_ASSERT(fold && fold->op == Op::add);
  const BufferId target = builder_.buffers[statement.array];
  only_if(statement.filter, [&] {
    // Only for its check, which the loop makes where it reads the element.
    if (builder_.can_fail()) lower(old[0]);
    const Reg item = lower(fold->item);
    at_target(statement, builder_.plan.buffers[target].strides, [&](Reg offset) {
      nest_.emit(Code::add_to, DType::boolean, {offset, item}, pointer(target));
    });
  });
}

void Lowering::run_steps(const Item& item) {
  const Control& loop = *item.control();
  const Range range = program_.indices[loop.index].range;
  lower_silently(range.start);
  lower_silently(range.stop);
  // After a fault, the values that would end a loop may never come.
  const bool stops_on_failure = is_polled(loop.body) || (builder_.reads == Reads::as_written &&
                                                         (loop.condition || !program_.is_fixed(loop.index)));
  Reg repeat{};
  run_through(loop.index, range, [&](Reg position) {
    repeat = position;
    // The bounds may have read what the steps write.
    auto outside = std::exchange(known_, {});
    if (loop.condition) stop_if(holds({loop.condition->array, !loop.condition->truth}));
    known_ = {};
    if (stops_on_failure) stop_if(has_failed_.value());
    if (steps_taken_ && may_never_end(builder_, loop)) poll();
    run(loop.body, loop.condition && loop.condition->truth ? std::optional(loop.condition->array) : std::nullopt);
    known_ = std::move(outside);
  });
  Nest::Note& note = nest_.note(repeat);
  const std::set<ArrayId> read = arrays_read(program_, loop.body);
  std::string shared;
  for (const ArrayId array : arrays_written(loop.body)) {
    if (read.contains(array) && (shared.empty() || !program_.arrays[array].shape.empty()))
      shared = program_.arrays[array].name;
  }
  note.obstacle = loop.condition ? Obstacle{"each step decides whether there is another"} : steps_in_order(shared);
  if (!loop.condition) return;
  note.count = std::min(note.count.value_or(HUGE_VAL), static_cast<double>(builder_.tuning.ragged_guess));
  note.is_guess = true;
  Instruction& instruction = nest_.routine.functions.back().body[static_cast<std::size_t>(repeat)];
  if (builder_.is_gpu()) {
    instruction.bits[0] = most_steps(builder_, loop.index) >> 31 == 0 ? 1 : 0;
  } else if (may_never_end(builder_, loop)) {
    instruction.detail = static_cast<int>(Polling::each_step);
  }
}

void Lowering::poll() {
  const auto word = [&](std::int64_t value) { return nest_.literal(value, DType::uint32); };
  const Reg steps = steps_taken_.value();
  nest_.emit(Code::assign, DType::uint32, {steps, nest_.apply(Op::add, steps, word(1))});
  branch(nest_.apply(Op::equal, nest_.apply(Op::bit_and, steps, word(poll_period - 1)), word(0)), [&] {
    branch(nest_.emit(Code::is_stopped, DType::boolean, {}, fault_parameters()), [&] {
      nest_.emit(Code::assign, DType::boolean, {has_failed_.value(), nest_.literal(true, DType::boolean)});
      nest_.emit(Code::stop, DType::boolean);
    });
  });
}

}  // namespace ricci
