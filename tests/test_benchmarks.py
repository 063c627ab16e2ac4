from pathlib import Path

from benchmarks import __main__ as runner


def test_make_bench_knows_every_benchmark():
    folder = Path(runner.__file__).parent
    modules = {file.stem for file in folder.glob("[a-z]*.py") if '__name__ == "__main__"' in file.read_text()}
    packages = {file.parent.name for file in folder.glob("*/__main__.py")}
    assert modules | packages == {*runner.ON_GENERATED_DATA, *runner.ON_REAL_DATA}
