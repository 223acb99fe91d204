#include "split/windows.hpp"

#include <limits>

#include "ir/arithmetic.hpp"
#include "ir/uses.hpp"
#include "tuning/tuning.hpp"

namespace ricci::split {
namespace {

constexpr Interval anywhere = {std::numeric_limits<std::int64_t>::min(), std::numeric_limits<std::int64_t>::max()};

/// For an operation that is monotonic in each operand, unless it overflows.
template <class Operation>
Interval at_corners(Interval a, Interval b, Operation overflows) {
  Interval result{anywhere.high, anywhere.low};
  for (const std::int64_t x : {a.low, a.high}) {
    for (const std::int64_t y : {b.low, b.high}) {
      std::int64_t value = 0;
      if (overflows(x, y, &value)) return anywhere;
      result = {std::min(result.low, value), std::max(result.high, value)};
    }
  }
  return result;
}

Interval difference(Interval a, Interval b) {
  return at_corners(a, b, [](auto x, auto y, auto* z) { return __builtin_sub_overflow(x, y, z); });
}

Interval verdict(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

bool lie_together(Sizes& sizes, const std::vector<ExprId>& one, const std::vector<ExprId>& other) {
  return std::equal(one.begin(), one.end(), other.begin(), [&](ExprId a, ExprId b) {
    const auto x = sizes.affine(a);
    const auto y = sizes.affine(b);
    if (!x || !y || x->coefficients != y->coefficients) return a == b;
    const Interval gap = difference({x->constant, x->constant}, {y->constant, y->constant});
    return gap.low >= -budget::window_gap && gap.high <= budget::window_gap;
  });
}

bool meet(const Box& a, const Box& b) {
  return std::equal(a.begin(), a.end(), b.begin(),
                    [](const Stretch& x, const Stretch& y) { return x.begin < y.end && y.begin < x.end; });
}

class PortFinder {
 public:
  PortFinder(const Program& program, Sizes& sizes, Step& step) : program_(program), sizes_(sizes), step_(step) {}

  void run() {
    for_each_statement([&](Role role, const Statement& statement) {
      const auto [port, is_new] = step_.port_of_target.emplace(statement.array, step_.ports.size());
      if (is_new) step_.ports.push_back({statement.array, program_.arrays[statement.array].type});
      add(role, port->second, statement.subscripts);
    });
    Windows whole(program_, sizes_, Step{}, {});
    for (const Port& port : step_.ports) written_.push_back(whole.of(port));
    for (const Statement& statement : step_.own.statements)
      step_.ports[step_.port_of_target.at(statement.array)].writes.push_back(statement.subscripts);

    for_each_statement([&](Role role, const Statement& statement) {
      for (const Use& use : uses_in(program_, statement)) {
        const Expr& load = program_[use.expr];
        if (!load.as<Load>()) continue;
        if (!step_.port_of_load.contains(use.expr)) step_.port_of_load[use.expr] = port_for(load, whole);
        add(role, step_.port_of_load[use.expr], load.operands);
      }
    });
    if (all_of(step_.dimensions, [](const Dimension& dimension) { return dimension.is_independent; })) return;
    for (Port& port : step_.ports) {
      if (step_.port_of_target.contains(port.array)) port.type = computed(port.type);
    }
  }

 private:
  void for_each_statement(const std::function<void(Role, const Statement&)>& visit) const {
    for (const auto& [role, script] : step_.scripts) {
      for (const Nest& nest : script) {
        for (const Statement& statement : nest.statements) visit(role, statement);
      }
    }
  }

  std::size_t port_for(const Expr& load, Windows& whole) {
    const ArrayId array = load.as<Load>()->array;
    for (std::size_t k = 0; k < step_.ports.size(); ++k) {
      const Port& port = step_.ports[k];
      if (port.array != array) continue;
      if (k < written_.size()
              ? contains(port.writes, load.operands) || meet(written_[k], whole.around(array, {load.operands}))
              : lie_together(sizes_, port.accesses[0], load.operands))
        return k;
    }
    step_.ports.push_back({array, program_.arrays[array].type});
    return step_.ports.size() - 1;
  }

  void add(Role role, std::size_t port, const std::vector<ExprId>& subscripts) {
    if (!contains(step_.ports[port].accesses, subscripts)) step_.ports[port].accesses.push_back(subscripts);
    if (!contains(step_.ports_in[role], port)) step_.ports_in[role].push_back(port);
  }

  const Program& program_;
  Sizes& sizes_;
  Step& step_;
  std::vector<Box> written_;  ///< by all the tasks, for each of the first ports
};

}  // namespace

void add_ports(const Program& program, Sizes& sizes, Step& step) { PortFinder(program, sizes, step).run(); }

void for_each_task(const std::vector<Dimension>& dimensions, const std::function<void(const Box&)>& visit) {
  Box task;
  const std::function<void()> extend = [&] {
    if (task.size() == dimensions.size()) return visit(task);
    const Edges& edges = dimensions[task.size()].edges;
    for (std::size_t k = 1; k < edges.size(); ++k) {
      task.push_back({edges[k - 1], edges[k]});
      extend();
      task.pop_back();
    }
  };
  extend();
}

std::int64_t size_of(const Box& box) {
  std::vector<std::int64_t> shape;
  for (const Stretch& stretch : box) shape.push_back(stretch.size());
  return saturating_product(shape);
}

Windows::Windows(const Program& program, Sizes& sizes, const Step& step, const Box& task)
    : program_(program), sizes_(sizes) {
  for (std::size_t k = 0; k < task.size(); ++k) {
    const Dimension& dimension = step.dimensions[k];
    const Steps all = sizes.steps(Loop{dimension.indices[0], dimension.backward});
    const Steps some{all.at(task[k].begin), all.step, task[k].size()};
    for (const IndexId index : dimension.indices) narrow(index, dimension.backward ? some.reversed() : some);
    if (!step.ends || k + 1 < task.size()) continue;
    narrow(step.ends->first, {some.start, 1, 1});
    narrow(step.ends->second, {some.at(some.count), 1, 1});
  }
}

Windows::~Windows() {
  for (const IndexId index : narrowed_) sizes_.narrow(index, std::nullopt);
}

void Windows::narrow(IndexId index, const Steps& steps) {
  sizes_.narrow(index, steps);
  narrowed_.push_back(index);
}

Box Windows::around(ArrayId array, const std::vector<std::vector<ExprId>>& accesses) {
  Box box;
  for (const std::int64_t extent : sizes_.shape(array)) {
    Stretch stretch{extent, 0};
    for (const std::vector<ExprId>& subscripts : accesses) {
      const auto [low, high] = reach(subscripts[box.size()]);
      if (high < 0 || low >= extent) continue;
      stretch.begin = std::min(stretch.begin, std::max<std::int64_t>(low, 0));
      stretch.end = std::max(stretch.end, std::min(high, extent - 1) + 1);
    }
    box.push_back(stretch.size() > 0 ? stretch : Stretch{});
  }
  return box;
}

Interval Windows::reach(ExprId id) {
  const Expr& expr = program_[id];
  if (expr.type != DType::int64 && expr.type != DType::boolean) return anywhere;
  if (expr.uniform()) return {sizes_.integer(id), sizes_.integer(id)};
  if (const auto form = sizes_.affine(id)) {
    if (const auto exact = sizes_.interval(*form)) return *exact;
  }
  if (const auto known = known_.find(id); known != known_.end()) return known->second;

  Interval found = anywhere;
  if (expr.as<IndexValue>()) {
    found = reach_of_index(expr.free[0]);
  } else if (expr.as<Sequence>()) {
    found = reach(expr.operands.back());
  } else if (expr.as<Select>()) {
    const Interval test = reach(expr.operands[0]);
    const Interval a = reach(expr.operands[test.high == 0 ? 2 : 1]);
    const Interval b = reach(expr.operands[test.low == 1 ? 1 : 2]);
    found = {std::min(a.low, b.low), std::max(a.high, b.high)};
  } else if (expr.as<Apply>() && program_[expr.operands[0]].type == DType::int64) {
    found = reach_of_operation(expr);
  }
  return known_[id] = found;
}

Interval Windows::reach_of_index(IndexId index) {
  const Range& range = program_.indices[index].range;
  const Interval start = reach(range.start);
  const Interval stop = reach(range.stop);
  if (sizes_.integer(range.step) > 0) return {start.low, stop.high > start.low ? stop.high - 1 : start.low};
  return {stop.low < start.high ? stop.low + 1 : start.high, start.high};
}

Interval Windows::reach_of_operation(const Expr& expr) {
  const Op op = expr.as<Apply>()->op;
  const Interval a = reach(expr.operands.front());
  const Interval b = reach(expr.operands.back());
  const auto by = [&](Op other, std::int64_t x, std::int64_t y) {
    return to_int64(compute(other, DType::int64, x, y));
  };
  const auto monotonic = [&] {
    return at_corners(a, b, [&](auto x, auto y, auto* z) { return *z = by(op, x, y), false; });
  };
  const bool are_same = a.low == b.high && a.high == b.low;
  const bool are_apart = a.high < b.low || b.high < a.low;
  switch (op) {
    case Op::add: return at_corners(a, b, [](auto x, auto y, auto* z) { return __builtin_add_overflow(x, y, z); });
    case Op::multiply: return at_corners(a, b, [](auto x, auto y, auto* z) { return __builtin_mul_overflow(x, y, z); });
    case Op::subtract: return difference(a, b);
    case Op::negate: return difference({0, 0}, a);
    case Op::abs:
      if (a.low == anywhere.low) return anywhere;
      return {std::max<std::int64_t>({a.low, -a.high, 0}), std::max(-a.low, a.high)};
    case Op::min:
    case Op::max:
    case Op::less:
    case Op::less_equal: return monotonic();
    case Op::equal: return verdict(are_same, are_apart);
    case Op::not_equal: return verdict(are_apart, are_same);
    case Op::floor_divide: return b.low > 0 ? monotonic() : anywhere;
    case Op::shift_right: return b.low >= 0 ? monotonic() : anywhere;
    case Op::modulo:
      if (b.low <= 0) return anywhere;
      if (b.low == b.high && by(Op::floor_divide, a.low, b.low) == by(Op::floor_divide, a.high, b.low))
        return monotonic();
      return {0, b.high - 1};
    default: return anywhere;
  }
}

}  // namespace ricci::split
