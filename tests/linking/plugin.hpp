#pragma once

/// What a plug-in exports, as `plugin_entry`. The program that loads it knows nothing of ferry.
struct plugin {
  const void* (*default_engine)();
  /// Makes buffers, a stream and an engine, and starts to fill the buffers.
  void* (*allocate)();
  /// Whether their contents are right.
  bool (*copy_and_free)(void* parcel);
  void (*leave_copy_pending)();
};
