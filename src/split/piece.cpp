#include "split/piece.hpp"

#include "derive/versions.hpp"
#include "ir/fault.hpp"
#include "ir/memory.hpp"
#include "ir/program_builder.hpp"
#include "ir/verify.hpp"
#include "split/windows.hpp"

namespace ricci::split {
namespace {

std::int64_t wrapping(std::int64_t total, std::int64_t factor, std::int64_t term) {
  return Steps{total, factor, 0}.at(term);
}

/// What the parts of a piece are in the whole program.
struct Origins {
  struct Index {
    IndexId index;
    std::int64_t shift;  ///< the whole's value less the piece's
  };
  struct Window {
    Box box;
    std::vector<std::int64_t> whole_shape;
  };

  std::shared_ptr<const Program> whole;
  std::map<std::size_t, std::pair<Statement, std::size_t>> statements{};  ///< each with its target's port
  std::map<ExprId, std::pair<ExprId, std::size_t>> sites{};               ///< each load with its port
  std::map<IndexId, Index> indices{};
  std::map<std::size_t, Window> windows{};

  /// A pass may since have made twins of the piece's parts, which are known by where they were written.
  template <class Parts, class Id, class IsAlike>
  static const auto& origin_of(const Parts& parts, Id id, IsAlike is_alike) {
    const auto found = parts.contains(id) && is_alike(id)
                           ? parts.find(id)
                           : std::ranges::find_if(parts, is_alike, &Parts::value_type::first);
    RICCI_ASSERT(found != parts.end());
    return found->second;
  }

  Diagnostic operator()(const Program& piece, Fault fault) const {
    std::erase_if(fault.position, [&](const auto& entry) { return piece.indices[entry.first].name.empty(); });
    for (auto& [index, value] : fault.position) {
      const ricci::Index& own = piece.indices[index];
      const Index& origin = origin_of(indices, index, [&](IndexId id) { return piece.indices[id].span == own.span; });
      value += origin.shift;
      index = origin.index;
    }
    const Span span = piece.statements[fault.site.statement].span;
    auto [statement, port] =
        origin_of(statements, fault.site.statement, [&](std::size_t k) { return statements.at(k).first.span == span; });
    if (const auto site = fault.site.expr) {
      const auto is_alike = [&](ExprId id) {
        return piece[id].span == piece[*site].span && piece[id].node.index() == piece[*site].node.index();
      };
      std::tie(fault.site.expr, port) = origin_of(sites, *site, is_alike);
    }
    if (!fault.site.expr || (*whole)[*fault.site.expr].as<Load>()) {
      fault.value = wrapping(fault.value, 1, windows.at(port).box[fault.site.axis].begin);
      fault.extent = windows.at(port).whole_shape[fault.site.axis];
    }
    return describe(*whole, statement, fault);
  }
};

class PieceMaker {
 public:
  PieceMaker(const std::shared_ptr<const Program>& whole, std::span<const Argument> arguments, const Step& step,
             const Box& task)
      : whole_(*whole), sizes_(whole_, arguments), step_(step), windows_(whole_, sizes_, step, task), origins_{whole} {
    for (std::size_t k = 0; k < whole_.arguments.size(); ++k) {
      if (whole_.arguments[k].rank) continue;
      scalars_[k] = arguments_.size();
      arguments_.push_back(arguments[k]);
      piece_.arguments.push_back(whole_.arguments[k]);
    }
  }

  Program run(Role role) {
    piece_.is_derived = true;
    piece_.is_stretch = step_.kind == Step::Kind::scanned;
    piece_.is_trusted = role == Role::summarise || role == Role::carry;
    for (const std::size_t port : step_.ports_in.at(role)) add_window(port);
    builder_ = std::make_unique<ProgramBuilder>(piece_, piece_sizes_.emplace(piece_, arguments_));
    for (const Nest& nest : step_.scripts.at(role)) add_nest(nest);
    number_versions(piece_, [&](Statement& statement, const Versions& versions) { fill_in(statement, versions); });
    piece_.describe_in_whole = [origins = std::make_shared<Origins>(std::move(origins_))](
                                   const Program& piece, const Fault& fault) { return (*origins)(piece, fault); };
    verify(piece_, "make_piece");
    return std::move(piece_);
  }

 private:
  void add_window(std::size_t position) {
    const Port& port = step_.ports[position];
    const Box& box = (origins_.windows[position] = {windows_.of(port), sizes_.shape(port.array)}).box;
    const ArrayInfo& info = whole_.arrays[port.array];
    const ArrayId array = arrays_[position] =
        piece_.arrays.add({info.name, port.type, arguments_.size(), {}, {}, info.span});
    std::vector<std::int64_t> shape;
    for (const Stretch& stretch : box) {
      piece_.arrays[array].shape.push_back(exprs_.make(Extent{array, shape.size()}, DType::int64));
      shape.push_back(stretch.size());
    }
    piece_.arguments.push_back({concat("window ", position), port.type, box.size()});
    arguments_.emplace_back("", dense_view(nullptr, port.type, shape, cpu()));
  }

  void add_nest(const Nest& nest) {
    if (nest.block) {
      const IndexId time = bind(*nest.block);
      piece_.indices[time].steps_block = true;
      piece_.blocks.push_back({{time}});
    }
    for (const Statement& original : nest.statements) {
      const std::size_t port = step_.port_of_target.at(original.array);
      Statement statement = original;
      statement.array = arrays_.at(port);
      statement.block = nest.block ? std::optional(piece_.blocks.size() - 1) : std::nullopt;
      piece_.statements.push_back(std::move(statement));
      origins_.statements[piece_.statements.size() - 1] = {original, port};
    }
  }

  /// Until now, the statement has the whole program's indices and expressions.
  void fill_in(Statement& statement, const Versions& versions) {
    versions_ = versions;
    copies_.clear();
    if (statement.block) {
      const IndexId time = piece_.blocks[*statement.block].index;
      scope_[origins_.indices.at(time).index] = time;
    }
    for (Loop& loop : statement.loops) loop.index = bind(Loop{loop.index});
    const std::size_t port = origins_.statements[&statement - piece_.statements.data()].second;
    statement.subscripts = subscripts_in(port, statement.subscripts);
    statement.value = copy(statement.value);
    statement.filter = copy(statement.filter);
  }

  /// Small numbers, such as lags, are worth a kernel of their own.
  ExprId constant(std::int64_t value) {
    return value >= -16 && value <= 16 ? exprs_.integer(value) : exprs_.given(value);
  }

  /// The new index goes in the loop's own direction.
  IndexId bind(const Loop& loop, std::optional<Range> bounds = std::nullopt) {
    const IndexId index = loop.index;
    const Index& original = whole_.indices[index];
    std::int64_t shift = 0;
    Range range{};
    if (whole_.is_fixed(index)) {
      const Steps steps = sizes_.steps(loop);
      if (windows_.narrows(index)) shift = std::min(steps.start, steps.last());
      const std::int64_t stop = steps.count == 0 ? steps.start : steps.last() + (steps.step > 0 ? 1 : -1);
      range = {constant(steps.start - shift), exprs_.given(stop - shift), exprs_.integer(steps.step)};
    } else {
      const auto [start, stop, step] = bounds.value_or(original.range);
      range = {copy(start), copy(stop), constant(sizes_.integer(step))};
    }
    const IndexId own = scope_[index] =
        piece_.indices.add({original.name, range, original.span, false, original.is_in_order});
    origins_.indices[own] = {index, shift};
    return own;
  }

  [[nodiscard]] std::int64_t shift_of(IndexId own) const { return origins_.indices.at(own).shift; }

  std::vector<ExprId> subscripts_in(std::size_t port, const std::vector<ExprId>& subscripts) {
    std::vector<ExprId> moved;
    for (const ExprId subscript : subscripts) {
      const std::int64_t begin = origins_.windows.at(port).box[moved.size()].begin;
      const auto form = sizes_.affine(subscript);
      ExprId value = form ? exprs_.integer(0) : copy(subscript);
      std::int64_t offset = wrapping(form ? form->constant : 0, -1, begin);
      for (const auto& [index, coefficient] : form.value_or(Affine{}).coefficients) {
        const IndexId own = scope_.at(index);
        value = exprs_.apply(Op::add, value, exprs_.apply(Op::multiply, constant(coefficient), exprs_.index(own)));
        offset = wrapping(offset, coefficient, shift_of(own));
      }
      moved.push_back(exprs_.apply(Op::add, value, constant(offset)));
    }
    return moved;
  }

  ExprId copy(ExprId id) {
    std::pair<ExprId, std::vector<IndexId>> key = {id, {}};
    for (const IndexId index : whole_[id].free) key.second.push_back(scope_.at(index));
    if (const auto known = copies_.find(key); known != copies_.end()) return known->second;
    return copies_[key] = copy_anew(id);
  }

  ExprId copy_anew(ExprId id) {
    const Expr& expr = whole_[id];
    if (expr.as<Extent>()) return exprs_.given(sizes_.integer(id));
    if (const auto* scalar = expr.as<HostScalar>())
      return exprs_.make(HostScalar{scalars_.at(scalar->argument)}, expr.type);
    if (const auto* value = expr.as<IndexValue>()) {
      const IndexId own = scope_.at(value->index);
      return exprs_.apply(Op::add, exprs_.index(own), exprs_.given(shift_of(own)));
    }
    if (const auto* load = expr.as<Load>()) {
      const std::size_t port = step_.port_of_load.at(id);
      const ExprId made =
          exprs_.make(Load{arrays_.at(port), versions_[arrays_.at(port)], load->covered && !piece_.is_trusted},
                      expr.type, subscripts_in(port, expr.operands), expr.span);
      origins_.sites.emplace(made, std::pair(id, port));
      return made;
    }
    if (const auto* reduce = expr.as<Reduce>()) return copy_reduction(expr, *reduce);
    std::vector<ExprId> operands;
    for (const ExprId operand : expr.operands) {
      operands.push_back(copy(operand));
      if (expr.as<Select>() && piece_[operands[0]].as<Literal>())
        return copy(expr.operands[exprs_.is_true(operands[0]) ? 1 : 2]);
    }
    const ExprId made = builder_->settled(exprs_.make(expr.node, expr.type, std::move(operands), expr.span));
    if (expr.as<Require>()) origins_.sites.emplace(made, std::pair(id, 0));
    return made;
  }

  ExprId copy_reduction(const Expr& expr, Reduce reduce) {
    const auto position = is_sequence(reduce.reducer) ? std::optional(copy(expr.operands.back())) : std::nullopt;
    const std::map<IndexId, IndexId> outside = scope_;
    std::vector<IndexId> own;
    for (const IndexId index : reduce.indices) own.push_back(bind({index}, range_of(expr, own.size())));
    piece_.indices[own[0]].is_searched = reduce.reducer == Reducer::bisect;
    const ExprId body = copy(expr.operands[0]);
    reduce.indices = own;
    const ExprId made = make_reduce(piece_, reduce, body, copy(expr.operands[1]), expr.span, position);
    scope_ = outside;
    return gives_index(reduce.reducer) ? exprs_.apply(Op::add, made, exprs_.given(shift_of(own[0]))) : made;
  }

  const Program& whole_;
  Sizes sizes_;
  const Step& step_;
  Windows windows_;
  Origins origins_;
  Program piece_;
  Exprs& exprs_ = piece_.exprs;
  std::vector<Argument> arguments_;
  std::optional<Sizes> piece_sizes_;
  std::unique_ptr<ProgramBuilder> builder_;
  std::map<std::size_t, std::size_t> scalars_;  ///< the piece's position for each of the whole's
  std::map<std::size_t, ArrayId> arrays_;       ///< by port
  Versions versions_;
  std::map<IndexId, IndexId> scope_;
  std::map<std::pair<ExprId, std::vector<IndexId>>, ExprId> copies_;
};

}  // namespace

Program make_piece(const std::shared_ptr<const Program>& whole, std::span<const Argument> arguments, const Step& step,
                   Role role, const Box& task) {
  return PieceMaker(whole, arguments, step, task).run(role);
}

}  // namespace ricci::split
