"""Building, options, cells, and stopping."""

import shutil
import signal
import sys
import time

import psutil
import pytest
from IPython.core.interactiveshell import InteractiveShell

from kernellab.course import magics
from kernellab.errors import KernelLabError, ProgramError, SetupError
from kernellab.program import options, packages, toolchains

HELLO = """#include <stdio.h>
__global__ void hello() { printf("hello %d\\n", NUMBER); }
int main() { hello<<<1, 1>>>(); cudaDeviceSynchronize(); }
"""
ENDLESS = """#include <cstdio>
#include <cstring>
#include <string>
#include <unistd.h>
__global__ void spin(volatile int* x) {
    while (!*x) continue;
}
int main(int, char** argv) {
    const std::string how = argv[1];
    int* x;
    cudaMalloc(&x, 4);
    if (!fork()) while (true) pause();
    puts("started");
    if (how == "kernel") spin<<<1, 1>>>(x);
    while (how == "printing") puts("again");
    while (how == "allocating") cudaMalloc(&x, 1 << 28);
    while (how == "host") continue;
}
"""


def test_it_is_built_again_when_a_header_changes_and_only_then(run, tmp_path):
    (header := tmp_path / "number.h").write_text("#warning built\n#define NUMBER 1\n")
    first, second = run(f'#include "number.h"\n{HELLO}'), run(None, "main.cu")
    header.write_text(header.read_text().replace("1", "2"))
    third = run(None, "main.cu")
    assert [(each.stdout, "built" in each.stderr) for each in (first, second, third)] == [
        ("hello 1\n", True),
        ("hello 1\n", False),
        ("hello 2\n", True),
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_file_from_windows_with_what_cuda_13_removed_gets_its_findings(run, encoding):
    source = """// Größe
    #include <stdio.h>
    #include "device_launch_parameters.h"
    __global__ void k(int* x) { x[threadIdx.x] = max(1, 2); }
    int main() {
        cudaDeviceProp p; cudaGetDeviceProperties(&p, 0);
        int* x; cudaMallocManaged(&x, 4); cudaMemPrefetchAsync(x, 4, 0);
        k<<<1, 2>>>(x); cudaThreadSynchronize();
        printf("%d %d %d", p.deviceOverlap, p.clockRate > 0, min(*x, 3));
    }"""
    done = run(source.replace("\n", "\r\n").encode(encoding))
    assert done.stdout == "1 1 2"
    assert "main.cu:4: out-of-bounds: thread 1 of block 0 writes x[1]" in done.stderr
    assert "4 |     __global__ void k" in done.stderr


def test_a_file_that_was_a_notebooks_cell_keeps_its_lines(run):
    done = run("\n%%writefile main.cu\nint main() {\n int* x; cudaMalloc(&x, 4); }")
    assert "main.cu:4: leak" in done.stderr


def test_cycles_that_a_kernel_counts_are_said_to_be_no_gpus(run):
    done = run("""__global__ void k(long long* t) { *t = clock64(); }
    int main() { long long* t; cudaMalloc(&t, 8); k<<<1, 1>>>(t); cudaFree(t); }""")
    assert "any time or rate that it printed is no GPU's" in done.stderr


def test_a_launch_may_have_a_thread_for_each_element_of_a_matrix_of_side_16384(run):
    done = run("__global__ void k() {} int main() { for (int y = 512; y < 514; ++y) k<<<dim3(512, y), 1024>>>(); }")
    assert done.returncode == 2
    assert "268,959,744 threads is too large for the simulator, which takes 268,435,456" in done.stderr


def test_paths_and_definitions_stay_text(run, tmp_path):
    (folder := tmp_path / "a b,$(touch made) größe").mkdir()
    (folder / "text.h").write_text("__global__ void k(int* x) { x[1] = 0; }")
    (file := folder / "`touch made`,é.cu").write_text(
        "#include <stdio.h>\n#include <text.h>\nint main() { int* x; cudaMalloc(&x, 4); k<<<1, 1>>>(x); puts(TEXT); }"
    )
    done = run(None, file, "-I", folder, """-DTEXT="it's $HOME, `id` \\\\" """)
    assert done.stdout == "it's $HOME, `id` \\\n"
    assert f"{folder.name}/text.h:1: out-of-bounds" in done.stderr
    (folder / "text.h").write_text('__global__ void k(int* x) {}\n#define TEXT "changed"')
    assert run(None, file, "-I", folder, """-DTEXT="it's $HOME, `id` \\\\" """).stdout == "changed\n"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("int main() { retrun 0; }", "main.cu"),
        ("__global__ void k() {}", "It has no main."),
        ("#include <helper_cuda.h>", "Name their folder Common with -I."),
        ("#include <cublas_v2.h>\nint main() { cublasStrsm(0); }", "does not support cublasStrsm"),
    ],
)
def test_a_program_that_cannot_be_built_is_told_why(run, source, said):
    done = run(source)
    assert done.returncode == 2
    assert said in done.stderr
    assert "Traceback" not in done.stderr


def test_an_authors_options_are_taken(tmp_path):
    (file := tmp_path / "a.cu").touch()
    words = f"-O3 -arch=sm_86 -std=c++11 {file} -o a -Xcompiler -fopenmp,-Wall -DA=1 -D B -lcublas -lm -lineinfo"
    words += " --compiler-options -fPIC --ptxas-options=-v -ccbin g++ -Wno-deprecated-gpu-targets -isystem /x -ftz=true"
    assert options.parse(words.split()) == options.Options(
        (file,),
        preprocessor=("-I/x", "-DA=1", "-DB"),
        host=("-O3", "-fopenmp", "-Wall", "-fPIC"),
        linker=("-lm",),
        targets=("sm_86",),
        arithmetic=("--ftz=true",),
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "Name the program's files"),
        ("b.cu", "There is no file b.cu"),
        ("a.cu 100", "arguments go after --"),
        ("a.cu --profil", "--profil is not an option"),
        ("a.cu -I", "expected one argument"),
        ("a.cu -rdc=yes", "-rdc"),
    ],
)
def test_a_wrong_option_is_named(tmp_path, monkeypatch, words, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.cu").touch()
    with pytest.raises(KernelLabError, match=said):
        options.parse(words.split())


def test_a_missing_compiler_gets_the_command_that_installs_it(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for name, value in {"NO_INDEX": "1", "FIND_LINKS": str(tmp_path), "CONFIG_FILE": "/dev/null"}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    with pytest.raises(SetupError, match=r"nvcc is missing.*\n.* -m pip install .*nvcc\.txt --target"):
        packages.installed("nvcc")
    assert list((tmp_path / "kernellab").iterdir()) == []
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(SetupError, match=r"sudo apt install g\+\+"):
        toolchains.Nvcc()


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    (path := tmp_path_factory.mktemp("endless") / "main.cu").write_text(ENDLESS)
    return path


@pytest.mark.parametrize(
    ("how", "stop"),
    [
        *((how, signal.SIGINT) for how in ("kernel", "printing", "allocating", "host")),
        ("host", signal.SIGTERM),
        ("host", signal.SIGKILL),
        ("ending", None),
    ],
)
def test_an_endless_program_can_be_stopped_and_leaves_nothing_running(run, endless, how, stop):
    def ours():
        listed = psutil.process_iter(["cmdline", "status"])
        return [each for each in listed if each.info["cmdline"] == [str(endless.with_suffix("")), how]]

    with run(None, endless, "--", how, wait=False) as command:
        assert command.stdout.readline() == "started\n"
        if stop:
            assert len(ours()) == 2
            time.sleep(0.5)
            command.send_signal(stop)
        _, errors = command.communicate(timeout=60)
    assert not psutil.wait_procs(ours(), timeout=10)[1]
    if stop == signal.SIGINT:
        assert command.returncode == 130
        assert ("Interrupted. The simulator was running spin at main.cu:6" in errors) == (how == "kernel")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_memory_runs_out_before_the_machines_does(run):
    source = """#include <cstdio>
    int main() {
        void* p; size_t device = 0, host = 0;
        while (!cudaMalloc(&p, 1 << 28)) ++device;
        while (malloc(1 << 28)) ++host;
        printf("%zu", (device + host) << 28);
    }"""
    done = run(source)
    assert 0 < int(done.stdout) < psutil.virtual_memory().total
    assert "The host's code asked for 268 MB more, and got none." in done.stderr


def test_a_cell_with_main_runs_as_a_program(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    magics.register(shell := InteractiveShell())
    shell.run_cell_magic("cuda", "--sim -DNUMBER=7", HELLO)
    assert capsys.readouterr().out == "hello 7\n"

    source = """#include <stdio.h>
    int main() { int* x; cudaMalloc(&x, 4);
        for (int i = 0; i < 99999; ++i) puts("noise");
        return *x; }"""
    with pytest.raises(ProgramError, match="139"):
        shell.run_cell_magic("cuda", "--sim", source)
    shown = capsys.readouterr().out
    assert "cell.cu:5: device-pointer" in shown
    assert len(shown) < 210_000


@pytest.mark.parametrize(("in_child", "status"), [("exit(3)", 3), ("cudaDeviceSynchronize()", 2)])
def test_a_forked_process_may_do_anything_but_call_cuda(run, in_child, status):
    done = run(f"""#include <cstdlib>
    #include <sys/wait.h>
    #include <unistd.h>
    __global__ void k() {{}}
    int main() {{
        if (!fork()) {in_child};
        int status;
        do k<<<1, 1>>>(); while (!waitpid(-1, &status, WNOHANG));
        return WEXITSTATUS(status);
    }}""")
    assert done.returncode == status
    assert ("A process that the program forked calls CUDA" in done.stderr) == (status == 2)
