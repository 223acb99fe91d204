#include "api/passes.hpp"

#include "check/check.hpp"
#include "derive/fuse_products.hpp"
#include "derive/hold_wider.hpp"
#include "derive/sequences/share_sequences.hpp"
#include "derive/tabulate.hpp"
#include "derive/windows/slide_windows.hpp"
#include "graph/group.hpp"
#include "graph/hazards.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

/// Whether a loop is not on its left, as in `y[t] += x[t+k]`.
bool may_be_sum(const Program& program, const Statement& statement) {
  return any_of(statement.loops, [&](const Loop& loop) {
    return !any_of(statement.subscripts, [&](ExprId id) { return contains(program[id].free, loop.index); });
  });
}

bool has_reductions(const Program& program) {
  return any_of(program.statements, [&](const Statement& statement) {
    return may_be_sum(program, statement) ||
           any_of(uses_in(program, statement), [&](const Use& use) { return program[use.expr].as<Reduce>(); });
  });
}

Binding bound(const Program& program, const SizedCall& call, std::set<std::size_t>& consulted) {
  Sizes sizes(program, call.arguments);
  Binding binding = bind(program, sizes);
  consulted.insert(sizes.consulted().begin(), sizes.consulted().end());
  return binding;
}

/// With each update that is a sum spelled as one. None if it has no such statement.
std::optional<Program> with_sums(const Program& program) {
  if (!any_of(program.statements, [&](const Statement& statement) { return may_be_sum(program, statement); }))
    return std::nullopt;
  Program made = program;
  for (Statement& statement : made.statements) {
    if (!may_be_sum(made, statement)) continue;
    const Form form = classify(made, statement);
    if (const auto* const sum = std::get_if<Pointwise>(&form.kind)) statement = sum->statement;
  }
  return made;
}

std::optional<Program> with_sequences(const Program& program, const Binding& binding, const SizedCall& call,
                                      std::set<std::size_t>& consulted) {
  if (!call.raises || !call.slides || call.tuning.plain != 0) return std::nullopt;
  return share_sequences(program, call.arguments, binding, call.tuning, consulted);
}

std::optional<Program> with_windows(const Program& program, const Binding& binding, const SizedCall& call,
                                    std::set<std::size_t>& consulted) {
  if (!call.raises || !call.slides || call.tuning.plain != 0) return std::nullopt;
  const bool regroups = call.options.regroup;
  const std::optional<Program> summed = with_sums(program);
  const Program& source = summed ? *summed : program;
  auto made = slide_windows(source, call.arguments, binding, regroups, call.tuning, consulted);
  // Two copies of a window could be grouped differently.
  const auto shared =
      made ? tabulate(source, call.arguments, binding, regroups, call.tuning, consulted, false) : std::nullopt;
  if (!shared) return made;
  return slide_windows(*shared, call.arguments, bound(*shared, call, consulted), regroups, call.tuning, consulted);
}

}  // namespace

Forms run_typed_passes(const syntax::Syntax& syntax, std::vector<ArgumentType> arguments, const Options& options) {
  Program program = check(syntax, std::move(arguments), options.cpp);
  if (options.regroup) program = fuse_products(hold_wider(std::move(program)));
  return classify(std::move(program));
}

std::optional<Forms> run_sized_passes(const Program& typed, const SizedCall& call, std::set<std::size_t>& consulted) {
  if (call.derivations.empty() && !has_reductions(typed) && !may_be_raised(typed)) return std::nullopt;
  Binding binding = bound(typed, call, consulted);
  const RaisedCall raised{call.arguments, call.tuning, call.options.regroup, consulted};
  std::optional<Program> made = !call.derivations.empty() ? raise_to_single_blocks(typed, raised, call.counts)
                                : call.raises             ? raise(typed, raised)
                                                          : std::nullopt;
  if (const Program& forward = made ? *made : typed;
      !call.derivations.empty() && call.raises && has_varying_ranges(forward, region_of(forward.statements))) {
    if (auto whole = unclip_windows(forward, call.arguments, made ? bound(forward, call, consulted) : binding,
                                    call.tuning, consulted))
      made = std::move(whole);
  }
  for (const Derivation& derivation : call.derivations) {
    made = differentiate(made ? *made : typed, derivation, call.arguments, consulted);
    if (call.options.regroup) made = fuse_products(std::move(*made));
  }
  if (made) {
    made->is_trusted = call.is_trusted;
    made->counts_steps = !call.counts.empty();
    binding = bound(*made, call, consulted);
  }
  if (auto shared = with_sequences(made ? *made : typed, binding, call, consulted)) {
    made = std::move(shared);
    binding = bound(*made, call, consulted);
  }
  if (auto slid = with_windows(made ? *made : typed, binding, call, consulted)) {
    made = std::move(slid);
    binding = bound(*made, call, consulted);
  }
  if (auto tabulated =
          tabulate(made ? *made : typed, call.arguments, binding, call.options.regroup, call.tuning, consulted))
    made = std::move(tabulated);
  return made ? std::optional(classify(std::move(*made))) : std::nullopt;
}

std::optional<Forms> run_piece_passes(const Program& piece, const SizedCall& call, std::set<std::size_t>& consulted) {
  if (!has_reductions(piece)) return std::nullopt;
  Binding binding = bound(piece, call, consulted);
  std::optional<Program> made = with_sequences(piece, binding, call, consulted);
  if (made) binding = bound(*made, call, consulted);
  // The whole program describes a fault by the piece's own indices, which sliding cuts into blocks.
  if (auto slid = contains(binding.can_fail, true) ? std::nullopt
                                                   : with_windows(made ? *made : piece, binding, call, consulted))
    made = std::move(slid);
  return made ? std::optional(classify(std::move(*made))) : std::nullopt;
}

}  // namespace ricci
