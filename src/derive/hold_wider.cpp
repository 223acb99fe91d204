#include "derive/hold_wider.hpp"

#include <set>

#include "ir/dependence.hpp"
#include "ir/substitute.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

class Widener {
 public:
  Widener(Program& program, ArrayId array) : program_(program), array_(array), half_(program.arrays[array].type) {}

  void run() {
    std::vector<Statement>& statements = program_.statements;
    // A statement that carries its own values compares them as it has them, so those before it must round.
    std::size_t first_unrounded = 0;
    for (std::size_t k = 0; k < statements.size(); ++k) {
      if (carries_it(k) && read_by(statements[k]).exactly) first_unrounded = unit_start(k);
    }
    bool is_needed = false;
    std::optional<std::size_t> loses_bits;
    for (std::size_t k = first_unrounded; k < statements.size(); ++k) {
      is_needed = is_needed || (loses_bits && *loses_bits < unit_start(k) && read_by(statements[k]).inexactly);
      if (!loses_bits && statements[k].array == array_ && !is_rounded(statements[k].value)) loses_bits = k;
    }
    if (!is_needed) return;

    for (std::size_t k = 0; k < statements.size(); ++k) {
      if (carries_it(k)) continue;
      round_exact_reads(statements[k]);
      if (k < first_unrounded && statements[k].array == array_)
        statements[k].value = program_.exprs.convert(statements[k].value, half_);
    }
    program_.arrays[array_].half = std::exchange(program_.arrays[array_].type, DType::float32);
    for (ArrayId& result : program_.results) {
      if (result == array_) result = add_rounded_copy();
    }
  }

 private:
  struct Reading {
    bool exactly = false;
    bool inexactly = false;
  };

  [[nodiscard]] std::size_t unit_start(std::size_t position) const {
    const std::vector<std::size_t> around = blocks_around(program_, program_.statements[position]);
    return around.empty() ? position : program_.blocks[around[0]].first;
  }

  /// Whether the statement may read what it, or its block, has written to the array.
  [[nodiscard]] bool carries_it(std::size_t position) const {
    const Statement& statement = program_.statements[position];
    if (statement.block) {
      return any_of(program_.blocks[blocks_around(program_, statement)[0]].state,
                    [&](const Carried& carried) { return carried.array == array_; });
    }
    return statement.array == array_ && reads(program_, statement, array_) &&
           independent_indices(program_, statement).size() < statement.loops.size();
  }

  [[nodiscard]] Reading read_by(const Statement& statement) const {
    Reading reading;
    std::set<ExprId> seen;
    for (std::vector<ExprId> pending = parts_of(program_, statement); !pending.empty();) {
      const ExprId id = pending.back();
      const Expr& expr = program_[id];
      pending.pop_back();
      if (expr.formula || !seen.insert(id).second) continue;
      if (!is_inexact(expr.type)) {
        reading.exactly = reading.exactly || program_.exprs.reads(id, array_);
        continue;
      }
      reading.inexactly = reading.inexactly || (expr.as<Load>() && expr.as<Load>()->array == array_);
      pending.insert(pending.end(), expr.operands.begin(), expr.operands.end());
    }
    return reading;
  }

  [[nodiscard]] bool is_rounded(ExprId value) const {
    const Expr& expr = program_[value];
    if (expr.is(Op::detach)) return is_rounded(expr.operands[0]);
    if (const auto* literal = expr.as<Literal>()) return Literal{convert(literal->value, half_)} == *literal;
    if (const auto* load = expr.as<Load>())
      return program_.arrays[load->array].argument && program_.arrays[load->array].type == half_;
    return expr.as<Convert>() && expr.as<Convert>()->to == half_;
  }

  void round_exact_reads(Statement& statement) {
    Rewrite rounded = changing_loads(program_, [&](ExprId /*original*/, ExprId load) {
      return program_[load].as<Load>()->array == array_ ? program_.exprs.convert(load, half_) : load;
    });
    Rewrite(program_, [&](ExprId id) {
      return is_inexact(program_[id].type) ? std::nullopt : std::optional(rounded(id));
    })(statement);
  }

  ArrayId add_rounded_copy() {
    Exprs& exprs = program_.exprs;
    const auto& statements = program_.statements;
    Statement copy = *std::find_if(statements.rbegin(), statements.rend(),
                                   [&](const Statement& statement) { return statement.array == array_; });
    ArrayInfo info{program_.arrays[array_].name, half_, std::nullopt, {}, {statements.size()},
                   program_.arrays[array_].span};
    copy.loops.clear();
    copy.subscripts.clear();
    for (std::size_t axis = 0; axis < program_.arrays[array_].shape.size(); ++axis) {
      const Range range{exprs.integer(0), info.shape.emplace_back(exprs.make(Extent{array_, axis}, DType::int64)),
                        exprs.integer(1)};
      copy.loops.push_back({program_.indices.add({concat("e", axis), range, copy.span})});
      copy.subscripts.push_back(exprs.index(copy.loops.back().index));
    }
    copy.value = exprs.make(Load{array_, copy.result}, DType::float32, copy.subscripts, copy.target_span);
    copy.filter = program_.always;
    copy.must_not_collide = true;
    copy.block.reset();
    copy.previous = program_.new_version();
    copy.result = program_.new_version();
    copy.array = program_.arrays.add(std::move(info));
    return program_.statements.emplace_back(std::move(copy)).array;
  }

  Program& program_;
  ArrayId array_;
  DType half_;
};

}  // namespace

Program hold_wider(Program program) {
  for (const ArrayId array : program.arrays.ids()) {
    if (!program.arrays[array].argument && is_half(program.arrays[array].type)) Widener(program, array).run();
  }
  verify(program, "hold_wider");
  return program;
}

bool ends_in_half(const Program& program, ArrayId array) {
  std::set<ArrayId> seen = {array};
  for (std::vector pending = {array}; !pending.empty();) {
    const ArrayId next = pending.back();
    pending.pop_back();
    const ArrayInfo& info = program.arrays[next];
    if (is_half(info.type) || info.half) continue;
    if (info.argument || contains(program.results, next) || !is_inexact(info.type)) return false;
    for (const Statement& statement : program.statements) {
      if (reads(program, statement, next) && seen.insert(statement.array).second) pending.push_back(statement.array);
    }
  }
  return true;
}

}  // namespace ricci
