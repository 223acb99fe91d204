#include "split/summaries.hpp"

#include <limits>

#include "classify/algebra.hpp"
#include "classify/recurrence.hpp"
#include "ir/arithmetic.hpp"
#include "split/joiners.hpp"
#include "split/partials.hpp"

namespace ricci::split {
namespace {

using Exprlist = std::vector<ExprId>;

/// One step of the recurrence, on some other kind of number than its own.
class Track {
 public:
  using OnConstant = std::function<ExprId(ExprId)>;
  /// Gets the track's values for the parts that depend on the state, and any other operand as it is.
  using OnMove = std::function<ExprId(Move, ExprId of, ExprId with)>;

  Track(Exprs& exprs, const Recurrence& recurrence, const Algebra& algebra, OnConstant on_constant, OnMove on_move)
      : exprs_(exprs),
        recurrence_(recurrence),
        algebra_(algebra),
        on_constant_(std::move(on_constant)),
        on_move_(std::move(on_move)) {}

  Exprlist operator()(const Exprlist& state) {
    known_.clear();
    for (std::size_t k = 0; k < state.size(); ++k) known_[recurrence_.held[k].load] = state[k];
    Exprlist next;
    for (const ExprId id : recurrence_.steady.next) next.push_back(follow(id));
    return next;
  }

 private:
  ExprId follow(ExprId id) {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    const Expr& expr = exprs_[id];
    if (!algebra_.has_state(id)) return on_constant_(id);
    if (expr.as<Sequence>()) return follow(expr.operands.back());
    if (algebra_.passes.contains(id)) {
      const ExprId chosen = follow(expr.operands[1]);
      return known_[id] = exprs_.select(expr.operands[0], chosen, follow(expr.operands[2]));
    }
    const auto& [move, of, with] = algebra_.terms.at(id);
    const ExprId own = follow(of);
    return known_[id] =
               move == Move::same ? own : on_move_(move, own, move == Move::plus ? follow(*with) : with.value_or(own));
  }

  Exprs& exprs_;
  const Recurrence& recurrence_;
  const Algebra& algebra_;
  OnConstant on_constant_;
  OnMove on_move_;
  std::map<ExprId, ExprId> known_;
};

/// Writes a scan's scripts. The arrays that it adds have their own axes first, and then one for each row.
class Scanner {
 public:
  Scanner(ProgramBuilder& builder, Step& step, const Recurrence& recurrence, const Algebra& algebra)
      : builder_(builder),
        exprs_(builder.exprs),
        step_(step),
        recurrence_(recurrence),
        algebra_(algebra),
        order_(std::ssize(recurrence.held)),
        type_(exprs_[recurrence.held[0].load].type) {}

  void run() {
    const Range time = builder_.program.indices[recurrence_.time.index].range;
    step_.ends = {builder_.add_index("first", time), builder_.add_index("after", time)};
    const ArrayId state = add_carried("state", type_, {order_});
    Nest restore;
    Nest save;
    for (std::int64_t k = 0; k < order_; ++k) {
      const auto held_at = [&](IndexId end) {
        const Expr& held = exprs_[recurrence_.held[k].load];
        return builder_.substitute(builder_.load(held.as<Load>()->array, held.operands),
                                   {{recurrence_.time.index, exprs_.index(end)}});
      };
      restore.statements.push_back(assignment(held_at(step_.ends->first), at(state, {k})));
      save.statements.push_back(assignment(at(state, {k}), held_at(step_.ends->second)));
    }
    step_.scripts = {{Role::run, {step_.own, save}}, {Role::resume, {restore, step_.own, save}}};

    const Joined joined{type_, recurrence_.rows.size()};
    switch (algebra_.family) {
      case Algebra::Family::linear: summarise_linear(), step_.joiner = linear_joiner(joined); break;
      case Algebra::Family::associative:
        summarise_associative(), step_.joiner = associative_joiner(joined, algebra_.op);
        break;
      case Algebra::Family::clamped: summarise_clamped(), step_.joiner = clamped_joiner(joined); break;
    }
    step_.scripts[Role::summarise] = std::move(summary_);
    step_.kind = Step::Kind::scanned;
  }

 private:
  ArrayId add_array(std::string name, DType type, std::vector<std::int64_t> shape) {
    for (const IndexId row : recurrence_.rows) shape.push_back(builder_.sizes.steps(row).count);
    return builder_.add_array(std::move(name), type, shape);
  }

  ArrayId add_carried(std::string name, DType type, std::vector<std::int64_t> shape) {
    return step_.carried.emplace_back(add_array(std::move(name), type, std::move(shape)));
  }

  ExprId in_row(ArrayId array, Exprlist subscripts) {
    for (const IndexId row : recurrence_.rows) subscripts.push_back(builder_.position_of(row));
    return builder_.load(array, std::move(subscripts));
  }

  ExprId at(ArrayId array, std::initializer_list<std::int64_t> position) {
    Exprlist subscripts;
    for (const std::int64_t k : position) subscripts.push_back(exprs_.integer(k));
    return in_row(array, std::move(subscripts));
  }

  /// For each row, stores to the element that `target` loads.
  Statement assignment(ExprId target, ExprId value) {
    std::vector<IndexId> loops = recurrence_.rows;
    for (const IndexId end : {step_.ends->first, step_.ends->second}) {
      if (contains(exprs_[target].free, end) || contains(exprs_[value].free, end)) loops.push_back(end);
    }
    Statement made = builder_.statement(exprs_[target].as<Load>()->array, exprs_[target].operands,
                                        exprs_.convert(value, exprs_[target].type), loops);
    made.must_not_collide = true;
    return made;
  }

  void set(ExprId target, ExprId value) { summary_.push_back({std::nullopt, {assignment(target, value)}}); }

  ExprId over_time(Reducer reducer, ExprId item) {
    return make_reduce(builder_.program, {reducer, {recurrence_.time.index}}, item, builder_.program.always,
                       builder_.span);
  }

  /// Leaves in `held` what the task's steps make of `start`.
  void iterate(const Exprlist& held, const Exprlist& start, const Exprlist& next) {
    for (std::int64_t k = 0; k < order_; ++k) set(held[k], start[k]);
    std::vector<Statement>& steps = summary_.emplace_back(Nest{recurrence_.time, {}}).statements;
    if (order_ == 1) return steps.push_back(assignment(held[0], next[0]));
    const ArrayId staged = add_array("next state", exprs_[held[0]].type, {order_});
    for (std::int64_t k = 0; k < order_; ++k) steps.push_back(assignment(at(staged, {k}), next[k]));
    for (std::int64_t k = 0; k < order_; ++k) steps.push_back(assignment(held[k], at(staged, {k})));
  }

  /// What the user's own step makes of a state that has no effect.
  void add_offsets(const Scalar& nothing) {
    const ArrayId offset = add_carried("offset", type_, {order_});
    std::map<ExprId, ExprId> replaced;
    Exprlist held;
    for (std::int64_t k = 0; k < order_; ++k) replaced[recurrence_.held[k].load] = held.emplace_back(at(offset, {k}));
    Exprlist next;
    Rewrite on_offsets = replacing(builder_.program, replaced);
    for (const ExprId id : recurrence_.steady.next) next.push_back(on_offsets(id));
    iterate(held, Exprlist(order_, exprs_.literal(nothing, type_)), next);
  }

  Track track(Track::OnConstant on_constant, Track::OnMove on_move) {
    return {exprs_, recurrence_, algebra_, std::move(on_constant), std::move(on_move)};
  }

  ExprId apply(Op op, ExprId own, ExprId with) { return exprs_.apply(op, own, exprs_.convert(with, exprs_[own].type)); }
  ExprId real(double value) { return builder_.number(value, DType::float64); }

  ExprId total_size(const Exprlist& values) {
    ExprId total = exprs_.apply(Op::abs, values[0]);
    for (std::size_t k = 1; k < values.size(); ++k) total = apply(Op::add, total, exprs_.apply(Op::abs, values[k]));
    return total;
  }

  void summarise_linear() {
    add_offsets(neutral(Op::add, type_));
    const DType wide = widest(kind_of(type_));
    const ArrayId scale = add_carried("scale", wide, {order_, order_});
    Track scaled =
        track([&](ExprId) { return builder_.number(0, wide); },
              [&](Move move, ExprId of, ExprId with) {
                if (move == Move::shifted) return of;
                if (move == Move::negated) return exprs_.apply(Op::negate, of);
                return apply(move == Move::plus ? Op::add : move == Move::scaled ? Op::multiply : Op::divide, of, with);
              });
    // For floats: the greatest and least size that a state of size 1 reaches, the most that a step can grow it, and the
    // greatest size whose rounding errors have no time to die away.
    const bool rounds = is_inexact(wide);
    const ArrayId bounds = rounds ? add_carried("bounds", DType::float64, {4}) : ArrayId{};
    const auto widen = [&](std::int64_t k, Op op, ExprId size) {
      set(at(bounds, {k}), apply(op, at(bounds, {k}), size));
    };
    for (std::int64_t k = 0; rounds && k < 4; ++k) set(at(bounds, {k}), real(1));
    const ExprId first = exprs_.index(step_.ends->first);
    const ExprId after = exprs_.index(step_.ends->second);

    if (order_ == 1 && algebra_.is_constant && wide != DType::complex128) {
      const ExprId count = exprs_.apply(Op::floor_divide, exprs_.apply(Op::subtract, after, first),
                                        exprs_.given(builder_.sizes.steps(recurrence_.time).step));
      set(at(scale, {0, 0}), apply(Op::power, scaled({builder_.number(1, wide)})[0], count));
      for (std::int64_t k = 0; rounds && k < 3; ++k)
        widen(k, k == 1 ? Op::min : Op::max, exprs_.apply(Op::abs, at(scale, {0, 0})));
      return;
    }
    const ExprId size = in_row(add_array("size", DType::float64, {builder_.sizes.steps(recurrence_.time).count}),
                               {builder_.position_of(recurrence_.time.index)});
    for (std::int64_t column = 0; column < order_; ++column) {
      Exprlist held;
      Exprlist unit;
      for (std::int64_t k = 0; k < order_; ++k) {
        held.push_back(at(scale, {k, column}));
        unit.push_back(builder_.number(k == column ? 1 : 0, wide));
      }
      iterate(held, unit, scaled(held));
      if (!rounds) continue;
      summary_.back().statements.push_back(assignment(size, total_size(held)));
      widen(0, Op::max, over_time(Reducer::max, size));
      widen(1, Op::min, over_time(Reducer::min, size));
      // With constant factors, a state that has died away does not come back.
      widen(2, Op::max, algebra_.is_constant ? total_size(held) : over_time(Reducer::max, total_size(scaled(unit))));
      const auto distance_to = [&](ExprId end) {
        return exprs_.apply(Op::abs, apply(Op::subtract, end, exprs_.index(recurrence_.time.index)));
      };
      const ExprId is_late = algebra_.is_constant ? apply(Op::less_equal, distance_to(after), distance_to(first))
                                                  : builder_.program.always;
      if (order_ > 1) widen(3, Op::max, over_time(Reducer::max, builder_.only_if(is_late, size)));
    }
  }

  /// The flags: no branch drops the state; a NaN has made the summary void; a NaN in the state would.
  void summarise_associative() {
    add_offsets(neutral(algebra_.op, type_));
    const ArrayId flags = add_carried("flags", DType::boolean, {3});
    const ExprId no = exprs_.boolean(false);
    Track keeps = track([&](ExprId) { return no; }, [](Move, ExprId of, ExprId) { return of; });
    set(at(flags, {0}), over_time(Reducer::all, keeps({builder_.program.always})[0]));
    // A minimum that is spelled as a branch does not treat NaN as `min` does.
    Track meets_nan =
        track([&](ExprId value) { return exprs_.apply(Op::isnan, value); },
              [&](Move, ExprId of, ExprId with) { return apply(Op::bit_or, of, exprs_.apply(Op::isnan, with)); });
    const bool minds_nan = algebra_.converts && is_inexact(type_);
    set(at(flags, {1}), minds_nan ? over_time(Reducer::any, meets_nan({no})[0]) : no);
    set(at(flags, {2}), exprs_.boolean(minds_nan));
  }

  /// The shift, the two bounds, and the most that the state can grow by. In float64, which is exact for integers until
  /// the joiner is in doubt.
  void summarise_clamped() {
    const ArrayId clamp = add_carried("clamp", DType::float64, {4});
    const auto widened = [&](ExprId value) { return exprs_.convert(value, DType::float64); };
    Track shifts =
        track([&](ExprId) { return real(0); },
              [&](Move move, ExprId of, ExprId with) { return move == Move::shifted ? apply(Op::add, of, with) : of; });
    set(at(clamp, {0}), over_time(Reducer::sum, shifts({real(0)})[0]));
    Track steps = track(widened, [&](Move move, ExprId of, ExprId with) {
      return apply(move == Move::shifted ? Op::add : move == Move::at_least ? Op::max : Op::min, of, with);
    });
    constexpr double infinity = std::numeric_limits<double>::infinity();
    for (const auto& [k, start] : {std::pair(1, -infinity), std::pair(2, infinity)})
      iterate({at(clamp, {k})}, {real(start)}, steps({at(clamp, {k})}));
    Track grows = track([&](ExprId value) { return exprs_.apply(Op::abs, widened(value)); },
                        [&](Move move, ExprId of, ExprId with) {
                          const ExprId pull = move == Move::shifted
                                                  ? widened(with)
                                                  : apply(move == Move::at_least ? Op::max : Op::min, real(0), with);
                          return apply(Op::add, of, exprs_.apply(Op::abs, pull));
                        });
    set(at(clamp, {3}), over_time(Reducer::sum, grows({real(0)})[0]));
  }

  ProgramBuilder& builder_;
  Exprs& exprs_;
  Step& step_;
  const Recurrence& recurrence_;
  const Algebra& algebra_;
  std::int64_t order_;
  DType type_;
  Script summary_;
};

/// Whether the windows that the stretches of time write are apart, or else each stretch writes the same elements.
bool writes_apart(Sizes& sizes, const Region& region, const Loop& time) {
  std::map<ArrayId, std::vector<std::vector<Affine>>> targets;
  for (const Statement* statement : region) {
    std::vector<Affine>& forms = targets[statement->array].emplace_back();
    for (const ExprId subscript : statement->subscripts) {
      const auto form = sizes.affine(subscript);
      if (!form) return false;
      forms.push_back(*form);
    }
  }
  const auto moves = [&](const Affine& form) { return form.coefficients.contains(time.index); };
  return all_of(targets, [&](const auto& target) {
    const std::vector<std::vector<Affine>>& writes = target.second;
    for (std::size_t axis = 0; axis < writes[0].size(); ++axis) {
      const Affine& first = writes[0][axis];
      if (moves(first) && first.coefficients.size() == 1 && all_of(writes, [&](const auto& forms) {
            return forms[axis].coefficients == first.coefficients && forms[axis].constant == first.constant;
          }))
        return true;
    }
    return all_of(writes, [&](const auto& forms) { return !any_of(forms, moves); });
  });
}

/// Integers that wrap lose their order.
bool may_wrap_unseen(const Program& program, const Algebra& algebra) {
  const bool orders =
      algebra.family == Algebra::Family::associative && (algebra.op == Op::min || algebra.op == Op::max);
  return any_of(algebra.terms, [&](const auto& term) {
    const DType type = program[term.first].type;
    return orders ? is_integer(type) && term.second.move == Move::same
                  : algebra.family == Algebra::Family::clamped && is_unsigned(type);
  });
}

}  // namespace

void scan_if_possible(ProgramBuilder& builder, Step& step, const std::vector<Row>& rows, bool regroup) {
  Dimension& dimension = step.dimensions.back();
  const Loop time{dimension.indices[0], dimension.backward};
  step.description =
      concat("each task passes its state on to the next along ", builder.program.indices[time.index].name);
  Region region;
  for (const Statement& statement : step.own.statements) region.push_back(&statement);
  const bool cuts_only_rows = all_of(
      step.dimensions, [&](const Dimension& other) { return &other == &dimension || is_row(rows, other.indices[0]); });
  if (!cuts_only_rows || rows.size() + 2 > max_rank || !writes_apart(builder.sizes, region, time)) return;
  const auto recurrence = find_recurrence(builder.program, builder.sizes, region, time, rows, {});
  if (!recurrence) return;
  Exprlist state;
  for (const Recurrence::Held& held : recurrence->held) state.push_back(held.load);
  const auto found = find_algebra(builder.program, state, recurrence->steady.next, time.index);
  const auto* const algebra = std::get_if<Algebra>(&found);
  if (!algebra) {
    step.description += concat(": the step has no algebra, because ", std::get<std::string>(found));
    return;
  }
  const Op op = algebra->family == Algebra::Family::associative ? algebra->op : Op::add;
  const std::int64_t head = std::max(recurrence->head, std::ssize(state));
  if (!may_regroup(op, builder.program[state[0]].type, regroup) || may_wrap_unseen(builder.program, *algebra) ||
      builder.sizes.steps(time).count <= head)
    return;

  // The first task has all the steps that differ from the rest.
  std::erase_if(dimension.edges, [&](std::int64_t edge) { return edge > 0 && edge < head; });
  Scanner(builder, step, *recurrence, *algebra).run();
  step.description =
      concat("all run in parallel, and pass on summaries: the step is ", to_string(*algebra, state.size()));
}

}  // namespace ricci::split
