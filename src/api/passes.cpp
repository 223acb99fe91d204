#include "api/passes.hpp"

#include "check/check.hpp"
#include "derive/batch.hpp"
#include "derive/fuse_products.hpp"
#include "derive/hold_wider.hpp"
#include "derive/matrix_states/chunk_matrix_states.hpp"
#include "derive/sequences/share_sequences.hpp"
#include "derive/tabulate.hpp"
#include "derive/windows/slide_windows.hpp"
#include "gradient/cancelled.hpp"
#include "gradient/detached.hpp"
#include "gradient/forward_mode.hpp"
#include "gradient/gradient.hpp"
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

Binding bound(const Program& program, std::span<const Argument> arguments, std::set<std::size_t>& consulted) {
  Sizes sizes(program, arguments);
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
  return slide_windows(*shared, call.arguments, bound(*shared, call.arguments, consulted), regroups, call.tuning,
                       consulted);
}

/// `pass` is one of those for matrix states.
template <class Pass>
std::optional<Program> with_matrix_states(Pass pass, const Program& program, std::span<const Argument> arguments,
                                          const SizedCall& call, std::set<std::size_t>& consulted) {
  const auto may_carry_matrix = [&](const Statement& statement) {
    return statement.subscripts.size() >= (statement.block ? 2 : 3) && reads(program, statement, statement.array);
  };
  if (!call.raises || !call.slides || call.tuning.plain != 0 || !call.options.regroup ||
      call.tuning.matrix_chunk == 0 || !any_of(program.statements, may_carry_matrix))
    return std::nullopt;
  const std::optional<Program> summed = with_sums(program);
  const Program& source = summed ? *summed : program;
  return pass(source, arguments, bound(source, arguments, consulted), call.tuning, consulted);
}

/// Takes a program through a call's transforms.
class Transformer {
 public:
  Transformer(Program typed, const SizedCall& call, std::set<std::size_t>& consulted)
      : program_(std::move(typed)), call_(call), consulted_(consulted) {
    const std::vector<Argument> own = arguments_before(call.transforms, call.arguments);
    static_cast<void>(bound_to(own));
  }

  /// The first so many.
  Program& apply(std::size_t count) {
    for (std::size_t k = 0; k < count; ++k) {
      const Applied& transform = call_.transforms[k];
      const std::vector<Argument> arguments = arguments_before(call_.transforms.subspan(k + 1), call_.arguments);
      const RaisedCall sized{arguments, call_.tuning, call_.options.regroup, consulted_};
      switch (transform.kind) {
        case Transform::Kind::gradient:
          if (!is_raised_) raise_for_gradient(sized, k == first_gradient(call_.transforms));
          program_ = detach_cancelled(std::move(program_), arguments, consulted_);
          program_ = differentiate(std::move(program_), transform.derivation, arguments, consulted_);
          is_raised_ = true;
          break;
        case Transform::Kind::tangent:
          program_ = push_tangents(with_sums(program_).value_or(program_), transform.derivation, sized);
          break;
        case Transform::Kind::batch:
          program_ = batch(std::move(program_), transform.batched, is_raised_ ? Nesting::avoided : Nesting::free);
          break;
      }
      if (transform.kind != Transform::Kind::batch && call_.options.regroup)
        program_ = fuse_products(std::move(program_));
      is_raised_ = is_raised_ && !has_trees(program_);
    }
    return program_;
  }

  /// With all of them, and ready for the passes that follow `raise`.
  Program finish() && {
    program_ = drop_detach(std::move(apply(call_.transforms.size())));
    program_.is_trusted = call_.is_trusted;
    program_.counts_steps = !call_.counts.empty();
    if (is_raised_ || !call_.raises) return std::move(program_);
    return raise(program_, {call_.arguments, call_.tuning, call_.options.regroup, consulted_}).value_or(program_);
  }

 private:
  Binding bound_to(std::span<const Argument> arguments) { return bound(program_, arguments, consulted_); }

  /// The host counts steps only for the first gradient.
  void raise_for_gradient(const RaisedCall& sized, bool is_first) {
    StepCounts uncounted;
    if (auto raised = raise_to_single_blocks(program_, sized, is_first ? call_.counts : uncounted))
      program_ = std::move(*raised);
    if (!uncounted.empty()) {
      refuse(ErrorKind::value, "data decide the steps of a loop, so the tangent of its gradient has no gradient", {},
             "take the gradient twice, and then the tangent");
    }
    if (auto unrolled = program_.blocks.empty()
                            ? std::nullopt
                            : with_matrix_states(unroll_matrix_states, program_, sized.arguments, call_, consulted_))
      program_ = std::move(*unrolled);
    if (!call_.raises || !has_varying_ranges(program_, region_of(program_.statements))) return;
    if (auto whole = unclip_windows(program_, sized.arguments, bound_to(sized.arguments), call_.tuning, consulted_))
      program_ = std::move(*whole);
  }

  Program program_;
  const SizedCall& call_;
  std::set<std::size_t>& consulted_;
  bool is_raised_ = false;  ///< to single blocks, which the planner and another gradient take as they are
};

}  // namespace

Forms run_typed_passes(const syntax::Syntax& syntax, std::vector<ArgumentType> arguments,
                       std::span<const Transform> transforms, const Options& options) {
  Program program = check(syntax, std::move(arguments), options.cpp);
  if (!last_derivative(transforms)) program = drop_detach(std::move(program));
  if (options.regroup) program = fuse_products(hold_wider(std::move(program)));
  return classify(std::move(program));
}

Program run_counter_passes(const Program& typed, const SizedCall& call, std::set<std::size_t>& consulted) {
  const std::size_t first = first_gradient(call.transforms);
  const std::vector<Argument> arguments = arguments_before(call.transforms.subspan(first), call.arguments);
  Program counter = drop_detach(count_steps_of(Transformer(typed, call, consulted).apply(first),
                                               {arguments, call.tuning, call.options.regroup, consulted}, call.counts));
  for (const Applied& transform : call.transforms.subspan(first)) {
    std::vector<std::size_t> batched = transform.batched;
    std::erase_if(batched, [&](std::size_t position) { return position >= counter.arguments.size(); });
    if (!batched.empty()) counter = with_largest_results(batch(std::move(counter), batched, Nesting::free));
  }
  return counter;
}

std::optional<Forms> run_sized_passes(const Program& typed, const SizedCall& call, std::set<std::size_t>& consulted) {
  // What counts a length for a derivative has no transform, but may be detached.
  const bool is_plain = call.transforms.empty() && !has_detach(typed);
  if (is_plain && !has_reductions(typed) && !may_be_raised(typed)) return std::nullopt;
  std::optional<Program> made = is_plain ? std::nullopt : std::optional(Transformer(typed, call, consulted).finish());
  Binding binding = bound(made ? *made : typed, call.arguments, consulted);
  if (is_plain && call.raises) {
    made = raise(typed, {call.arguments, call.tuning, call.options.regroup, consulted});
    if (made) binding = bound(*made, call.arguments, consulted);
  }
  if (auto chunked = with_matrix_states(chunk_matrix_states, made ? *made : typed, call.arguments, call, consulted)) {
    made = std::move(chunked);
    binding = bound(*made, call.arguments, consulted);
  }
  if (auto shared = with_sequences(made ? *made : typed, binding, call, consulted)) {
    made = std::move(shared);
    binding = bound(*made, call.arguments, consulted);
  }
  if (auto slid = with_windows(made ? *made : typed, binding, call, consulted)) {
    made = std::move(slid);
    binding = bound(*made, call.arguments, consulted);
  }
  if (auto tabulated =
          tabulate(made ? *made : typed, call.arguments, binding, call.options.regroup, call.tuning, consulted))
    made = std::move(tabulated);
  return made ? std::optional(classify(std::move(*made))) : std::nullopt;
}

std::optional<Forms> run_piece_passes(const Program& piece, const SizedCall& call, std::set<std::size_t>& consulted) {
  if (!has_reductions(piece)) return std::nullopt;
  Binding binding = bound(piece, call.arguments, consulted);
  std::optional<Program> made = with_sequences(piece, binding, call, consulted);
  if (made) binding = bound(*made, call.arguments, consulted);
  // The whole program describes a fault by the piece's own indices, which sliding cuts into blocks.
  if (auto slid = contains(binding.can_fail, true) ? std::nullopt
                                                   : with_windows(made ? *made : piece, binding, call, consulted))
    made = std::move(slid);
  return made ? std::optional(classify(std::move(*made))) : std::nullopt;
}

}  // namespace ricci
