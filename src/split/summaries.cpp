#include "split/summaries.hpp"

#include "monoid/monoid.hpp"

namespace ricci::split {
namespace {

/// Writes a scan's scripts. The arrays that it adds end in an axis for each row.
class Scanner {
 public:
  using Vector = Monoid::Vector;

  Scanner(ProgramBuilder& builder, Step& step, const Recurrence& recurrence, Monoid& monoid)
      : builder_(builder), step_(step), recurrence_(recurrence), monoid_(monoid) {}

  void run() {
    const Range time = builder_.program.indices[recurrence_.time.index].range;
    const auto [first, after] =
        step_.ends.emplace(builder_.add_index("first", time), builder_.add_index("after", time));
    const Vector state = add_arrays("state", recurrence_.state());
    for (const ExprId value : state) step_.state.push_back(array_of(value));
    const Nest save = assignments(state, held_at(after));
    step_.scripts = {{Role::run, {step_.own, save}},
                     {Role::resume, {assignments(held_at(first), state), step_.own, save}}};

    for (const ExprId value : monoid_.basis(exprs_.integer(0)))
      step_.summary.push_back(add_array("summary", exprs_[value].type, {monoid_.probes}));
    for (std::int64_t probe = 0; probe < monoid_.probes; ++probe) summarise(exprs_.integer(probe));

    const auto summary = [&](ExprId probe, std::size_t k) { return in_row(step_.summary[k], {probe}); };
    step_.scripts[Role::carry] = {update(state, monoid_.finish(monoid_.apply(summary, monoid_.lift(state))))};
    step_.kind = Step::Kind::scanned;
    step_.is_exact = monoid_.is_exact;
  }

 private:
  ArrayId add_array(std::string name, DType type, std::vector<std::int64_t> shape) {
    for (const IndexId row : recurrence_.rows) shape.push_back(builder_.sizes.steps(row).count);
    return builder_.add_array(std::move(name), type, shape);
  }

  /// Returns their loads.
  Vector add_arrays(const std::string& name, const Vector& like) {
    Vector loads;
    for (const ExprId value : like) loads.push_back(in_row(add_array(name, exprs_[value].type, {}), {}));
    return loads;
  }

  ExprId in_row(ArrayId array, Vector subscripts) {
    for (const IndexId row : recurrence_.rows) subscripts.push_back(builder_.position_of(row));
    return builder_.load(array, std::move(subscripts));
  }

  [[nodiscard]] ArrayId array_of(ExprId load) const { return exprs_[load].as<Load>()->array; }

  Vector held_at(IndexId end) {
    Vector loads;
    for (const ExprId held : recurrence_.state()) {
      loads.push_back(builder_.substitute(builder_.load(array_of(held), exprs_[held].operands),
                                          {{recurrence_.time.index, exprs_.index(end)}}));
    }
    return loads;
  }

  /// For each row, stores to the elements that `targets` load.
  Nest assignments(const Vector& targets, const Vector& values) {
    Nest nest;
    for (std::size_t k = 0; k < targets.size(); ++k) {
      const Expr& target = exprs_[targets[k]];
      std::vector<IndexId> loops = recurrence_.rows;
      for (const IndexId end : {step_.ends->first, step_.ends->second}) {
        if (contains(target.free, end) || contains(exprs_[values[k]].free, end)) loops.push_back(end);
      }
      nest.statements.push_back(
          builder_.statement(array_of(targets[k]), target.operands, exprs_.convert(values[k], target.type), loops));
      nest.statements.back().must_not_collide = true;
    }
    return nest;
  }

  /// The same, where the values read the targets.
  Nest update(const Vector& targets, const Vector& values) {
    if (targets.size() == 1) return assignments(targets, values);
    const Vector staged = add_arrays("next state", targets);
    Nest nest = assignments(staged, values);
    append(nest.statements, assignments(targets, staged).statements);
    return nest;
  }

  void summarise(ExprId probe) {
    Script& script = step_.scripts[Role::summarise];
    Vector stored;
    for (const ArrayId array : step_.summary) stored.push_back(in_row(array, {probe}));
    Vector vector = monoid_.basis(probe);
    const ExprId distance =
        exprs_.apply(Op::subtract, exprs_.index(step_.ends->second), exprs_.index(step_.ends->first));
    const auto leapt = monoid_.leap(
        vector, exprs_.apply(Op::floor_divide, distance, exprs_.given(builder_.sizes.steps(recurrence_.time).step)));
    script.push_back(assignments(stored, leapt.value_or(vector)));
    if (leapt) return;

    // What no step changes stays a constant, and values that do not read each other take their steps apart.
    const Vector moved = monoid_.advance(stored);
    for (std::size_t k = 0; k < vector.size(); ++k) vector[k] = moved[k] == stored[k] ? vector[k] : stored[k];
    const Vector all = monoid_.advance(vector);
    Vector held;
    Vector next;
    bool are_coupled = false;
    for (std::size_t k = 0; k < vector.size(); ++k) {
      if (vector[k] != stored[k]) continue;
      held.push_back(stored[k]);
      next.push_back(all[k]);
      are_coupled = are_coupled || exprs_.any_under(all[k], [&](const Expr& expr) {
        return expr.as<Load>() && expr.as<Load>()->array != step_.summary[k] &&
               contains(step_.summary, expr.as<Load>()->array);
      });
    }
    if (are_coupled) return script.push_back({recurrence_.time, update(held, next).statements});
    for (std::size_t k = 0; k < held.size(); ++k)
      script.push_back({recurrence_.time, update({held[k]}, {next[k]}).statements});
  }

  ProgramBuilder& builder_;
  Exprs& exprs_ = builder_.exprs;
  Step& step_;
  const Recurrence& recurrence_;
  Monoid& monoid_;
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

}  // namespace

void scan_if_possible(ProgramBuilder& builder, Step& step, const std::vector<Row>& rows, bool regroup,
                      bool only_native) {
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
  const auto monoid = find_monoid(builder.program, builder.sizes, *recurrence, {budget::chunk_probes, regroup});
  const std::int64_t head = std::max(recurrence->head, std::ssize(recurrence->held));
  if (!monoid || (only_native && !monoid->is_native) || builder.sizes.steps(time).count <= head) return;

  // The first task has all the steps that differ from the rest.
  std::erase_if(dimension.edges, [&](std::int64_t edge) { return edge > 0 && edge < head; });
  Scanner(builder, step, *recurrence, *monoid).run();
  step.description = concat("all run in parallel, and pass on summaries: the step is ", monoid->description);
}

}  // namespace ricci::split
