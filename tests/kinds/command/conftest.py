import pytest

from sanmatrix.commands import init

_WRITTEN = {}


@pytest.fixture
def suite(project, install, monkeypatch, tmp_path):
    """Becomes one of the projects around `subject.c`, with the task that `init` writes for it."""

    def suite(name, more=""):
        install(
            *(
                ["autoconf", "automake", "make"]
                if name == "automake"
                else ["cmake", "ninja", "make"]
            )
        )
        project.use(name).copy("subject.c")
        project.trace = tmp_path / "trace"
        project.trace.mkdir(exist_ok=True)
        monkeypatch.setenv("TRACE", str(project.trace))
        if name not in _WRITTEN:
            init.main(project.root)
            _WRITTEN[name] = (project.root / "matrix.toml").read_text()
        project.matrix(_WRITTEN[name])
        project.edit("matrix.toml", '"O0", "O2"', '"O0"')
        project.edit("matrix.toml", "[tasks.sanitize]\n", f"[tasks.t]\n{more}\n")
        return project

    return suite
