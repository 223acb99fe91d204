#include "schedule/contraction/tile_factors.hpp"

#include "graph/extents.hpp"
#include "ir/contents.hpp"
#include "ir/memory.hpp"

namespace ricci {

std::optional<TileFactors> TileFactors::of(PlanBuilder& builder, const Assignment& assignment,
                                           const PlanPart& plan_part) {
  const auto factors = find_matrix_factors(builder, assignment.statements, assignment.shape.tile.value());
  if (!factors) return std::nullopt;
  TileFactors made(builder, assignment, *factors);
  made.choose_stagings();
  for (std::size_t side = 0; side < 2; ++side) {
    if (made.stagings_[side].is_laid_out) made.lay_out(side, assignment.statements[0], plan_part);
  }
  return made;
}

TileFactors::TileFactors(PlanBuilder& builder, const Assignment& assignment, const MatrixFactors& factors)
    : builder_(builder), sides_(assignment.shape.tile.value()), factors_(factors) {}

double TileFactors::count(const std::vector<IndexId>& indices) const {
  return static_cast<double>(points_of(builder_, indices));
}

std::vector<IndexId> TileFactors::indices_of(std::size_t side) const {
  std::vector<IndexId> indices = sides_.axes.batch;
  std::erase_if(indices,
                [&](IndexId index) { return !depends_on(builder_.program[factors_.sides[side].value], {index}); });
  for (const auto* group : {&places(side), &sides_.axes.depth})
    indices.insert(indices.end(), group->begin(), group->end());
  return indices;
}

// Costs are for each factor that a block stages. No choice may follow an address, as bits follow the choices.

TileFactors::Staging TileFactors::in_runs(std::size_t side, IndexId run, IndexId last_place, IndexId last_depth) const {
  const TileSource& source = sources_[side].value();
  if (builder_.count(run) % source.run_length() != 0 || !source.has_runs(run) ||
      (!builder_.is_gpu() && !is_copied(side, run)))
    return {};
  const double computing = source.is_factor(run) ? 0 : budget::computed_factor;
  if (source.has_packs(run, true)) return {1 + computing, run, last_place, true};
  const bool lines_are_near = std::abs(source.stride(run == last_depth ? last_place : last_depth)) <= 2;
  return {(lines_are_near ? budget::single_factor : budget::scattered_factor) + computing, run, last_place,
          !lines_are_near};
}

TileFactors::Staging TileFactors::laid_out(std::size_t side, IndexId last_depth) const {
  const MatrixFactor& factor = factors_.sides[side];
  const std::vector<IndexId> indices = indices_of(side);
  const IndexId last_place = places(side).back();
  const auto is_whole = [&](IndexId index) {
    return builder_.count(index) * bytes_of(factor.type) % hardware::pack_bytes == 0;
  };

  // One index of places can be padded, as the totals beyond its end are never used.
  if (!(is_whole(last_depth) || is_whole(last_place) || places(side).size() == 1) || !can_store(builder_, indices) ||
      !is_straight_line(builder_.program.exprs, factor.value))
    return {};
  const Tuning& tuning = builder_.tuning;
  const double staged = count(sides_.axes.batch) * count(places(side)) * count(sides_.axes.depth) *
                        std::ceil(count(places(1 - side)) / static_cast<double>(tuning.full_tile));
  const double ahead = budget::laid_out_factor * (count(indices) + static_cast<double>(tuning.launch_bytes));
  return {1 + ahead / staged, is_whole(last_depth) ? last_depth : last_place, last_place, true, true};
}

TileFactors::Staging TileFactors::cheapest(std::size_t side, IndexId last_depth) const {
  const std::optional<TileSource>& source = sources_[side];
  const IndexId own_last = places(side).back();
  Staging best{budget::scattered_factor + 2 * budget::computed_factor, std::nullopt, own_last,
               !source || std::abs(source->stride(last_depth)) < std::abs(source->stride(own_last))};
  // Stores are slow unless the last of the columns is the target's.
  const double storing = side == 0 || sides_.is_nested
                             ? 0
                             : budget::scattered_factor *
                                   std::min(count(places(0)), static_cast<double>(builder_.tuning.full_tile)) /
                                   count(sides_.axes.depth);
  const auto offer = [&](Staging staging) {
    staging.cost += staging.last_place == own_last ? 0 : storing;
    best = staging.cost < best.cost ? staging : best;
  };
  // On a tie, the places keep the target's order.
  for (auto place = places(side).rbegin(); source && place != places(side).rend(); ++place) {
    offer(in_runs(side, last_depth, *place, last_depth));
    offer(in_runs(side, *place, *place, last_depth));
  }
  if (builder_.is_gpu()) offer(laid_out(side, last_depth));
  return best;
}

void TileFactors::choose_stagings() {
  for (std::size_t side = 0; side < 2; ++side) sources_[side] = TileSource::of(builder_, factors_.sides[side]);
  const auto share = [&](std::size_t side) {
    return 1 / std::min(count(places(1 - side)), static_cast<double>(builder_.tuning.full_tile));
  };
  double least = HUGE_VAL;
  for (const IndexId index : sides_.axes.depth) {
    if (builder_.count(index) == 1) continue;
    const std::array own = {cheapest(0, index), cheapest(1, index)};
    const double cost = own[0].cost * share(0) + own[1].cost * share(1);
    if (cost > least) continue;
    least = cost;
    stagings_ = own;
    last_depth_ = index;
  }
}

void TileFactors::lay_out(std::size_t side, const Statement& reader, const PlanPart& plan_part) {
  MatrixFactor& factor = factors_.sides[side];
  std::vector<IndexId> indices = indices_of(side);
  const IndexId run = stagings_[side].run.value();
  std::erase(indices, run);
  indices.push_back(run);
  const ExprId value = builder_.program.exprs.convert(factor.value, computed(factor.type));
  const Statement part = builder_.store_ahead(reader, value, indices, factor.type);
  builder_.verify(part, "tiles");
  Buffer& buffer = builder_.plan.buffers[builder_.buffers[part.array]];
  buffer.shape.back() = round_up(buffer.shape.back(), hardware::pack_bytes / bytes_of(factor.type));
  buffer.strides = dense_strides(buffer.shape);

  // The factor has left behind the branches around its sum, and those of its filter that concern the other side.
  const Reads before = std::exchange(builder_.reads, Reads::speculative);
  plan_part(part, "lay a factor out as a matrix");
  builder_.reads = before;
  factor.value = builder_.terms.load(part.array, part.subscripts);
  sources_[side] = TileSource::of(builder_, factor);
}

bool TileFactors::is_last(IndexId index) const {
  return last_depth_ && (index == last_depth_ || index == stagings_[0].last_place || index == stagings_[1].last_place);
}

bool TileFactors::is_copied(std::size_t side, std::optional<IndexId> run) const {
  const std::optional<TileSource>& source = sources_[side];
  return run && source && source->is_factor(*run) && source->has_packs(*run, true) &&
         builder_.plan.buffers[source->buffer()].type == factors_.sides[side].type;
}

/// The first position along the depth that can have an item, and the end of those, if the filter bounds either.
std::optional<std::array<ExprId, 2>> TileFactors::band() const {
  const ContractionAxes& axes = sides_.axes;
  Exprs& exprs = builder_.program.exprs;
  const IndexId deep = axes.depth[0];
  const Steps steps = builder_.request.sizes.steps(deep);
  if (axes.depth.size() > 1 || steps.step != 1) return std::nullopt;
  std::array ends = {exprs.integer(0), exprs.given(steps.count)};
  bool is_bounded = false;
  for (const ExprId filter : factors_.filters) {
    // A tile's corners have the extremes only of what follows one index of a side.
    const auto is_ordered = [&](std::size_t side) {
      return places(side).size() == 1 || !depends_on(exprs[filter], places(side));
    };
    auto gap = gap_of(builder_, filter);
    if (!gap || !is_ordered(0) || !is_ordered(1) || std::abs(gap->coefficients[deep]) != 1) continue;
    const bool is_upper = gap->coefficients[deep] < 0;
    const std::int64_t sign = is_upper ? 1 : -1;
    gap->coefficients.erase(deep);
    ExprId end = exprs.given(sign * gap->constant + (is_upper ? 1 : 0) - steps.start);
    for (const auto& [index, coefficient] : gap->coefficients)
      end = exprs.apply(Op::add, end, exprs.apply(Op::multiply, exprs.index(index), exprs.given(sign * coefficient)));
    ends[is_upper ? 1 : 0] = end;
    is_bounded = true;
  }
  return is_bounded ? std::optional(ends) : std::nullopt;
}

void TileFactors::lower(Nest& nest, Lowering& lowering, skeletons::Tile& tile) const {
  const auto begin = [&](Role role, std::size_t phase, DType type) {
    nest.note_calls(nest.routine.functions.size(), 0);  // the pairs stand for them
    lowering.begin_phase(role, phase, type);
  };
  const Program& program = builder_.program;
  tile.is_filtered = factors_.is_filtered;
  for (std::size_t side = 0; side < 2; ++side) {
    const MatrixFactor& factor = factors_.sides[side];
    const Staging& staging = stagings_[side];
    skeletons::TileFactor& made = tile.factors.emplace_back(skeletons::TileFactor{
        .type = factor.type, .is_exact = factor.is_exact, .lanes_along_runs = staging.lanes_along_runs});
    nest.routine.sides.emplace_back();
    if (staging.run) {
      const TileSource& source = sources_[side].value();
      made.source = lowering.pointer(source.buffer());
      made.is_source = source.is_factor(*staging.run);
      made.along_depth = staging.run == last_depth_;
      made.is_packed = source.has_packs(*staging.run, false);
      begin(Role::stage, side + 2, DType::int64);
      lowering.output_side(source.address(*staging.run, sides_.axes.depth));
    }
    const DType type = program[factor.value].type;
    begin(Role::factor, side, type);
    if (staging.run) {
      const ExprId load = sources_[side].value().load();
      lowering.give(load, nest.emit(Code::argument, program[load].type));
    }
    nest.emit(Code::result, type, {lowering.lower(factor.value)});
  }
  begin(Role::factor, 2, DType::boolean);
  nest.emit(Code::result, DType::boolean, {lowering.lower(factors_.has_items)});
  const auto ends = band();
  for (std::size_t end = 0; ends && end < 2; ++end) {
    begin(Role::factor, 3 + end, DType::int64);
    nest.emit(Code::result, DType::int64, {lowering.lower((*ends)[end])});
  }
}

}  // namespace ricci
