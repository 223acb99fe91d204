#include "graph/matrix_factors.hpp"

#include "derive/hold_wider.hpp"
#include "graph/extents.hpp"
#include "graph/reductions.hpp"

namespace ricci {
namespace {

/// Whether `wide` has every value of `narrow`.
bool has_values_of(DType wide, DType narrow) {
  if (wide == narrow || narrow == DType::boolean) return true;
  if (kind_of(wide) == Kind::real) return kind_of(narrow) <= Kind::real && bytes_of(narrow) < bytes_of(wide);
  return is_integer(wide) && is_integer(narrow) && bytes_of(narrow) < bytes_of(wide) &&
         (is_unsigned(narrow) || !is_unsigned(wide));
}

/// Says whether a type has every value that an expression can take.
class Exactness {
 public:
  explicit Exactness(const Program& program) : program_(program) {}

  bool holds(DType type, ExprId id) {
    if (const auto known = known_.find({type, id}); known != known_.end()) return known->second;
    const bool found = has_values_of(type, program_[id].type) || follows(type, program_[id]);
    return known_[{type, id}] = found;
  }

 private:
  bool follows(DType type, const Expr& expr) {
    const std::vector<ExprId>& operands = expr.operands;
    if (kind_of(expr.type) == Kind::complex) return false;
    if (const auto* const literal = expr.as<Literal>()) {
      const Scalar narrowed = convert(literal->value, type);
      return bits_of(convert(narrowed, DType::float64)) == bits_of(convert(literal->value, DType::float64));
    }
    if (const auto* const load = expr.as<Load>()) return has_values_of(type, program_.arrays[load->array].type);
    if (const auto* const conversion = expr.as<Convert>()) {
      const DType to = conversion->to;
      return has_values_of(type, to) || (holds(type, operands[0]) && holds(to, operands[0]));
    }
    if (expr.as<Select>()) return holds(type, operands[1]) && holds(type, operands[2]);
    const auto is_held = [&](ExprId id) { return holds(type, id); };
    if (expr.is(Op::multiply))
      return all_of(operands, is_held) && any_of(operands, [&](ExprId id) { return holds(DType::boolean, id); });
    const bool picks = expr.is(Op::min) || expr.is(Op::max) || expr.is(Op::fmin) || expr.is(Op::fmax);
    const bool keeps_size = is_inexact(type) && is_inexact(expr.type) && (expr.is(Op::negate) || expr.is(Op::abs));
    return (picks || keeps_size) && all_of(operands, is_held);
  }

  const Program& program_;
  std::map<std::pair<DType, ExprId>, bool> known_;
};

void add_conjuncts(const PlanBuilder& builder, ExprId id, std::vector<ExprId>& guards) {
  const Program& program = builder.program;
  const Expr& expr = program[id];
  if (program.exprs.is_true(id) || contains(guards, id) || builder.request.sizes.settle(expr) == true) return;
  const bool is_both = expr.is(Op::bit_and) || (expr.as<Select>() && program.exprs.is_false(expr.operands[2]));
  if (!is_both || guards.size() >= budget::factors) return guards.push_back(id);
  add_conjuncts(builder, expr.operands[0], guards);
  add_conjuncts(builder, expr.operands[1], guards);
}

class FactorFinder {
 public:
  FactorFinder(PlanBuilder& builder, const ContractionAxes& axes)
      : builder_(builder), program_(builder.program), axes_(axes) {}

  std::optional<MatrixFactors> run(const Pass& pair, bool ends_in_half) {
    std::vector<ExprId> guards;
    add_conjuncts(builder_, pair.filter, guards);
    const DType type = program_[pair.item].type;
    const ExprId product = under_guards(builder_, pair.item, guards);
    // A narrower product would have wrapped or been rounded.
    const DType own = program_[product].type;
    if ((own != type && (!is_integer(type) || bytes_of(own) < 4 || is_unsigned(own))) || !split(product) ||
        parts_[0].empty() || parts_[1].empty())
      return std::nullopt;
    for (std::size_t side = 0; side < 2; ++side) found_.sides[side].value = product_of(exprs_, parts_[side]);
    if (!choose_types(type, ends_in_half)) return std::nullopt;
    found_.has_items = program_.always;
    for (auto guard = guards.rbegin(); guard != guards.rend(); ++guard) {
      if (!place_guard(*guard)) return std::nullopt;
    }
    found_.is_filtered = found_.is_filtered && is_inexact(type);
    // Products of bytes have 16 bits, and their totals 32.
    found_.most_depth = is_integer(type) && bytes_of(type) > 4 ? 1 << 15 : std::numeric_limits<std::int64_t>::max();
    return found_;
  }

 private:
  bool split(ExprId id) {
    const Expr& expr = program_[id];
    const bool has_columns = depends_on(expr, axes_.columns);
    if (has_columns && depends_on(expr, axes_.rows)) {
      return expr.is(Op::multiply) && ++splits_ < budget::factors &&
             all_of(expr.operands, [&](ExprId part) { return split(part); });
    }
    parts_[has_columns ? 1 : 0].push_back(id);
    return true;
  }

  bool place_guard(ExprId guard) {
    const Expr& expr = program_[guard];
    if (!depends_on(expr, axes_.depth)) {
      found_.has_items = exprs_.both(guard, found_.has_items);
      return true;
    }
    found_.filters.push_back(guard);
    const std::array is_of = {!depends_on(expr, axes_.columns), !depends_on(expr, axes_.rows)};
    for (std::size_t side = 0; side < 2; ++side) {
      ExprId& value = found_.sides[side].value;
      if (is_of[side]) value = exprs_.select(guard, value, exprs_.literal(std::int64_t{0}, program_[value].type));
    }
    found_.is_filtered = found_.is_filtered || is_of[0] != is_of[1];
    return is_of[0] || is_of[1];
  }

  /// Whether the program gives the factor this half type.
  bool is_of_type(const MatrixFactor& factor, DType half) {
    std::vector<ExprId> guards;
    const auto* const load = program_[under_guards(builder_, factor.value, guards)].as<Load>();
    return (load && program_.arrays[load->array].half == half) ||
           (exact_.holds(half, factor.value) && !exact_.holds(DType::int8, factor.value) &&
            !exact_.holds(DType::uint8, factor.value));
  }

  bool is_passed_wider(const MatrixFactor& factor, DType half) {
    std::vector<ExprId> guards;
    const auto* const load = program_[under_guards(builder_, factor.value, guards)].as<Load>();
    return load && program_.arrays[load->array].argument && !exact_.holds(half, factor.value);
  }

  bool take(DType type, DType precision) {
    for (MatrixFactor& factor : found_.sides) factor = {factor.value, type, exact_.holds(precision, factor.value)};
    return true;
  }

  bool choose_types(DType type, bool ends_in_half) {
    std::array<MatrixFactor, 2>& sides = found_.sides;
    const auto holds_both = [&](DType half) {
      return all_of(sides, [&](const MatrixFactor& factor) { return exact_.holds(half, factor.value); });
    };
    if (type == DType::float32 && holds_both(DType::bfloat16)) return take(DType::bfloat16, DType::bfloat16);
    if (!builder_.is_gpu()) return false;
    if (type == DType::float64) return take(type, type);
    if (is_integer(type)) {
      for (MatrixFactor& factor : sides)
        factor.type = exact_.holds(DType::int8, factor.value) ? DType::int8 : DType::uint8;
      return all_of(sides, [&](const MatrixFactor& factor) { return exact_.holds(factor.type, factor.value); });
    }
    if (type != DType::float32) return false;
    if (holds_both(DType::float16)) return take(DType::float16, DType::float16);

    const auto may_round = [&](DType half) {
      return ends_in_half && any_of(sides, [&](const MatrixFactor& factor) { return is_of_type(factor, half); }) &&
             !any_of(sides, [&](const MatrixFactor& factor) { return is_passed_wider(factor, half); });
    };
    if (may_round(DType::bfloat16)) return take(DType::bfloat16, DType::bfloat16);
    // A tf32 has the precision of a float16, and the range of a float32.
    return (builder_.request.options.tf32 || may_round(DType::float16)) && take(type, DType::float16);
  }

  PlanBuilder& builder_;
  const Program& program_;
  Exprs& exprs_ = builder_.program.exprs;
  const ContractionAxes& axes_;
  Exactness exact_{program_};
  std::array<std::vector<ExprId>, 2> parts_;
  std::size_t splits_ = 0;
  MatrixFactors found_;
};

std::optional<MatrixFactors> factors_of_pair(PlanBuilder& builder, const ContractionAxes& axes, const Pass& pair,
                                             bool ends_in_half) {
  const Expr& sum = builder.program[pair.reduction];
  const Target& target = builder.request.target;
  const auto count = [&](const std::vector<IndexId>& indices) { return points_of(builder, indices); };
  const std::array counts = {count(axes.rows), count(axes.columns), count(axes.depth),
                             builder.is_gpu() ? count(axes.batch) : 1};
  if (!(target.has_tensor_cores() || target.multiplies_bfloat16) || sum.as<Reduce>()->reducer != Reducer::sum ||
      needs_order(builder.program, sum) || std::min({counts[0], counts[1], counts[2]}) < builder.tuning.matrix_side ||
      saturating_product(counts) < builder.tuning.matrix_work)
    return std::nullopt;
  return FactorFinder(builder, axes).run(pair, ends_in_half);
}

}  // namespace

ExprId under_guards(const PlanBuilder& builder, ExprId value, std::vector<ExprId>& guards) {
  const Program& program = builder.program;
  for (;;) {
    const Expr& expr = program[value];
    const auto* const otherwise = expr.as<Select>() ? program[expr.operands[2]].as<Literal>() : nullptr;
    if (otherwise && bits_of(otherwise->value) == std::array<std::uint64_t, 2>{}) {
      add_conjuncts(builder, expr.operands[0], guards);
      value = expr.operands[1];
    } else if (expr.as<Convert>() && Exactness(program).holds(expr.as<Convert>()->to, expr.operands[0])) {
      value = expr.operands[0];
    } else {
      return value;
    }
  }
}

std::optional<MatrixFactors> find_matrix_factors(PlanBuilder& builder, std::span<const Statement> nest,
                                                 const TileSides& sides) {
  const Program& program = builder.program;
  if (sides.pairs.size() > 1) return std::nullopt;
  const auto is_half_target = [&](const Statement& statement) {
    // An array that planning has made holds a part of the statement being planned.
    const bool is_own = program.is_written(statement.array);
    return ends_in_half(program, is_own ? statement.array : program.statements[builder.statement].array);
  };
  const auto found =
      factors_of_pair(builder, sides.axes, sides.pairs[0], builder.is_gpu() && all_of(nest, is_half_target));
  // The parts of a nested tile share out its columns, and not its depth.
  return found && sides.is_nested && fixed_count(builder, sides.axes.depth) > found->most_depth ? std::nullopt : found;
}

bool is_faster_in_tiles(PlanBuilder& builder, ExprId sum, const ContractionAxes& axes) {
  const std::vector<ExprId>& operands = builder.program[sum].operands;
  return !builder.is_gpu() && factors_of_pair(builder, axes, {sum, operands[0], operands[1]}, false);
}

}  // namespace ricci
