#include "derive/matrix_states/readers.hpp"

#include "derive/fills.hpp"
#include "derive/matrix_states/chunked_state.hpp"
#include "derive/matrix_states/tables.hpp"
#include "derive/matrix_states/terms.hpp"
#include "ir/contents.hpp"

namespace ricci::matrix_states {
namespace {

class ReaderRewriter {
 public:
  ReaderRewriter(ProgramBuilder& builder, const Items& items, const States& states, bool rounds_factors)
      : builder_(builder),
        program_(builder.program),
        exprs_(builder.exprs),
        items_(items),
        positions_(states),
        output_{builder, rounds_factors} {
    for (const auto& [position, state] : states) states_[state.table] = &state;
  }

  std::optional<Chunked> run() {
    for (; position_ < items_.size(); ++position_) {
      Item item = items_[position_];
      const bool is_state = positions_.contains(position_);
      if (is_state) note_inputs(positions_.at(position_).step, positions_.at(position_).table);
      if (!is_state && item.statement() && reads_state(arrays_read(program_, {&item, 1}))) {
        rewriting()(*item.statement());
        item.statement()->is_safe = true;
      }
      if (has_failed_ || (!is_state && reads_state(arrays_read(program_, {&item, 1})))) return std::nullopt;
      for (const ArrayId array : arrays_written({&item, 1})) {
        if (inputs_.contains(array)) overwritten_.insert(array);
      }
      if (!is_state) output_.items.push_back(std::move(item));
    }
    return Chunked{std::move(output_.items), divides_};
  }

 private:
  /// A load of a state, as a change of indices each way.
  struct Access {
    const MatrixState* state = nullptr;
    Values to_frame;
    Values from_frame;
    std::array<IndexId, 2> sides{};
  };

  [[nodiscard]] bool reads_state(const std::set<ArrayId>& arrays) const {
    return any_of(arrays, [&](ArrayId array) { return states_.contains(array); });
  }
  [[nodiscard]] bool reads_state(ExprId id) const { return reads_state(arrays_read(program_, id)); }
  [[nodiscard]] const MatrixState* state_at(ExprId id) const {
    const auto* const load = program_[id].as<Load>();
    return load && states_.contains(load->array) ? states_.at(load->array) : nullptr;
  }

  /// Factors are computed where they are needed, and are shared, so they must not change in between.
  void note_inputs(ExprId id, ArrayId own) {
    std::set<ArrayId> arrays = arrays_read(program_, id);
    arrays.erase(own);
    has_failed_ = has_failed_ || intersect(arrays, overwritten_) || reads_state(arrays);
    inputs_.merge(arrays);
  }

  ChunkedState& chunked(const MatrixState& state) {
    note_inputs(state.step, state.table);
    return chunked_.try_emplace(state.table, output_, state).first->second;
  }

  Rewrite rewriting() {
    return {program_, [this](ExprId id) -> std::optional<ExprId> {
              if (!reads_state(id)) return id;
              if (const MatrixState* const state = state_at(id)) return last_step(*state, id);
              const auto* const reduce = program_[id].as<Reduce>();
              return reduce && reduce->reducer == Reducer::sum ? sum_in_chunks(id) : std::nullopt;
            }};
  }

  ExprId last_step(const MatrixState& state, ExprId load) {
    const Frame& frame = *state.frame;
    const std::vector<ExprId>& element = program_[load].operands;
    const ExprId time = element[frame.time_axis];
    if (!program_[time].uniform() || builder_.sizes.integer(time) != state.last_step()) return load;
    Values values;
    for (std::size_t axis = 0; axis < element.size(); ++axis) {
      for (const IndexId index : program_[frame.element[axis]].free) values[index] = element[axis];
    }
    return substitute(program_, chunked(state).last_state(), values);
  }

  std::optional<ExprId> sum_in_chunks(ExprId id) {
    const Expr& sum = program_[id];
    const std::vector<IndexId>& indices = sum.as<Reduce>()->indices;
    // What a nested sum reads is its own affair.
    const auto is_wide = [&](ExprId part) { return reads_state(part) && !program_[part].as<Reduce>(); };
    const auto terms =
        terms_of(builder_, canonical(builder_, builder_.only_if(sum.operands[1], sum.operands[0]), {}), is_wide);
    if (!terms || !is_inexact(sum.type) || !program_.are_fixed(indices)) return std::nullopt;
    std::vector<ExprId> parts;
    for (Term term : *terms) {
      std::vector<IndexId> left = indices;
      pin_time(term, left);
      contract(term, left, id);
      Rewrite rest = rewriting();
      for (ExprId& factor : term.factors) factor = rest(factor);
      parts.push_back(summed(term, left, sum));
    }
    return sum_of(builder_, parts, sum.type);
  }

  /// What the indices do not change is multiplied afterwards.
  ExprId summed(const Term& term, const std::vector<IndexId>& indices, const Expr& sum) {
    if (indices.empty()) return value_of(builder_, term, sum.type);
    const auto varies = [&](ExprId id) { return depends_on(program_[id], indices); };
    const bool is_filtered = any_of(term.guards, varies);
    Term outer{is_filtered ? std::vector<ExprId>{} : term.guards, {}};
    std::vector<ExprId> inner;
    for (const ExprId id : term.factors) (is_filtered || varies(id) ? inner : outer.factors).push_back(id);
    outer.factors.push_back(reduce_over(program_, Reducer::sum, indices, product_of(builder_, inner, sum.type),
                                        is_filtered ? builder_.all(term.guards) : program_.always, sum.span));
    return value_of(builder_, outer, sum.type);
  }

  /// Puts its value for the index of a state's time, if the guards leave it only one end of its range.
  void pin_time(Term& term, std::vector<IndexId>& summed) {
    const auto load = std::ranges::find_if(term.factors, [&](ExprId id) { return state_at(id) != nullptr; });
    const auto time = load == term.factors.end()
                          ? std::nullopt
                          : shift_of(builder_, program_[*load].operands[state_at(*load)->frame->time_axis]);
    if (!time) return;
    const Steps all = builder_.sizes.steps(time->index);
    for (const Steps steps : {all, all.reversed()}) {
      if (all.count > 1 && guards_during(builder_, term.guards, time->index, {steps.at(1), steps.step, all.count - 1}))
        continue;
      const Values values = {{time->index, exprs_.given(steps.start)}};
      for (ExprId& factor : term.factors) factor = canonical(builder_, factor, values);
      if (std::erase(summed, time->index) == 0) return;
      for (ExprId& guard : term.guards) guard = canonical(builder_, guard, values);
      return;
    }
  }

  std::optional<Access> access_of(ExprId load) {
    Access access{state_at(load), {}, {}};
    const Frame& frame = *access.state->frame;
    for (std::size_t axis = 0; axis < frame.shape.size(); ++axis) {
      const ExprId subscript = program_[load].operands[axis];
      if (frame.shape[axis] == 1) {
        if (program_[subscript].as<IndexValue>()) access.to_frame[program_[subscript].free[0]] = exprs_.integer(0);
        continue;
      }
      const auto shift = shift_of(builder_, subscript);
      if (!shift || access.to_frame.contains(shift->index)) return std::nullopt;
      if (axis != frame.time_axis &&
          (shift->offset != 0 || builder_.sizes.steps(shift->index) != Steps{0, 1, frame.shape[axis]}))
        return std::nullopt;
      access.to_frame[shift->index] = exprs_.apply(Op::add, frame.element[axis], exprs_.given(-shift->offset));
      access.from_frame[program_[frame.element[axis]].free[0]] = subscript;
      for (const Side side : {keys, values}) {
        if (axis == access.state->axes[side]) access.sides[side] = shift->index;
      }
    }
    return access;
  }

  /// Takes the sum along one side out of a term, if it can.
  void contract(Term& term, std::vector<IndexId>& summed, ExprId sum) {
    std::vector<ExprId> loads;
    std::vector<ExprId> others;
    for (const ExprId id : term.factors) (state_at(id) ? loads : others).push_back(id);
    if (loads.size() == 2 && !state_at(loads[0])->is_backward) std::swap(loads[0], loads[1]);
    const auto access = loads.empty() || loads.size() > 2 ? std::nullopt : access_of(loads[0]);
    if (!access) return;
    for (const Side side : {values, keys}) {
      const IndexId index = access->sides[side];
      const auto varies = [&](ExprId id) { return contains(program_[id].free, index); };
      if (!contains(summed, index) || any_of(term.guards, varies)) continue;
      std::vector<ExprId> query;
      std::vector<ExprId> rest;
      for (const ExprId id : others) (varies(id) ? query : rest).push_back(id);
      const auto made = loads.size() == 1                 ? reading(*access, side, query)
                        : side == values && query.empty() ? overlap(*access, loads, {term.guards, rest}, sum)
                                                          : std::nullopt;
      if (!made) continue;
      rest.push_back(substitute(program_, *made, access->from_frame));
      term.factors = rest;
      std::erase(summed, index);
      return;
    }
  }

  std::optional<ExprId> reading(const Access& access, Side side, const std::vector<ExprId>& factors) {
    const MatrixState& state = *access.state;
    const ExprId query = product_of(builder_, factors, state.type);
    const auto is_known = [&](IndexId index) {
      return access.to_frame.contains(index) && index != access.sides[opposite(side)];
    };
    if (!all_of(program_[query].free, is_known) || !is_straight_line(exprs_, query) || reads_state(query) ||
        exprs_.reads(query, items_[position_].statement()->array))
      return std::nullopt;
    note_inputs(query, state.table);
    return chunked(state).read(side, builder_.safe(canonical(builder_, query, access.to_frame)));
  }

  /// `loads` are of the state that runs backwards, and of one that should run forwards.
  std::optional<ExprId> overlap(const Access& access, const std::vector<ExprId>& loads, const Term& beside,
                                ExprId sum) {
    const MatrixState& adjoint = *access.state;
    const MatrixState& state = *state_at(loads[1]);
    if (!adjoint.is_backward || state.is_backward || state.frame != adjoint.frame || state.axes != adjoint.axes)
      return std::nullopt;
    std::vector<ExprId> before = state.frame->element;
    const ExprId now = before[state.frame->time_axis];
    before[state.frame->time_axis] = exprs_.plus(now, -1);
    if (program_[canonical(builder_, loads[1], access.to_frame)].operands != before ||
        canonical(builder_, state.gate, {{program_[now].free[0], exprs_.plus(now, 1)}}) != adjoint.gate)
      return std::nullopt;
    std::vector<ExprId> gate;
    for (const ExprId id : state.gate_term.factors) gate.push_back(substitute(program_, id, access.from_frame));
    const auto is_tested = [&](ExprId guard) {
      return any_of(beside.guards, [&](ExprId own) { return canonical(builder_, own, access.to_frame) == guard; });
    };
    const bool is_scaled = all_of(state.gate_term.guards, is_tested) &&
                           (has_factors(beside.factors, gate) || is_only_wanted_times(sum, gate));
    divides_ = divides_ || !is_scaled;
    ChunkedState& forward = chunked(state);
    return forward.overlap(chunked(adjoint), is_scaled);
  }

  std::vector<ExprId> factors_in(ExprId id) {
    const auto terms = terms_of(builder_, id, [](ExprId /*part*/) { return false; });
    return terms && terms->size() == 1 ? terms->front().factors : std::vector{id};
  }

  bool has_factors(const std::vector<ExprId>& product, const std::vector<ExprId>& wanted) {
    Rewrite unnamed = inlining(builder_, items_, [](ArrayId /*array*/) { return true; });
    const auto spelled_out = [&](const std::vector<ExprId>& factors) {
      std::multiset<ExprId> found;
      for (const ExprId factor : factors) {
        for (const ExprId id : factors_in(canonical(builder_, unnamed(factor), {}))) found.insert(id);
      }
      return found;
    };
    return std::ranges::includes(spelled_out(product), spelled_out(wanted));
  }

  /// Whether these factors stand beside a part of the value wherever it occurs.
  bool is_always_beside(ExprId root, ExprId part, const std::vector<ExprId>& wanted) {
    const ExprId zero = builder_.number(0, program_[part].type);
    bool is_bare = false;
    Rewrite(program_, [&](ExprId id) -> std::optional<ExprId> {
      is_bare = is_bare || id == part;
      const std::vector<ExprId> factors = program_[id].is(Op::multiply) ? factors_in(id) : std::vector<ExprId>{};
      return contains(factors, part) && has_factors(factors, wanted) ? std::optional(zero) : std::nullopt;
    })(root);
    return !is_bare;
  }

  /// The same for a sum of this statement, and for the loads of its target if that is all of its value.
  bool is_only_wanted_times(ExprId sum, const std::vector<ExprId>& wanted) {
    const Statement& own = *items_[position_].statement();
    if (!is_under(exprs_, sum, own.value)) return false;
    if (own.value != sum) return is_always_beside(own.value, sum, wanted);
    if (definition_of(builder_, items_, own.array) != &own || contains(program_.results, own.array)) return false;
    return all_of(touches_of(program_, items_), [&](const Touch& touch) {
      if (touch.writes || touch.array != own.array) return true;
      const Values values = iteration_at(exprs_, own, touch.subscripts);
      std::vector<ExprId> there;
      for (const ExprId id : wanted) there.push_back(substitute(program_, id, values));
      return touch.statement && !exprs_.reads(touch.statement->filter, own.array) &&
             is_always_beside(touch.statement->value, touch.use.expr, there);
    });
  }

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  const Items& items_;
  const States& positions_;
  Output output_;
  std::map<ArrayId, const MatrixState*> states_;
  std::map<ArrayId, ChunkedState> chunked_;
  std::size_t position_ = 0;
  std::set<ArrayId> inputs_;
  std::set<ArrayId> overwritten_;
  bool has_failed_ = false;
  bool divides_ = false;
};

}  // namespace

std::optional<Chunked> read_in_chunks(ProgramBuilder& builder, const Items& items, const States& states,
                                      bool rounds_factors) {
  return ReaderRewriter(builder, items, states, rounds_factors).run();
}

}  // namespace ricci::matrix_states
