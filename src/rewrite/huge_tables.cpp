#include "rewrite/huge_tables.hpp"

#include "derive/slabs/pieces.hpp"
#include "derive/slabs/slabs.hpp"
#include "rewrite/trial.hpp"
#include "schedule/planner.hpp"

namespace ricci {
namespace {

double bytes_in(const Request& request, ArrayId array) {
  return static_cast<double>(saturating_product(request.binding.shapes[array])) *
         bytes_of(request.forms.program.arrays[array].type);
}

/// Of the arguments and the results.
double seen_bytes(const Request& request) {
  const Program& program = request.forms.program;
  double bytes = 0;
  for (const ArrayId array : program.arrays.ids()) {
    if (program.arrays[array].argument || contains(program.results, array)) bytes += bytes_in(request, array);
  }
  return bytes;
}

/// With each update that is a sum spelled as one.
Program with_updates_as_sums(const Request& request) {
  Program program = request.forms.program;
  for (Statement& statement : program.statements) {
    const auto* const sum = std::get_if<Pointwise>(&request.forms.forms[statement.origin].kind);
    const std::size_t origin = statement.origin;
    if (sum && !statement.block && !request.binding.can_fail[origin] &&
        !may_need_filter(request.forms.program, request.sizes, statement))
      statement = sum->statement;
    statement.origin = origin;
  }
  return program;
}

/// Whether a BLAS computes each float sum in the slabs of a table. Another kernel could group its items differently in
/// each pass, as it joins what else that pass does.
bool has_steady_tables(const Program& program, const Plan& plan) {
  return all_of(program.statements, [&](const Statement& statement) {
    const auto is_total = [](const Expr& expr) { return expr.as<Reduce>() && is_inexact(expr.type); };
    const auto computes_it = [&](const Command& command) {
      const auto* const multiply = std::get_if<Multiply>(&command);
      return multiply && multiply->statement == statement.origin;
    };
    if (!program.arrays[statement.array].is_slab) return true;
    std::ptrdiff_t totals = 0;
    program.exprs.for_each_under(statement.value, [&](const Expr& expr) { totals += is_total(expr) ? 1 : 0; });
    return totals <= std::ranges::count_if(plan.commands, computes_it);
  });
}

}  // namespace

std::optional<Forms> cut_huge_tables(const Request& request) {
  const Program& program = request.forms.program;
  const Tuning& tuning = request.tuning;
  if (!program.lengths.empty()) return std::nullopt;
  const auto largest = slabs::largest_table(program, request.binding);
  if (!largest || bytes_in(request, *largest) * budget::table_ratio < static_cast<double>(tuning.huge_bytes))
    return std::nullopt;
  const Plan whole = plan(request);
  request.sizes.note_consulted(whole.consulted);
  // Slabs take longer, so a table must be far larger than all that the caller holds, or else a threat to memory.
  const double seen = tuning.huge_bytes > 0 ? seen_bytes(request) : 0;
  const bool dwarfs = bytes_in(request, *largest) >= budget::huge_ratio * seen;
  if (whole.scratch_bytes < tuning.huge_bytes * (dwarfs ? 1 : budget::huge_margin) ||
      static_cast<double>(whole.scratch_bytes) < 2 * seen)
    return std::nullopt;

  const bool has_workspace = request.target.is_gpu() && any_of(whole.commands, [](const Command& command) {
                               return std::holds_alternative<Multiply>(command);
                             });
  const std::int64_t workspace = has_workspace ? MatrixProduct::gpu_workspace_bytes : 0;
  const std::int64_t table_bytes = whole.scratch_bytes - workspace;
  if (table_bytes <= 0) return std::nullopt;
  // Larger slabs are faster, and these cost little beside what the caller holds.
  const SlabBytes bytes_of_slabs{static_cast<double>(table_bytes),
                                 std::max(seen / 2, static_cast<double>(tuning.slab_bytes))};
  std::set<std::size_t> consulted;
  std::optional<Forms> best;
  std::pair<std::size_t, std::int64_t> least;
  const Program summed = with_updates_as_sums(request);
  for (InSlabs& way : in_slabs(with_sizes_of(request, summed, consulted), bytes_of_slabs)) {
    if (way.passes > budget::slab_passes) continue;
    auto [forms, cut] = try_program(request, std::move(way.program), "cut_huge_tables");
    consulted.insert(cut.consulted.begin(), cut.consulted.end());
    const std::int64_t bytes = cut.scratch_bytes - workspace;
    if ((bytes > table_bytes / 2 && tuning.huge_bytes > 0) ||
        (way.passes > 1 && !has_steady_tables(forms.program, cut)))
      continue;
    // Of those that are small enough, the fastest; or else the smallest.
    const std::pair rank(bytes <= table_bytes / budget::slab_share ? way.passes : budget::slab_passes + 1, bytes);
    if (best && least <= rank) continue;
    best = std::move(forms);
    least = rank;
  }
  request.sizes.note_consulted(consulted);
  return best;
}

}  // namespace ricci
