// The part of lowering that reads single elements which data choose: in 32 bits and with no branch, so that vector
// lanes can, and a GPU has many in flight.

#include "graph/definitions.hpp"
#include "lower/lowering.hpp"

namespace ricci {
namespace {

/// No subscript of a gather is as large, and neither is what is added to one.
constexpr std::int64_t far = 1 << 28;

/// A subscript as what it adds a constant to, and that constant.
std::pair<ExprId, std::int64_t> split_shift(const Exprs& exprs, ExprId subscript) {
  const Expr& expr = exprs[subscript];
  const auto shift = expr.is(Op::add) || expr.is(Op::subtract) ? exprs.integer_of(expr.operands[1]) : std::nullopt;
  if (!shift || *shift <= -far || *shift >= far) return {subscript, 0};
  return {expr.operands[0], expr.is(Op::add) ? *shift : -*shift};
}

/// By their shifts, the loads under `root` that differ from `load` in no more, and that no branch or loop holds.
std::map<std::int64_t, ExprId> loads_beside(const Exprs& exprs, ExprId root, const Expr& load) {
  std::map<std::int64_t, ExprId> loads;
  std::set<ExprId> seen;
  const std::function<void(ExprId)> visit = [&](ExprId id) {
    const Expr& expr = exprs[id];
    if (expr.formula || expr.as<Reduce>() || !seen.insert(id).second) return;
    if (expr.node == load.node && std::equal(load.operands.begin(), load.operands.end() - 1, expr.operands.begin())) {
      const auto [base, shift] = split_shift(exprs, expr.operands.back());
      if (base == split_shift(exprs, load.operands.back()).first) loads.emplace(shift, id);
    }
    for (const ExprId operand : std::span(expr.operands).first(expr.as<Select>() ? 1 : expr.operands.size()))
      visit(operand);
  };
  visit(root);
  return loads;
}

}  // namespace

std::optional<Lowering::Pair> Lowering::pair_of(ExprId id) {
  const Expr& expr = program_[id];
  const Buffer& buffer = builder_.buffer_of(expr.as<Load>()->array);
  if (speculative_ || expr.as<Load>()->covered || !root_ || bytes_of(buffer.type) != 4 || buffer.strides.back() != 1 ||
      buffer.shape.back() < 2)
    return std::nullopt;
  const std::map<std::int64_t, ExprId> loads = loads_beside(program_.exprs, root_->id, expr);
  const std::int64_t own = split_shift(program_.exprs, expr.operands.back()).second;
  std::int64_t before = 0;
  while (loads.contains(own - before - 1)) ++before;
  const std::int64_t first = own - before % 2;
  if (!loads.contains(first) || !loads.contains(first + 1)) return std::nullopt;

  // Where the neighbour is out of bounds, the value is another element's, so it must not decide which fault is first.
  const auto decides = [&](const Hazard& hazard) {
    return any_of(hazard.causes, [&](ExprId cause) { return program_.exprs.reads(cause, expr.as<Load>()->array); });
  };
  if (builder_.can_fail() && (!loses_values() || any_of(hazards(), decides))) return std::nullopt;
  return Pair{loads.at(first), own - first};
}

bool Lowering::loses_values() const {
  return !builder_.defers_faults() && !program_.statements[builder_.statement].block;
}

std::optional<std::function<Reg()>> Lowering::narrowed(ExprId id, bool may_shift) {
  const Expr& expr = program_[id];
  if (bounds_.of(id)) {
    const auto bounds = bounds_.of(id).value();
    if (bounds.high >> 31 != 0) return std::nullopt;
    return [this, id] { return nest_.convert(lower(id), DType::int32); };
  }
  if (expr.as<Convert>() && kind_of(program_[expr.operands[0]].type) == Kind::real) {
    return [this, real = expr.operands[0]] { return nest_.emit(Code::truncate, DType::int32, {lower(real)}); };
  }
  if (const auto* load = expr.as<Load>();
      load && builder_.computed.contains(load->array) && offset_of(builder_.buffers[load->array], expr.operands)) {
    const auto own = narrowed(value_at(builder_, {&builder_.computed.at(load->array), 1}, id, {}), may_shift);
    if (!own) return std::nullopt;
    return [this, own] {
      const bool was_speculative = std::exchange(speculative_, true);
      const Reg value = (*own)();
      speculative_ = was_speculative;
      return value;
    };
  }
  const auto shift =
      may_shift && (expr.is(Op::add) || expr.is(Op::subtract)) ? bounds_.of(expr.operands[1]) : std::nullopt;
  const auto base = shift && shift->low > -far && shift->high < far && !bounds_.of(expr.operands[0])
                        ? narrowed(expr.operands[0], false)
                        : std::nullopt;
  if (!base) return std::nullopt;
  return [this, base, &expr] {
    const Reg first = (*base)();
    return nest_.apply(expr.as<Apply>()->op, first, nest_.convert(lower(expr.operands[1]), DType::int32));
  };
}

std::optional<Reg> Lowering::gather(ExprId id) {
  const Expr& expr = program_[id];
  const Load& load = *expr.as<Load>();
  const BufferId buffer = builder_.buffers[load.array];
  const Buffer info = builder_.plan.buffers[buffer];
  double span = 0;
  for (std::size_t axis = 0; axis < info.shape.size(); ++axis)
    span += static_cast<double>(info.shape[axis]) * std::max(1.0, std::abs(static_cast<double>(info.strides[axis])));
  // The statement's own element shares its tests with the store.
  if (program_[expr.operands.back()].formula || load.array == program_.statements[builder_.statement].array ||
      !serial_.empty() || builder_.size(buffer) == 0 || span >= far || builder_.tuning.wide != 0 ||
      nest_.point_count() < builder_.tuning.special_work)
    return std::nullopt;
  std::vector<std::function<Reg()>> subscripts;
  for (const ExprId subscript : expr.operands) {
    const auto own = narrowed(subscript, true);
    if (!own) return std::nullopt;
    subscripts.push_back(*own);
  }

  nest_.note_gather();
  std::vector<Reg> values;
  for (const auto& subscript : subscripts) values.push_back(subscript());
  const auto word = [&](Reg value, DType type = DType::uint32) { return nest_.convert(value, type); };
  const bool records = !speculative_ && builder_.can_fail() && !load.covered;
  Reg offset = word(nest_.size(0), DType::int32);
  std::optional<Reg> inside;
  const auto pair = pair_of(id);
  for (std::size_t axis = 0; axis < values.size(); ++axis) {
    const Site site{builder_.statement, id, axis};
    const ExprId subscript = expr.operands[axis];
    const bool is_paired = pair && axis + 1 == values.size();
    Reg position =
        is_paired ? nest_.apply(Op::subtract, values[axis], nest_.literal(pair->place, DType::int32)) : values[axis];
    note_strides(subscript, static_cast<double>(info.strides[axis]) * bytes_of(info.type));
    const bool is_tested = needs_test(site, subscript, info.shape[axis]);
    if (is_tested) {
      const Reg limit = measure(load.array, axis, false, info.shape[axis]);
      const Reg test = nest_.apply(Op::less, word(values[axis]), word(limit));
      if (records) branch(nest_.apply(Op::invert, test), [&] { fault(site, lower(subscript), limit); });
      inside = inside ? nest_.apply(Op::bit_and, *inside, test) : test;
    }
    if (is_tested || (is_paired && builder_.can_fail())) {
      // A bad subscript reads the last element, or the last pair.
      const Reg limit = measure(load.array, axis, false, info.shape[axis]);
      const Reg last = word(
          nest_.apply(Op::subtract, limit, is_paired ? nest_.literal(std::int64_t{2}, DType::int64) : nest_.size(1)));
      position = word(nest_.apply(Op::min, word(position), last), DType::int32);
    }
    const Reg stride = word(measure(load.array, axis, true, info.strides[axis]), DType::int32);
    offset = nest_.apply(Op::add, offset, nest_.apply(Op::multiply, position, stride));
  }
  const auto from_pair = [&](std::map<ExprId, Reg>& pairs) {
    if (!pairs.contains(pair->first))
      pairs[pair->first] = counted(nest_.emit(Code::load_pair, DType::uint64, {offset}, pointer(buffer)), id);
    // g++ would pass a pack of two through memory.
    const Reg bits = nest_.apply(Op::shift_right, pairs[pair->first], nest_.literal(32 * pair->place, DType::uint64));
    const Reg element = nest_.emit(Code::unpack, expr.type, {word(bits)});
    nest_.last().bits[0] = static_cast<std::uint64_t>(info.type);
    return element;
  };
  const Reg value =
      pair ? from_pair(root_.value().pairs) : counted(nest_.emit(Code::load, expr.type, {offset}, pointer(buffer)), id);
  return inside && !(records && loses_values()) ? nest_.emit(Code::mask, nest_.type_of(value), {*inside, value})
                                                : value;
}

Reg Lowering::conversion(const Expr& expr) {
  // Few processors convert 64-bit integers in vectors.
  const auto bounds = is_inexact(expr.type) && program_[expr.operands[0]].type == DType::int64 &&
                              nest_.point_count() >= builder_.tuning.special_work
                          ? bounds_.of(expr.operands[0])
                          : std::nullopt;
  const Reg value = lower(expr.operands[0]);
  return nest_.convert(bounds ? nest_.convert(value, DType::int32) : value, expr.as<Convert>()->to);
}

}  // namespace ricci
