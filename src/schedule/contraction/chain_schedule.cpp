#include "schedule/contraction/chain_schedule.hpp"

#include "graph/contraction_axes.hpp"
#include "graph/extents.hpp"

namespace ricci {
namespace {

using kernel::chain::Method;

Method method_for(const PlanBuilder& builder, const Chain& chain, const Chain::Score& score) {
  if (!is_product(builder.program, chain, score)) return Method::by_items;
  if (!builder.is_gpu() || chain.type == DType::float64) return Method::scalar;
  const Chain::Matrix& left = chain.matrices[score.left];
  if (is_half(type_of(builder, left))) return Method::halves;
  if (builder.request.options.tf32 || score.may_round) return Method::tf32;
  return builder.program[score.item].operands[0] == left.element ? Method::split : Method::swapped;
}

Method method_for(const PlanBuilder& builder, const Chain& chain, const Chain::Sum& sum) {
  if (!builder.is_gpu() || chain.type == DType::float64) return Method::scalar;
  const DType type = type_of(builder, chain.matrices[sum.values.value()]);
  // float16 has too little range for any weight but a softmax's.
  const bool fits =
      type == DType::bfloat16 || (type == DType::float16 && sum.is_scaled && builder.program[sum.weight].is(Op::exp));
  if (sum.may_round && fits) return Method::halves;
  return builder.request.options.tf32 || (sum.may_round && is_half(type)) ? Method::tf32 : Method::split;
}

skeletons::Chain skeleton_for(const PlanBuilder& builder, const Chain& chain, Shortcuts shortcuts) {
  skeletons::Chain made{.types = {chain.type},
                        .has_peak = chain.peak.has_value(),
                        .skips = shortcuts.skips,
                        .watches = shortcuts.trusts_scores,
                        .is_doubtful = shortcuts.skips || shortcuts.shares_exponentials};
  for (const Chain::Matrix& matrix : chain.matrices) {
    ++made.matrices;
    made.types.push_back(type_of(builder, matrix));
    made.depths.push_back(static_cast<int>(builder.count(matrix.depth)));
    made.of_rows.push_back(matrix.of_rows ? 1 : 0);
  }
  for (const Chain::Score& score : chain.scores) {
    ++made.scores;
    made.lefts.push_back(static_cast<int>(score.left));
    made.rights.push_back(static_cast<int>(score.right));
    made.is_doubtful =
        made.methods.emplace_back(method_for(builder, chain, score)) > Method::halves || made.is_doubtful;
  }
  for (const Chain::Sum& sum : chain.sums) {
    ++made.sums;
    made.scaled.push_back(sum.is_scaled ? 1 : 0);
    // It may overflow under an early peak.
    made.is_doubtful = made.is_doubtful || (sum.is_scaled && (sum.values || !builder.program[sum.weight].is(Op::exp)));
    if (!sum.values) continue;
    ++made.products;
    made.values.push_back(static_cast<int>(*sum.values));
    const int method = made.weights.emplace_back(method_for(builder, chain, sum));
    made.is_doubtful = made.is_doubtful || method > Method::halves || !builder.program.exprs.is_true(sum.filter) ||
                       (method == Method::halves && made.types[*sum.values + 1] == DType::float16);
  }
  return made;
}

/// A warp's rows, and its step: as many as leave its scores and totals in registers. More rows share each read of
/// shared memory.
void choose_registers(const PlanBuilder& builder, const Chain& chain, skeletons::Chain& made, Traversal& traversal) {
  const Tuning& tuning = builder.tuning;
  const Target& target = builder.request.target;
  const std::int64_t words = bytes_of(chain.type) / 4;
  std::int64_t totals = 0;  // a thread's registers, for 16 rows
  for (const int method : made.weights)
    totals += round_up(builder.count(*chain.width), 16) / 2 * words * (method == Method::split ? 2 : 1);
  std::int64_t held = 0;
  std::int64_t packs = 1;
  for (const Chain::Matrix& matrix : chain.matrices) {
    const std::int64_t own = ceil_div(builder.count(matrix.depth), 16) * bytes_of(type_of(builder, matrix));
    packs = std::max(packs, own);
    held += matrix.of_rows ? 2 * own : 0;
  }
  const std::int64_t warps = std::max(tuning.chain_warps, ceil_div(packs, hardware::warp_size));
  const auto registers = [&] {
    return made.height / 16 * (totals + made.step / 2 * std::max(made.scores, made.products) * words);
  };
  const auto bytes = [&] { return staged_bytes(builder, chain, warps * made.height, made.step); };
  const bool fills = fixed_count(builder, chain.batch).value() * ceil_div(builder.count(chain.row), 32 * warps) >=
                     2 * target.multiprocessors;
  const bool is_light = all_of(made.methods, [](int method) { return method == Method::halves; });
  const bool gathers = any_of(reads_under(builder.program, chain.items()), [&](ExprId id) {
    return builder.program[id].as<Load>() && chain.is_paired(builder.program[id]);
  });
  made.step = is_light && made.scores == 1 ? 64 : 32;
  made.height = made.step / 2;
  if (!fills || gathers || registers() > tuning.chain_registers) made.height = 16;
  while (made.step > 16 &&
         (registers() > tuning.chain_registers || bytes() > target.shared_bytes / (made.step > 32 ? 2 : 1)))
    made.step /= 2;
  if (bytes() > target.shared_bytes) made.height = 16;
  if (tuning.chain_height > 0) made.height = static_cast<int>(tuning.chain_height);
  if (tuning.chain_step > 0) made.step = static_cast<int>(tuning.chain_step);
  made.holds_rows = is_light && registers() + made.height / 16 * held <= tuning.chain_registers;
  traversal.threads = static_cast<int>(warps * hardware::warp_size);
  const bool is_small = made.holds_rows && made.step == 32 && registers() + held <= tuning.chain_small_registers;
  traversal.residents = static_cast<int>(is_small ? tuning.chain_residents : 0);
}

}  // namespace

void schedule_chain(PlanBuilder& builder, Nest& nest, const Chain& chain, Shortcuts shortcuts) {
  const Tuning& tuning = builder.tuning;
  Traversal& traversal = nest.routine.traversal;
  skeletons::Chain made = skeleton_for(builder, chain, shortcuts);
  made.row_dim = nest.first_dim(1);
  traversal.lane_dim = traversal.rank - 1;
  if (builder.is_gpu()) {
    choose_registers(builder, chain, made, traversal);
    traversal.lanes = 2;
  } else {
    made.height = static_cast<int>(tuning.chain_height * 4 / bytes_of(chain.type));
    made.step = static_cast<int>(tuning.chain_step);
  }
  const std::int64_t height = std::int64_t{made.height} * ceil_div(traversal.threads, hardware::warp_size);
  const std::int64_t down = ceil_div(builder.count(chain.row), height);
  const std::int64_t batches = fixed_count(builder, chain.batch).value();
  kernel::chain::Schedule schedule{.down = down, .batches = batches};
  if (made.is_doubtful) schedule.doubts = KernelArgument::address(builder.add_scratch(DType::boolean, {batches, down}));
  std::int64_t column_bytes = 0;
  for (std::size_t k = 0; k < chain.matrices.size(); ++k) {
    const Lines lines = lines_of(builder, chain, chain.matrices[k]).value();
    schedule.matrices[k] = KernelArgument::address(lines.buffer);
    schedule.strides[k] = lines.stride;
    column_bytes += made.of_rows[k] != 0 ? 0 : made.depths[k] * bytes_of(made.types[k + 1]);
  }
  schedule.together =
      std::clamp<std::int64_t>(tuning.chain_cache_bytes / column_bytes / builder.count(chain.column), 1, batches);

  Launch launch = nest.launch(made, schedule, batches * down);
  double depths = 0;
  for (const auto* const matrices : {&made.lefts, &made.values}) {
    for (const int matrix : *matrices) depths += made.depths[matrix];
  }
  launch.cost.operations += 2 * depths * static_cast<double>(batches) * static_cast<double>(builder.count(chain.row)) *
                            static_cast<double>(builder.count(chain.column));
  if (builder.is_gpu()) {
    std::int64_t side_bytes = 0;
    for (const DType type : launch.routine.sides[1]) side_bytes += bytes_of(type);
    launch.shared_bytes =
        staged_bytes(builder, chain, height, made.step) - 2 * made.step * (tuning.tile_side_bytes - side_bytes - 1);
  }
  const std::int64_t shared_bytes = launch.shared_bytes;
  builder.add(std::move(launch), {});
  if (!made.is_doubtful) return;
  const std::int64_t finishers =
      builder.is_gpu() ? std::min(batches * down, 2 * builder.request.target.multiprocessors) : batches * down;
  builder.add_finish(finishers, "take the batches with a total that is not finite again, carefully").shared_bytes =
      shared_bytes;
}

}  // namespace ricci
