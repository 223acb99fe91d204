#include "check/bind.hpp"

#include "check/writes.hpp"
#include "ir/extremes.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

/// Beyond this, sizes in bytes and counts of iterations could overflow.
constexpr std::int64_t most_elements = std::int64_t{1} << 56;
/// Steps that the host runs through, where a proof would only give a bound.
constexpr std::int64_t most_tried = 1 << 12;

/// Those that the host must run to see each of its values. None if data decide one.
std::optional<std::vector<Loop>> loops_behind(const Program& program, ExprId formula) {
  std::vector<Loop> loops;
  for (std::set<IndexId> left(program[formula].free.begin(), program[formula].free.end()); !left.empty();) {
    const IndexId index = left.extract(std::prev(left.end())).value();
    if (!program.has_formula_range(index)) return std::nullopt;
    loops.insert(loops.begin(), {index});
    for (const ExprId bound : {program.indices[index].range.start, program.indices[index].range.stop})
      left.insert(program[bound].free.begin(), program[bound].free.end());
  }
  return loops;
}

void test_conditions(const Program& program, std::span<const Condition> conditions, Sizes& sizes) {
  for (const Condition& condition : conditions) {
    const auto test = [&] {
      if (to_bool(sizes.value(condition.holds))) return true;
      Diagnostic diagnostic = condition.diagnostic;
      for (const ExprId value : condition.values)
        diagnostic.detail.replace(diagnostic.detail.find("{}"), 2, to_string(sizes.value(value)));
      refuse(diagnostic);
    };
    const auto blocks = loops_behind(program, condition.holds);
    if (!blocks) {
      refuse(ErrorKind::value, "this cannot be checked before the call, as data decide the range of a block",
             condition.diagnostic.spans,
             "give each index its range with for, and cast numbers to the type beside them");
    }
    sizes.for_each_iteration(*blocks, test);
  }
}

std::int64_t most_values(const Program& program, Sizes& sizes, IndexId index) {
  if (program.is_fixed(index)) return sizes.steps(index).count;
  const Range& range = program.indices[index].range;
  if (program.is_ragged(index)) return 0;
  const IndexId outer = program[program[range.start].uniform() ? range.stop : range.start].free[0];
  const auto is_own = [&](ExprId bound) {
    return program[bound].uniform() || program[bound].free == std::vector{outer};
  };
  if (!program.is_fixed(outer) || !is_own(range.start) || !is_own(range.stop) || sizes.steps(outer).count > most_tried)
    return most_count(program, sizes, range).value_or(most_elements);
  std::int64_t most = 0;
  sizes.for_each_iteration(std::array{Loop{outer}}, [&] {
    most = std::max(most, sizes.steps(index).count);
    return true;
  });
  return most;
}

Use use_of_target(const Program& program, const Statement& statement) {
  Use use{statement.filter, {}, {}};
  if (!program.exprs.is_true(statement.filter)) use.guards.push_back({statement.filter, true});
  return use;
}

bool is_conditional(const Program& program, const Statement& statement) {
  return any_of(blocks_around(program, statement),
                [&](std::size_t block) { return program.blocks[block].condition.has_value(); });
}

bool is_affine(const Program& program, ExprId id) {
  return !program.exprs.any_under(id, [&](const Expr& expr) {
    const bool scales =
        expr.is(Op::multiply) && any_of(expr.operands, [&](ExprId part) { return program[part].uniform(); });
    const bool adds = expr.is(Op::add) || expr.is(Op::subtract) || expr.is(Op::negate);
    return !expr.uniform() && !expr.as<IndexValue>() && !scales && !adds;
  });
}

bool may_leave(const Program& program, Sizes& sizes, ExprId subscript, std::int64_t extent, const Use& use) {
  if (sizes.always_within(subscript, extent)) return false;
  Prover prover(program, &sizes);
  const Linear value = prover.value(subscript);
  return prover.possible((below(value, {}) || at_most(Linear::constant(extent), value)) && reached(prover, use));
}

/// Proves sites safe, leaves them to be checked, or raises their error now.
class SiteProver {
 public:
  SiteProver(const Program& program, Sizes& sizes, std::size_t position, Binding& binding)
      : program_(program),
        sizes_(sizes),
        position_(position),
        statement_(program.statements[position]),
        binding_(binding) {}

  void run() {
    for (const Use& use : uses_in(program_, statement_)) {
      const Expr& expr = program_[use.expr];
      if (const auto* load = expr.as<Load>()) element(use.expr, load->array, expr.operands, use, load->covered);
      if (expr.as<Require>()) requirement(use);
    }
    element(std::nullopt, statement_.array, statement_.subscripts, use_of_target(program_, statement_), false);
    for (const auto& [site, proved] : sites_) {
      if (proved) binding_.proved.insert(site);
    }
  }

 private:
  void note(const Site& site, bool proved, bool covered) {
    bool& all_proved = sites_.emplace(std::tuple(site.statement, site.expr, site.axis), true).first->second;
    all_proved = all_proved && proved;
    if (!proved && !covered && !program_.is_trusted && !statement_.is_safe) binding_.can_fail[position_] = true;
  }

  /// The loops around a use, if every one of their iterations reaches it, and there are some.
  [[nodiscard]] std::optional<std::vector<Loop>> certain_loops(const Use& use) const {
    std::vector<Loop> loops = loops_with_blocks(program_, statement_);
    append(loops, loops_over(use.within));
    const bool certain =
        use.guards.empty() && !is_conditional(program_, statement_) && all_of(loops, [&](const Loop& loop) {
          return program_.is_fixed(loop.index) && binding_.counts[loop.index] > 0;
        });
    return certain ? std::optional(loops) : std::nullopt;
  }

  void element(std::optional<ExprId> expr, ArrayId array, const std::vector<ExprId>& subscripts, const Use& use,
               bool covered) {
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
      const Site site{position_, expr, axis};
      const std::int64_t extent = binding_.shapes[array][axis];
      if (sizes_.always_within(subscripts[axis], extent)) {
        note(site, true, covered);
        continue;
      }
      const auto form = sizes_.affine(subscripts[axis]);
      const auto loops = certain_loops(use);
      if (const auto bounds = form && loops && !covered ? sizes_.interval(*form) : std::nullopt) {
        refuse(describe(program_, first_fault(site, *form, *bounds, extent, *loops)));
      }
      note(site, !may_leave(program_, sizes_, subscripts[axis], extent, use), covered);
    }
  }

  /// Fixes each index in turn at the first value from which the rest can still leave the bounds.
  Fault first_fault(const Site& site, const Affine& form, Interval reach, std::int64_t extent,
                    const std::vector<Loop>& loops) {
    Fault fault{site, {}, 0, extent};
    for (const Loop& loop : loops) {
      const Steps steps = sizes_.steps(loop);
      const std::int64_t coefficient = form.coefficients.contains(loop.index) ? form.coefficients.at(loop.index) : 0;
      const std::pair<std::int64_t, std::int64_t> ends =
          std::minmax({coefficient * steps.start, coefficient * steps.last()});
      const auto reach_at = [&](std::int64_t k) {
        const auto moved = [&](std::int64_t end, std::int64_t from) {
          return static_cast<std::int64_t>(static_cast<std::uint64_t>(end) - from + coefficient * steps.at(k));
        };
        return Interval{moved(reach.low, ends.first), moved(reach.high, ends.second)};
      };
      const auto fails = [&](std::int64_t k) { return reach_at(k).low < 0 || reach_at(k).high >= extent; };
      const std::int64_t first = fails(0) ? 0 : first_passing(0, steps.count - 1, fails);
      reach = reach_at(first);
      fault.position.emplace_back(loop.index, steps.at(first));
    }
    fault.value = reach.low;
    return fault;
  }

  void requirement(const Use& use) {
    const Site site{position_, use.expr, 0};
    const ExprId condition = program_[use.expr].operands[0];
    if (program_[condition].uniform() && certain_loops(use) && !to_bool(sizes_.value(condition))) {
      refuse(describe(program_, {site, {}, 0, 0}));
    }
    Prover prover(program_, &sizes_);
    note(site, !prover.possible(prover.holds(condition, false) && reached(prover, use)), false);
  }

  const Program& program_;
  Sizes& sizes_;
  std::size_t position_;
  const Statement& statement_;
  Binding& binding_;
  std::map<std::tuple<std::size_t, std::optional<ExprId>, std::size_t>, bool> sites_;
};

/// Later passes multiply these counts.
void refuse_endless(const Program& program, const Binding& binding, const Statement& statement,
                    const std::vector<std::int64_t>& loops) {
  const auto test = [&](const std::vector<std::int64_t>& counts) {
    if (saturating_product(counts) <= most_elements) return;
    refuse(ErrorKind::value, "this statement would never finish", {statement.span},
           concat("it has ", join(counts, " x "), " iterations"));
  };
  test(loops);
  for (const Use& use : uses_in(program, statement)) {
    const auto* const reduce = program[use.expr].as<Reduce>();
    if (!reduce) continue;
    std::vector<std::int64_t> counts = loops;
    // One that is the same for each item of another, as the mean in a variance, is computed ahead.
    std::vector<IndexId> indices = use.within;
    std::erase_if(indices, [&](IndexId index) { return !contains(program[use.expr].free, index); });
    append(indices, reduce->indices);
    for (const IndexId index : indices) counts.push_back(program.is_fixed(index) ? binding.counts[index] : 1);
    test(counts);
  }
}

}  // namespace

std::int64_t Binding::count(const Program& program, Sizes& sizes, IndexId index) const {
  const bool is_known = !program.is_fixed(index) && static_cast<std::size_t>(index) < counts.size();
  return is_known ? counts[index] : most_values(program, sizes, index);
}

bool Binding::runs(const Program& program, const Statement& statement) const {
  return all_of(loops_with_blocks(program, statement), [&](const Loop& loop) {
    const bool is_new = static_cast<std::size_t>(loop.index) >= counts.size();
    return is_new || counts[loop.index] > 0 || program.is_ragged(loop.index);
  });
}

bool may_fail(const Program& program, Sizes& sizes, const Touch& touch) {
  for (std::size_t axis = 0; axis < touch.subscripts.size(); ++axis) {
    if (may_leave(program, sizes, touch.subscripts[axis], sizes.extent(touch.array, axis), touch.use)) return true;
  }
  return false;
}

bool can_fail_at_any_size(const Program& program) {
  return any_of(program.statements, [&](const Statement& statement) {
    const auto can_fail = [&](const Use& use, ExprId tested, const std::function<Claim(Prover&)>& fails) {
      const bool is_certain =
          use.guards.empty() && !is_conditional(program, statement) && program.are_fixed(use.within) &&
          all_of(loops_with_blocks(program, statement), [&](const Loop& loop) { return program.is_fixed(loop.index); });
      if (is_certain && is_affine(program, tested)) return false;
      Prover prover(program);
      Claim claim = fails(prover) && reached(prover, use);
      for (const Condition& condition : program.conditions) {
        if (program[condition.holds].is(Op::equal)) claim = std::move(claim) && prover.holds(condition.holds, true);
      }
      return prover.possible(std::move(claim));
    };
    const auto can_leave = [&](const Use& use, ArrayId array, const std::vector<ExprId>& subscripts) {
      for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
        const auto outside = [&](Prover& prover) {
          const Linear value = prover.value(subscripts[axis]);
          return below(value, {}) || at_most(prover.value(program.arrays[array].shape[axis]), value);
        };
        if (can_fail(use, subscripts[axis], outside)) return true;
      }
      return false;
    };
    return can_leave(use_of_target(program, statement), statement.array, statement.subscripts) ||
           any_of(uses_in(program, statement), [&](const Use& use) {
             const Expr& expr = program[use.expr];
             if (const auto* load = expr.as<Load>())
               return !load->covered && can_leave(use, load->array, expr.operands);
             return expr.as<Require>() && can_fail(use, expr.operands[0], [&](Prover& prover) {
                      return prover.holds(expr.operands[0], false);
                    });
           });
  });
}

void test_call_conditions(const Program& program, std::span<const Argument> arguments) {
  if (program.call_conditions.empty()) return;
  Sizes sizes(program, arguments);
  test_conditions(program, program.call_conditions, sizes);
}

Binding bind(const Program& program, Sizes& sizes) {
  test_conditions(program, program.conditions, sizes);
  Binding binding;
  for (const ArrayId array : program.arrays.ids()) {
    const ArrayInfo& info = program.arrays[array];
    std::vector<std::int64_t> shape = binding.shapes[binding.shapes.add(sizes.shape(array))];
    std::erase(shape, 0);
    if (!info.argument && saturating_product(shape) > most_elements) {
      refuse(ErrorKind::value, concat(info.name, " is too large"), {info.span},
             concat("its shape would be (", join(binding.shapes[array], ", "), ")"));
    }
  }
  for (const IndexId index : program.indices.ids()) binding.counts.add(most_values(program, sizes, index));

  binding.can_fail.resize(program.statements.size());
  for (std::size_t k = 0; k < program.statements.size(); ++k) {
    const Statement& statement = program.statements[k];
    if (!binding.runs(program, statement)) continue;
    std::vector<std::int64_t> counts;
    for (const Loop& loop :
         is_conditional(program, statement) ? statement.loops : loops_with_blocks(program, statement))
      counts.push_back(program.is_fixed(loop.index) ? binding.counts[loop.index] : 1);
    refuse_endless(program, binding, statement, counts);
    SiteProver(program, sizes, k, binding).run();
    if (statement.must_not_collide) refuse_collisions(program, sizes, binding, statement);
  }
  refuse_unwritten(program, sizes, binding);
  return binding;
}

}  // namespace ricci
