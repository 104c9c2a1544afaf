from orchestrator.bench.results import BuildTiming, KernelTiming, Results
from orchestrator.report.bench import print_results
from orchestrator.report.tables import print_builds

IDS = ["one/sse2/default", "one/avx2/default", "two/avx2/default"]


def test_a_report_explains_its_columns_and_marks_once(built, capsys):
    print_builds([built[1].model_copy(update={"id": each}) for each in IDS])
    printed = capsys.readouterr().out
    assert (printed.count("regs: vector registers"), printed.count("! marks spills")) == (1, 1)


def test_timings_explain_their_counts_once(capsys):
    figures = [key for key, field in KernelTiming.model_fields.items() if field.annotation is float]
    names = dict.fromkeys(["name", "symbol", "strategy", "tile"], "mm")
    kernel = KernelTiming(
        spec={"dtype": "f32"}, count=64, tuned=False, **names, **dict.fromkeys(figures, 1)
    )
    builds = [BuildTiming(id=each, kernels=[kernel], programs=[]) for each in IDS]
    print_results(Results(builds=builds, counts=[], left_out=[]))
    printed = capsys.readouterr().out
    assert (printed.count("mm (64)"), printed.count("(N) is the run-time size")) == (3, 1)
