#include "graph/inline_maps.hpp"

#include "check/writes.hpp"
#include "graph/contraction_axes.hpp"
#include "ir/substitute.hpp"
#include "ir/uses.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

class Inliner {
 public:
  Inliner(Forms& forms, Sizes& sizes, const Binding& binding, const Tuning& tuning)
      : forms_(forms), program_(forms.program), sizes_(sizes), binding_(binding), tuning_(tuning) {}

  /// Last first, so that what several hidden statements read has one reader by its turn.
  std::set<std::size_t> run() {
    for (std::size_t k = program_.statements.size(); k-- > 0;) {
      if (try_inline(k)) gone_.insert(k);
    }
    return gone_;
  }

 private:
  struct Read {
    const Statement* reader;
    Use use;
    std::int64_t repeats;  ///< for each element
  };

  [[nodiscard]] std::int64_t count(IndexId index) const { return binding_.count(program_, sizes_, index); }

  bool try_inline(std::size_t position) {
    const Statement& map = program_.statements[position];
    if (!is_hidden_map(position)) return false;
    std::vector<std::size_t> readers;
    std::vector<Read> found;
    for (std::size_t k = position + 1; k < program_.statements.size(); ++k) {
      const Statement& later = program_.statements[k];
      if (gone_.contains(k)) continue;
      if (program_.exprs.reads(map.value, later.array)) return false;
      if (!reads(program_, later, map.array)) continue;
      if (binding_.can_fail[k] || size_of(map) + size_of(later) > budget::kernel_nodes ||
          !find_reads(later, map.array, found))
        return false;
      readers.push_back(k);
    }
    std::vector<ExprId> reductions;
    for (const Use& use : uses_in(program_, map)) {
      if (program_[use.expr].as<Reduce>() && use.within.empty()) reductions.push_back(use.expr);
    }
    const auto fuses = [&](ExprId id) { return fuses_with(program_[id], map, found); };
    if (reductions.empty() ? !is_cheap_again(map, found, readers.size()) : !all_of(reductions, fuses)) return false;
    for (const std::size_t k : readers) put_in(k, map);
    return true;
  }

  /// A statement with one element for each iteration, that alone writes an array that is not passed or returned.
  [[nodiscard]] bool is_hidden_map(std::size_t position) const {
    const Statement& map = program_.statements[position];
    const ArrayInfo& array = program_.arrays[map.array];
    const auto is_subscript = [&](const Loop& loop) {
      return any_of(map.subscripts,
                    [&](ExprId id) { return program_[id].as<IndexValue>() && program_[id].free[0] == loop.index; });
    };
    return !array.argument && array.definers == std::vector{position} && !contains(program_.results, map.array) &&
           !map.block && !binding_.can_fail[position] && map.loops.size() == map.subscripts.size() &&
           all_of(map.loops, is_subscript) && program_.exprs.is_true(map.filter) &&
           !any_of(program_.statements,
                   [&](const Statement& other) { return &other != &map && other.array == map.array; }) &&
           !program_.exprs.reads(map.value, map.array) && !program_.exprs.any_under(map.value, [&](const Expr& expr) {
             return expr.as<Reduce>() &&
                    !all_of(expr.as<Reduce>()->indices, [&](IndexId index) { return program_.is_fixed(index); });
           });
  }

  [[nodiscard]] std::size_t size_of(const Statement& statement) const {
    std::size_t nodes = 0;
    static_cast<void>(program_.exprs.any_under(statement.value,
                                               [&](const Expr& /*node*/) { return ++nodes > budget::kernel_nodes; }));
    return nodes;
  }

  /// Fails if a subscript or the bound of a reduction reads the array: those were checked as data, not as formulas.
  bool find_reads(const Statement& reader, ArrayId array, std::vector<Read>& found) const {
    const auto reads_it = [&](ExprId id) { return program_.exprs.reads(id, array); };
    if (any_of(reader.subscripts, reads_it) || program_.has_ragged_loop(reader)) return false;
    std::map<IndexId, ExprId> owners;
    for (const Use& use : uses_in(program_, reader)) {
      const Expr& expr = program_[use.expr];
      if (const auto* reduce = expr.as<Reduce>()) {
        if (std::any_of(expr.operands.begin() + 2, expr.operands.end(), reads_it)) return false;
        owners[reduce->indices.back()] = use.expr;
      }
      if (expr.as<Load>() && any_of(expr.operands, reads_it)) return false;
      if (!expr.as<Load>() || expr.as<Load>()->array != array) continue;
      // A reduction runs once for each value of the indices that it depends on.
      std::vector<IndexId> around;
      if (!use.within.empty() && owners.contains(use.within.back())) {
        const Expr& owner = program_[owners[use.within.back()]];
        around = owner.free;
        around.insert(around.end(), owner.as<Reduce>()->indices.begin(), owner.as<Reduce>()->indices.end());
      } else {
        around = use.within;
        for (const Loop& loop : reader.loops) around.push_back(loop.index);
      }
      if (reader.block) around.push_back(program_.blocks[*reader.block].index);
      std::vector<std::int64_t> counts;
      for (const IndexId index : around) counts.push_back(contains(expr.free, index) ? 1 : count(index));
      const bool is_known =
          all_of(around, [&](IndexId index) { return contains(expr.free, index) || count(index) > 0; }) &&
          all_of(expr.operands, [&](ExprId id) { return program_[id].formula && program_[id].free.size() <= 1; });
      found.push_back({&reader, use, is_known ? saturating_product(counts) : budget::repeats + 1});
    }
    return true;
  }

  /// Whether computing a map at each of its reads costs less than a trip through memory.
  [[nodiscard]] bool is_cheap_again(const Statement& map, const std::vector<Read>& found, std::size_t readers) const {
    if (program_[map.value].uniform()) return true;
    std::size_t cost = 0;
    std::size_t streams = 0;
    program_.exprs.for_each_under(map.value, [&](const Expr& expr) {
      const bool calls = expr.as<Apply>() && facts_of(expr.as<Apply>()->op).rule == Rule::floating;
      cost += expr.as<Foreign>() ? budget::repeated_cost : calls ? 16 : expr.as<Load>() ? 4 : expr.formula ? 0 : 1;
      streams += expr.as<Load>() && expr.free.size() >= map.loops.size() ? 1 : 0;
    });
    const std::int64_t most_repeats = streams == 0 && cost <= budget::repeated_cost ? budget::repeats : 1;
    return all_of(found, [&](const Read& read) { return read.repeats <= most_repeats; }) &&
           (found.size() <= 1 ||
            (found.size() * cost <= budget::repeated_cost && readers * streams <= streams + 1 + readers));
  }

  /// Whether the reduction's one reader can have a kernel that computes it too, once for each of its results.
  [[nodiscard]] bool fuses_with(const Expr& reduction, const Statement& map, const std::vector<Read>& found) const {
    if (found.empty()) return true;
    const Read& first = found[0];
    const Statement& reader = *first.reader;
    const Expr& load = program_[first.use.expr];
    const auto is_own_loop = [&](IndexId index) {
      return any_of(reader.loops, [&](const Loop& loop) { return loop.index == index; });
    };
    const auto is_plain = [&](ExprId id) {
      if (!program_[id].as<IndexValue>()) return false;
      const IndexId index = program_[id].free[0];
      return program_.is_fixed(index) && program_.exprs.integer_of(program_.indices[index].range.step) == 1;
    };
    const bool guarded = any_of(found, [](const Read& read) { return !read.use.guards.empty(); });
    if (reader.block || !program_.exprs.is_true(reader.filter) ||
        !std::holds_alternative<Pointwise>(forms_.forms[&reader - program_.statements.data()].kind) ||
        !all_of(found, [&](const Read& read) { return read.reader == &reader && read.use.expr == first.use.expr; }) ||
        !all_of(load.operands, is_plain) || load.free.size() != load.operands.size() ||
        (guarded &&
         program_.exprs.any_under(map.value, [](const Expr& expr) { return expr.as<Foreign>() != nullptr; })))
      return false;

    const bool contracts = is_contraction(program_, reduction);
    if (found.size() == 1 && first.use.within.empty() && first.repeats == 1) return !guarded;
    if (found.size() == 1 && !first.use.within.empty() && contracts) return first.repeats <= budget::repeats;
    // Otherwise as passes over rows, which should be the last axis.
    const std::vector<IndexId>& along = reduction.as<Reduce>()->indices;
    std::vector<std::int64_t> counts;
    for (const IndexId index : along) counts.push_back(count(index));
    return !contracts && all_of(load.free, is_own_loop) && saturating_product(counts) >= tuning_.reduce_items &&
           any_of(reads_of(program_, reduction), [&](ExprId id) {
             const Expr& read = program_[id];
             return read.as<Load>() && !read.operands.empty() && depends_on(program_[read.operands.back()], along) &&
                    read.free.size() == reduction.free.size() + along.size();
           });
  }

  ExprId value_at(const Statement& map, const std::vector<ExprId>& subscripts) {
    Exprs& exprs = program_.exprs;
    Values values;
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis)
      values[program_[map.subscripts[axis]].free[0]] = subscripts[axis];
    ExprId value = substitute(program_, map.value, std::move(values));
    value = exprs.convert(value, program_.arrays[map.array].type);
    while (exprs[value].as<Sequence>()) value = exprs[value].operands.back();
    return value;
  }

  void put_in(std::size_t position, const Statement& map) {
    Statement& reader = program_.statements[position];
    changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
      const Expr& load = program_[id];
      return load.as<Load>()->array == map.array ? value_at(map, load.operands) : id;
    })(reader);
    verify(program_, reader, "inline_maps");
    forms_.forms[position] = classify(program_, reader);
  }

  Forms& forms_;
  Program& program_;
  Sizes& sizes_;
  const Binding& binding_;
  const Tuning& tuning_;
  std::set<std::size_t> gone_;
};

}  // namespace

std::set<std::size_t> inline_maps(Forms& forms, Sizes& sizes, const Binding& binding, const Tuning& tuning) {
  return Inliner(forms, sizes, binding, tuning).run();
}

}  // namespace ricci
