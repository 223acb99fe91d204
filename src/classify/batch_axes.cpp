#include "classify/batch_axes.hpp"

#include <map>
#include <numeric>
#include <set>

namespace ricci {
namespace {

/// Joins each index with the axes that it runs over, and marks those whose value or length is used in any other way.
class AxisGroups {
 public:
  explicit AxisGroups(const Program& program) : program_(program) {
    std::size_t count = program.indices.size();
    for (const ArrayInfo& array : program.arrays) first_axis_.add(std::exchange(count, count + array.shape.size()));
    parents_.resize(count);
    std::iota(parents_.begin(), parents_.end(), 0);

    for (const ArrayId id : program.arrays.ids()) {
      for (std::size_t axis = 0; axis < program.arrays[id].shape.size(); ++axis)
        spans(node(Extent{id, axis}), program.arrays[id].shape[axis]);
    }
    for (const Condition& condition : program.conditions) {
      if (!matches_extents(program[condition.holds])) visit(condition.holds);
    }
    for (const Block& block : program.blocks) use(block.index);
    for (const Statement& statement : program.statements) add(statement);
  }

  std::vector<BatchAxes> batches() {
    for (const Statement& statement : program_.statements) {
      for (const Loop& loop : statement.loops) {
        const auto is_alike = [&](const Loop& other) { return root(node(other.index)) == root(node(loop.index)); };
        if (std::count_if(statement.loops.begin(), statement.loops.end(), is_alike) > 1 ||
            count_axes(statement.array, root(node(loop.index))) == 0)
          used_.push_back(node(loop.index));
      }
    }
    std::map<std::size_t, BatchAxes> groups;
    for (const ArrayId id : program_.arrays.ids()) {
      for (std::size_t axis = 0; axis < program_.arrays[id].shape.size(); ++axis) {
        const std::size_t group = root(node(Extent{id, axis}));
        if (count_axes(id, group) > 1) used_.push_back(group);
        if (program_.arrays[id].argument || contains(program_.results, id)) groups[group].push_back({id, axis});
      }
    }
    for (const std::size_t used : used_) groups.erase(root(used));
    std::vector<BatchAxes> found;
    for (auto& [group, axes] : groups) {
      const auto has_it = [&, group = group](ArrayId id) {
        return !program_.is_written(id) || count_axes(id, group) == 1;
      };
      if (all_of(program_.results, has_it)) found.push_back(std::move(axes));
    }
    return found;
  }

 private:
  static std::size_t node(IndexId index) { return static_cast<std::size_t>(index); }
  [[nodiscard]] std::size_t node(const Extent& extent) const { return first_axis_[extent.array] + extent.axis; }

  std::size_t root(std::size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void unite(std::size_t a, std::size_t b) { parents_[root(a)] = root(b); }

  int count_axes(ArrayId array, std::size_t group) {
    int count = 0;
    for (std::size_t axis = 0; axis < program_.arrays[array].shape.size(); ++axis)
      count += root(node(Extent{array, axis})) == group ? 1 : 0;
    return count;
  }

  void add(const Statement& statement) {
    for (const Loop& loop : statement.loops) {
      const Range& range = program_.indices[loop.index].range;
      if (program_.exprs.integer_of(range.start) == 0 && program_.exprs.integer_of(range.step) == 1) {
        spans(node(loop.index), range.stop);
      } else {
        use(loop.index);
      }
    }
    access(statement.array, statement.subscripts);
    visit(statement.filter);
    visit(statement.value);
  }

  void spans(std::size_t member, ExprId length) {
    if (const auto* extent = program_[length].as<Extent>()) return unite(member, node(*extent));
    used_.push_back(member);
    visit(length);
  }

  void use(IndexId index) {
    used_.push_back(node(index));
    const Range& range = program_.indices[index].range;
    for (const ExprId bound : {range.start, range.stop, range.step}) visit(bound);
  }

  void access(ArrayId array, const std::vector<ExprId>& subscripts) {
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
      if (const auto* value = program_[subscripts[axis]].as<IndexValue>()) {
        unite(node(Extent{array, axis}), node(value->index));
      } else {
        used_.push_back(node(Extent{array, axis}));
        visit(subscripts[axis]);
      }
    }
  }

  /// Whether it is a test that holds in every slice, once the axes are equally long. If so, joins them.
  bool matches_extents(const Expr& test) {
    if (!test.is(Op::equal) && !test.is(Op::less)) return false;
    const auto* const extent = program_[test.operands[1]].as<Extent>();
    const auto* const other = program_[test.operands[0]].as<Extent>();
    const auto* const index = program_[test.operands[0]].as<IndexValue>();
    if (extent == nullptr || (test.is(Op::equal) ? other == nullptr : index == nullptr)) return false;
    unite(node(*extent), other != nullptr ? node(*other) : node(index->index));
    return true;
  }

  void visit(ExprId id) {
    const Expr& expr = program_[id];
    if (!seen_.insert(id).second || matches_extents(expr)) return;
    if (const auto* load = expr.as<Load>()) return access(load->array, expr.operands);
    if (const auto* value = expr.as<IndexValue>()) used_.push_back(node(value->index));
    if (const auto* extent = expr.as<Extent>()) used_.push_back(node(*extent));
    if (const auto* reduce = expr.as<Reduce>()) {
      for (const IndexId index : reduce->indices) used_.push_back(node(index));
    }
    for (const ExprId operand : expr.operands) visit(operand);
  }

  const Program& program_;
  Table<ArrayId, std::size_t> first_axis_;  ///< the nodes are the indices, and then the arrays' axes
  std::vector<std::size_t> parents_;
  std::vector<std::size_t> used_;
  std::set<ExprId> seen_;
};

}  // namespace

std::vector<BatchAxes> batch_axes(const Program& program) {
  if (has_trees(program)) return {};
  return AxisGroups(program).batches();
}

}  // namespace ricci
