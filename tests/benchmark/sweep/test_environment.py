from importlib.metadata import PackageNotFoundError

from benchmark.sweep import environment


def test_versions_omit_packages_that_are_not_installed(monkeypatch):
    def get_version(name):
        if name != "torch":
            raise PackageNotFoundError(name)
        return "2.11"

    monkeypatch.setattr(environment, "version", get_version)
    assert list(environment.get_package_versions.__wrapped__()) == ["python", "torch"]
