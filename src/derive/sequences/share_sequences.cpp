#include "derive/sequences/share_sequences.hpp"

#include "derive/sequences/narrow.hpp"
#include "derive/sequences/reader.hpp"
#include "ir/contents.hpp"

namespace ricci {
namespace sequences {
namespace {

Items with_shared(ProgramBuilder& builder, const Binding& binding, const Tuning& tuning, Items items,
                  const Enclosure& around) {
  Items made;
  for (Item& item : items) {
    if (Control* const control = item.control()) {
      std::set<ArrayId> written = arrays_written(control->body);
      control->body =
          with_shared(builder, binding, tuning, std::move(control->body), around.inside(*control, made, written));
    } else if (const std::size_t origin = item.statement()->origin;
               binding.runs(builder.program, builder.program.statements[origin])) {
      builder.span = item.statement()->span;
      Reader(builder, tuning, *item.statement(), binding.can_fail[origin], around, made).run();
      continue;
    }
    made.push_back(std::move(item));
  }
  return made;
}

}  // namespace
}  // namespace sequences

std::optional<Program> share_sequences(const SizedProgram& given) {
  const Program& program = given.program;
  const auto is_ordered = [](const Expr& expr) { return is_read(expr) || is_search(expr); };
  const auto has_any = [&](const Statement& statement) { return any_in(program, statement, is_ordered); };
  if (!any_of(program.statements, has_any)) return std::nullopt;
  const Binding& binding = given.binding();
  ProgramCopy copy(given);
  Items tree = tree_of(copy.program);
  sequences::narrow_named_sequences(copy.builder, tree, binding.can_fail);
  return copy.finish(sequences::with_shared(copy.builder, binding, given.tuning, std::move(tree), {}));
}

}  // namespace ricci
