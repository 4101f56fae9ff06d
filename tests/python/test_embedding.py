"""What `cmake --install` gives, as a program outside the tree uses it."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lissom
from oracle import Case, build, normal, reference_session

BUILD = Path(lissom.__file__).parents[2]
EXAMPLE = Path(__file__).parents[2] / "examples" / "embed"
MODEL = build(Case("float[n, 3] x, float[3, 5] w", "p = MatMul(x, w)  y = Tanh(p)"))

pytestmark = pytest.mark.skipif(
    not (BUILD / "cmake_install.cmake").exists(), reason="this needs the folder of a build"
)


def call(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *components):
    """It is moved afterwards, so nothing may remember where it was put."""
    for component in components:
        call("cmake", "--install", BUILD, "--component", component, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return install(tmp_path_factory.mktemp("runtime"), "runtime")


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return install(tmp_path_factory.mktemp("everything"), "runtime", "compiler")


def build_with_cmake(prefix, folder, component):
    source = Path(shutil.copytree(EXAMPLE, folder / "source"))
    script = source / "CMakeLists.txt"
    script.write_text(script.read_text().replace("runtime", component))
    call("cmake", "-G", "Ninja", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", folder)


def build_with_pkg_config(prefix, folder, component):
    name = "lissom" if component == "compiler" else "lissom-runtime"
    flags = call(
        "pkg-config", "--cflags", "--libs", name, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig"
    )
    compiler = ["cc", "-std=c99", "-Wall", "-Werror", f"-Wl,-rpath,{prefix}/lib"]
    call(*compiler, EXAMPLE / "embed.c", "-o", folder / "embed", *shlex.split(flags))


@pytest.mark.parametrize("component", ["runtime", "compiler"])
@pytest.mark.parametrize("make", [build_with_cmake, build_with_pkg_config])
def test_the_example_runs_a_compiled_model(make, component, request, tmp_path):
    prefix = request.getfixturevalue("runtime" if component == "runtime" else "everything")
    make(prefix, tmp_path, component)
    lissom.compile(MODEL.SerializeToString()).save(tmp_path / "m.lsm")
    x = normal(7, 3)
    printed = call(tmp_path / "embed", tmp_path / "m.lsm", *map(str, x.flat))
    (expected,) = reference_session(MODEL).run(None, {"x": x})
    np.testing.assert_allclose(np.float32(printed.split()), expected.ravel(), atol=1e-5)


def test_a_component_that_is_not_installed_is_named(runtime, tmp_path):
    with pytest.raises(AssertionError, match="The component compiler is not installed"):
        build_with_cmake(runtime, tmp_path, "compiler")


def test_the_installed_command_finds_its_library(everything):
    assert str(everything) in call("ldd", everything / "bin" / "lissom")


def test_the_runtime_is_small_and_needs_only_the_systems_libraries(runtime):
    library = runtime / "lib" / "liblissom_runtime.so.1"
    assert library.stat().st_size <= 3_000_000
    lines = call("objdump", "--private-headers", library).splitlines()
    assert ["SONAME", library.name] in map(str.split, lines)
    needed = {line.split()[1].partition(".so")[0] for line in lines if "NEEDED" in line}
    assert {"libc"} <= needed <= {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64"}


@pytest.mark.parametrize("name", ["liblissom.so", "liblissom_runtime.so"])
def test_no_other_projects_symbols_are_exported(name):
    """Another LLVM or protobuf in the process must never meet ours."""
    symbols = call("nm", "-DCj", "--defined-only", BUILD / "lib" / name).splitlines()
    assert "lissom_model_load" in symbols
    assert [one for one in symbols if not one.startswith(("lissom_", "lissom::capi::"))] == []
