#include "check/expr_builder.hpp"

#include <cmath>
#include <limits>

#include "ir/arithmetic.hpp"
#include "ir/origin.hpp"
#include "ir/prover.hpp"

namespace ricci {
namespace {

/// Whether integer arithmetic on two literals has wrapped.
bool wraps(Op op, const Scalar& a, const Scalar& b, const Scalar& result) {
  if (op != Op::add && op != Op::subtract && op != Op::multiply && op != Op::power && op != Op::negate &&
      op != Op::shift_left)
    return false;
  const auto real = [](const Scalar& value) { return std::get<double>(convert(value, DType::float64)); };
  const double exact = op == Op::shift_left ? real(a) * std::exp2(std::min(real(b), 99.0))
                                            : real(compute(op, DType::float64, real(a), real(b)));
  return std::abs(exact - real(result)) > 0x1p62;
}

}  // namespace

ExprBuilder::ExprBuilder(const syntax::Syntax& syntax, const Resolved& resolved, const Table<TermId, Type>& types,
                         Program& program)
    : syntax_(syntax),
      resolved_(resolved),
      types_(types),
      program_(program),
      exprs_(program.exprs),
      built_(resolved.terms.size()) {
  for (std::size_t k = 0; k < program.arrays.size(); ++k) versions.add(program.new_version());
  begin_statement({});
}

void ExprBuilder::require(ExprId holds, Diagnostic diagnostic, std::vector<ExprId> values) {
  if (exprs_.is_true(holds) || !required_.insert(holds).second) return;
  program_.conditions.push_back({holds, std::move(diagnostic), std::move(values)});
}

ExprId ExprBuilder::build(TermId id) {
  if (!built_[id]) built_[id] = exprs_.convert(natural(id), computed(types_[id].dtype));
  return built_[id].value();
}

ExprId ExprBuilder::as(TermId id, DType type) {
  require_fit(id, type);
  return converted(id, type);
}

ExprId ExprBuilder::converted(TermId id, DType type) {
  const ExprId result = computed_as(id, computed(type));
  const Expr& value = exprs_[build(id)];
  if (!types_[id].is_number() || !is_integer(value.type) || !is_integer(type)) return result;
  const DType least =
      value.as<Convert>() && exprs_[value.operands[0]].as<Load>() ? exprs_[value.operands[0]].type : value.type;
  if (promote(least, type) == type) return result;
  return exprs_.make(Require{Requirement::fits}, type, {fits(build(id), type), result}, resolved_[id].span);
}

ExprId ExprBuilder::fits(ExprId integer, DType type) {
  const DType from = exprs_[integer].type;
  const ExprId narrowed = exprs_.convert(integer, type);
  const ExprId either_sign = from == DType::uint64 ? narrowed : integer;
  const ExprId sign_kept =
      from != DType::uint64 && !is_unsigned(type)
          ? exprs_.boolean(true)
          : exprs_.apply(Op::less_equal, exprs_.literal(false, exprs_[either_sign].type), either_sign);
  return exprs_.both(exprs_.apply(Op::equal, exprs_.convert(narrowed, from), integer), sign_kept);
}

void ExprBuilder::require_fit(TermId id, DType type) {
  const Term& term = resolved_.behind(id);
  const DType from = types_[id].dtype;
  if (types_[id].strength != Strength::literal || from == type) return;
  if (term.as<Select>() && !term.on_host()) {
    require_fit(term.operands[1], type);
    require_fit(term.operands[2], type);
  }
  const ExprId value = build(id);
  if (!program_.known_per_step(value)) return;
  const Diagnostic diagnostic{ErrorKind::value,
                              concat(text(id), " does not fit in ", name_of(type)),
                              {term.span},
                              "it is {}, and takes the type of the array beside it\ncast that array to a wider type "
                              "first, or else this number"};
  if (is_integer(from) && is_integer(type)) {
    require(fits(value, type), diagnostic, {value});
  } else if (exprs_[value].as<Literal>() && is_inexact(from) && is_inexact(type)) {
    require(exprs_.apply(Op::equal, exprs_.apply(Op::isinf, value),
                         exprs_.apply(Op::isinf, exprs_.convert(value, computed(type)))),
            diagnostic, {value});
  }
}

void ExprBuilder::require_integer(TermId id, std::string_view role) const {
  const DType type = types_[id].dtype;
  if (is_integer(type)) return;
  std::string fix =
      concat("to truncate it, write int(", text(id), ")", resolved_[id].is(Op::divide) ? ", or divide with //" : "");
  if (type == DType::boolean)
    fix = concat("to select elements, end the statement with: if ", text(id), "\nto use it as 0 or 1, write int(",
                 text(id), ")");
  refuse(ErrorKind::type, concat("a ", role, " must be an integer, but ", text(id), " is a ", name_of(type)),
         {resolved_[id].span}, fix);
}

ExprId ExprBuilder::integer(TermId id, std::string_view role) {
  require_integer(id, role);
  return as(id, DType::int64);
}

ExprId ExprBuilder::position(TermId id, std::string_view role) { return shifted(exprs_, integer(id, role), -origin()); }

Range ExprBuilder::range(const WrittenRange& written, bool apply_reversal) {
  const auto bound = [&](TermId id) { return written.is_axis ? integer(id, "bound") : position(id, "bound"); };
  const Range range{bound(written.start), bound(written.stop), integer(written.step, "step")};
  if (origin() != 0 && exprs_[range.start].uniform()) {
    const ExprId lowest = exprs_.integer(std::numeric_limits<std::int64_t>::min());
    require(exprs_.apply(Op::not_equal, integer(written.start, "bound"), lowest),
            {ErrorKind::value, "with origin=1, a range cannot start at -2**63", {resolved_[written.start].span}, {}});
  }
  const Span span = resolved_[written.step].span;
  if (!exprs_[range.step].uniform())
    refuse(ErrorKind::value, "the step of a range can use only host scalars and extents", {span});
  const ExprId magnitude = exprs_.apply(Op::abs, range.step);
  require(exprs_.apply(Op::less, exprs_.integer(0), magnitude),
          {ErrorKind::value, "a range cannot have this step", {span}, "it is {}"}, {range.step});
  return written.reversed && apply_reversal ? exprs_.reversed(range) : range;
}

ExprId ExprBuilder::subscript(TermId id, ArrayId array, std::size_t axis) {
  const ExprId value = position(id, "subscript");
  if (!program_.is_python) return value;
  const ExprId is_negative = exprs_.apply(Op::less, value, exprs_.integer(0));
  Prover prover(program_);
  const bool counts_from_end =
      resolved_[id].is(Op::add) && resolved_[resolved_[id].operands[0]].span == resolved_[id].span;
  if (counts_from_end || !prover.possible(prover.holds(is_negative, true))) return value;
  return exprs_.select(is_negative, exprs_.apply(Op::add, value, program_.arrays[array].shape[axis]), value);
}

ExprId ExprBuilder::stored_value(const ResolvedStatement& statement) {
  const ArrayInfo& array = program_.arrays[statement.array];
  const DType type = types_[statement.value].dtype;
  const TermId written = statement.written->update ? resolved_[statement.value].operands[1] : statement.value;
  if (kind_of(type) > kind_of(array.type) && (!program_.is_python || kind_of(type) == Kind::complex)) {
    const std::string cast = kind_of(type) == Kind::complex ? "real" : std::string(name_of(array.type));
    const std::optional<Op> update = statement.written->update;
    const std::string target = text(statement.target);
    std::string fix = concat(target, " = ", cast, "(", text(written), ")");
    if (update == Op::add || update == Op::subtract) {
      fix = concat(target, " ", spelling_of(*update), "= ", cast, "(", text(written), ")");
    } else if (update) {
      fix = concat(target, " = ", cast, "(", target, " ", spelling_of(*update), " (", text(written), "))");
    }
    refuse(ErrorKind::type,
           concat("a ", name_of(type), " cannot be stored in ", array.name, ", which is ", name_of(array.type)),
           {resolved_[written].span}, concat("pass an array that can hold it, or cast: ", fix));
  }
  require_fit(written, array.type);
  return converted(statement.value, array.type);
}

ExprId ExprBuilder::natural(TermId id) {
  const Term& term = resolved_[id];
  const auto& operands = term.operands;
  const DType type = types_[id].dtype;
  return std::visit(
      Overloaded{
          [&](const Literal& literal) { return exprs_.literal(literal.value, dtype_of(literal.value)); },
          [&](const HostScalar& scalar) { return exprs_.make(scalar, program_.arguments[scalar.argument].type); },
          [&](const Extent& extent) { return program_.arrays[extent.array].shape[extent.axis]; },
          [&](const IndexValue& value) { return shifted(exprs_, exprs_.index(value.index), origin()); },
          [&](const term::Element& element) {
            std::vector<ExprId> subscripts;
            for (const TermId own : operands) subscripts.push_back(subscript(own, element.array, subscripts.size()));
            return exprs_.make(Load{element.array, versions[element.array], element.guarding == Guarding::fallback},
                               computed(program_.arrays[element.array].type), std::move(subscripts), term.span);
          },
          [&](const term::Alias& alias) { return build(alias.value); },
          [&](const term::Parameter&) { return build(operands[0]); },
          [&](const Apply& apply) { return operation(id, apply.op); },
          [&](const term::Cast& cast) {
            const DType to = cast.like ? program_.arrays[*cast.like].type : cast.to.value_or(types_[operands[0]].dtype);
            if (kind_of(types_[operands[0]].dtype) == Kind::complex && kind_of(to) != Kind::complex &&
                to != DType::boolean) {
              refuse(ErrorKind::type, "this cast would drop an imaginary part", {term.span},
                     "take real(...) or abs(...) first");
            }
            return exprs_.convert(is_inexact(to) && !is_half(to) ? computed_as(operands[0], to) : build(operands[0]),
                                  to);
          },
          [&](const term::Truth&) { return exprs_.convert(build(operands[0]), DType::boolean); },
          [&](const Select&) {
            return exprs_.make(Select{}, computed(type),
                               {build(operands[0]), as(operands[1], type), as(operands[2], type)});
          },
          [&](const term::Fallback&) { return fallback(id); },
          [&](const term::Reduction& written) {
            const ExprId value = reduction(id, written);
            return gives_index(written.reducer) ? exprs_.plus(value, origin()) : value;
          },
          [&](const Require& stated) {
            return exprs_.make(stated, computed(type), {build(operands[0]), as(operands[1], type)}, term.span);
          },
          [&](const term::Expansion&) { return expansion(term); },
          [&](const term::CppCall& call) { return cpp_call(id, call.name); },
          [&](const term::BodyCall& call) {
            std::vector<ExprId> arguments;
            for (const TermId operand : operands) arguments.push_back(build(operand));
            return exprs_.make(Foreign{program_.arrays[call.result].name, {}}, computed(type), arguments, term.span);
          },
          [&](const term::Draw& written) { return draw(term, written.is_normal); },
          [&](const term::StepCount&) {
            const Range range{integer(operands[0], "bound"), integer(operands[1], "bound"),
                              integer(operands[2], "step")};
            return exprs_.make(Require{Requirement::step_not_zero}, DType::int64,
                               {exprs_.apply(Op::not_equal, range.step, exprs_.integer(0)), exprs_.count(range)},
                               term.span);
          }},
      term.node);
}

void ExprBuilder::require_operands(const Term& term, Op op, DType type) const {
  const OpFacts& facts = facts_of(op);
  const std::string name(spelling_of(op));
  if (kind_of(type) == Kind::complex && !facts.takes_complex) {
    refuse(ErrorKind::type,
           concat(facts.rule == Rule::predicate ? "an ordering" : name, " does not take complex numbers"), {term.span},
           "take abs(...) or real(...) first");
  }
  if (facts.rule == Rule::bitwise && is_inexact(type)) {
    refuse(ErrorKind::type, concat(name, " takes integers or booleans, not ", name_of(type)), {term.span},
           "put each comparison in parentheses, as in (a > 0) & (b > 0), or write and, or, not");
  }
  if (type == DType::boolean && contains(std::array{Op::add, Op::subtract, Op::negate, Op::floor_divide, Op::modulo,
                                                    Op::power, Op::shift_left, Op::shift_right},
                                         op)) {
    const std::string logical = op == Op::add ? "a or b" : op == Op::negate ? "not a" : "xor(a, b)";
    refuse(ErrorKind::type, concat(name, " of booleans is a number to some and a boolean to others"), {term.span},
           concat("for a number, cast with int(...); for a boolean, write ", logical));
  }
}

ExprId ExprBuilder::operation(TermId id, Op op) {
  const Term& term = resolved_[id];
  const Rule rule = facts_of(op).rule;
  if (rule == Rule::predicate && term.operands.size() == 2) return comparison(term, op);
  const DType operand_type = types_[term.operands[0]].dtype;
  const bool as_given = rule == Rule::predicate || (rule == Rule::component && is_inexact(operand_type));
  const DType type = as_given ? operand_type : types_[id].dtype;
  require_operands(term, op, type);
  const ExprId a = as(term.operands.front(), type);
  const ExprId b = as(term.operands.back(), type);
  const ExprId result = op == Op::power             ? power(term, a, b)
                        : term.operands.size() == 1 ? exprs_.apply(op, a)
                                                    : exprs_.apply(op, a, b);

  const auto value = [&](ExprId expr) { return exprs_[expr].as<Literal>(); };
  if (types_[id].weak() && is_integer(type) && value(a) && value(b) && value(result) &&
      wraps(op, value(a)->value, value(b)->value, value(result)->value)) {
    refuse(ErrorKind::value, concat(text(id), " does not fit in ", name_of(type)), {term.span},
           "compute it in floats, as in 2.0 ** 64, or write a large uint64 out in full");
  }
  return result;
}

ExprId ExprBuilder::comparison(const Term& term, Op op) {
  const Type left = types_[term.operands[0]];
  const Type right = types_[term.operands[1]];
  DType type = promote(left, right).dtype;
  require_operands(term, op, type);
  ExprId a = build(term.operands[0]);
  ExprId b = build(term.operands[1]);
  if (is_integer(left.dtype) && is_integer(right.dtype)) {
    // Integers compare exactly, whatever their types.
    const auto is_small = [&](ExprId value) {
      return exprs_.convert(exprs_.convert(value, type), exprs_[value].type) == value && exprs_.integer_of(value) >= 0;
    };
    if (!is_integer(type) || (left.weak() && !is_small(a)) || (right.weak() && !is_small(b))) type = DType::int64;
    if (left.dtype == DType::uint64 || right.dtype == DType::uint64) type = DType::uint64;
    if (type == DType::uint64 && !(is_unsigned(left.dtype) && is_unsigned(right.dtype))) {
      const bool left_signed = !is_unsigned(left.dtype);
      const ExprId negative =
          exprs_.apply(Op::less, exprs_.convert(left_signed ? a : b, DType::int64), exprs_.integer(0));
      const ExprId test = exprs_.apply(op, exprs_.convert(a, type), exprs_.convert(b, type));
      const bool true_if_negative = op == Op::not_equal || (op != Op::equal && left_signed);
      return true_if_negative ? exprs_.apply(Op::bit_or, negative, test)
                              : exprs_.apply(Op::bit_and, exprs_.apply(Op::invert, negative), test);
    }
  }
  // A literal is rounded as a half array's elements were, so that it can equal one.
  const bool rounds =
      any_of(term.operands, [&](TermId id) { return types_[id].weak() && types_[id].strength != Strength::counter; }) &&
      any_of(term.operands,
             [&](TermId id) { return !types_[id].is_number() && resolved_.behind(id).as<term::Element>(); });
  a = exprs_.convert(a, rounds && left.weak() ? type : computed(type));
  b = exprs_.convert(b, rounds && right.weak() ? type : computed(type));
  compare_indices(exprs_, a, b, origin());
  return exprs_.apply(op, a, b);
}

ExprId ExprBuilder::power(const Term& term, ExprId base, ExprId exponent) {
  const DType type = exprs_[base].type;
  for (const std::int64_t small : {2, 3, 4}) {
    if (exponent != exprs_.literal(small, type)) continue;
    const ExprId square = exprs_.apply(Op::multiply, base, base);
    return small == 2 ? square : exprs_.apply(Op::multiply, square, small == 3 ? base : square);
  }
  const ExprId result = exprs_.apply(Op::power, base, exponent);
  if (!is_integer(type) || is_unsigned(type)) return result;
  const ExprId allowed = exprs_.apply(Op::less_equal, exprs_.literal(false, type), exponent);
  if (exprs_[exponent].uniform()) {
    require(allowed,
            {ErrorKind::value,
             "an integer is raised to a negative power",
             {term.span},
             "the exponent is {}: make the base a float, as in 2.0 ** k"},
            {exponent});
    return result;
  }
  Prover prover(program_);
  if (exprs_[exponent].formula && !prover.possible(prover.holds(allowed, false))) return result;
  return exprs_.make(Require{Requirement::exponent_not_negative}, type, {allowed, result}, term.span);
}

ExprId ExprBuilder::expansion(const Term& term) {
  // As in Python, arguments are evaluated first, even if only a branch of the body uses them.
  std::vector<ExprId> operands;
  for (const TermId operand : term.operands) operands.push_back(build(operand));
  const ExprId body = operands.back();
  std::erase_if(operands, [&](ExprId operand) {
    return operand == body ||
           (exprs_[operand].formula && (exprs_[operand].operands.empty() || exprs_[operand].uniform()));
  });
  operands.push_back(body);
  return exprs_.make(Sequence{}, exprs_[body].type, std::move(operands));
}

ExprId ExprBuilder::cpp_call(TermId id, const std::string& name) {
  const Term& term = resolved_[id];
  Type common;
  for (const TermId operand : term.operands) common = promote(common, types_[operand]);
  std::vector<ExprId> operands;
  for (const TermId operand : term.operands) {
    const Type type = types_[operand];
    operands.push_back(type.weak() && is_inexact(type.dtype) == is_inexact(common.dtype) ? as(operand, common.dtype)
                                                                                         : build(operand));
  }
  return exprs_.make(Foreign{name, computed(common.dtype)}, computed(types_[id].dtype), std::move(operands), term.span);
}

}  // namespace ricci
