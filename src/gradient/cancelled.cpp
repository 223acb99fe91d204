#include "gradient/cancelled.hpp"

#include <numbers>

#include "classify/update.hpp"
#include "derive/repeats.hpp"
#include "gradient/derivatives.hpp"
#include "ir/program_builder.hpp"
#include "ir/uses.hpp"
#include "ir/verify.hpp"
#include "tuning/tuning.hpp"

namespace ricci {
namespace {

/// What becomes of a value if each of some extremes is changed by a small amount of its own.
struct Response {
  enum class Kind : std::uint8_t {
    none,
    zero,      ///< it is 0, and so stays as it is however it is scaled
    infinite,  ///< the same, however it is shifted
    shifts,    ///< by `rate` times the amount
    scales,    ///< by that share of itself
    unknown,
  };

  Kind kind = Kind::none;
  double rate = 0;
  std::vector<ExprId> key{};  ///< says which amount; and then what multiplies or divides it
  std::vector<Op> factors{};  ///< for the last of those

  bool operator==(const Response&) const = default;
  [[nodiscard]] bool is_steady() const { return kind < Kind::shifts; }
  [[nodiscard]] Response as(Kind other, double times = 1) const {
    return rate * times == 0 ? Response{} : Response{other, rate * times, key, factors};
  }
};

/// Follows one such change through a program.
class Perturbation {
 public:
  using Kind = Response::Kind;
  /// The key of a node that is changed.
  using Source = std::function<std::optional<std::vector<ExprId>>(ExprId, std::size_t statement)>;

  Perturbation(ProgramBuilder& builder, Source source, Kind change)
      : builder_(builder), program_(builder.program), source_(std::move(source)), change_(change) {}

  bool leaves_outputs() {
    for (position_ = 0; position_ < program_.statements.size(); ++position_) {
      if (!follow(program_.statements[position_])) return false;
    }
    return all_of(arrays_, [&](const auto& entry) {
      const bool is_output = program_.arrays[entry.first].argument || contains(program_.results, entry.first);
      return !is_output || entry.second.is_steady();
    });
  }

 private:
  static Response unknown() { return {Kind::unknown}; }

  /// Of a value that is one or the other.
  static Response either(const Response& a, const Response& b) {
    const auto fits = [](const Response& steady, const Response& other) {
      return steady.kind == (other.kind == Kind::scales ? Kind::zero : Kind::infinite);
    };
    if (a.is_steady() && b.is_steady()) return a == b ? a : Response{};
    return a == b || fits(b, a) ? a : fits(a, b) ? b : unknown();
  }

  /// Of `a + sign * b` for shifts, and of `a * b ** sign` for scales.
  static Response joined(Kind kind, const Response& a, const Response& b, double sign) {
    if ((!a.is_steady() && a.kind != kind) || (!b.is_steady() && b.kind != kind)) return unknown();
    if (a.is_steady() || b.is_steady()) return b.is_steady() ? a : b.as(kind, sign);
    if (a.key != b.key || a.factors != b.factors) return unknown();
    return Response{kind, a.rate + sign * b.rate, a.key, a.factors}.as(kind);
  }

  bool follow(const Statement& statement) {
    if (statement.block && program_.blocks[*statement.block].first == position_) {
      for (const Carried& carried : program_.blocks[*statement.block].state) {
        if (arrays_.contains(carried.array)) arrays_[carried.array] = either(arrays_[carried.array], {});
      }
    }
    const bool is_first = !arrays_.contains(statement.array) && !program_.arrays[statement.array].argument;
    // Twice, as it may read what it has written.
    for (int turn = 0; turn < 2; ++turn) {
      known_.clear();
      const Response value = of(statement.value);
      if (statement.block && !value.is_steady()) return false;
      const Response stored = statement.block ? Response{} : for_each_element(statement, value);
      Response& array = arrays_[statement.array];
      const Response before = std::exchange(array, is_first && turn == 0 ? stored : either(array, stored));
      if (turn == 1 && array != before) array = unknown();
    }
    return true;
  }

  const std::vector<IndexId>& axes_of(ArrayId array) {
    if (!axes_.contains(array)) axes_[array] = builder_.add_indices(array);
    return axes_[array];
  }

  /// With its key in terms of the element that the statement writes.
  Response for_each_element(const Statement& statement, Response value) {
    const std::vector<IndexId>& axes = axes_of(statement.array);
    Values loops;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (const auto* const index = program_[statement.subscripts[axis]].as<IndexValue>())
        loops[index->index] = builder_.exprs.index(axes[axis]);
    }
    for (ExprId& part : value.key) {
      const auto axis = std::ranges::find(statement.subscripts, part) - statement.subscripts.begin();
      part = axis < std::ssize(axes) ? builder_.exprs.index(axes[axis]) : substitute(program_, part, loops);
      if (!all_of(program_[part].free, [&](IndexId index) { return contains(axes, index); }) ||
          program_.exprs.reads(part, statement.array))
        return unknown();
    }
    return value;
  }

  Response of(ExprId id) {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    return known_[id] = find(id);
  }

  Response find(ExprId id) {
    const Expr& expr = program_[id];
    if (!is_inexact(expr.type)) return {};
    if (const auto* const literal = expr.as<Literal>(); literal && kind_of(expr.type) == ricci::Kind::real) {
      const double value = std::get<double>(literal->value);
      return {value == 0 ? Kind::zero : std::isinf(value) ? Kind::infinite : Kind::none};
    }
    if (expr.formula) return {};
    const Response own = expr.as<Load>() ? of_element(expr) : expr.as<Reduce>() ? of_total(expr) : of_parts(expr);
    const auto key = source_(id, position_);
    return !key ? own : own.is_steady() ? Response{change_, 1, *key} : unknown();
  }

  Response of_element(const Expr& load) {
    const ArrayId array = load.as<Load>()->array;
    Response response = arrays_.contains(array) ? arrays_[array] : Response{};
    Values element;
    for (std::size_t axis = 0; !response.key.empty() && axis < load.operands.size(); ++axis)
      element[axes_of(array)[axis]] = load.operands[axis];
    for (ExprId& part : response.key) part = substitute(program_, part, element);
    return response;
  }

  Response of_total(const Expr& expr) {
    const Reduce& reduce = *expr.as<Reduce>();
    const Response item = of(expr.operands[0]);
    if (item.is_steady()) return {};
    const bool is_kept = reduce.reducer == Reducer::min || reduce.reducer == Reducer::max ||
                         reduce.reducer == (item.kind == Kind::scales ? Reducer::sum : Reducer::logsumexp);
    const auto varies = [&](ExprId part) { return depends_on(program_[part], reduce.indices); };
    return is_kept && !any_of(item.key, varies) ? item : unknown();
  }

  Response of_parts(const Expr& expr) {
    if (expr.as<Select>()) return either(of(expr.operands[1]), of(expr.operands[2]));
    if (expr.as<Sequence>() || expr.as<Require>() || expr.as<Convert>()) return of(expr.operands.back());
    if (all_of(expr.operands, [&](ExprId operand) { return of(operand).is_steady(); })) return {};
    const auto* const apply = expr.as<Apply>();
    if (!apply || kind_of(program_[expr.operands[0]].type) != ricci::Kind::real) return unknown();
    if (!has_slope(apply->op, expr.type, 0)) return {};
    return of_operation(apply->op, expr.operands.front(), expr.operands.back());
  }

  Response of_operation(Op op, ExprId first, ExprId second) {
    const Response a = of(first);
    const Response b = of(second);
    const auto from = [&](Kind kind, Kind to, double times) { return a.kind == kind ? a.as(to, times) : unknown(); };
    const bool scales = a.kind == Kind::scales || b.kind == Kind::scales;
    const auto* const exponent = program_[second].as<Literal>();
    switch (op) {
      case Op::add: return scales ? either(a, b) : joined(Kind::shifts, a, b, 1);
      case Op::subtract: return scales ? either(a, b) : joined(Kind::shifts, a, b, -1);
      case Op::multiply:
        if (scales) return joined(Kind::scales, a, b, 1);
        return a.is_steady() ? times(b, op, first) : b.is_steady() ? times(a, op, second) : unknown();
      case Op::divide:
        return scales ? joined(Kind::scales, a, b, -1) : b.is_steady() ? times(a, op, second) : unknown();
      case Op::negate: return scales ? a : from(Kind::shifts, Kind::shifts, -1);
      case Op::abs: return from(Kind::scales, Kind::scales, 1);
      case Op::sqrt: return from(Kind::scales, Kind::scales, 0.5);
      case Op::rsqrt: return from(Kind::scales, Kind::scales, -0.5);
      case Op::power: return exponent ? from(Kind::scales, Kind::scales, std::get<double>(exponent->value)) : unknown();
      case Op::exp: return from(Kind::shifts, Kind::scales, 1);
      case Op::exp2: return from(Kind::shifts, Kind::scales, std::numbers::ln2);
      case Op::log: return from(Kind::scales, Kind::shifts, 1);
      case Op::logaddexp: return scales ? unknown() : either(a, b);
      case Op::min:
      case Op::max: return either(a, b);
      default: return unknown();
    }
  }

  /// A shift, multiplied or divided by what does not change.
  static Response times(Response shift, Op op, ExprId factor) {
    if (shift.kind != Kind::shifts) return unknown();
    if (!shift.factors.empty() && shift.factors.back() != op && shift.key.back() == factor) {
      shift.factors.pop_back();
      shift.key.pop_back();
    } else {
      shift.factors.push_back(op);
      shift.key.push_back(factor);
    }
    return shift;
  }

  ProgramBuilder& builder_;
  Program& program_;
  Source source_;
  Kind change_;
  std::size_t position_ = 0;
  std::map<ArrayId, Response> arrays_;
  std::map<ArrayId, std::vector<IndexId>> axes_;
  std::map<ExprId, Response> known_;
};

/// Returns whether it has changed the program.
bool detach_if_cancelled(ProgramBuilder& builder, const Perturbation::Source& source) {
  Program& program = builder.program;
  if (!Perturbation(builder, source, Response::Kind::shifts).leaves_outputs() &&
      !Perturbation(builder, source, Response::Kind::scales).leaves_outputs())
    return false;
  for (std::size_t k = 0; k < program.statements.size(); ++k) {
    Rewrite detached(program, [&](ExprId id) -> std::optional<ExprId> {
      if (program[id].formula || program[id].is(Op::detach)) return id;
      return is_inexact(program[id].type) && source(id, k) ? std::optional(program.exprs.apply(Op::detach, id))
                                                           : std::nullopt;
    });
    program.statements[k].value = detached(program.statements[k].value);
  }
  return true;
}

bool is_extreme(const Expr& expr) {
  return expr.as<Reduce>() && is_inexact(expr.type) &&
         (expr.as<Reduce>()->reducer == Reducer::max || expr.as<Reduce>()->reducer == Reducer::min);
}

/// Every reduction that is this one at some values of its indices.
Perturbation::Source copies_of(ProgramBuilder& builder, ExprId pattern) {
  return [&builder, pattern](ExprId id, std::size_t position) -> std::optional<std::vector<ExprId>> {
    Program& program = builder.program;
    const Statement& statement = program.statements[position];
    if (!is_extreme(program[id]) || statement.block || program.exprs.reads(id, statement.array)) return std::nullopt;
    const auto values = match(program, builder.sizes, pattern, id).values;
    if (!values) return std::nullopt;
    std::vector<ExprId> key;
    for (const auto& entry : *values) key.push_back(entry.second);
    return key;
  };
}

/// Every read of an array as this statement leaves it.
Perturbation::Source reads_after(const Program& program, std::size_t writer) {
  return [&program, writer](ExprId id, std::size_t position) {
    const auto* const load = program[id].as<Load>();
    return load && position > writer && load->version == program.statements[writer].result
               ? std::optional(program[id].operands)
               : std::nullopt;
  };
}

}  // namespace

Program detach_cancelled(Program program, std::span<const Argument> arguments, std::set<std::size_t>& consulted) {
  Sizes sizes(program, arguments);
  ProgramBuilder builder(program, sizes);
  std::size_t tried = 0;
  bool has_changed = false;
  for (std::size_t k = 0; k < program.statements.size() && tried < budget::tables; ++k) {
    const Statement statement = program.statements[k];
    if (statement.block || !is_inexact(program[statement.value].type)) continue;
    std::vector<Perturbation::Source> sources;
    for (const Use& use : uses_in(program, statement)) {
      if (is_extreme(program[use.expr])) sources.push_back(copies_of(builder, use.expr));
    }
    if (reads(program, statement, statement.array) && classify_update(program, statement).kind == UpdateKind::competes)
      sources.push_back(reads_after(program, k));
    for (std::size_t number = 0; number < sources.size() && tried++ < budget::tables; ++number)
      has_changed = detach_if_cancelled(builder, sources[number]) || has_changed;
  }
  if (has_changed) verify(program, "detach_cancelled");
  consulted.insert(sizes.consulted().begin(), sizes.consulted().end());
  return program;
}

}  // namespace ricci
