#include "schedule/recurrence/own_steps.hpp"

namespace ricci {

RowArray::RowArray(PlanBuilder& builder, const std::vector<IndexId>& rows, DType type, std::vector<std::int64_t> shape,
                   bool rows_last)
    : terms_(&builder.terms), rows_last_(rows_last) {
  for (const IndexId row : rows) {
    shape.insert(rows_last ? shape.end() : shape.begin() + std::ssize(row_), builder.count(row));
    row_.push_back(builder.terms.position_of(row));
  }
  array_ = builder.add_array(builder.add_scratch(type, std::move(shape)));
}

Recurrence::Store RowArray::store(std::vector<ExprId> subscripts, bool once) const {
  subscripts.insert(rows_last_ ? subscripts.end() : subscripts.begin(), row_.begin(), row_.end());
  return {array_, std::move(subscripts), once};
}

ExprId RowArray::load(std::vector<ExprId> subscripts) const {
  return terms_->load(array_, store(std::move(subscripts), false).subscripts);
}

ExprId new_held(PlanBuilder& builder, DType type, const std::vector<IndexId>& rows) {
  const ArrayId array = builder.add_array(builder.add_scratch(type, std::vector<std::int64_t>(rows.size(), 0)));
  return builder.program.exprs.make(Load{array, builder.program.new_version(), true}, type,
                                    builder.terms.values_of(rows));
}

bool has_rows_across(const PlanBuilder& builder, const Recurrence& recurrence) {
  std::optional<bool> across;
  const auto look = [&](const Expr& expr) {
    if (across || !expr.as<Load>()) return;
    auto offset = builder.offset_of(expr.as<Load>()->array, expr.operands);
    if (!offset || offset->coefficients.size() < 2 || !offset->coefficients.contains(recurrence.time.index)) return;
    const std::int64_t step = std::abs(offset->coefficients[recurrence.time.index]);
    across = any_of(offset->coefficients, [&](const auto& term) { return std::abs(term.second) < step; });
  };
  for (const ExprId value : recurrence.steady.values) builder.program.exprs.for_each_under(value, look);
  return builder.is_gpu() && across.value_or(false);
}

void drop_unused(const Exprs& exprs, Recurrence& recurrence) {
  std::set<ExprId> read;
  for (Recurrence::Transition* const step : {&recurrence.edge, &recurrence.steady}) {
    std::vector<ExprId> roots = step->next;
    roots.insert(roots.end(), step->stored.begin(), step->stored.end());
    std::set<ExprId> used;
    for (std::vector<ExprId> pending = roots; !pending.empty();) {
      const ExprId id = pending.back();
      pending.pop_back();
      if (used.insert(id).second) pending.insert(pending.end(), exprs[id].operands.begin(), exprs[id].operands.end());
    }
    std::erase_if(step->values, [&](ExprId id) { return !used.contains(id); });
    step->values.insert(step->values.end(), roots.begin(), roots.end());
    read.merge(used);
  }
  for (std::size_t known = 0; known < read.size();) {
    known = read.size();
    for (const auto& [load, next] : recurrence.recent) {
      if (read.contains(load)) read.insert(next);
    }
  }
  std::erase_if(recurrence.recent, [&](const Recurrence::Recent& recent) { return !read.contains(recent.load); });
}

}  // namespace ricci
