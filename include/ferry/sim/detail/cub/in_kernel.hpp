#pragma once

// CUB's reductions and scans for a warp and for a block. They need no storage, and all choices of algorithm are alike.

#include <ferry/sim/detail/cub/teams.hpp>

CUB_NAMESPACE_BEGIN

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class T, int Lanes = warpSize>
struct WarpReduce : simulated::team_reduce<T, simulated::warp_team<Lanes>> {
  explicit WarpReduce(typename WarpReduce::TempStorage& /*unused*/) {}
};

template <class T, int Lanes = warpSize>
struct WarpScan : simulated::team_scan<T, simulated::warp_team<Lanes>> {
  explicit WarpScan(typename WarpScan::TempStorage& /*unused*/) {}

  T Broadcast(T value, unsigned lane) { return this->from_rank(value, lane); }
};

template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1>
struct BlockReduce : simulated::team_reduce<T, simulated::block_team<X, Y, Z>> {
  BlockReduce() = default;
  explicit BlockReduce(typename BlockReduce::TempStorage& /*unused*/) {}
};

template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1>
struct BlockScan : simulated::team_scan<T, simulated::block_team<X, Y, Z>> {
  BlockScan() = default;
  explicit BlockScan(typename BlockScan::TempStorage& /*unused*/) {}
};

CUB_NAMESPACE_END
