#pragma once

#include <ferry/copy/detail/strided/layout_checks.hpp>
#include <ferry/copy/detail/strided/layout_extent.hpp>
#include <ferry/memory/location.hpp>
#include <ferry/multi/detail/address_claims.hpp>
#include <ferry/multi/halo_field.hpp>
#include <ferry/runtime/detail/contexts/bound_stream.hpp>

#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The arrays that a halo plan is bound to, checked: those of the first field by member, then those of the second.
class halo_arrays {
 public:
  halo_arrays(std::size_t rank, std::span<const bound_stream> members) : members_{members}, rank_{rank} {}

  /// Comes first, once.
  void bind(std::span<const halo_field> fields) {
    if (fields.empty()) reject("a halo plan needs at least 1 field, but was given 0");
    for (const halo_field& field : fields) alignments_.push_back(field.alignment_);
    read(fields);
    bound_ = offered_;
  }

  /// Allocates nothing. If it throws, the old arrays stay bound.
  void rebind(std::span<const halo_field> fields) {
    if (fields.size() != field_count()) reject(fields.size(), " fields were given to a plan for ", field_count());
    read(fields);
    for (std::size_t i = 0; i < bound_.size(); ++i) {
      if (offered_[i].width != bound_[i].width || !offered_[i].has_axes_of(bound_[i])) {
        reject(name(i), " (", describe(offered_[i]), ", elements of ", offered_[i].width,
               " bytes) is not laid out as the plan's (", describe(bound_[i]), ", elements of ", bound_[i].width, ")");
      }
    }
    bound_.swap(offered_);
  }

  [[nodiscard]] std::span<const layout> all() const { return {bound_.data(), bound_.size()}; }
  [[nodiscard]] std::size_t field_count() const { return alignments_.size(); }
  [[nodiscard]] std::size_t index(std::size_t field, std::size_t member) const {
    return field * members_.size() + member;
  }
  [[nodiscard]] std::span<const layout> of(std::size_t field) const {
    return all().subspan(index(field, 0), members_.size());
  }
  /// All that may be assumed of the address of any array that the field is ever bound to.
  [[nodiscard]] std::size_t alignment(std::size_t field) const { return alignments_[field]; }

 private:
  [[nodiscard]] std::string name(std::size_t i) const {
    return text("field ", i / members_.size(), " of member ", i % members_.size());
  }

  void read(std::span<const halo_field> fields) {
    offered_.clear();
    for (const halo_field& field : fields) {
      if (field.count_ != members_.size()) {
        reject("field ", &field - fields.data(), " has ", field.count_, " arrays for a group of ", members_.size());
      }
      for (std::size_t member = 0; member < field.count_; ++member) {
        offered_.push_back(field.layout_at(member));
        check_last(members_[member].gpu);
      }
    }
    require_no_overlap();
  }

  void require_no_overlap() {
    claims_.clear();
    for (std::size_t i = 0; i < offered_.size(); ++i) {
      if (!is_empty(offered_[i])) claims_.add({offered_[i].begin(), offered_[i].end(), i});
    }
    claims_.for_each_overlap([&, this](std::size_t earlier, std::size_t later) {
      if (overlap(offered_[earlier], offered_[later]))
        reject(name(later), " (", describe(offered_[later]), ") and ", name(earlier), " overlap");
    });
  }

  void check_last(device gpu) const {
    const std::size_t last = offered_.size() - 1;
    const layout& array = offered_.back();
    const auto refuse = [&, this](const auto&... why) { reject(name(last), " (", describe(array), ") ", why...); };
    if (array.rank != rank_) refuse("has the rank ", array.rank, " in a plan of rank ", rank_);
    if (is_empty(array)) return;
    const std::size_t wanted = alignment(last / members_.size());
    if (array.origin % wanted != 0) refuse("is not aligned to ", wanted, " bytes");
    if (aliases_itself(array)) refuse("has two indices that lead to the same element");
    const allocation found = allocation_of(array);
    if (found.kind != memory_kind::managed && found.gpu != gpu) refuse("is in ", found.where(), ", not in ", gpu);
    if (!found.write.gpus.has(gpu)) refuse("may not be written by ", gpu);
  }

  std::span<const bound_stream> members_;
  std::size_t rank_;
  std::vector<std::size_t> alignments_;
  std::vector<layout> bound_;
  std::vector<layout> offered_;
  address_claims claims_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
