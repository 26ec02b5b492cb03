// A program's tensors: one blocking copy after another, from memory that is not in the cache, or into new pages.

#include <algorithm>
#include <ctime>

#include "support/flat_comparison.hpp"
#include "support/host.hpp"

namespace ferry::bench {
namespace {

using namespace std::chrono_literals;

/// What a framework does between two tensors.
void spend_gap() {
  const auto end = std::chrono::steady_clock::now() + 15us;
  while (std::chrono::steady_clock::now() < end) {
  }
}

/// The whole process's, for a series of half a GiB.
double cpu_seconds_of(const comparison& what, const contender& who) {
  const std::clock_t start = std::clock();
  for (std::size_t moved = 0; moved < GiB / 2; moved += what.bytes) {
    what.before_each();
    who.run();
  }
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

/// Each run takes the next part of the workspace. With no `of_pinned` it has no target.
void uploads(row& out, std::size_t bytes, double of_pinned, engine& via) {
  workspace& w = workspace::get();
  std::size_t at = 0;
  const auto dst = [&] { return w.device_dst.subspan(at, bytes); };
  comparison what{
      .bytes = bytes,
      .contenders = {{"ferry", [&] { ferry::copy(std::span{w.pageable_src}.subspan(at, bytes), dst(), w.on, via); }},
                     {"driver", [&] { w.driver_copy(&w.pageable_src[at], dst().data(), bytes); }},
                     {"pinned", [&] { w.driver_copy(&w.pinned_src[at], dst().data(), bytes); }}},
      .spoil = [&] { w.spoil(dst()); },
      .verify = [&] { return w.holds_source(dst(), at); },
      .before_each =
          [&] {
            at = (at + bytes) % GiB;
            spend_gap();
          },
      .seconds_each = 0.1};
  if (of_pinned != 0) what.targets = {{"pinned", of_pinned}};
  out.compare(what);
  out.figure("cpu", cpu_seconds_of(what, what.contenders[0]) / cpu_seconds_of(what, what.contenders[1]), "x driver");
}

std::size_t resident_pages(byte_span mapping) {
  std::vector<unsigned char> pages(mapping.size() / static_cast<std::size_t>(getpagesize()));
  if (mincore(mapping.data(), mapping.size(), pages.data()) != 0) throw std::runtime_error{"mincore failed"};
  return static_cast<std::size_t>(std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; }));
}

/// The destination starts where `malloc` would have it: just after the start of any page.
void into_new_pages(row& out, std::size_t bytes, double of_driver, engine& via) {
  workspace& w = workspace::get();
  fresh_mapping pages{PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS};
  std::size_t turn = 0;
  const auto dst = [&] { return pages.bytes().subspan(turn * 197 % 512 * 4 * KiB + 16, bytes); };
  comparison what{.bytes = bytes,
                  .contenders = {{"ferry", [&] { ferry::copy(first(w.device_src, bytes), dst(), w.on, via); }},
                                 {"driver", [&] { w.driver_copy(w.device_src.data(), dst().data(), bytes); }}},
                  .spoil = [] {},  // new pages are zero
                  .verify = [&] { return w.holds_source(dst()); },
                  .before_each =
                      [&] {
                        ++turn;
                        pages.renew();
                      },
                  .seconds_each = 0.1};
  if (of_driver != 0) what.targets = {{"driver", of_driver}};
  out.compare(what);
  const auto resident_after = [&](const contender& who) {
    pages.renew();
    who.run();
    return static_cast<double>(resident_pages(pages.bytes()));
  };
  out.figure("resident", resident_after(what.contenders[0]) / resident_after(what.contenders[1]), "x driver", 1);
}

void add_with_few_cores(const std::string& name, void (*body)(row&, std::size_t, double, engine&), std::size_t bytes,
                        double ratio) {
  add_case(name + size_name(bytes), [=](row& out) { body(out, bytes, ratio, default_engine()); });
  add_case("4_cores/" + name + size_name(bytes),
           [=](row& out) { on_cores(out, 4, [&](engine& via) { body(out, bytes, 0, via); }); });
}

const bool tensors_rows = [] {
  for (const auto& [bytes, ratio] : {std::pair{MiB, 0.65}, {4 * MiB, 0.7}, {16 * MiB, 0.8}, {64 * MiB, 0.88}})
    add_with_few_cores("series/up/", uploads, bytes, ratio);
  for (const auto& [bytes, ratio] : {std::pair{4 * MiB, 5.0}, {16 * MiB, 8}, {64 * MiB, 12}})
    add_with_few_cores("new_pages/down/", into_new_pages, bytes, ratio);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
