#include "derive/versions.hpp"

namespace ricci {

void number_versions(Program& program, const std::function<void(Statement&, const Versions&)>& finish) {
  const std::vector<Block> blocks = std::exchange(program.blocks, {});
  const auto new_version = [&] { return static_cast<VersionId>(program.version_count++); };
  Versions versions;
  while (versions.size() < program.arrays.size()) versions.add(new_version());
  std::vector<Statement>& statements = program.statements;
  std::vector<ArrayId> carried;
  for (std::size_t k = 0; k < statements.size(); ++k) {
    Statement& statement = statements[k];
    if (statement.block && (program.blocks.empty() || program.blocks.back().end <= k)) {
      Block& block = program.blocks.emplace_back(Block{blocks[*statement.block].index, k, k, {}});
      for (carried.clear(); block.end < statements.size() && statements[block.end].block == statement.block;
           ++block.end) {
        const ArrayId array = statements[block.end].array;
        if (contains(carried, array)) continue;
        carried.push_back(array);
        const VersionId initial = std::exchange(versions[array], new_version());
        block.state.push_back({initial, versions[array], {}});
      }
    }
    statement.previous = std::exchange(versions[statement.array], statement.result = new_version());
    if (statement.block) {
      statement.block = program.blocks.size() - 1;
      program.blocks.back()
          .state[std::find(carried.begin(), carried.end(), statement.array) - carried.begin()]
          .leaving = statement.result;
    }
    finish(statement, versions);
  }
}

}  // namespace ricci
