// Flat copies of every size, in every direction.

#include "support/flat_comparison.hpp"

namespace ferry::bench {
namespace {

const target never_slower{"driver", 0.9, 2};

void pageable(row& out, way direction, std::size_t bytes) {
  workspace& w = workspace::get();
  comparison what = pageable_comparison(direction, bytes);
  std::uint8_t* const host = direction == way::up ? w.pageable_src.data() : w.pageable_dst.data();
  what.contenders.push_back({"register", [host, bytes, copy = what.contenders[1].run] {
                               check_cuda(cudaHostRegister(host, bytes, 0), "cudaHostRegister");
                               copy();
                               check_cuda(cudaHostUnregister(host), "cudaHostUnregister");
                             }});
  what.targets = {never_slower};
  if (bytes == 16 * MiB) what.targets.push_back({"pinned", 0.7});
  if (bytes == 64 * MiB) what.targets.push_back({"pinned", 0.85});
  if (bytes == GiB) {
    what.targets.push_back({"pinned", 0.9});
    what.seconds_each = 0.2;
  }
  out.compare(what);
}

void pageable_async(row& out, way direction, std::size_t bytes) {
  workspace& w = workspace::get();
  const bool up = direction == way::up;
  const byte_span src = up ? first(w.pageable_src, bytes) : first(w.device_src, bytes);
  const byte_span dst = up ? first(w.device_dst, bytes) : first(w.pageable_dst, bytes);
  std::vector<double> call_seconds;
  comparison what = flat_comparison(src, dst);
  what.contenders[0].run = [&] {
    call_seconds.push_back(seconds_of([&] { ferry::copy_async(src, dst, w.on); }));
    w.on.sync();
  };
  what.targets = {never_slower};
  out.compare(what);
  out.figure("call", median(call_seconds) * 1e6, "us", bytes == GiB ? 1000 : 0);
}

/// For the routes on which ferry adds only its checks. Above a MiB, the driver's own time varies by more than that.
void direct(row& out, byte_span src, byte_span dst) {
  comparison what = flat_comparison(src, dst);
  what.targets = {src.size() <= MiB ? target{"driver", 1, 0.5} : never_slower};
  out.compare(what);
}

void through_host(row& out, std::size_t bytes) {
  workspace& w = workspace::get();
  engine staged{{.peer = peer_policy::staged}};
  comparison what = flat_comparison(first(w.device_src, bytes), first(w.device_dst, bytes), staged);
  what.contenders[1] = {"down_then_up", [&] {
                          w.driver_copy(w.device_src.data(), w.pinned_dst.data(), bytes);
                          w.driver_copy(w.pinned_dst.data(), w.device_dst.data(), bytes);
                        }};
  // No relay can beat the link's speed in both directions at once.
  const stream other{w.gpu};
  what.contenders.push_back(
      {"duplex", [&] {
         check_cuda(cudaMemcpyAsync(w.pinned_dst.data(), w.device_src.data(), bytes, cudaMemcpyDefault, other.get()),
                    "cudaMemcpyAsync");
         w.driver_copy(w.pinned_src.data(), w.device_dst.data(), bytes);
         other.sync();
       }});
  what.targets = {{"down_then_up", 1.25}};
  what.seconds_each = 0.15;
  out.compare(what);
}

const bool flat_rows = [] {
  for (const way direction : {way::up, way::down}) {
    for (const std::size_t bytes : {std::size_t{8}, std::size_t{512}, 4 * KiB, 32 * KiB, 128 * KiB, 512 * KiB, MiB,
                                    4 * MiB, 16 * MiB, 64 * MiB, 256 * MiB, GiB}) {
      add_case("pageable/" + name_of(direction) + "/" + size_name(bytes),
               [=](row& out) { pageable(out, direction, bytes); });
    }
    for (const std::size_t bytes : {std::size_t{8}, 32 * KiB, 128 * KiB, 512 * KiB, 16 * MiB, GiB}) {
      add_case("pageable_async/" + name_of(direction) + "/" + size_name(bytes),
               [=](row& out) { pageable_async(out, direction, bytes); });
    }
  }
  for (const std::size_t bytes : {std::size_t{8}, 32 * KiB, MiB, GiB}) {
    const auto add = [bytes](const std::string& name, auto body) {
      add_case(name + "/" + size_name(bytes), [=](row& out) { body(out, workspace::get()); });
    };
    add("pinned/up",
        [=](row& out, workspace& w) { direct(out, w.pinned_src.first(bytes), first(w.device_dst, bytes)); });
    add("pinned/down",
        [=](row& out, workspace& w) { direct(out, first(w.device_src, bytes), w.pinned_dst.first(bytes)); });
    add("same_gpu",
        [=](row& out, workspace& w) { direct(out, first(w.device_src, bytes), first(w.device_dst, bytes)); });
    add("within_host", [=](row& out, workspace& w) {
      comparison what = flat_comparison(first(w.pageable_src, bytes), first(w.pageable_dst, bytes));
      what.targets = {never_slower};
      out.compare(what);
    });
  }
  for (const std::size_t bytes : {64 * MiB, GiB}) {
    add_case("through_host/" + size_name(bytes), [=](row& out) { through_host(out, bytes); });
  }
  return true;
}();

}  // namespace
}  // namespace ferry::bench
