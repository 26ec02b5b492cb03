#pragma once

/// The release. CMake reads it from here.
#define FERRY_VERSION_MAJOR 0
/// Its second number.
#define FERRY_VERSION_MINOR 3
/// Its third number.
#define FERRY_VERSION_PATCH 0

// The inline namespace that holds all of ferry, such as `v0_3_0`. Libraries that were built with different releases
// then share no symbol, and so no object whose layout they would disagree on.
#define FERRY_DETAIL_RELEASE FERRY_DETAIL_NAME_OF(FERRY_VERSION_MAJOR, FERRY_VERSION_MINOR, FERRY_VERSION_PATCH)
#define FERRY_DETAIL_NAME_OF(major, minor, patch) FERRY_DETAIL_JOIN(major, minor, patch)
#define FERRY_DETAIL_JOIN(major, minor, patch) v##major##_##minor##_##patch
