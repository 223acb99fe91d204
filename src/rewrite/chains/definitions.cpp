#include "rewrite/chains/definitions.hpp"

#include "graph/definitions.hpp"
#include "graph/races.hpp"

namespace ricci::chains {

Definitions::Definitions(PlanBuilder& builder, const Graph& operations, const std::set<ArrayId>& pinned)
    : builder_(builder), pinned_(pinned) {
  for (const Group& operation : operations) {
    for (const ArrayId array : effects_of(builder, operation).writes) ++writers_[array];
  }
}

void Definitions::add(const Group& operation, std::size_t position) {
  for (const ArrayId array : effects_of(builder_, operation).writes) note_write(array, position);
  if (defines(operation))
    definitions_[operation.statements[0].array] = {operation.statements[0], operation.reads, position};
}

bool Definitions::defines(const Group& operation) const {
  if (operation.kind != Group::Kind::nest || operation.can_fail() || operation.statements.size() > 1) return false;
  const Statement& statement = operation.statements[0];
  return writers_.contains(statement.array) && writers_.at(statement.array) == 1 &&
         !builder_.is_visible(statement.array) && is_definition(builder_, statement) &&
         writes_all(builder_, operation.statements, statement.array);
}

std::optional<ExprId> Definitions::value_of(ExprId load, Reads& reads) {
  const ArrayId array = builder_.program[load].as<Load>()->array;
  const auto found = definitions_.find(array);
  if (found == definitions_.end() || pinned_.contains(array)) return std::nullopt;
  const Definition& definition = found->second;
  if (is_later(definition.statement.value, definition.position)) return std::nullopt;
  // Such a load may be out of bounds, and must then give 0.
  if (reads == Reads::speculative && !builder_.offset_of(array, builder_.program[load].operands)) return std::nullopt;
  reads = weaker(reads, definition.reads);
  if (!values_.contains(load)) values_[load] = value_at(builder_, {&definition.statement, 1}, load, {});
  return values_[load];
}

bool Definitions::is_later(ExprId id, std::size_t position) const {
  return builder_.program.exprs.any_under(id, [&](const Expr& expr) {
    const auto found =
        expr.as<Load>() ? written_at_.find(builder_.memory_of(expr.as<Load>()->array)) : written_at_.end();
    return found != written_at_.end() && found->second >= position;
  });
}

}  // namespace ricci::chains
