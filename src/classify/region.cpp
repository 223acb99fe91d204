#include "classify/region.hpp"

#include <numeric>
#include <set>

#include "ir/uses.hpp"

namespace ricci {
namespace {

/// An axis, and the coefficient and the constant of its subscript.
using Position = std::array<std::int64_t, 3>;
/// For each array, the axes on which all accesses so far have the same subscript in the row's index alone, but for
/// steps that stay short of the next row, as in `y[block * w + step]`.
using Shared = std::map<ArrayId, std::set<Position>>;
using Accesses = std::vector<std::pair<ArrayId, std::vector<ExprId>>>;

Accesses accesses_to_targets(const Program& program, const Region& region, const Statement& statement) {
  Accesses accesses = {{statement.array, statement.subscripts}};
  for (const Use& use : uses_in(program, statement)) {
    const Expr& expr = program[use.expr];
    if (expr.as<Load>() && is_written_in(region, expr.as<Load>()->array))
      accesses.emplace_back(expr.as<Load>()->array, expr.operands);
  }
  return accesses;
}

std::optional<Shared> narrowed(Shared shared, Sizes& sizes, const Accesses& accesses, IndexId index,
                               std::optional<IndexId> time) {
  for (const auto& [array, subscripts] : accesses) {
    std::set<Position> own;
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
      auto form = sizes.affine(subscripts[axis]);
      if (form && time && form->coefficients.contains(*time) && form->coefficients.contains(index)) {
        const auto run = sizes.interval({form->constant, {{*time, form->coefficients.at(*time)}}});
        if (!run || run->low < 0 || run->high - run->low >= form->coefficients.at(index)) continue;
        form->coefficients.erase(*time);
        form->constant = run->low;
      }
      if (form && form->coefficients.size() == 1 && form->coefficients.contains(index))
        own.insert({static_cast<std::int64_t>(axis), form->coefficients.at(index), form->constant});
    }
    std::set<Position>& known = shared.emplace(array, own).first->second;
    std::erase_if(known, [&](const Position& position) { return !own.contains(position); });
    if (known.empty()) return std::nullopt;
  }
  return shared;
}

/// The statements, each after one that shares a target with it if there is any, so that its row is no guess.
std::vector<std::size_t> in_connected_order(const std::vector<Accesses>& statements) {
  std::vector<std::size_t> left(statements.size());
  std::iota(left.begin(), left.end(), 0);
  std::vector<std::size_t> order;
  for (std::set<ArrayId> seen; !left.empty();) {
    auto next = std::ranges::find_if(left, [&](std::size_t k) {
      return any_of(statements[k], [&](const auto& access) { return seen.contains(access.first); });
    });
    if (next == left.end()) next = left.begin();
    for (const auto& access : statements[order.emplace_back(*next)]) seen.insert(access.first);
    left.erase(next);
  }
  return order;
}

}  // namespace

bool is_written_in(const Region& region, ArrayId array) {
  return any_of(region, [array](const Statement* statement) { return statement->array == array; });
}

bool reads_targets(const Program& program, const Region& region, ExprId root) {
  return program.exprs.any_under(
      root, [&](const Expr& expr) { return expr.as<Load>() && is_written_in(region, expr.as<Load>()->array); });
}

bool is_row(const std::vector<Row>& rows, IndexId index) {
  return any_of(rows, [index](const Row& row) { return contains(row, index); });
}

std::vector<Row> find_rows(const Program& program, Sizes& sizes, const Region& region, std::optional<IndexId> except) {
  std::vector<Accesses> accesses;
  for (const Statement* statement : region) accesses.push_back(accesses_to_targets(program, region, *statement));
  const auto time = except && program.is_fixed(*except) ? except : std::nullopt;
  const std::vector<std::size_t> order = in_connected_order(accesses);
  std::vector<Row> rows;
  for (const Loop& first : region[0]->loops) {
    if (first.index == except || !program.is_fixed(first.index)) continue;
    Row row(region.size());
    std::optional<Shared> shared = Shared{};
    for (const std::size_t k : order) {
      if (!shared) break;
      const Shared before = *std::exchange(shared, std::nullopt);
      for (const Loop& loop : region[k]->loops) {
        const bool fits = (k > 0 || loop.index == first.index) && !is_row(rows, loop.index) &&
                          program.is_fixed(loop.index) && sizes.steps(loop.index) == sizes.steps(first.index);
        if (shared || !fits) continue;
        shared = narrowed(before, sizes, accesses[k], loop.index, time);
        if (shared) row[k] = loop.index;
      }
    }
    if (shared) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace ricci
