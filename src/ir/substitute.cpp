#include "ir/substitute.hpp"

namespace ricci {
namespace {

/// The node on what `visit` makes of its operands.
template <class Visit>
ExprId on_operands(Exprs& exprs, const Expr& expr, Visit& visit) {
  std::vector<ExprId> operands;
  for (const ExprId operand : expr.operands) {
    operands.push_back(visit(operand));
    if (expr.as<Select>() && exprs[operands[0]].as<Literal>())
      return visit(expr.operands[exprs.is_true(operands[0]) ? 1 : 2]);
  }
  return exprs.make(expr.node, expr.type, std::move(operands), expr.span);
}

template <class Visit>
void visit_parts(Statement& statement, Visit& visit) {
  for (ExprId& subscript : statement.subscripts) subscript = visit(subscript);
  statement.value = visit(statement.value);
  statement.filter = visit(statement.filter);
}

}  // namespace

std::vector<ExprId> Substitution::key_of(ExprId id) const {
  std::vector key = {id};
  for (const IndexId index : program_[id].free)
    key.push_back(values_.contains(index) ? values_.at(index) : program_.exprs.index(index));
  return key;
}

ExprId Substitution::operator()(ExprId id) {
  const Expr& expr = program_[id];
  if (renames_ == Renames::changed && !any_of(expr.free, [&](IndexId index) { return values_.contains(index); }))
    return id;
  const std::vector<ExprId> key = key_of(id);
  if (expr.as<IndexValue>()) return key[1];
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  const ExprId made = expr.as<Reduce>() ? rebind(id) : on_operands(program_.exprs, expr, *this);
  return known_[key] = simplify_ ? simplify_(made) : made;
}

void Substitution::operator()(Statement& statement) {
  std::erase_if(statement.loops, [&](const Loop& loop) { return values_.contains(loop.index); });
  for (Loop& loop : statement.loops) loop.index = bind(loop.index, program_.indices[loop.index].range);
  visit_parts(statement, *this);
}

void Substitution::change_parts(Statement& statement) { visit_parts(statement, *this); }

IndexId Substitution::bind(IndexId index, Range range) {
  // A filter is copied for a count, and for `??`, so nested ones double at each level.
  if (program_.exprs.size() > 20 * limits::nodes) refuse_too_many_nodes(program_.indices[index].span);
  const IndexId made = program_.add_twin(index, (*this)(range), false);
  values_[index] = program_.exprs.index(made);
  return made;
}

ExprId Substitution::rebind(ExprId reduction) {
  const Expr& expr = program_[reduction];
  Reduce reduce = *expr.as<Reduce>();
  const auto position = is_sequence(reduce.reducer) ? std::optional((*this)(expr.operands.back())) : std::nullopt;
  const Values outside = values_;
  for (std::size_t k = 0; k < reduce.indices.size(); ++k)
    reduce.indices[k] = bind(reduce.indices[k], range_of(expr, k));
  const ExprId filter = (*this)(expr.operands[1]);
  const bool is_empty = reduce.reducer == Reducer::sum && program_.exprs.is_false(filter);
  const ExprId made =
      is_empty ? program_.exprs.literal(start_of(reduce, expr.type), expr.type)
               : make_reduce(program_, std::move(reduce), (*this)(expr.operands[0]), filter, expr.span, position);
  values_ = outside;
  return made;
}

ExprId reduce_over(Program& program, Reducer reducer, const std::vector<IndexId>& indices, ExprId body, ExprId filter,
                   Span span) {
  return reduce_over(program, Reduce{reducer, indices}, body, filter, span);
}

ExprId reduce_over(Program& program, Reduce reduce, ExprId body, ExprId filter, Span span,
                   std::optional<ExprId> position) {
  return Substitution(program).rebind(make_reduce(program, std::move(reduce), body, filter, span, position));
}

ExprId Rewrite::operator()(ExprId id) {
  if (const auto known = done_.find(id); known != done_.end()) return known->second;
  const auto replaced = before_ ? before_(id) : std::nullopt;
  const ExprId result = replaced ? *replaced : after_ ? after_(id, rebuild(id)) : rebuild(id);
  RICCI_ASSERT(result == id || !program_[id].as<IndexValue>());
  return done_[id] = result;
}

ExprId Rewrite::rebuild(ExprId id) {
  const ExprId made = on_operands(program_.exprs, program_[id], *this);
  return made != id && program_[id].as<Reduce>() ? Substitution(program_).rebind(made) : made;
}

void Rewrite::operator()(Statement& statement) {
  visit_parts(statement, *this);
  Substitution twins(program_);
  bool has_changed = false;
  for (Loop& loop : statement.loops) {
    const Range old = program_.indices[loop.index].range;
    const Range range{(*this)(old.start), (*this)(old.stop), old.step};
    has_changed = has_changed || range != old;
    if (has_changed) loop.index = twins.bind(loop.index, range);
  }
  visit_parts(statement, twins);
}

Rewrite replacing(Program& program, std::map<ExprId, ExprId> replacements) {
  return {program, [replacements = std::move(replacements)](ExprId id) {
            return replacements.contains(id) ? std::optional(replacements.at(id)) : std::nullopt;
          }};
}

Rewrite changing_loads(Program& program, Rewrite::After change) {
  return {program, [&program](ExprId id) { return program[id].formula ? std::optional(id) : std::nullopt; },
          [&program, change = std::move(change)](ExprId original, ExprId made) {
            return program[original].as<Load>() ? change(original, made) : made;
          }};
}

}  // namespace ricci
