#pragma once

#include <ostream>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API std::ostream& operator<<(std::ostream& out, const location& where) {
  if (where.kind == memory_kind::device && where.device) return out << *where.device;
  if (where.kind == memory_kind::managed) return out << "managed memory";
  if (where.kind == memory_kind::file) return out << "a file";
  return out << (where.kind == memory_kind::pinned ? "pinned" : "pageable") << " host memory";
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
