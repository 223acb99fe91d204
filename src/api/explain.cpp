#include "api/explain.hpp"

#include "check/writes.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

std::string describe_loop(const Request& request, const Loop& loop, bool independent) {
  const Program& program = request.forms.program;
  const Index& index = program.indices[loop.index];
  const auto bound = [&](ExprId id) {
    return program[id].uniform() ? concat(request.sizes.integer(id)) : to_string(program, id);
  };
  const std::string step = bound(index.range.step);
  const std::string range =
      concat("range(", bound(index.range.start), ", ", bound(index.range.stop), step == "1" ? "" : ", " + step, ")");
  return concat(index.name, " in ", loop.backward ? concat("reversed(", range, ")") : range,
                independent ? ", independent" : "");
}

}  // namespace

std::string explain(const Request& request, const Plan& plan, std::string_view source) {
  const Program& program = request.forms.program;
  std::string text = concat("on ", request.target.is_gpu() ? "the GPU" : "the CPU", ", with ", plan.scratch_bytes,
                            " bytes of scratch\n");
  for (const ArrayId id : program.arrays.ids()) {
    const ArrayInfo& array = program.arrays[id];
    if (program.is_derived && !array.argument && !program.is_written(id)) continue;
    text += concat(array.name, ": ", name_of(array.type), "[", join(request.binding.shapes[id], ", "), "]",
                   array.argument ? "" : ", new", array.half ? ", held wider" : "", "\n");
  }
  for (std::size_t k = 0; k < program.statements.size(); ++k) {
    const Statement& statement = program.statements[k];
    const Form& form = request.forms.forms[k];
    text += concat("\n", program.is_derived ? to_string(program, statement) : quote(source, statement.span),
                   "\n  form: ", to_string(program, statement, form), "\n");
    for (const Loop& loop : loops_with_block(program, statement)) {
      text += concat("  ", describe_loop(request, loop, contains(form.independent, loop.index)),
                     program.indices[loop.index].steps_block ? ", the block's steps" : "", "\n");
    }
    for (const Use& use : uses_in(program, statement)) {
      const auto* const reduce = program[use.expr].as<Reduce>();
      if (!reduce || program[use.expr].span == Span{}) continue;
      for (const IndexId index : reduce->indices)
        text += concat("  ", describe_loop(request, {index}, false), ", in ", name_of(reduce->reducer),
                       program.is_in_order(*reduce) ? ", in order, as it is repeated" : "", "\n");
    }
    if (request.binding.can_fail[k])
      text += concat("  checked as it runs",
                     request.deferred ? "; synchronize() reports" : ", and the call waits for that", "\n");
    for (auto [note, end] = plan.notes.equal_range(k); note != end; ++note) text += concat("  ", note->second, "\n");
    for (const Step& step : plan.steps) {
      if (const auto* launch = std::get_if<Launch>(&step); launch && launch->statement == k)
        text += concat("  ", to_string(*launch), "\n");
      if (const auto* multiply = std::get_if<Multiply>(&step); multiply && multiply->statement == k)
        text += concat("  ", to_string(multiply->product), "\n");
    }
  }
  return text;
}

}  // namespace ricci
