#include "api/explain.hpp"

#include <iomanip>
#include <sstream>

#include "ir/uses.hpp"

namespace ricci {
namespace {

std::string describe_loop(const Request& request, const Loop& loop, bool independent) {
  const Program& program = request.forms.program;
  const Index& index = program.indices[loop.index];
  const auto bound = [&](ExprId id) {
    if (!program[id].uniform()) return position_text(program, id);
    return concat(static_cast<std::int64_t>(static_cast<std::uint64_t>(request.sizes.integer(id)) + program.origin));
  };
  const std::string step = concat(request.sizes.integer(index.range.step));
  const std::string range =
      concat("range(", bound(index.range.start), ", ", bound(index.range.stop), step == "1" ? "" : ", " + step, ")");
  return concat(index.name, " in ", loop.backward ? concat("reversed(", range, ")") : range,
                independent ? ", independent" : "");
}

std::string describe_block(const Request& request, const Block& block) {
  const Program& program = request.forms.program;
  const auto flag = block.condition;
  const std::string condition = flag ? concat(flag->truth ? "" : "not ", program.arrays[flag->array].name) : "";
  if (block.is_branch) return "if " + condition;
  if (program.is_endless(block.index)) return "while " + condition;
  const bool is_independent = block.runner == Runner::threads;
  return concat(describe_loop(request, {block.index}, is_independent), is_independent ? "" : ", the block's steps",
                flag ? ", while " + condition : "");
}

/// What a pass writes can fill pages.
std::string abridged(const std::string& text) {
  constexpr std::size_t most = 240;
  return text.size() > most ? text.substr(0, text.rfind(' ', most)) + " ..." : text;
}

/// Three digits, and a metric prefix.
std::string rounded(double number) {
  constexpr std::array prefixes = {"", "k", "M", "G", "T", "P"};
  std::size_t prefix = 0;
  for (; number >= 999.5 && prefix + 1 < prefixes.size(); ++prefix) number /= 1000;
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::setprecision(3) << number << prefixes[prefix];
  return text.str();
}

std::string describe_launch(const Request& request, const Plan& plan, const LaunchReport& launch) {
  std::string text = concat("  ", launch.description, "\n    ");
  if (launch.is_serial() || launch.is_narrow) text += why_in_order(request, plan, launch) + "\n    ";
  if (launch.times > 1) text += concat(launch.times, " times, each ");
  text += concat("moves ", rounded(launch.cost.bytes), " bytes, with ", rounded(launch.cost.operations),
                 " operations and ", rounded(static_cast<double>(launch.scratch_bytes)), " bytes of scratch");
  if (launch.cost.is_guess) text += ", by a guess at the ranges that data decide";
  return text + "\n";
}

}  // namespace

Explanation explain(const Request& request, const Plan& plan, std::string_view source) {
  const Program& program = request.forms.program;
  std::vector<LaunchReport> launches = report_launches(request, plan);
  std::string text = concat("on ", request.target.is_gpu() ? "the GPU" : "the CPU", ", with ", plan.scratch_bytes,
                            " bytes of scratch\n");
  for (const ArrayId id : program.arrays.ids()) {
    const ArrayInfo& array = program.arrays[id];
    if ((program.is_derived || array.name.find(' ') != std::string::npos) && !array.argument && !program.is_written(id))
      continue;
    text += concat(array.name, ": ", name_of(array.type), "[", join(request.binding.shapes[id], ", "), "]",
                   array.argument ? "" : ", new", array.half ? ", held wider" : "", "\n");
  }
  for (std::size_t k = 0; k < program.statements.size(); ++k) {
    const Statement& statement = program.statements[k];
    const Form& form = request.forms.forms[k];
    text += concat("\n", program.is_derived ? abridged(to_string(program, statement)) : quote(source, statement.span),
                   "\n  form: ", to_string(program, statement, form), "\n");
    for (const std::size_t block : blocks_around(program, statement))
      text += concat("  ", describe_block(request, program.blocks[block]), "\n");
    for (const Loop& loop : statement.loops)
      text += concat("  ", describe_loop(request, loop, contains(form.independent, loop.index)), "\n");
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
    for (auto [note, end] = plan.notes.equal_range(k); note != end; ++note)
      text += concat("  ", abridged(note->second), "\n");
    for (const LaunchReport& launch : launches) {
      if (launch.statement == k) text += describe_launch(request, plan, launch);
    }
  }
  return {std::move(text), plan.scratch_bytes, std::move(launches)};
}

}  // namespace ricci
