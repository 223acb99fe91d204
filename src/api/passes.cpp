#include "api/passes.hpp"

#include "check/check.hpp"
#include "derive/fuse_products.hpp"
#include "derive/hold_wider.hpp"
#include "derive/tabulate.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

bool has_reductions(const Program& program) {
  return any_of(program.statements, [&](const Statement& statement) {
    return any_of(uses_in(program, statement), [&](const Use& use) { return program[use.expr].as<Reduce>(); });
  });
}

}  // namespace

Forms run_typed_passes(const syntax::Syntax& syntax, std::vector<ArgumentType> arguments, const Options& options) {
  Program program = check(syntax, std::move(arguments), options.cpp);
  if (options.regroup) program = fuse_products(hold_wider(std::move(program)));
  return classify(std::move(program));
}

std::optional<Forms> run_sized_passes(const Program& typed, const SizedCall& call, std::set<std::size_t>& consulted) {
  const auto bound = [&](const Program& program) {
    Sizes sizes(program, call.arguments);
    Binding binding = bind(program, sizes);
    consulted.insert(sizes.consulted().begin(), sizes.consulted().end());
    return binding;
  };
  if (call.derivations.empty() && !has_reductions(typed) && !may_be_raised(typed)) return std::nullopt;
  Binding binding = bound(typed);
  const RaisedCall raised{call.arguments, call.tuning, call.options.regroup, consulted};
  std::optional<Program> made = !call.derivations.empty() ? raise_to_single_blocks(typed, raised, call.counts)
                                : call.raises             ? raise(typed, raised)
                                                          : std::nullopt;
  for (const Derivation& derivation : call.derivations) {
    made = differentiate(made ? *made : typed, derivation, call.arguments, consulted);
    if (call.options.regroup) made = fuse_products(std::move(*made));
  }
  if (made) {
    made->is_trusted = call.is_trusted;
    made->counts_steps = !call.counts.empty();
    binding = bound(*made);
  }
  if (auto tabulated =
          tabulate(made ? *made : typed, call.arguments, binding, call.options.regroup, call.tuning, consulted))
    made = std::move(tabulated);
  return made ? std::optional(classify(std::move(*made))) : std::nullopt;
}

}  // namespace ricci
