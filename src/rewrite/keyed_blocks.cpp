#include "rewrite/keyed_blocks.hpp"

#include "graph/extents.hpp"
#include "graph/hazards.hpp"

namespace ricci {
namespace {

/// Takes the key out of each access to a target, which leaves the steps of a single key.
class KeyRemover {
 public:
  KeyRemover(PlanBuilder& builder, const Region& region)
      : builder_(builder), region_(region), with_sizes_(builder.program, [&](ExprId id) {
          return exprs_[id].as<Extent>() ? std::optional(exprs_.given(builder.request.sizes.integer(id)))
                                         : std::nullopt;
        }) {}

  Statement operator()(Statement statement) {
    changing_loads(builder_.program, [&](ExprId original, ExprId made) {
      const Expr& load = exprs_[original];
      const ArrayId array = load.as<Load>()->array;
      return is_written_in(region_, array) ? exprs_.make(load.node, load.type, without_key(array, load.operands))
                                           : made;
    })(statement);
    statement.subscripts = without_key(statement.array, statement.subscripts);
    return statement;
  }

  /// Whether there is a key, which every access to a target either has at the same axes, or never has.
  [[nodiscard]] bool has_one_key() const { return fits_ && !key.empty(); }
  [[nodiscard]] bool is_keyed(ArrayId array) const { return !axes_.at(array).empty(); }

  [[nodiscard]] std::vector<ExprId> with_key(ArrayId array, std::vector<ExprId> subscripts) const {
    for (std::size_t k = 0; const std::size_t axis : axes_.at(array)) subscripts[axis] = key[k++];
    return subscripts;
  }

  std::vector<ExprId> key;
  std::vector<std::int64_t> shape;

 private:
  std::vector<ExprId> without_key(ArrayId array, std::vector<ExprId> subscripts) {
    std::vector<std::size_t> axes;
    std::vector<ExprId> own;
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
      if (builder_.request.sizes.affine(subscripts[axis])) continue;
      fits_ = fits_ && !reads_targets(builder_.program, region_, subscripts[axis]);
      own.push_back(with_sizes_(std::exchange(subscripts[axis], exprs_.integer(0))));
      shape.resize(std::max(shape.size(), own.size()));
      shape[axes.size()] = std::max(shape[axes.size()], builder_.request.sizes.extent(array, axis));
      axes.push_back(axis);
    }
    if (key.empty()) key = own;
    fits_ = axes_.emplace(array, axes).first->second == axes && (own.empty() || own == key) && fits_;
    return subscripts;
  }

  PlanBuilder& builder_;
  Exprs& exprs_ = builder_.program.exprs;
  const Region& region_;
  Rewrite with_sizes_;
  std::map<ArrayId, std::vector<std::size_t>> axes_;
  bool fits_ = true;
};

}  // namespace

std::optional<OtherSteps> sort_keyed_steps(PlanBuilder& builder, const SerialRegion& serial) {
  const Region& region = serial.region;
  const Loop time = serial.time;
  Program& program = builder.program;
  if (!program.is_fixed(time.index) || builder.count(time.index) <= builder.tuning.sort_items || builder.stepping ||
      !has_early_faults(builder, region) || has_varying_ranges(program, region))
    return std::nullopt;
  std::vector<Row> rows = find_rows(program, builder.request.sizes, region, time.index);
  if (iterations(builder, rows) >= builder.tuning.serial_rows) return std::nullopt;
  // With one name for each row, equal keys are one expression.
  std::vector<Statement> statements;
  KeyRemover remover(builder, region);
  for (std::size_t k = 0; k < region.size(); ++k) {
    Values names;
    for (const Row& row : rows) names[row[k]] = program.exprs.index(row[0]);
    Statement statement = *region[k];
    Substitution(program, names).change_parts(statement);
    std::erase_if(statement.loops, [&](const Loop& loop) { return names.contains(loop.index); });
    statements.push_back(remover(std::move(statement)));
  }
  for (Row& row : rows) row.assign(region.size(), row[0]);
  const auto is_step_or_row = [&](IndexId index) {
    return program.indices[index].steps_block || index == time.index || is_row(rows, index);
  };
  if (!remover.has_one_key() ||
      !all_of(remover.key, [&](ExprId id) { return all_of(program[id].free, is_step_or_row); }))
    return std::nullopt;
  auto found = find_recurrence(program, builder.request.sizes, region_of(statements), time, rows, serial.kept);
  if (!found || !has_dense_rows(builder, *found)) return std::nullopt;

  KeyedSteps steps{{time}, remover.key, remover.shape, program.always, std::move(*found)};
  for (Recurrence::Held& held : steps.step.held) {
    const Expr& load = program[held.load];
    const ArrayId array = load.as<Load>()->array;
    if (!remover.is_keyed(array) || contains(load.free, time.index)) return std::nullopt;
    held.start = builder.terms.load(array, remover.with_key(array, load.operands));
  }
  for (Recurrence::Store& store : steps.step.stores) {
    if (store.once != remover.is_keyed(store.array)) return std::nullopt;
    store.subscripts = remover.with_key(store.array, store.subscripts);
  }
  // An element that the steps only read, or one of each step, would be read at the wrong key.
  const auto misreads = [&](const Expr& expr) {
    const auto is_it = [&](const Recurrence::Held& held) { return &program[held.load] == &expr; };
    return expr.as<Load>() && is_written_in(region, expr.as<Load>()->array) &&
           remover.is_keyed(expr.as<Load>()->array) && !any_of(steps.step.held, is_it);
  };
  if (any_of(steps.step.edge.values, [&](ExprId id) { return program.exprs.any_under(id, misreads); }))
    return std::nullopt;
  // Rows with keys of their own are sorted too.
  std::erase_if(steps.step.rows, [&](IndexId row) {
    if (!any_of(remover.key, [&](ExprId id) { return contains(program[id].free, row); })) return false;
    steps.loops.insert(steps.loops.begin(), {row});
    steps.key.push_back(builder.terms.position_of(row));
    steps.shape.push_back(builder.count(row));
    return true;
  });
  if (saturating_product(steps.shape) == endless) return std::nullopt;

  return OtherSteps{std::move(steps), "its steps are sorted by their key, and each key's are a recurrence"};
}

}  // namespace ricci
