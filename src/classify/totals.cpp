#include "classify/totals.hpp"

#include "classify/fold.hpp"

namespace ricci {
namespace {

/// The store of held value `k`, if that value is a total.
std::optional<std::size_t> store_of_total(const Program& program, const Recurrence& recurrence, std::size_t k) {
  const Expr& old = program[recurrence.held[k].load];
  const auto uses_it = [&](ExprId id) {
    return program.exprs.any_under(id, [&](const Expr& expr) { return &expr == &old; });
  };
  std::optional<std::size_t> own;
  for (std::size_t s = 0; s < recurrence.stores.size(); ++s) {
    const Recurrence::Store& store = recurrence.stores[s];
    if (store.once && store.array == old.as<Load>()->array && store.subscripts == old.operands) {
      own = s;
    } else if (uses_it(recurrence.edge.stored[s])) {
      return std::nullopt;
    }
  }
  for (std::size_t other = 0; other < recurrence.held.size(); ++other) {
    if (other != k && uses_it(recurrence.edge.next[other])) return std::nullopt;
  }
  return own;
}

template <class Items>
void move_to_end(Items& items, std::size_t k) {
  std::rotate(items.begin() + static_cast<std::ptrdiff_t>(k), items.begin() + static_cast<std::ptrdiff_t>(k) + 1,
              items.end());
}

}  // namespace

std::optional<Recurrence> with_totals_apart(Program& program, Recurrence recurrence, bool regroups) {
  for (std::size_t k = 0; k < recurrence.order();) {
    const ExprId old = recurrence.held[k].load;
    const auto store = store_of_total(program, recurrence, k);
    const auto fold = store ? find_fold(program.exprs, recurrence.edge.next[k], {old}) : std::nullopt;
    const bool rounds = fold && is_inexact(program[old].type) && (fold->op == Op::add || fold->op == Op::multiply);
    if (!fold || !contains(std::array{Op::add, Op::min, Op::max}, fold->op) || (rounds && !regroups) ||
        program[old].type == DType::boolean) {
      ++k;
      continue;
    }
    recurrence.totals.push_back({fold->op, recurrence.stores[*store]});
    recurrence.rereads.erase(recurrence.stores[*store].array);
    move_to_end(recurrence.held, k);
    move_to_end(recurrence.stores, *store);
    recurrence.stores.pop_back();
    for (auto* const step : {&recurrence.edge, &recurrence.steady}) {
      move_to_end(step->next, k);
      move_to_end(step->stored, *store);
      step->stored.pop_back();
    }
  }
  return recurrence.totals.empty() || recurrence.order() == 0 ? std::nullopt : std::optional(std::move(recurrence));
}

}  // namespace ricci
