"""The blocks that no test can run as they stand: why not, and what is checked in its place."""

import re
import shlex
import sys
from itertools import pairwise
from pathlib import Path

from pages import text_of
from product import BUILD, BUILD_PATIENCE_S, CLEAN, ROOT, run


def dev_has_the_commands(reader, block):
    usage = run(ROOT / "dev", "--help").stdout
    for words in map(shlex.split, block.commands()):
        if words[:2] == ["pip", "install"]:
            continue
        assert words[0] == "./dev"
        assert re.search(rf"^{words[1]}\)", text_of("dev"), re.MULTILINE), words
        listed = " ".join(re.findall(rf"^  {words[1]} .*", usage, re.MULTILINE))
        assert set(words[1:]) <= set(re.findall(r"[\w-]+", listed)), words


def bench_has_the_flags_and_measures(reader, block):
    usage = run(sys.executable, ROOT / "tests/bench/run.py", "--help").stdout
    for words in map(shlex.split, block.commands()):
        assert words[:2] == ["./dev", "bench"]
        for before, word in pairwise(words[1:]):
            is_value = re.search(rf"(?<!\S){re.escape(before)} [A-Z]", usage) and before[0] == "-"
            assert is_value or word.partition("=")[0] in re.findall(r"[\w-]+", usage), word


def apt_gets_all_that_the_build_asks_for(reader, block):
    environment = {**CLEAN, "PKG_CONFIG_LIBDIR": "/nowhere", "CMAKE": "/nowhere"}
    said = run("meson", "setup", ROOT, "lacking", env=environment, status=1).stdout
    (command,) = block.commands()
    assert set(re.search("ERROR: .*: (apt install .*)", said)[1].split()) <= set(command.split())


def meson_installs_the_library(reader, block):
    Path("source").mkdir()
    for entry in ROOT.iterdir():
        if entry.name != "build":
            Path("source", entry.name).symlink_to(entry)
    environment = {**CLEAN, "HOME": str(Path.cwd()), "DESTDIR": str(Path.cwd() / "root")}
    for command in block.commands():
        assert command.startswith("meson ")
        command = command.replace("meson setup", "meson setup -Dprogram=disabled -Doptimization=0")
        run("sh", "-c", command, cwd="source", env=environment, timeout=BUILD_PATIENCE_S)
    assert list(Path("root").glob("**/.local/**/pkgconfig/hoptrace.pc"))


def nvcc_compiles_it(reader, block):
    includes, _, body = block.text.partition("\n\n")
    Path("app.cu").write_text(
        f"{includes}\n__global__ void kernel(float *) {{}}\n"
        f"void launch(int blocks, int threads, cudaStream_t stream, float *data) {{\n{body}}}\n"
    )
    options = run("meson", "configure", "--no-pager", BUILD).stdout
    toolkit = Path(re.search(r"^  cuda +(\S+)", options, re.MULTILINE)[1])
    run(toolkit / "bin/nvcc", "-c", f"-I{ROOT}/client", "app.cu", timeout=BUILD_PATIENCE_S)


def the_unit_is_the_examples_and_its_command_runs(reader, block):
    collector, workers = block.text.split("\n\n")
    example = text_of("docs/examples/hoptrace.service").splitlines()
    assert set(collector.splitlines()[1:]) <= set(example)
    command = re.search(r"ExecStart=\S*/(.*)", collector.replace("\\\n", ""))[1]
    assert f"--channel {re.search('HOPTRACE_CHANNEL=(.*)', workers)[1]} " in command
    assert re.findall("User=.*", collector) == re.findall("User=.*", workers)
    reader.start_service(re.sub(r"/\S*/", "", command))


def promtool_accepts_it_and_the_port_is_the_default(reader, block):
    Path("prometheus.yml").write_text(block.text)
    run(ROOT / "build/prometheus/usr/bin/promtool", "check", "config", "prometheus.yml")
    port = re.search(r"127\.0\.0\.1:(\d+)", block.text)[1]
    assert re.search(rf"--listen .*\({port}\)", reader.run_command("hoptrace help serve"))


def the_server_takes_the_schema(reader, block):
    (command,) = block.commands()
    printing, client = command.split("|")
    assert client.split()[0] == "clickhouse-client"
    reader.clickhouse.run("DROP DATABASE hoptrace")
    reader.clickhouse.run_script(reader.run_command(printing))
    assert reader.clickhouse.value("SELECT count() FROM hoptrace.bundles_local") == 0


# The page, the block's first words, why it is not run, and the check.
NOT_RUN = [
    ("README.md", "./dev demo", "`./dev test --all` runs these, and so this", dev_has_the_commands),
    (
        "docs/clickhouse.md",
        "hoptrace ship --print schema",
        "ClickHouse's client is not fetched, so the schema goes over HTTP",
        the_server_takes_the_schema,
    ),
    ("docs/gpu.md", "#include <hoptrace_cuda.h>", "a kernel needs a GPU", nvcc_compiles_it),
    ("docs/install.md", "apt install", "it changes the host", apt_gets_all_that_the_build_asks_for),
    ("docs/install.md", "./dev wheel", "test_install.py takes these steps", dev_has_the_commands),
    (
        "docs/install.md",
        "meson setup",
        "the program takes long to build, and test_install.py installs it",
        meson_installs_the_library,
    ),
    ("docs/performance.md", "./dev bench", "it takes too long", bench_has_the_flags_and_measures),
    (
        "docs/prometheus.md",
        "scrape_configs",
        "it names a fixed port; test_serve.py has Prometheus scrape a free one",
        promtool_accepts_it_and_the_port_is_the_default,
    ),
    (
        "docs/service.md",
        "# hoptrace.service",
        "it needs systemd",
        the_unit_is_the_examples_and_its_command_runs,
    ),
]
