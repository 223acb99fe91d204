#pragma once

#include "schedule/contraction/contraction.hpp"
#include "schedule/contraction/tile_sources.hpp"

namespace ricci {

/// How a tile's two factors get to the matrix instructions.
class TileFactors {
 public:
  /// None unless those instructions can take the tile's pairs. It plans any map that lays a factor out.
  [[nodiscard]] static std::optional<TileFactors> of(PlanBuilder& builder, const Assignment& assignment,
                                                     const PlanPart& plan_part);

  /// Whether the index must be the last dimension of its group.
  [[nodiscard]] bool is_last(IndexId index) const;
  /// Whether a GPU can copy both factors with no registers, if their addresses are aligned.
  [[nodiscard]] bool are_copied() const { return is_copied(0, stagings_[0].run) && is_copied(1, stagings_[1].run); }
  [[nodiscard]] std::int64_t most_depth() const { return factors_.most_depth; }

  /// Adds the functions, after those that stage the tile's own sides.
  void lower(Nest& nest, Lowering& lowering, skeletons::Tile& tile) const;

 private:
  /// One way to stage a side.
  struct Staging {
    double cost = HUGE_VAL;
    std::optional<IndexId> run{};  ///< none, if there is no source
    IndexId last_place{};
    bool lanes_along_runs = false;
    bool is_laid_out = false;
  };

  TileFactors(PlanBuilder& builder, const Assignment& assignment, const MatrixFactors& factors);

  [[nodiscard]] const std::vector<IndexId>& places(std::size_t side) const {
    return side == 0 ? sides_.axes.rows : sides_.axes.columns;
  }
  [[nodiscard]] double count(const std::vector<IndexId>& indices) const;
  [[nodiscard]] std::vector<IndexId> indices_of(std::size_t side) const;
  [[nodiscard]] bool is_copied(std::size_t side, std::optional<IndexId> run) const;
  [[nodiscard]] Staging cheapest(std::size_t side, IndexId last_depth) const;
  [[nodiscard]] Staging in_runs(std::size_t side, IndexId run, IndexId last_place, IndexId last_depth) const;
  [[nodiscard]] Staging laid_out(std::size_t side, IndexId last_depth) const;
  [[nodiscard]] std::optional<std::array<ExprId, 2>> band() const;
  void choose_stagings();
  void lay_out(std::size_t side, const Statement& reader, const PlanPart& plan_part);

  PlanBuilder& builder_;
  const TileSides& sides_;
  MatrixFactors factors_;
  std::array<std::optional<TileSource>, 2> sources_;
  std::array<Staging, 2> stagings_;
  std::optional<IndexId> last_depth_;
};

}  // namespace ricci
