#pragma once

#include "support/workspace.hpp"

namespace ferry::bench {

/// ferry's blocking copy beside the driver's own call. `src` holds the start of the workspace's sources.
inline comparison flat_comparison(byte_span src, byte_span dst, engine& via = default_engine()) {
  const workspace& w = workspace::get();
  return {.bytes = src.size(),
          .contenders = {{"ferry", [=, &w, &via] { ferry::copy(src, dst, w.on, via); }},
                         {"driver", [=, &w] { w.driver_copy(src.data(), dst.data(), src.size()); }}},
          .spoil = [=, &w] { w.spoil(dst); },
          .verify = [=, &w] { return w.holds_source(dst); }};
}

enum class way { up, down };

inline std::string name_of(way direction) { return direction == way::up ? "up" : "down"; }

/// The same between pageable memory and the GPU, and beside the same copy from or to pinned memory.
inline comparison pageable_comparison(way direction, std::size_t bytes, engine& via = default_engine()) {
  workspace& w = workspace::get();
  const bool up = direction == way::up;
  const byte_span src = up ? first(w.pageable_src, bytes) : first(w.device_src, bytes);
  const byte_span dst = up ? first(w.device_dst, bytes) : first(w.pageable_dst, bytes);
  comparison what = flat_comparison(src, dst, via);
  if (up) {
    what.contenders.push_back({"pinned", [=, &w] { w.driver_copy(w.pinned_src.data(), dst.data(), bytes); }});
  } else {
    const byte_span pinned = w.pinned_dst.first(bytes);
    what.contenders.push_back({.name = "pinned",
                               .run = [=, &w] { w.driver_copy(src.data(), pinned.data(), bytes); },
                               .spoil = [=, &w] { w.spoil(pinned); },
                               .verify = [=, &w] { return w.holds_source(pinned); }});
  }
  return what;
}

}  // namespace ferry::bench
