#include "ir/tree.hpp"

#include <utility>

namespace ricci {
namespace {

Rewrite with_versions(Program& program, std::function<VersionId(ArrayId)> version_of) {
  return changing_loads(program, [&program, version_of = std::move(version_of)](ExprId /*original*/, ExprId id) {
    const Expr& expr = program[id];
    Load load = *expr.as<Load>();
    load.version = version_of(load.array);
    return program.exprs.make(load, expr.type, expr.operands, expr.span);
  });
}

class TreeWriter {
 public:
  explicit TreeWriter(Program& program) : program_(program) {
    program.statements.clear();
    program.blocks.clear();
    while (versions_.size() < program.arrays.size()) versions_.add(program.new_version());
  }

  void add(Items& items, std::optional<std::size_t> parent) {
    for (Item& item : items) item.control() ? add(*item.control(), parent) : add(std::move(*item.statement()), parent);
  }

 private:
  Rewrite versioned() {
    return with_versions(program_, [this](ArrayId array) { return versions_[array]; });
  }

  void add(Statement statement, std::optional<std::size_t> block) {
    statement.block = block;
    statement.previous = std::exchange(versions_[statement.array], statement.result = program_.new_version());
    versioned()(statement);
    Substitution(program_, values_, nullptr, Substitution::Renames::all)(statement);
    program_.statements.push_back(std::move(statement));
  }

  void add(Control& control, std::optional<std::size_t> parent) {
    const std::set<ArrayId> written = arrays_written(control.body);
    if (written.empty()) return;
    const Range old = program_.indices[control.index].range;
    const Range range = Substitution(program_, values_, nullptr, Substitution::Renames::all)(
        Range{versioned()(old.start), versioned()(old.stop), old.step});
    Block block{control, program_.statements.size(), 0, {}, parent};
    block.index = program_.add_twin(control.index, range, true);
    values_[control.index] = program_.exprs.index(block.index);
    for (const ArrayId array : written) {
      const VersionId initial = std::exchange(versions_[array], program_.new_version());
      block.state.push_back({array, initial, versions_[array], {}});
    }
    const std::size_t position = program_.blocks.size();
    program_.blocks.push_back(std::move(block));
    add(control.body, position);
    values_.erase(control.index);
    program_.blocks[position].end = program_.statements.size();
    for (Carried& carried : program_.blocks[position].state) carried.leaving = versions_[carried.array];
  }

  Program& program_;
  Table<ArrayId, VersionId> versions_;
  Values values_;
};

void add_touches(const Program& program, const Item& item, Touch place, std::vector<Touch>& touches) {
  const auto add_read = [&](const Use& use) {
    const Expr& expr = program[use.expr];
    if (expr.as<Load>())
      touches.push_back({expr.as<Load>()->array, expr.operands, false, use, place.statement, place.around, place.item});
  };
  if (const Statement* const statement = place.statement = item.statement()) {
    for (const Use& use : uses_in(program, *statement)) add_read(use);
    const Use use{statement->filter, {{statement->filter, true}}, {}};
    return touches.push_back({statement->array, statement->subscripts, true, use, statement, place.around, place.item});
  }
  const Control& control = *item.control();
  const Statement bounds{.value = program.always, .filter = program.always, .loops = {{control.index}}};
  for (const Use& use : uses_in(program, bounds)) add_read(use);
  place.around.push_back(&control);
  if (control.condition)
    touches.push_back(
        {control.condition->array, {}, false, {program.always, {}, {}}, nullptr, place.around, place.item});
  for (const Item& inner : control.body) add_touches(program, inner, place, touches);
}

}  // namespace

Items tree_of(const Program& program) {
  Items tree;
  for (std::size_t k = 0; k < program.statements.size(); ++k) {
    Items* body = &tree;
    for (const std::size_t position : blocks_around(program, program.statements[k])) {
      const Block& block = program.blocks[position];
      if (block.first == k) body->emplace_back(Control{block, {}});
      body = &body->back().control()->body;
    }
    body->emplace_back(program.statements[k]).statement()->origin = k;
  }
  return tree;
}

Items tree_to_change(Program& program) {
  Items tree = tree_of(program);
  Rewrite unversioned = with_versions(program, [](ArrayId /*array*/) { return VersionId{}; });
  rewrite(program, tree, unversioned);
  return tree;
}

void set_tree(Program& program, Items items) { TreeWriter(program).add(items, std::nullopt); }

void for_each_statement(std::span<const Item> items, const std::function<void(const Statement&)>& visit) {
  for (const Item& item : items)
    item.control() ? for_each_statement(item.control()->body, visit) : visit(*item.statement());
}

void change_statements(std::span<Item> items, const std::function<void(Statement&)>& change) {
  for (Item& item : items) item.control() ? change_statements(item.control()->body, change) : change(*item.statement());
}

bool any_control(std::span<const Item> items, const std::function<bool(const Control&)>& test) {
  return any_of(items, [&](const Item& item) {
    return item.control() && (test(*item.control()) || any_control(item.control()->body, test));
  });
}

bool has_blocks(std::span<const Item> items) {
  return any_of(items, [](const Item& item) { return item.control(); });
}

bool has_loop_blocks(std::span<const Item> items) {
  return any_control(items, [](const Control& control) { return !control.is_branch; });
}

void substitute(Program& program, std::span<Item> items, const Values& values) {
  for (Item& item : items) {
    Control* const control = item.control();
    if (!control) {
      Substitution(program, values)(*item.statement());
      continue;
    }
    const Range range = Substitution(program, values)(program.indices[control->index].range);
    Values inside = values;
    if (range != program.indices[control->index].range) {
      const IndexId old = std::exchange(control->index, program.add_twin(control->index, range, true));
      inside[old] = program.exprs.index(control->index);
    }
    substitute(program, control->body, inside);
  }
}

void rewrite(Program& program, std::span<Item> items, Rewrite& rewrite) {
  for (Item& item : items) {
    Control* const control = item.control();
    if (!control) {
      rewrite(*item.statement());
      continue;
    }
    ricci::rewrite(program, control->body, rewrite);
    const Range old = program.indices[control->index].range;
    const Range range{rewrite(old.start), rewrite(old.stop), old.step};
    if (range == old) continue;
    const IndexId index = std::exchange(control->index, program.add_twin(control->index, range, true));
    substitute(program, control->body, {{index, program.exprs.index(control->index)}});
  }
}

std::vector<Touch> touches_of(const Program& program, std::span<const Item> items) {
  std::vector<Touch> touches;
  for (std::size_t k = 0; k < items.size(); ++k) add_touches(program, items[k], {.item = k}, touches);
  return touches;
}

Claim meet(Prover& prover, const Touch& one, const Touch& other) {
  Claim claim;
  for (std::size_t axis = 0; axis < one.subscripts.size(); ++axis) {
    claim = std::move(claim) &&
            same(prover.value(one.subscripts[axis]), prover.value(other.subscripts[axis], Iteration::other));
  }
  return std::move(claim) && reached(prover, one.use) && reached(prover, other.use, Iteration::other);
}

std::set<ArrayId> arrays_read(const Program& program, ExprId root) {
  std::set<ArrayId> arrays;
  if (program[root].formula) return arrays;
  program.exprs.for_each_under(root, [&](const Expr& expr) {
    if (expr.as<Load>()) arrays.insert(expr.as<Load>()->array);
  });
  return arrays;
}

std::set<ArrayId> arrays_read(const Program& program, std::span<const Item> items) {
  std::set<ArrayId> arrays;
  for (const Item& item : items) {
    const Control* const control = item.control();
    if (!control) {
      for (const ExprId part : parts_of(program, *item.statement())) arrays.merge(arrays_read(program, part));
      continue;
    }
    if (control->condition) arrays.insert(control->condition->array);
    arrays.merge(arrays_read(program, program.indices[control->index].range.start));
    arrays.merge(arrays_read(program, program.indices[control->index].range.stop));
    arrays.merge(arrays_read(program, control->body));
  }
  return arrays;
}

std::set<ArrayId> arrays_written(std::span<const Item> items) {
  std::set<ArrayId> arrays;
  for_each_statement(items, [&](const Statement& statement) { arrays.insert(statement.array); });
  return arrays;
}

bool intersect(const std::set<ArrayId>& a, const std::set<ArrayId>& b) {
  return any_of(a, [&](ArrayId array) { return b.contains(array); });
}

bool are_alternatives(const Item& first, const Item& second) {
  const Control* const a = first.control();
  const Control* const b = second.control();
  return a && b && a->is_branch && b->is_branch &&
         b->condition == Flag{a->condition.value().array, !a->condition.value().truth} &&
         !arrays_written(a->body).contains(a->condition.value().array);
}

}  // namespace ricci
