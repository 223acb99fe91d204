#include "check/inline_calls.hpp"

#include <utility>

#include "ir/tree.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

std::size_t size_of(const Items& items) {
  std::size_t size = items.size();
  for (const Item& item : items) size += item.control() ? size_of(item.control()->body) : 0;
  return size;
}

class Inliner {
 public:
  Inliner(Program& program, const std::vector<BodyCall>& calls) : program_(program), exprs_(program.exprs) {
    for (const BodyCall& call : calls) calls_[program.arrays[call.result].name] = call;
  }

  void add(Items items, Items& made) {
    for (Item& item : items) {
      if (const Statement* const statement = item.statement()) {
        add(*statement, made);
        continue;
      }
      Control& control = *item.control();
      add(std::exchange(control.body, {}), control.body);
      if (any_of(calls_, [&](const auto& call) { return call.second.block == control.index; })) {
        bodies_[control.index] = std::move(control.body);
      } else {
        made.push_back(std::move(item));
      }
    }
  }

 private:
  [[nodiscard]] bool is_call(const Expr& expr) const {
    return expr.as<Foreign>() && calls_.contains(expr.as<Foreign>()->name);
  }
  bool has_call(ExprId id) {
    while (has_call_.size() <= static_cast<std::size_t>(id)) {
      const Expr& next = program_[static_cast<ExprId>(has_call_.size())];
      has_call_.add(is_call(next) || any_of(next.operands, [&](ExprId part) { return has_call_[part] != 0; }) ? 1 : 0);
    }
    return has_call_[id] != 0;
  }

  void add(const Statement& statement, Items& made) {
    if (!any_of(parts_of(program_, statement), [&](ExprId id) { return has_call(id); }))
      return made.push_back(statement);
    span_ = statement.span;
    evaluated_.leave(0);
    in_loops(statement.loops, {}, statement.filter, made, [&](Substitution& inside, Items& body) {
      Statement one = statement;
      one.loops.clear();
      one.filter = program_.always;
      one.value = evaluate(inside(statement.value), body);
      for (ExprId& subscript : one.subscripts) subscript = evaluate(inside(subscript), body);
      body.emplace_back(std::move(one));
    });
  }

  ExprId new_scalar(DType type) {
    if (++scalars_ > limits::names) refuse_expansion(limits::names, "names", span_);
    const ArrayId array =
        program_.arrays.add({concat("value of a call ", program_.arrays.size()), type, {}, {}, {}, span_});
    return exprs_.make(Load{array, {}}, type, {}, span_);
  }

  void assign(ExprId scalar, ExprId value, Items& made) {
    made.emplace_back(Statement{.array = program_[scalar].as<Load>()->array,
                                .value = value,
                                .filter = program_.always,
                                .span = span_,
                                .target_span = span_,
                                .origin = SIZE_MAX});
  }

  ExprId held(ExprId value, Items& made) {
    if (program_[value].formula) return value;
    const ExprId scalar = new_scalar(program_[value].type);
    assign(scalar, value, made);
    return scalar;
  }

  /// Returns the bodies for a condition that holds, and for one that does not.
  std::array<Items*, 2> branches(ExprId condition, Items& made) {
    const ExprId flag = new_scalar(DType::boolean);
    assign(flag, evaluate(condition, made), made);
    for (const bool truth : {true, false}) {
      const IndexId once = program_.indices.add({"", exprs_.range_to(exprs_.integer(1)), {}, true});
      made.emplace_back(Control{{once, Flag{program_[flag].as<Load>()->array, truth}, true}, {}});
    }
    return {&made[made.size() - 2].control()->body, &made.back().control()->body};
  }

  void in_loops(std::span<const Loop> loops, Values values, ExprId filter, Items& made,
                const std::function<void(Substitution&, Items&)>& add_body) {
    Substitution inside(program_, values);
    if (loops.empty()) return add_body(inside, exprs_.is_true(filter) ? made : *branches(inside(filter), made)[0]);
    const Range written = program_.indices[loops[0].index].range;
    const Range range{held(evaluate(inside(written.start), made), made),
                      held(evaluate(inside(written.stop), made), made), written.step};
    const IndexId index = program_.add_twin(loops[0].index, loops[0].backward ? exprs_.reversed(range) : range, true);
    values[loops[0].index] = exprs_.index(index);
    // A step may change what a function reads.
    auto outside = std::exchange(evaluated_, {});
    in_loops(loops.subspan(1), std::move(values), filter, made.emplace_back(Control{{index}, {}}).control()->body,
             add_body);
    evaluated_ = std::move(outside);
  }

  /// An expression with no call, which has that value after what this appends.
  ExprId evaluate(ExprId id, Items& made) {
    if (!has_call(id)) return id;
    if (const auto known = evaluated_.find(id)) return *known;
    return evaluated_.remember(id, evaluate_anew(program_[id], made));
  }

  ExprId evaluate_anew(const Expr& expr, Items& made) {
    if (expr.as<Reduce>()) return reduce(expr, made);
    if (expr.as<Select>()) {
      const ExprId result = new_scalar(expr.type);
      const std::array sides = branches(expr.operands[0], made);
      for (const std::size_t k : {0, 1}) {
        const std::size_t mark = evaluated_.mark();
        assign(result, evaluate(expr.operands[k + 1], *sides[k]), *sides[k]);
        evaluated_.leave(mark);
      }
      return result;
    }
    std::vector<ExprId> operands;
    for (const ExprId operand : expr.operands) operands.push_back(evaluate(operand, made));
    if (!is_call(expr)) return exprs_.make(expr.node, expr.type, std::move(operands), expr.span);

    const BodyCall& call = calls_.at(expr.as<Foreign>()->name);
    Items body = bodies_.at(call.block);
    copied_ += size_of(body);
    if (copied_ > limits::nodes) refuse_expansion(limits::nodes, "statements", span_);
    for (std::size_t k = 0; k < operands.size(); ++k) {
      Statement& parameter = *body[k].statement();
      parameter.value = exprs_.convert(operands[k], program_[parameter.value].type);
    }
    append(made, std::move(body));
    const ExprId result =
        exprs_.make(Load{call.result, {}}, computed(program_.arrays[call.result].type), {}, expr.span);
    return held(exprs_.convert(result, expr.type), made);
  }

  ExprId reduce(const Expr& expr, Items& made) {
    const Reduce& reduce = *expr.as<Reduce>();
    if (gives_index(reduce.reducer) || reduce.reducer == Reducer::logsumexp || !is_fold(reduce.reducer)) {
      refuse(ErrorKind::value,
             concat(is_sequence(reduce.reducer) ? "a sequence or a quantile" : name_of(reduce.reducer),
                    " cannot call a function that has a body"),
             {expr.span}, "give its items a name in an earlier statement");
    }
    const ExprId total = new_scalar(expr.type);
    assign(total, exprs_.literal(start_of(reduce, expr.type), expr.type), made);
    in_loops(loops_over(reduce.indices), {}, expr.operands[1], made, [&](Substitution& inside, Items& body) {
      assign(total, exprs_.apply(operation_of(reduce.reducer), total, evaluate(inside(expr.operands[0]), body)), body);
    });
    return total;
  }

  Program& program_;
  Exprs& exprs_;
  std::map<std::string, BodyCall> calls_;
  std::map<IndexId, Items> bodies_;
  Table<ExprId, int> has_call_;
  Scopes<ExprId, ExprId> evaluated_;  ///< in this statement
  std::size_t scalars_ = 0;
  std::size_t copied_ = 0;  ///< of the items in functions' bodies
  Span span_;
};

}  // namespace

void inline_calls(Program& program, const std::vector<BodyCall>& calls) {
  if (calls.empty()) return;
  Items made;
  Inliner(program, calls).add(tree_to_change(program), made);
  set_tree(program, std::move(made));
  for (ArrayInfo& array : program.arrays) {
    const std::vector<std::size_t> definers = std::exchange(array.definers, {});
    for (std::size_t k = 0; k < program.statements.size(); ++k) {
      if (contains(definers, program.statements[k].origin)) array.definers.push_back(k);
    }
  }
}

}  // namespace ricci
