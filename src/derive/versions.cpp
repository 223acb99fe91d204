#include "derive/versions.hpp"

#include <utility>

namespace ricci {

void number_versions(Program& program, const std::function<void(Statement&, const Versions&)>& finish) {
  const std::vector<Block> blocks = std::exchange(program.blocks, {});
  Versions versions;
  while (versions.size() < program.arrays.size()) versions.add(program.new_version());

  std::vector<Statement>& statements = program.statements;
  for (std::size_t k = 0; k < statements.size(); ++k) {
    Statement& statement = statements[k];
    if (statement.block && (program.blocks.empty() || program.blocks.back().end <= k)) {
      Block& block = program.blocks.emplace_back(Block{{blocks[*statement.block].index}, k, k});
      for (; block.end < statements.size() && statements[block.end].block == statement.block; ++block.end) {
        const ArrayId array = statements[block.end].array;
        if (any_of(block.state, [&](const Carried& known) { return known.array == array; })) continue;
        const VersionId initial = std::exchange(versions[array], program.new_version());
        block.state.push_back({array, initial, versions[array], {}});
      }
    }
    statement.previous = std::exchange(versions[statement.array], statement.result = program.new_version());
    if (statement.block) {
      statement.block = program.blocks.size() - 1;
      for (Carried& carried : program.blocks.back().state) carried.leaving = versions[carried.array];
    }
    finish(statement, versions);
  }
}

}  // namespace ricci
