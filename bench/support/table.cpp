#include <benchmark/benchmark.h>

#include <exception>
#include <iomanip>
#include <new>
#include <ostream>

#include "support/comparison.hpp"

namespace ferry::bench {
namespace {

int missed_targets = 0;
int wrong_rows = 0;

class table_reporter final : public benchmark::BenchmarkReporter {
 public:
  explicit table_reporter(const char* heading) : heading_{heading} {}

  bool ReportContext(const Context&) override {
    GetOutputStream() << heading_ << '\n';
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    constexpr int name_width = 34;
    for (const Run& run : runs) {
      GetOutputStream() << std::left << std::setw(name_width) << run.run_name.function_name << run.report_label << '\n'
                        << std::flush;
    }
  }

  void Finalize() override {
    GetOutputStream() << missed_targets << " target(s) missed, " << wrong_rows << " row(s) with wrong data\n";
  }

 private:
  const char* heading_;
};

}  // namespace

void add_case(const std::string& name, std::function<void(row&)> body) {
  const auto run = [body = std::move(body)](benchmark::State& state) {
    row result;
    while (state.KeepRunning()) {
      try {
        body(result);
      } catch (const std::bad_alloc& error) {
        result.skip(error.what());
      } catch (const std::exception& error) {
        result.require(false, error.what());
      }
      state.SetIterationTime(result.ferry_seconds);
    }
    for (const auto& [counter, value] : result.counters) state.counters[counter] = value;
    state.SetLabel(result.text);
    missed_targets += result.missed;
    wrong_rows += result.wrong ? 1 : 0;
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->Iterations(1)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

int run_cases(int argc, char** argv, const char* heading) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  table_reporter table{heading};
  benchmark::RunSpecifiedBenchmarks(&table);
  benchmark::Shutdown();
  return wrong_rows == 0 ? 0 : 1;
}

}  // namespace ferry::bench
