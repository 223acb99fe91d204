#pragma once

#include "lower/nest.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// Each adds the launches of a lowered recurrence. The first runs it in order.
void schedule_serial_rows(PlanBuilder& builder, Nest& nest, ScanConfig config, std::int64_t head,
                          std::string_view purpose);
/// Returns how many parts of a row have totals of their own.
std::int64_t schedule_scan(PlanBuilder& builder, Nest& nest, ScanConfig config, std::int64_t head,
                           std::string_view purpose);

/// Gives each access that a GPU stages a plane of the slots, which hold `lanes` neighbouring steps or rows.
void lay_out_slots(Nest& nest, ScanConfig& config, int lanes);

/// Whether a scan would be faster than running in order.
[[nodiscard]] bool scan_pays(const PlanBuilder& builder, const Nest& nest, std::int64_t run_bytes);

}  // namespace ricci
