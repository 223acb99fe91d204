#include "derive/slabs/slabs.hpp"

#include "derive/slabs/pieces.hpp"

namespace ricci {
namespace {

using slabs::Piece;
using slabs::Pieces;

bool is_plain_sum(const Piece& piece) {
  return piece.kind == Piece::Kind::fold && piece.reduce.reducer == Reducer::sum && !piece.shift;
}

/// Writes what one pass does in one slab. The narrower one, which has no loop, goes first and starts the plain sums.
class SlabWriter {
 public:
  SlabWriter(ProgramBuilder& builder, const Pieces& pieces, ExprId first, std::int64_t width, bool starts)
      : builder_(builder),
        program_(builder.program),
        exprs_(builder.exprs),
        pieces_(pieces),
        first_(first),
        width_(width),
        starts_(starts) {}

  Items run(std::size_t pass) && {
    const std::vector<const Piece*> pieces = pieces_.in_pass(program_, pass);
    const std::set<ArrayId> read = arrays_read_by(pieces);
    for (const Piece* const piece : pieces) {
      if (piece->shift) risen_[piece->shift->maximum];
      if (piece->kind == Piece::Kind::slice && read.contains(piece->statement.array))
        axes_[piece->statement.array] = piece->axis(exprs_);
    }
    const std::set<ArrayId> wanted = wanted_beyond(pass);
    for (const Piece* const piece : pieces) {
      piece->kind == Piece::Kind::pick ? add_pick(*piece) : add(*piece);
      const ArrayId target = piece->statement.array;
      if (piece->kind == Piece::Kind::slice && axes_.contains(target) && wanted.contains(target)) copy_out(target);
    }
    for (const auto& [maximum, risen] : risen_) {
      const std::vector<IndexId> indices = builder_.add_indices(maximum);
      const std::vector<ExprId> element = builder_.values_of(indices);
      items_.emplace_back(builder_.statement(maximum, element, builder_.load(risen, element), indices));
    }
    change_statements(items_, [](Statement& statement) {
      statement.is_safe = true;
      statement.must_not_collide = false;
      statement.turn = {};
    });
    return std::move(items_);
  }

 private:
  [[nodiscard]] std::set<ArrayId> arrays_read_by(const std::vector<const Piece*>& pieces) const {
    std::set<ArrayId> read;
    for (const Piece* const piece : pieces) read.merge(arrays_read(program_, Items{piece->statement}));
    return read;
  }

  [[nodiscard]] std::set<ArrayId> wanted_beyond(std::size_t pass) const {
    std::set<ArrayId> wanted = arrays_read(program_, pieces_.after);
    wanted.insert(program_.results.begin(), program_.results.end());
    for (const Piece& piece : pieces_.all) {
      if (piece.kind == Piece::Kind::whole) wanted.merge(arrays_read_by({&piece}));
    }
    for (std::size_t later = pass + 1; later <= pieces_.last_pass(); ++later)
      wanted.merge(arrays_read_by(pieces_.in_pass(program_, later)));
    return wanted;
  }

  void copy_out(ArrayId array) {
    const std::vector<IndexId> indices = builder_.add_indices(slab_of(array));
    std::vector<ExprId> element = builder_.values_of(indices);
    const ExprId value = builder_.load(slab_of(array), element);
    element[axes_.at(array)] = exprs_.apply(Op::add, first_, element[axes_.at(array)]);
    items_.emplace_back(builder_.statement(array, element, value, indices));
  }

  ArrayId slab_of(ArrayId table) {
    if (slabs_.contains(table)) return slabs_[table];
    const ArrayInfo info = program_.arrays[table];
    std::vector<std::int64_t> shape = builder_.sizes.shape(table);
    shape[axes_.at(table)] = width_;
    slabs_[table] = builder_.add_array("slab of " + info.name, info.type, shape);
    program_.arrays[slabs_[table]].half = info.half;
    program_.arrays[slabs_[table]].is_slab = pieces_.tables.contains(table);
    return slabs_[table];
  }

  ExprId in_slab(const Expr& load, ExprId position) {
    const ArrayId table = load.as<Load>()->array;
    std::vector<ExprId> subscripts = load.operands;
    subscripts[axes_.at(table)] = position;
    return exprs_.make(Load{slab_of(table), {}, load.as<Load>()->covered}, load.type, subscripts, load.span);
  }

  void add_pick(const Piece& pick) {
    Statement statement = pick.statement;
    builder_.span = statement.span;
    const Expr& load = exprs_[statement.value];
    const ArrayId table = load.as<Load>()->array;
    const ExprId position = exprs_.apply(Op::subtract, load.operands[axes_.at(table)], first_);
    const ExprId is_here = exprs_.both(std::exchange(statement.filter, program_.always),
                                       builder_.in_bounds(slab_of(table), axes_.at(table), position));
    statement.value =
        exprs_.select(is_here, in_slab(load, position), builder_.load(statement.array, statement.subscripts));
    items_.emplace_back(std::move(statement));
  }

  void add(const Piece& piece) {
    Statement statement = piece.statement;
    builder_.span = statement.span;
    const IndexId cut = piece.cut.value();
    const IndexId own = builder_.add_index(width_);
    program_.indices[own].name = program_.indices[cut].name;
    changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
      return axes_.contains(exprs_[id].as<Load>()->array) ? in_slab(exprs_[id], exprs_.index(own)) : id;
    })(statement);
    if (axes_.contains(statement.array)) {
      statement.subscripts[axes_.at(statement.array)] = exprs_.index(own);
      statement.array = slab_of(statement.array);
    }
    Substitution(program_, {{cut, exprs_.apply(Op::add, first_, exprs_.index(own))}}).change_parts(statement);
    for (Loop& loop : statement.loops) loop.index = loop.index == cut ? own : loop.index;
    if (piece.kind == Piece::Kind::fold) {
      Reduce reduce = piece.reduce;
      std::ranges::replace(reduce.indices, cut, own);
      fold(statement, std::move(reduce), piece);
    }
    items_.emplace_back(std::move(statement));
  }

  /// Turns a statement of items into one that joins them to its target.
  void fold(Statement& statement, Reduce reduce, const Piece& piece) {
    const std::optional<Piece::Shift>& shift = piece.shift;
    const Op op = operation_of(reduce.reducer);
    ExprId total = builder_.load(statement.array, statement.subscripts);
    if (shift) {
      Rewrite risen = changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
        return exprs_[id].as<Load>()->array == shift->maximum
                   ? builder_.load(risen_[shift->maximum], exprs_[id].operands)
                   : id;
      });
      statement.value = risen(statement.value);
      total = rescaled(total, shift->value, risen(shift->value));
    }
    const ExprId items = make_reduce(program_, std::move(reduce), statement.value,
                                     std::exchange(statement.filter, program_.always), statement.span);
    statement.value = Substitution(program_).rebind(items);
    if (!starts_ || !is_plain_sum(piece)) statement.value = exprs_.apply(op, total, statement.value);
    if (!risen_.contains(statement.array)) return;
    const ArrayInfo info = program_.arrays[statement.array];
    const ArrayId maximum = statement.array;
    statement.array = risen_[maximum] =
        builder_.add_array("next " + info.name, info.type, builder_.sizes.shape(maximum));
  }

  /// A sum of exponentials, once their shift has risen. If it was -inf then so were all the scores, whose differences
  /// from it have no value, but which are now worth nothing.
  ExprId rescaled(ExprId total, ExprId before, ExprId after) {
    const DType type = exprs_[total].type;
    const ExprId factor = exprs_.apply(Op::exp, exprs_.apply(Op::subtract, before, after));
    const ExprId had_scores = exprs_.apply(Op::not_equal, before, exprs_.literal(lowest(type), type));
    return exprs_.select(exprs_.apply(Op::equal, before, after), total,
                         builder_.only_if(had_scores, exprs_.apply(Op::multiply, total, factor)));
  }

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  const Pieces& pieces_;
  /// Of the arrays that have a slab: the tables, and the slices that this pass reads, which can then stay in registers.
  slabs::Axes axes_ = pieces_.tables;
  ExprId first_;
  std::int64_t width_;
  bool starts_;
  std::map<ArrayId, ArrayId> slabs_;
  std::map<ArrayId, ArrayId> risen_;  ///< each maximum that shifts a sum, with this slab's items too
  Items items_;
};

/// Of the totals that each slab updates, and of what each reads that does not move along with it.
double bytes_in_each_slab(ProgramBuilder& builder, const std::vector<const Piece*>& pieces) {
  const Program& program = builder.program;
  std::set<ArrayId> arrays;
  for (const Piece* const piece : pieces) {
    if (piece->kind == Piece::Kind::fold) arrays.insert(piece->statement.array);
    if (!piece->cut) continue;
    program.exprs.for_each_under(piece->statement.value, [&](const Expr& expr) {
      if (expr.as<Load>() && !contains(expr.free, *piece->cut)) arrays.insert(expr.as<Load>()->array);
    });
  }
  double bytes = 0;
  for (const ArrayId array : arrays)
    bytes += static_cast<double>(builder.sizes.element_count(array)) * bytes_of(program.arrays[array].type);
  return bytes;
}

/// A slab is nearly as large as what each must move besides. None if fewer than two would fit.
std::optional<std::int64_t> width_of(ProgramBuilder& builder, const Pieces& pieces, const Tuning& tuning,
                                     SlabBytes bytes) {
  for (std::size_t pass = 0; pass <= pieces.last_pass(); ++pass)
    bytes.least = std::max(bytes.least,
                           budget::slab_overhead * bytes_in_each_slab(builder, pieces.in_pass(builder.program, pass)));
  const std::int64_t extent = pieces.extent;
  const std::int64_t multiple = extent >= budget::least_slabs * tuning.slab_multiple ? tuning.slab_multiple : 1;
  const double share = std::min(bytes.least / bytes.whole, 1.0 / budget::least_slabs);
  const std::int64_t most =
      std::max<std::int64_t>(std::llround(share * static_cast<double>(extent)) / multiple, 1) * multiple;
  if (extent < 2 * most) return std::nullopt;
  // A narrower last slab needs kernels of its own, and a sliver would be too small for a BLAS.
  for (std::int64_t width = most; 8 * width >= 7 * most; width -= multiple) {
    if (extent % width == 0) return width;
  }
  for (std::int64_t width = most; 4 * width >= 3 * most; width -= multiple) {
    if (extent % width == 0 || extent % width >= most / 4) return width;
  }
  return most;
}

/// The program's items, and how many of its passes compute a table.
std::pair<Items, std::size_t> items_of(ProgramBuilder& builder, const Pieces& pieces, std::int64_t width) {
  Exprs& exprs = builder.exprs;
  Items items = pieces.before;
  std::size_t passes = 0;
  const std::int64_t count = pieces.extent / width;
  const std::int64_t rest = pieces.extent % width;
  for (std::size_t pass = 0; pass <= pieces.last_pass(); ++pass) {
    for (const Piece& piece : pieces.all) {
      if (piece.kind == Piece::Kind::whole && piece.pass == pass) items.emplace_back(piece.statement);
    }
    const std::vector<const Piece*> taken = pieces.in_pass(builder.program, pass);
    if (taken.empty()) continue;
    ++passes;
    for (const Piece* const piece : taken) {
      if (piece->kind != Piece::Kind::fold && piece->kind != Piece::Kind::pick) continue;
      if (rest > 0 && is_plain_sum(*piece)) continue;
      Statement& start = *items.emplace_back(piece->statement).statement();
      const DType type = exprs[start.value].type;
      start.value = exprs.literal(piece->cut ? start_of(piece->reduce, type) : Scalar{false}, type);
      start.filter = builder.program.always;
    }
    if (rest > 0)
      std::ranges::move(SlabWriter(builder, pieces, exprs.given(count * width), rest, true).run(pass),
                        std::back_inserter(items));
    const IndexId slab = builder.add_index("slab", exprs.range_to(exprs.given(count)));
    builder.program.indices[slab].steps_block = builder.program.indices[slab].counts_slabs = true;
    const ExprId first = exprs.apply(Op::multiply, exprs.index(slab), exprs.given(width));
    items.emplace_back(Control{{slab}, SlabWriter(builder, pieces, first, width, false).run(pass)});
  }
  items.insert(items.end(), pieces.after.begin(), pieces.after.end());
  return {std::move(items), passes};
}

}  // namespace

std::vector<InSlabs> in_slabs(const SizedProgram& given, SlabBytes bytes) {
  const Binding& binding = given.binding();
  std::vector<InSlabs> ways;
  const auto largest = slabs::largest_table(given.program, binding);
  for (std::size_t axis = 0; largest && axis < binding.shapes[*largest].size(); ++axis) {
    ProgramCopy copy(given);
    const auto pieces = slabs::find_pieces(copy.builder, binding, axis);
    const auto width = pieces ? width_of(copy.builder, *pieces, given.tuning, bytes) : std::nullopt;
    if (!pieces || !width) continue;
    auto [items, passes] = items_of(copy.builder, *pieces, *width);
    ways.push_back({copy.finish(std::move(items)), passes});
  }
  return ways;
}

}  // namespace ricci
