#include "check/term_resolver.hpp"

namespace ricci {
namespace {

const std::string& target_name(const syntax::Syntax& syntax, const syntax::Assignment& assignment) {
  return syntax.nodes[assignment.target].as<syntax::Reference>()->name;
}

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
  if (program.arrays.size() == limits::arrays) {
    refuse(ErrorKind::value, concat("the program has more than the limit of ", limits::arrays, " arrays"), {info.span});
  }
  const auto id = static_cast<ArrayId>(program.arrays.size());
  for (std::size_t axis = 0; axis < rank; ++axis)
    info.shape.push_back(program.exprs.make(Extent{id, axis}, DType::int64));
  program.arrays.add(std::move(info));
}

void declare_arrays(const syntax::Syntax& syntax, Program& program) {
  for (std::size_t k = 0; k < program.arguments.size(); ++k) {
    const ArgumentType& argument = program.arguments[k];
    if (argument.rank) declare_array(program, {argument.name, argument.type, k, {}, {}, {}}, *argument.rank);
  }
  for (const syntax::Assignment& assignment : syntax.assignments) {
    const std::string& name = target_name(syntax, assignment);
    const syntax::Node& target = syntax.nodes[assignment.target];
    if (find_array(program, name)) continue;
    if (any_of(program.arguments, [&](const ArgumentType& argument) { return argument.name == name; })) {
      refuse(ErrorKind::type, concat(name, " is passed as a host scalar, which cannot be assigned"), {target.span},
             concat("pass an array, or start from its value under another name: total = ", name));
    }
    declare_array(program, {name, DType::boolean, std::nullopt, {}, {}, target.span}, target.operands.size());
  }
}

void declare_results(const syntax::Syntax& syntax, Program& program) {
  std::vector<syntax::Name> names = syntax.returns;
  if (names.empty()) names.push_back({target_name(syntax, syntax.assignments.back()), {}});
  for (const syntax::Name& name : names) {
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

void refuse_unused(const syntax::Syntax& syntax, const Program& program) {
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
  StatementResolver(const syntax::Syntax& syntax, std::string_view cpp, Program& program)
      : syntax_(syntax), program_(program), terms_(syntax, cpp, program, resolved_) {}

  Resolved run() {
    resolved_.statements.resize(syntax_.assignments.size());
    for (std::size_t k = 0; k < syntax_.assignments.size(); ++k) {
      const syntax::Assignment& assignment = syntax_.assignments[k];
      terms_.begin(resolved_.statements[k]);
      if (k > 0 && assignment.block != syntax_.assignments[k - 1].block) terms_.leave_block();
      if (assignment.block == program_.blocks.size()) open_block(k);
      statement(assignment, resolved_.statements[k]);
    }
    return std::move(resolved_);
  }

 private:
  ArrayId target_of(const syntax::Assignment& assignment) {
    return find_array(program_, target_name(syntax_, assignment)).value();
  }

  void open_block(std::size_t first) {
    const IndexId index = terms_.bind(syntax_.blocks[program_.blocks.size()], true);
    require_host_bounds(index, {});
    // A step may read what a later statement wrote in the step before.
    for (std::size_t k = first;
         k < syntax_.assignments.size() && syntax_.assignments[k].block == program_.blocks.size(); ++k) {
      terms_.assigned(target_of(syntax_.assignments[k]));
    }
    program_.blocks.push_back({index, 0, 0, {}});
  }

  void require_host_bounds(IndexId index, const std::vector<IndexId>& listed) {
    const WrittenRange range = resolved_.ranges[index].value();
    for (const TermId id : {range.start, range.stop, range.step}) {
      const Term& bound = resolved_[id];
      if (bound.on_host()) continue;
      if (!bound.data && !contains(listed, bound.free[0]))
        refuse_missing(syntax_, program_, program_.indices[bound.free[0]].name, bound.span);
      refuse(ErrorKind::value, "the bounds of a for can use only host scalars and extents", {bound.span},
             "run over the widest range and skip the rest with a filter, as in: for i in range(n), j in range(n) if j "
             "< i\n"
             "a reduction's own range may use indices and data: sum[j in range(ptr[i], ptr[i+1])](...)");
    }
  }

  void statement(const syntax::Assignment& assignment, ResolvedStatement& result) {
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
      listed.push_back(terms_.bind(binder));
      require_host_bounds(listed.back(), listed);
    }
    const Guarding guarding = assignment.filter ? Guarding::branch : Guarding::none;
    result.target = terms_.element(syntax_.nodes[assignment.target], result.array, guarding, true);
    result.value = terms_.resolve(assignment.value, guarding);
    if (assignment.filter) result.filter = terms_.condition(*assignment.filter, Guarding::none);
    if (is_new) require_plain_definition(result);

    std::sort(result.loops.begin(), result.loops.end(),
              [&](IndexId a, IndexId b) { return program_.indices[a].span.begin < program_.indices[b].span.begin; });
    result.loops.insert(result.loops.begin(), listed.begin(), listed.end());
    settle_indices(syntax_, program_, resolved_, result);
    if (assignment.update)
      result.value = terms_.add(Apply{*assignment.update}, {result.target, result.value}, assignment.span);

    const auto assigns_it = [&](const syntax::Assignment& other) {
      return &other != &assignment && target_name(syntax_, other) == target_name(syntax_, assignment);
    };
    result.is_alias = is_new && !assignment.block && result.loops.empty() &&
                      resolved_[result.target].operands.empty() && resolved_[result.value].on_host() &&
                      !any_of(syntax_.assignments, assigns_it);
    if (result.is_alias) terms_.assigned(result.array, result.value);
  }

  void require_plain_definition(const ResolvedStatement& statement) {
    const Term& target = resolved_[statement.target];
    const bool scatters = any_of(target.operands, [&](TermId id) { return resolved_[id].data; });
    if (!scatters && !statement.written->update && !statement.filter) return;
    const std::string& name = program_.arrays[statement.array].name;
    const std::string cause = scatters ? "data in its subscripts" : statement.filter ? "a filter" : "an update";
    const std::string start = target.operands.empty()       ? " = 0"
                              : target.operands.size() == 1 ? "[k] = 0 for k in range(m)"
                                                            : "[k,...] = 0 for k in range(m), ...";
    refuse_missing(
        syntax_, program_, name, target.span,
        concat(", or fill it first: ", name, start, "\na statement with ", cause, " needs an array that exists",
               statement.filter ? "; for a value where the condition is false, add: else ..." : ""));
  }

  const syntax::Syntax& syntax_;
  Program& program_;
  Resolved resolved_;
  TermResolver terms_;
  std::set<ArrayId> seen_;
};

}  // namespace

Resolved resolve(const syntax::Syntax& syntax, std::string_view cpp, Program& program) {
  declare_arrays(syntax, program);
  declare_results(syntax, program);
  Resolved resolved = StatementResolver(syntax, cpp, program).run();
  refuse_unused(syntax, program);
  return resolved;
}

}  // namespace ricci
