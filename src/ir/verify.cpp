#include "ir/verify.hpp"

#include <map>
#include <set>
#include <unordered_set>

namespace ricci {
namespace {

class Verifier {
 public:
  Verifier(const Program& program, std::string_view pass) : program_(program), pass_(pass) {}

  void run() {
    require(program_.origin == 0 || (program_.origin == 1 && !program_.is_python), "it cannot have its origin");
    versions_.emplace(program_.arrays.size());
    for (const ArrayInfo& array : program_.arrays) {
      for (const ExprId extent : array.shape) root(extent, DType::int64, {});
    }
    for (std::size_t k = 0; k < program_.statements.size(); ++k) {
      const Statement& statement = program_.statements[k];
      statement_ = &statement;
      const std::vector<std::size_t> around = blocks_around(program_, statement);
      std::vector<IndexId> scope;
      for (const std::size_t position : around) {
        const Block& block = program_.blocks[position];
        require(block.first <= k && k < block.end, "it lies outside its block");
        require(carries(block, statement.array), "its block does not carry its target");
        if (k == block.first) enter(block, scope);
        scope.push_back(block.index);
      }
      assign(statement.array, statement.previous, statement.result);
      check(statement, scope);
      for (const std::size_t position : around) {
        const Block& block = program_.blocks[position];
        for (const Carried& carried : k + 1 == block.end ? block.state : std::vector<Carried>{})
          require(is_current(carried.array, carried.leaving), "its block does not leave the last version of an array");
      }
    }
  }

  /// `scope` has the indices that are bound around it.
  void check(const Statement& statement, std::vector<IndexId> scope) {
    statement_ = &statement;
    seen_.clear();
    for (const Loop& loop : statement.loops) {
      bind(loop.index, std::nullopt, scope);
      scope.push_back(loop.index);
    }
    const ArrayInfo& target = program_.arrays[statement.array];
    for (const ExprId subscript : statement.subscripts) root(subscript, DType::int64, scope);
    root(statement.filter, DType::boolean, scope);
    root(statement.value, program_[statement.value].type, scope);
    // The planner's own may store a part of a value, in memory that is no array.
    if (!versions_) return;
    require(statement.subscripts.size() == target.shape.size(), "its target has another rank");
    require(program_[statement.value].type == computed(target.type), "its target has another type");
    require(!statement.is_atomic || program_.exprs.reads(statement.value, statement.array),
            "it is atomic, but no update");
  }

 private:
  void require(bool holds, std::string_view otherwise, std::optional<ExprId> id = std::nullopt) const {
    if (holds) return;
    throw InternalError(concat("after the pass ", pass_, ", ", otherwise, id ? ": " + to_string(program_, *id) : "",
                               statement_ ? "\n  in " + to_string(program_, *statement_) : ""));
  }

  /// The first version to be seen is the one that an array starts with.
  bool is_current(ArrayId array, VersionId version) {
    std::optional<VersionId>& current = versions_.value()[array];
    if (!current) current = version;
    return current == version;
  }

  void assign(ArrayId array, VersionId previous, VersionId next) {
    require(is_current(array, previous), "it replaces a version that does not reach it");
    require(assigned_.insert(next).second && next != previous, "a version is assigned twice");
    versions_.value()[array] = next;
  }

  static bool carries(const Block& block, ArrayId array) {
    return any_of(block.state, [&](const Carried& carried) { return carried.array == array; });
  }

  void enter(const Block& block, const std::vector<IndexId>& scope) {
    require(program_.indices[block.index].steps_block, "its block's index is not marked as one");
    seen_.clear();
    bind(block.index, std::nullopt, scope);
    const Range& range = program_.indices[block.index].range;
    const auto is_unsteady = [&](const Expr& expr) {
      return expr.as<Load>() && carries(block, expr.as<Load>()->array);
    };
    require(!program_.exprs.any_under(range.start, is_unsteady) && !program_.exprs.any_under(range.stop, is_unsteady),
            "its block writes what its range reads");
    if (const auto flag = block.condition) {
      const ArrayInfo& info = program_.arrays[flag->array];
      require(info.type == DType::boolean && info.shape.empty(), "its block's condition is no flag");
    }
    require(block.condition || (!block.is_branch && !program_.is_endless(block.index)), "its block lacks a condition");
    require(block.runner != Runner::threads || !block.condition, "threads share a condition");
    for (const Carried& carried : block.state) assign(carried.array, carried.initial, carried.entering);
  }

  /// `binder` is a reduction, or else a loop.
  void bind(IndexId index, std::optional<ExprId> binder, const std::vector<IndexId>& scope) {
    const Index& info = program_.indices[index];
    const auto [known, is_new] = binders_.emplace(index, binder);
    require(is_new || (binder && known->second == binder), concat("the index ", info.name, " has two binders"), binder);
    require(program_[info.range.step].uniform(), "the step of a range is not uniform", info.range.step);
    for (const ExprId bound : {info.range.start, info.range.stop, info.range.step}) root(bound, DType::int64, scope);
  }

  void root(ExprId id, DType type, const std::vector<IndexId>& scope) {
    require(program_[id].type == type, concat("this is no ", name_of(type)), id);
    for (const IndexId index : program_[id].free) {
      if (!contains(scope, index))
        require(false, concat("the index ", program_.indices[index].name, " is unbound"), id);
    }
    visit(id);
  }

  void visit(ExprId id) {
    if (!seen_.insert(id).second) return;
    const Expr& expr = program_[id];
    for (const ExprId operand : expr.operands) visit(operand);
    require(!is_half(expr.type) && has_its_types(expr), "types do not agree", id);
    if (const auto* load = expr.as<Load>(); load && versions_)
      require(is_current(load->array, load->version), "a load names a version that does not reach it", id);
    const auto* const reduce = expr.as<Reduce>();
    if (reduce && is_sequence(reduce->reducer))
      require(!contains(program_[expr.operands.back()].free, reduce->indices[0]), "a position has its sequence's index",
              id);
    std::vector<IndexId> scope = reduce ? expr.free : std::vector<IndexId>{};
    for (std::size_t k = 0; reduce && k < reduce->indices.size(); ++k) {
      const IndexId index = reduce->indices[k];
      require(!contains(scope, index) && program_.indices[index].range == range_of(expr, k),
              "a reduction's bounds are not its index's range", id);
      bind(index, id, scope);
      scope.push_back(index);
    }
  }

  [[nodiscard]] bool has_its_types(const Expr& expr) const {
    const std::size_t count = expr.operands.size();
    const auto type = [&](std::size_t k) { return program_[expr.operands[k]].type; };
    const auto is_subscript = [&](ExprId id) { return program_[id].type == DType::int64; };
    const bool is_size = count == 0 && expr.type == DType::int64;
    return std::visit(
        Overloaded{[&](const Literal&) { return count == 0; }, [&](const Given&) { return is_size; },
                   [&](const HostScalar& scalar) { return expr.type == program_.arguments.at(scalar.argument).type; },
                   [&](const Extent& of) { return is_size && of.axis < program_.arrays[of.array].shape.size(); },
                   [&](const Length& length) { return is_size && length.number < program_.lengths.size(); },
                   [&](const IndexValue&) { return is_size; },
                   [&](const Load& load) {
                     const ArrayInfo& array = program_.arrays[load.array];
                     return count == array.shape.size() && all_of(expr.operands, is_subscript) &&
                            expr.type == computed(array.type);
                   },
                   [&](const Apply& apply) {
                     return std::cmp_equal(count, facts_of(apply.op).arity) && type(0) == type(count - 1) &&
                            expr.type == result_of(apply.op, type(0)) &&
                            (apply.op != Op::detach || (is_inexact(expr.type) && !expr.formula));
                   },
                   [&](const Convert& conversion) { return count == 1 && expr.type == computed(conversion.to); },
                   [&](const Select&) {
                     return count == 3 && type(0) == DType::boolean && type(1) == expr.type && type(2) == expr.type;
                   },
                   [&](const Reduce& reduce) {
                     const bool is_logical = reduce.reducer == Reducer::any || reduce.reducer == Reducer::all;
                     const bool searches = reduce.reducer == Reducer::bisect;
                     const std::size_t positions = is_sequence(reduce.reducer) ? 1 : 0;
                     return !reduce.indices.empty() && count == 2 + 3 * reduce.indices.size() + positions &&
                            type(1) == DType::boolean && type(count - 1) == DType::int64 &&
                            is_primitive(reduce.reducer) && (!(is_logical || searches) || type(0) == DType::boolean) &&
                            program_.indices[reduce.indices[0]].is_searched == searches &&
                            (reduce.indices.size() == 1 || (is_fold(reduce.reducer) && !gives_index(reduce.reducer))) &&
                            expr.type == (gives_index(reduce.reducer) ? DType::int64 : type(0));
                   },
                   [&](const Require& own) {
                     return count == 2 && type(0) == DType::boolean && type(1) == expr.type &&
                            (own.code == 0 || own.requirement == Requirement::stated);
                   },
                   [&](const Sequence&) { return count > 0 && type(count - 1) == expr.type; },
                   [&](const Across&) {
                     return !versions_ && count == 2 && type(0) == expr.type &&
                            program_[expr.operands[1]].as<IndexValue>();
                   },
                   [&](const Random&) {
                     const auto is_word = [&](ExprId id) { return program_[id].type == DType::uint32; };
                     return count == 5 && expr.type == DType::uint32 && type(0) == DType::uint64 &&
                            all_of(std::span(expr.operands).subspan(1), is_word);
                   },
                   [](const Foreign&) { return true; }},
        expr.node);
  }

  const Program& program_;
  std::string_view pass_;
  const Statement* statement_ = nullptr;
  std::optional<Table<ArrayId, std::optional<VersionId>>> versions_;  ///< that reach this point, in a whole program
  std::set<VersionId> assigned_;
  std::map<IndexId, std::optional<ExprId>> binders_;
  std::unordered_set<ExprId> seen_;  ///< in this statement
};

}  // namespace

void verify(const Program& program, std::string_view pass) { Verifier(program, pass).run(); }

void verify(const Program& program, const Statement& statement, std::string_view pass, std::optional<IndexId> outer) {
  std::vector<IndexId> scope;
  if (outer) scope.push_back(*outer);
  for (const std::size_t block : blocks_around(program, statement)) scope.push_back(program.blocks[block].index);
  Verifier(program, pass).check(statement, scope);
}

}  // namespace ricci
