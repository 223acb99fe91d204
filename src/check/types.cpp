#include "check/types.hpp"

#include <bitset>
#include <map>
#include <set>

namespace ricci {
namespace {

Type as_boolean(Type type) { return {DType::boolean, type.strength}; }
Type as_inexact(Type type) { return is_inexact(type.dtype) ? type : Type{DType::float64, type.strength}; }
Type varying(Type type) {
  return {type.dtype, std::max(type.strength, type.is_number() ? Strength::named_number : Strength::counter)};
}

Type result_type(Op op, Type common) {
  switch (facts_of(op).rule) {
    case Rule::keeps:
    case Rule::bits:
    case Rule::bitwise: return common;
    case Rule::floating: return as_inexact(common);
    case Rule::component:
      return {component_of(op == Op::angle ? as_inexact(common).dtype : common.dtype), common.strength};
    case Rule::predicate: break;
  }
  return as_boolean(common);
}

/// Types flow forwards through terms, and around through the arrays that the program defines, until nothing changes.
class Inference {
 public:
  Inference(const Resolved& resolved, const Program& program)
      : resolved_(resolved), program_(program), types_(resolved.terms.size()), arrays_(program.arrays.size()) {
    trace_blocks();
    for (const ResolvedStatement& statement : resolved.statements) {
      statements_[statement.value].push_back(&statement);
      if (statement.written->role == FlatAssignment::Role::typed) typed_.insert(statement.array);
      const bool updates = statement.written->update.has_value();
      if (updates ? !is_cast(resolved_[statement.value].operands[1]) : accumulates(statement))
        totals_.insert(statement.value);
    }
  }

  Table<TermId, Type> run(Table<ArrayId, ArrayInfo>& arrays) {
    // A weak start value times a mask is an int64, which would make a float32 recurrence float64 for good. So first
    // find the floats that flow into each array, with all else weak, and start from those.
    settle(Stage::floats);
    for (Type& type : arrays_) type = type.weak() ? Type{} : type;
    settle(Stage::all);
    settle(Stage::weak_arrays_count);
    // A narrow integer number decides types as it is, but is computed in 64 bits, as one on the host would be.
    const auto wide = [](Type type) {
      return type.is_number() && is_integer(type.dtype) && type.dtype != DType::uint64 ? DType::int64 : type.dtype;
    };
    for (const ArrayId id : arrays.ids())
      arrays[id].type = arrays[id].argument || contains(program_.results, id) ? arrays_[id].dtype : wide(arrays_[id]);
    for (const TermId id : types_.ids()) {
      if (!resolved_[id].as<term::CppCall>()) types_[id].dtype = wide(types_[id]);
    }
    return std::move(types_);
  }

 private:
  enum class Stage : std::uint8_t { floats, all, weak_arrays_count };
  using Sources = std::bitset<limits::names>;

  void trace_blocks() {
    for (const ResolvedStatement& statement : resolved_.statements) {
      if (!statement.outermost_loop) continue;
      Sources& sources = sources_[*statement.outermost_loop][statement.array];
      std::set<TermId> seen;
      for (std::vector<TermId> pending = {statement.value}; !pending.empty();) {
        const Term& term = resolved_[pending.back()];
        pending.pop_back();
        if (const auto* element = term.as<term::Element>()) sources.set(static_cast<std::size_t>(element->array));
        for (const TermId operand : value_operands(term)) {
          if (seen.insert(operand).second) pending.push_back(operand);
        }
      }
    }
    for (auto& [block, arrays] : sources_) {
      for (const auto& [between, its_sources] : arrays) {
        for (auto& [array, sources] : arrays) {
          if (sources[static_cast<std::size_t>(between)]) sources |= its_sources;
        }
      }
    }
  }

  /// Whether the statement's block passes its target's values on to `array`.
  [[nodiscard]] bool flows_to(const ResolvedStatement& statement, ArrayId array) const {
    if (!statement.outermost_loop) return false;
    const auto& arrays = sources_.at(*statement.outermost_loop);
    return arrays.contains(array) && arrays.at(array)[static_cast<std::size_t>(statement.array)];
  }

  /// Whether the statement is a recurrence that adds or multiplies its own value.
  [[nodiscard]] bool accumulates(const ResolvedStatement& statement) const {
    const Term& target = resolved_[statement.target];
    const auto same_index = [&](TermId a, TermId b) {
      return resolved_[a].as<IndexValue>() && resolved_[b].as<IndexValue>() && resolved_[a].free == resolved_[b].free;
    };
    const bool repeats = statement.outermost_loop || target.free.size() < statement.loops.size();
    std::map<TermId, bool> carries;
    bool found = false;
    const std::function<bool(TermId)> visit = [&](TermId id) {
      if (const auto known = carries.find(id); known != carries.end()) return known->second;
      const Term& term = resolved_[id];
      if (const auto* element = term.as<term::Element>()) {
        if (flows_to(statement, element->array)) return true;
        return element->array == statement.array && (repeats || !std::equal(term.operands.begin(), term.operands.end(),
                                                                            target.operands.begin(), same_index));
      }
      bool own = false;
      for (const TermId operand : value_operands(term)) own = visit(operand) || own;
      found = found || (own && (term.is(Op::add) || term.is(Op::subtract) || term.is(Op::multiply)));
      return carries[id] = own;
    };
    visit(statement.value);
    return found;
  }

  /// The operands whose type becomes the term's.
  static std::vector<TermId> value_operands(const Term& term) {
    const auto& operands = term.operands;
    if (const auto* apply = term.as<Apply>(); apply && facts_of(apply->op).rule != Rule::predicate) return operands;
    if (const auto* reduction = term.as<term::Reduction>(); reduction && !gives_index(reduction->reducer))
      return {operands[0]};
    if (term.as<Select>()) return {operands[1], operands[2]};
    if (term.as<term::Expansion>() || term.as<term::Parameter>() || term.as<Require>()) return {operands.back()};
    return term.as<term::Fallback>() ? operands : std::vector<TermId>{};
  }

  void settle(Stage stage) {
    stage_ = stage;
    for (const ArrayId id : arrays_.ids()) {
      if (const auto argument = program_.arrays[id].argument)
        arrays_[id] = {program_.arrays[id].type,
                       program_.arguments[*argument].is_weak ? Strength::number : Strength::strong};
    }
    for (bool changed = true; changed;) {
      changed = false;
      widened_ = Table<TermId, int>(types_.size());
      for (const TermId id : types_.ids()) {
        types_[id] = infer(resolved_[id]);
        if (stage == Stage::floats && !is_inexact(types_[id].dtype)) types_[id] = {};
        if (totals_.contains(id)) program_.is_python ? widen_python_total(id) : widen_total(id);
        if (const auto found = statements_.find(id); found != statements_.end()) {
          for (const ResolvedStatement* statement : found->second) {
            if (!typed_.contains(statement->array) || statement->written->role == FlatAssignment::Role::typed)
              changed = assign(statement->array, types_[id]) || changed;
          }
        }
        const auto* const call = resolved_[id].as<term::BodyCall>();
        for (std::size_t k = 0; call && k < call->parameters.size(); ++k)
          changed = assign(call->parameters[k], types_[resolved_[id].operands[k]]) || changed;
      }
    }
  }

  bool assign(ArrayId array, Type type) {
    if (program_.arrays[array].argument) return false;
    const Type before = arrays_[array];
    arrays_[array] = promote(before, type);
    return arrays_[array] != before;
  }

  [[nodiscard]] Type stored(Type type) const { return stage_ == Stage::weak_arrays_count ? varying(type) : type; }

  [[nodiscard]] Type common(const std::vector<TermId>& operands) const {
    Type type;
    for (const TermId operand : operands) type = promote(type, types_[operand]);
    return type;
  }

  Type infer(const Term& term) {
    const auto& operands = term.operands;
    constexpr Type counter{DType::int64, Strength::counter};
    return std::visit(
        Overloaded{[&](const Literal& literal) {
                     return Type{dtype_of(literal.value), Strength::literal};
                   },
                   [&](const HostScalar& scalar) {
                     return Type{program_.arguments[scalar.argument].type, Strength::literal};
                   },
                   [&](const Extent&) { return counter; }, [&](const IndexValue&) { return counter; },
                   [&](const term::Element& element) {
                     for (const TermId subscript : program_.is_python ? std::vector<TermId>{} : operands)
                       widen(subscript);
                     const Type type = arrays_[element.array];
                     if (program_.arrays[element.array].argument) return type;
                     return type.is_number() ? varying(type) : stored(type);
                   },
                   [&](const term::Alias& alias) { return varying(types_[alias.value]); },
                   [&](const Apply& apply) { return result_type(apply.op, common(operands)); },
                   [&](const term::Cast& cast) {
                     const auto* const call = resolved_[operands[0]].as<term::CppCall>();
                     const Strength weak =
                         types_[operands[0]].strength == Strength::literal ? Strength::literal : Strength::counter;
                     const Type type{
                         cast.like ? arrays_[*cast.like].dtype : cast.to.value_or(types_[operands[0]].dtype),
                         cast.is_weak ? weak : Strength::strong};
                     return call ? types_[operands[0]] = type : type;
                   },
                   [&](const term::Truth&) { return as_boolean(types_[operands[0]]); },
                   [&](const Select&) {
                     return common({operands[1], operands[2]});
                   },
                   [&](const term::Fallback&) { return common(operands); },
                   [&](const term::Reduction& reduction) { return infer_reduction(reduction, operands[0]); },
                   [&](const term::Expansion&) { return types_[operands.back()]; },
                   [&](const term::Parameter&) { return types_[operands[0]]; },
                   [&](const term::CppCall&) {
                     return operands.empty() ? Type{DType::float64, Strength::counter} : varying(common(operands));
                   },
                   [&](const term::BodyCall& call) { return stored(arrays_[call.result]); },
                   [&](const term::StepCount&) { return counter; }, [&](const Require&) { return types_[operands[1]]; },
                   [&](const term::Draw&) {
                     for (const TermId operand : operands) widen(operand);
                     return Type{DType::float64, Strength::counter};
                   }},
        term.node);
  }

  Type infer_reduction(const term::Reduction& reduction, TermId body) {
    for (const IndexId index : reduction.indices) {
      if (const auto& range = resolved_.ranges[index]) {
        for (const TermId bound : {range->start, range->stop}) widen(bound);
      }
    }
    const Reducer reducer = reduction.reducer;
    if (is_sequence(reducer)) widen(*reduction.argument);
    if (gives_index(reducer)) return {DType::int64, Strength::counter};
    if (reducer == Reducer::sum || reducer == Reducer::prod || reducer == Reducer::mean || measures_spread(reducer))
      widen_total(body);
    const Type type = varying(types_[body]);
    if (measures_spread(reducer)) return {component_of(as_inexact(type).dtype), type.strength};
    if (reducer == Reducer::any || reducer == Reducer::all) return as_boolean(type);
    if (reducer == Reducer::mean || reducer == Reducer::logsumexp || is_quantile(reducer)) return as_inexact(type);
    if (is_sequence(reducer)) return type;
    return type.dtype == DType::boolean && !needs_items(reducer) ? Type{DType::int64, type.strength} : type;
  }

  [[nodiscard]] bool is_cast(TermId id) const {
    const Term* term = &resolved_[id];
    while (term->as<term::Expansion>() || term->as<term::Parameter>() || term->as<Require>() || term->is(Op::detach))
      term = &resolved_[term->operands.back()];
    return term->as<term::Cast>() != nullptr;
  }

  void widen_total(TermId id) {
    if (!is_cast(id)) widen(id);
  }

  /// Only a total that starts from a plain number widens, and its items keep NumPy's types.
  void widen_python_total(TermId id) {
    Type& type = types_[id];
    const auto is_start = [&](const ResolvedStatement& statement) {
      return statement.array == statements_.at(id)[0]->array && types_[statement.value].weak();
    };
    if (is_integer(type.dtype) && type.dtype != DType::uint64 && type.strength >= Strength::number && !is_cast(id) &&
        resolved_[statements_.at(id)[0]->target].operands.empty() && any_of(resolved_.statements, is_start))
      type.dtype = DType::int64;
  }

  void widen(TermId id) { widen(id, types_[id].dtype == DType::uint64); }

  /// Has an integer term computed in 64 bits, down to its reads and casts, and to the parameters of the function that
  /// it is in. It has gone into `calls` others, whose arguments are part of it.
  void widen(TermId id, bool is_unsigned, int calls = 0) {
    Type& type = types_[id];
    if (!is_integer(type.dtype) || type.strength < Strength::number || widened_[id] > calls) return;
    widened_[id] = calls + 1;
    type.dtype = is_unsigned ? DType::uint64 : DType::int64;
    const Term& term = resolved_[id];
    calls += term.as<term::Expansion>() ? 1 : term.as<term::Parameter>() ? -1 : 0;
    for (const TermId operand : calls < 0 ? std::vector<TermId>{} : value_operands(term))
      widen(operand, is_unsigned, calls);
  }

  const Resolved& resolved_;
  const Program& program_;
  Table<TermId, Type> types_;
  Table<ArrayId, Type> arrays_;
  Table<TermId, int> widened_;  ///< one more than the most calls that it has been widened through
  std::map<TermId, std::vector<const ResolvedStatement*>> statements_;
  std::set<TermId> totals_;
  std::set<ArrayId> typed_;                                    ///< whose type the statements that make them decide
  std::map<std::size_t, std::map<ArrayId, Sources>> sources_;  ///< by block: the arrays whose values reach each target
  Stage stage_ = Stage::floats;
};

}  // namespace

Type promote(Type a, Type b) {
  if (a.strength < b.strength) std::swap(a, b);
  if (a.strength < Strength::number) return {std::max(a.dtype, b.dtype), a.strength};
  if (a.is_number() && b.is_number() && is_inexact(a.dtype) != is_inexact(b.dtype))
    return {is_inexact(a.dtype) ? a.dtype : b.dtype, a.strength};
  const bool keeps_width =
      b.strength == Strength::named_number && is_integer(b.dtype) && is_integer(a.dtype) && a.dtype != DType::uint64;
  if (!b.weak() || (a.is_number() && b.is_number()) || keeps_width) return {promote(a.dtype, b.dtype), a.strength};
  const Kind strong = kind_of(a.dtype);
  const Kind weak = kind_of(b.dtype);
  if (weak == Kind::complex && strong == Kind::real) return {promote(a.dtype, DType::complex64), a.strength};
  if (weak > strong) return {promote(a.dtype, b.dtype), a.strength};
  const bool counts = weak == Kind::integer && strong == Kind::integer && b.strength == Strength::counter;
  if (!counts || a.dtype == DType::uint64) return a;
  return {DType::int64, a.weak() ? Strength::counter : Strength::strong};
}

Table<TermId, Type> infer_types(const Resolved& resolved, Program& program) {
  return Inference(resolved, program).run(program.arrays);
}

}  // namespace ricci
