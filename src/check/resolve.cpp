#include "check/ellipses.hpp"
#include "check/term_resolver.hpp"

namespace ricci {
namespace {

std::optional<ArrayId> find_array(const Program& program, const std::string& name) {
  const auto found = std::find_if(program.arrays.begin(), program.arrays.end(),
                                  [&](const ArrayInfo& array) { return array.name == name; });
  return found == program.arrays.end() ? std::nullopt
                                       : std::optional(static_cast<ArrayId>(found - program.arrays.begin()));
}

void declare_array(Program& program, ArrayInfo info, std::size_t rank) {
  if (rank > max_rank) {
    refuse(ErrorKind::value, concat(info.name, " has ", rank, " axes, more than the limit of ", max_rank), {info.span});
  }
  if (program.arrays.size() == limits::names)
    refuse(ErrorKind::value, concat("the program has more than the limit of ", limits::names, " names and conditions"),
           {info.span});
  const auto has_axes = [](const ArrayInfo& array) { return !array.shape.empty(); };
  if (rank > 0 && std::cmp_equal(std::ranges::count_if(program.arrays, has_axes), limits::arrays)) {
    refuse(ErrorKind::value, concat("the program has more than the limit of ", limits::arrays, " arrays"), {info.span});
  }
  const auto id = static_cast<ArrayId>(program.arrays.size());
  for (std::size_t axis = 0; axis < rank; ++axis)
    info.shape.push_back(program.exprs.make(Extent{id, axis}, DType::int64));
  program.arrays.add(std::move(info));
}

void declare_arrays(const Flat& syntax, Program& program) {
  for (std::size_t k = 0; k < program.arguments.size(); ++k) {
    const ArgumentType& argument = program.arguments[k];
    if (argument.rank) declare_array(program, {argument.name, argument.type, k, {}, {}, {}}, *argument.rank);
  }
  for (const syntax::Assignment& assignment : syntax.assignments) {
    const std::string& name = syntax.name_of(assignment.target);
    const syntax::Node& target = syntax.nodes[assignment.target];
    if (find_array(program, name)) continue;
    if (any_of(program.arguments, [&](const ArgumentType& argument) { return argument.name == name; })) {
      refuse(ErrorKind::type, concat(name, " is passed as a host scalar, which cannot be assigned"), {target.span},
             concat("pass an array, or start from its value under another name: total = ", name));
    }
    declare_array(program, {name, DType::boolean, std::nullopt, {}, {}, target.span}, target.operands.size());
  }
}

void declare_results(const Flat& syntax, Program& program) {
  for (const syntax::Name& name : syntax.returns) {
    const auto array = find_array(program, name.text);
    if (!array)
      refuse(ErrorKind::value, concat(name.text, " is not an array of this program"), {name.span},
             "return the target of a statement");
    if (contains(program.results, *array))
      refuse(ErrorKind::value, concat(name.text, " is returned twice"), {name.span});
    program.results.push_back(*array);
  }
  program.returns_tuple = syntax.returns_tuple;
}

void refuse_unused(const Flat& syntax, const Program& program) {
  for (const ArgumentType& argument : program.arguments) {
    if (syntax.names.contains(argument.name)) continue;
    std::vector<std::string> candidates(syntax.names.begin(), syntax.names.end());
    std::erase_if(candidates, [&](const std::string& name) {
      return any_of(program.arguments, [&](const ArgumentType& other) { return other.name == name; });
    });
    const std::string nearest = nearest_name(argument.name, candidates);
    refuse(ErrorKind::type, concat("the argument ", argument.name, " is not used"), {},
           nearest.empty() ? "remove it from the call"
                           : concat("remove it from the call; or did you mean ", nearest, "?"));
  }
}

class StatementResolver {
 public:
  StatementResolver(const Flat& syntax, std::string_view cpp, Program& program)
      : syntax_(syntax), program_(program), terms_(syntax, cpp, program, resolved_) {}

  Resolved run() {
    resolved_.statements.resize(syntax_.assignments.size());
    resolved_.blocks.resize(syntax_.blocks.size());
    std::vector<std::size_t> open;
    for (std::size_t k = 0; k < syntax_.assignments.size(); ++k) {
      ResolvedStatement& result = resolved_.statements[k];
      terms_.begin(result);
      const std::vector<std::size_t> around = syntax_.blocks_around(syntax_.assignments[k]);
      for (; !open.empty() && !contains(around, open.back()); open.pop_back()) terms_.leave_block();
      while (open.size() < around.size()) open_block(open.emplace_back(around[open.size()]), k);
      const auto loop =
          std::ranges::find_if(around, [&](std::size_t block) { return syntax_.blocks[block].is_loop(); });
      if (loop != around.end()) result.outermost_loop = *loop;
      statement(syntax_.assignments[k], result);
    }
    return std::move(resolved_);
  }

 private:
  using Role = FlatAssignment::Role;

  ArrayId target_of(const syntax::Assignment& assignment) {
    return terms_.array_named(syntax_.name_of(assignment.target)).value();
  }

  void open_block(std::size_t position, std::size_t first) {
    const FlatBlock& block = syntax_.blocks[position];
    BlockHeader& header =
        resolved_.blocks[position].emplace(BlockHeader{terms_.enter_block(block), {}, block.is_branch});
    if (!block.flag.empty()) header.condition = {terms_.array_named(block.flag).value(), block.truth};
    // A step may read what a later statement wrote in the step before.
    for (const FlatAssignment& assignment : std::span(syntax_.assignments).subspan(first)) {
      if (!block.is_loop() || !contains(syntax_.blocks_around(assignment), position)) break;
      terms_.assigned(target_of(assignment));
    }
  }

  /// An index that only a bound and subscripts name runs outside the loop with that bound.
  void list_outer_indices(IndexId index, std::vector<IndexId>& unlisted, std::vector<IndexId>& listed) {
    const WrittenRange range = resolved_.ranges[index].value();
    for (const TermId bound : {range.start, range.stop, range.step}) {
      for (const IndexId outer : resolved_[bound].free) {
        if (std::erase(unlisted, outer) > 0) listed.push_back(outer);
      }
    }
  }

  void require_one_value(const ResolvedStatement& statement) {
    if (statement.loops.empty()) return;
    const auto is_subscript = [&](IndexId id) {
      return any_of(statement.elements, [&](TermId element) { return contains(resolved_[element].free, id); });
    };
    const auto scalar = std::ranges::find_if_not(statement.loops, is_subscript);
    const Index& index = program_.indices[scalar != statement.loops.end() ? *scalar : statement.loops[0]];
    if (statement.written->role != Role::flag || scalar != statement.loops.end())
      refuse_missing(syntax_, program_, index.name, index.span);
    const std::string text = quote(syntax_.source, resolved_[statement.value].span);
    refuse(ErrorKind::value, concat("a condition is one value, but this has one for each ", index.name), {index.span},
           concat("for one answer, write any[", index.name, "](", text, ") or all[", index.name, "](", text,
                  ")\nto choose for each element, put this inside for ", index.name, " in range(n):, or write y[",
                  index.name, "] = a if condition else b"));
  }

  void statement(const FlatAssignment& assignment, ResolvedStatement& result) {
    result.written = &assignment;
    result.array = target_of(assignment);
    const bool is_new = !program_.arrays[result.array].argument && !seen_.contains(result.array);
    terms_.assigned(result.array);
    seen_.insert(result.array);

    std::vector<IndexId> listed;
    for (const syntax::Binder& binder : assignment.loops) {
      if (any_of(listed, [&](IndexId index) { return program_.indices[index].name == binder.name.text; })) {
        refuse(ErrorKind::value, concat(binder.name.text, " is listed twice"), {binder.name.span});
      }
      const IndexId index = terms_.bind(binder);
      list_outer_indices(index, result.loops, listed);
      listed.push_back(index);
    }
    const Guarding guarding = assignment.filter ? Guarding::branch : Guarding::none;
    result.target = terms_.element(syntax_.nodes[assignment.target], result.array, guarding, true);
    result.value = assignment.role == Role::flag ? terms_.condition(assignment.value, guarding)
                                                 : terms_.resolve(assignment.value, guarding);
    if (assignment.role == Role::flag || assignment.role == Role::bound) require_one_value(result);
    if (assignment.filter) result.filter = terms_.condition(*assignment.filter, Guarding::none);
    if (is_new) require_plain_definition(result);

    std::stable_sort(result.loops.begin(), result.loops.end(), [&](IndexId a, IndexId b) {
      return program_.indices[a].span.begin < program_.indices[b].span.begin;
    });
    result.loops.insert(result.loops.begin(), listed.begin(), listed.end());
    settle_indices(syntax_, program_, resolved_, result);
    if (assignment.update)
      result.value = terms_.add(Apply{*assignment.update}, {result.target, result.value}, assignment.span);

    result.is_alias = is_new &&
                      (assignment.role == Role::bound || (assignment.role == Role::plain && !assignment.block)) &&
                      result.loops.empty() && resolved_[result.target].operands.empty() &&
                      resolved_[result.value].on_host() && terms_.is_assigned_once(result.array);
    if (result.is_alias) terms_.assigned(result.array, result.value);
  }

  /// What follows the target's name in a statement that would fill it.
  [[nodiscard]] std::string start_of(const syntax::Node& target) const {
    if (!target.as<syntax::Reference>()->has_ellipsis)
      return target.operands.empty() ? " = 0" : target.operands.size() == 1 ? " = zeros(m)" : " = zeros(m, ...)";
    std::string subscripts;
    std::vector<std::string> ranges;
    for (const syntax::NodeId subscript : target.operands) {
      const auto* const index = syntax_.nodes[subscript].as<syntax::Reference>();
      if (index && is_leading_index(index->name)) continue;
      const std::string suffix = ranges.empty() ? "" : concat(ranges.size() + 1);
      subscripts += ",k" + suffix;
      ranges.push_back(concat("k", suffix, " in range(m", suffix, ")"));
    }
    return concat("[...", subscripts, "] = 0", ranges.empty() ? "" : " for ", join(ranges, ", "));
  }

  void require_plain_definition(const ResolvedStatement& statement) {
    const Term& target = resolved_[statement.target];
    const bool scatters = any_of(target.operands, [&](TermId id) { return resolved_[id].data; });
    if (!scatters && !statement.written->update && !statement.filter) return;
    const std::string& name = program_.arrays[statement.array].name;
    const std::string cause = scatters ? "data in its subscripts" : statement.filter ? "a filter" : "an update";
    const std::string start = start_of(syntax_.nodes[statement.written->target]);
    refuse_missing(
        syntax_, program_, name, target.span,
        concat(", or fill it first: ", name, start, "\na statement with ", cause, " needs an array that exists",
               statement.filter ? "; for a value where the condition is false, add: else ..." : ""));
  }

  const Flat& syntax_;
  Program& program_;
  Resolved resolved_;
  TermResolver terms_;
  std::set<ArrayId> seen_;
};

}  // namespace

Resolved resolve(const Flat& syntax, std::string_view cpp, Program& program) {
  declare_arrays(syntax, program);
  declare_results(syntax, program);
  Resolved resolved = StatementResolver(syntax, cpp, program).run();
  refuse_unused(syntax, program);
  return resolved;
}

}  // namespace ricci
